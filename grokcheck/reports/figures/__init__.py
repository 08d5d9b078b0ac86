"""Figures, each a function that returns a matplotlib figure. None touches pyplot or its global state."""

from grokcheck.reports.figures.analytic import interference, logit_growth, loss_law
from grokcheck.reports.figures.comparing import comparison
from grokcheck.reports.figures.following import timeline
from grokcheck.reports.figures.mechanism import attention, layers, logits
from grokcheck.reports.figures.models import components, neurons, phases, spectra, table
from grokcheck.reports.figures.runs import curves, transition

__all__ = [
    "attention",
    "comparison",
    "components",
    "curves",
    "interference",
    "layers",
    "logit_growth",
    "logits",
    "loss_law",
    "neurons",
    "phases",
    "spectra",
    "table",
    "timeline",
    "transition",
]
