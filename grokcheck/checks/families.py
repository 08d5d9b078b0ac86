"""The built-in checks, by what they judge."""

from grokcheck.checks import accuracy, comparison, conformance, curves, data, fourier

MODEL_CHECKS = [*accuracy.CHECKS, *fourier.CHECKS]
CURVE_CHECKS = [*curves.CHECKS, *curves.RATE_CHECKS]
CATALOGUE = [*MODEL_CHECKS, *data.CHECKS, *CURVE_CHECKS, *comparison.CHECKS, *conformance.CHECKS]
