"""The built-in checks, by what they judge."""

from grokcheck.checks import accuracy, comparison, conformance, curves, data, fourier

MODEL_CHECKS = [*accuracy.CHECKS, *fourier.CHECKS]
CATALOGUE = [*MODEL_CHECKS, *data.CHECKS, *curves.CHECKS, *comparison.CHECKS, *conformance.CHECKS]
