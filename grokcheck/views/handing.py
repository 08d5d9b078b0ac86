"""Whether the waves that leave the leading layer are those that enter it.

Wide random neurons on a few frequencies are pure, and a fitted read-out makes a table of them. That table shows in
what they hand on: it has every frequency, or whichever it was told to store.
"""

from collections.abc import Sequence

import numpy as np

from grokcheck.support.backends import Floats
from grokcheck.views.bench import Bench
from grokcheck.views.layers import Layer
from grokcheck.views.logits import logarithms

TAKEN_IN = 0.03  # of the strongest component's importance
WORKING = 0.1  # of the leading layers' importance, which a later one needs to count


def share_taken_in(leading: Sequence[Layer], layers: Sequence[Layer], bench: Bench, *, probabilities: bool) -> float:
    """Of the answer's waves, by variance: in the logits, or in the next layer, which may go on to sharpen them."""
    sizes = bench.frame.group.sizes
    by_layer = [np.bincount(x.waves.component, x.weights * x.purities, len(sizes)) for x in leading]
    intake = np.sum(by_layer, axis=0) / np.sqrt(sizes)
    depth, least = max(x.site.depth for x in leading), WORKING * sum(x.importance for x in leading)
    later = [x for x in layers if x.site.depth > depth and x.importance >= least]
    spectra = [_of_logits(bench, probabilities), *(x.answer_spectrum for x in later[:1])]
    return max(float(x[intake >= TAKEN_IN * intake.max()].sum() / (x.sum() or 1.0)) for x in spectra)


def _of_logits(bench: Bench, probabilities: bool) -> Floats:
    """Each component's power in the mean logit by the quotient of the answer and the class, on the first inputs."""
    frame, group = bench.frame, bench.frame.group
    logits = bench.own.first[:, frame.classes]
    logits = logarithms(logits) if probabilities else logits
    logits = np.nan_to_num(logits, posinf=0, neginf=0)
    answers = frame.word(frame.forms[-1], frame.elements(bench.inputs[: len(logits)]))
    quotients = group.multiply(answers[:, None], group.invert(np.arange(group.order)))
    profile = np.bincount(quotients.ravel(), (logits - logits.mean(axis=0)).ravel(), group.order)
    return group.power(profile.astype(np.float64))
