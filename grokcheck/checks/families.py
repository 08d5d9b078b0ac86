"""The built-in checks, by what they judge."""

from grokcheck.checks import comparison, conformance, curves, data
from grokcheck.checks.of_models import MODEL_CHECKS

CATALOGUE = [*MODEL_CHECKS, *data.CHECKS, *curves.CHECKS, *comparison.CHECKS, *conformance.CHECKS]
