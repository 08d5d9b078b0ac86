"""The checks of a model. They stand apart from `families`, so that a check imports no reader of logs or tables."""

from grokcheck.checks import accuracy, fourier

MODEL_CHECKS = [*accuracy.CHECKS, *fourier.CHECKS]
