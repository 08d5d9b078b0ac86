"""Claims that the output layer puts the residues on circles."""

import numpy as np

from grokcheck.checks.catalogue import Finding
from grokcheck.experiments.estimates import estimate
from grokcheck.experiments.study import Study
from grokcheck.experiments.verdicts import Condition, claim, not_established, verdict
from grokcheck.metrics.weights import leading_circle
from grokcheck.networks.waves import dominant_waves, in_basis
from grokcheck.support.backends import Floats
from grokcheck.training.run import Run

OUT_OF_ROUND = "spread of the radius over its mean (a Gaussian cloud gives 0.52)"
ROUND_ENOUGH = 0.2


@claim("circles")
def circles(study: Study) -> Finding:
    """Principal components of the output layer put the residues on circles.
    This is not borne out, and is reported as a finding."""
    layers = [run.network.w_out for run in study.main_runs()]
    sizes = np.array([np.linalg.svd(layer - layer.mean(axis=0), compute_uv=False) for layer in layers])
    return not_established(
        Condition(OUT_OF_ROUND, estimate([_out_of_round(layer) for layer in layers]), below=ROUND_ENOUGH),
        note=f"the fifth singular value is {estimate(sizes[:, 4] / sizes[:, 0])} of the first; near 1, frequencies mix",
    )


@claim("circles-by-frequency")
def circles_by_frequency(study: Study) -> Finding:
    """The output weights of any one frequency's neurons put the residues on a circle."""
    worst = [max(map(_out_of_round, _output_weights_by_frequency(run))) for run in study.main_runs()]
    return verdict(Condition(f"worst frequency's {OUT_OF_ROUND}", estimate(worst), below=ROUND_ENOUGH))


def _output_weights_by_frequency(run: Run) -> list[Floats]:
    assert run.task.basis is not None
    frequencies = dominant_waves(in_basis(run.network, run.task.basis)).frequency
    return [run.network.w_out[:, frequencies == k] for k in np.unique(frequencies)]


def _out_of_round(rows: Floats) -> float:
    radii = np.hypot(*leading_circle(rows).T)
    return float(radii.std() / radii.mean())
