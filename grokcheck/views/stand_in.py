"""Makes a model that only shows its pre-activations editable, by fitting what follows each layer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from grokcheck.models.model import Edits, Response, Values
from grokcheck.models.plain import Function
from grokcheck.networks.activations import ACTIVATIONS, Activation
from grokcheck.support.backends import Floats, Ints
from grokcheck.support.chance import sampler
from grokcheck.views.layers import are_entries
from grokcheck.views.logits import logarithms
from grokcheck.views.waves import Waves

CANDIDATES = ("relu", "square", "gelu", "silu")
MAX_NEURONS = 4096  # of a layer that are fitted: those that vary most
MAX_INPUTS = 16384
IMPURE = 0.6
OWN_KEYS = 0.95  # the share of the inputs that have a strongest neuron of their own, in a table
RIDGE = 1e-5  # of the mean variance of the activations; more, where much is left unexplained
EXACT = 1e-3  # of the logits' variance, left unexplained


@dataclass(frozen=True, eq=False)
class _ReadOut:
    activation: Activation
    weights: Floats  # (d, p)
    unexplained: float
    mean: Floats  # (d,), of the activations

    def output(self, before: Values) -> Values:
        return np.asarray(self.activation(np, before.astype(np.float64)))


class StandIn:
    """An edit moves the real logits by as much as it moves a linear read-out of the layer's activations.
    A layer that is to give the answers alone gets no help from what that read-out leaves unexplained.

    Many read-outs may give the same logits, so the least pure neurons that can give them are taken to: decoys beside
    them earn nothing. If they are a table's, neither do the other layers.
    """

    def __init__(self, model: Function, waves: Mapping[str, Waves]) -> None:
        self.model, task = model, model.task
        widest = min(MAX_NEURONS, max(len(x.purity) for x in waves.values()))
        count, rng = min(MAX_INPUTS, max(2048, 8 * widest)), sampler()
        inputs = task.draw(count, rng) if task.sampled else rng.permutation(np.argwhere(task.domain))[:count]
        blocks = model.batches(inputs)
        logits = np.concatenate([self._own_logits(block) for block in blocks])
        self.mean_logits = (logits - logits[:, : task.p].mean(axis=1, keepdims=True)).mean(axis=0)
        logits = np.nan_to_num(logits[:, : task.p], posinf=0, neginf=0)
        inside = [model.inside(block) for block in blocks]
        before = {name: np.concatenate([x[name] for x in inside]) for name in waves}
        self.read_outs = {name: _best_read_out(before[name], logits, found) for name, found in waves.items()}
        tables = [name for name, x in self.read_outs.items() if _is_table(x, before[name], waves[name])]
        for name, read_out in self.read_outs.items():
            if (tables and name != tables[0]) or _are_keys(before[name]):
                read_out.weights[:] = 0

    def logits(self, inputs: Ints, edits: Edits | None = None) -> Values:
        logits = self._own_logits(inputs)
        inside = self.model.inside(inputs) if edits else {}
        if alone := [name for name, edit in (edits or {}).items() if edit.alone]:
            read_out = self.read_outs[alone[-1]]
            logits[:] = self.mean_logits
            logits[:, : self.model.task.p] += (read_out.output(inside[alone[-1]]) - read_out.mean) @ read_out.weights
        for name, edit in (edits or {}).items():
            read_out, before = self.read_outs[name], inside[name]
            changed = edit.incoming(0, before) if edit.incoming else None
            after = read_out.output(before if changed is None else changed)
            after = edit.outgoing([before], after) if edit.outgoing else after
            logits[:, : self.model.task.p] += (after - read_out.output(before)) @ read_out.weights
        return _softmax(logits) if self.model.gives_probabilities else logits

    def respond(self, inputs: Ints, labels: Ints) -> dict[str, Response]:
        inside = self.model.inside(inputs)
        return {
            name: Response([inside[name]], x.output(inside[name]), x.weights.T[labels])
            for name, x in self.read_outs.items()
        }

    def _own_logits(self, inputs: Ints) -> Floats:
        outputs = self.model.logits(inputs)
        return (logarithms(outputs) if self.model.gives_probabilities else outputs).astype(np.float64)


def _softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _is_table(read_out: _ReadOut, before: Values, waves: Waves) -> bool:
    """Whether the logits can be read from neurons that each fire on hardly any input, or from impure ones of a first
    layer, whose inputs are a sum of one term an operand."""
    if _are_keys(before):
        return True
    read = read_out.weights.any(axis=1)
    if read_out.unexplained >= EXACT or not read.any():
        return False
    is_impure_first_layer = (waves.purity[read] < IMPURE).all() and np.median(waves.additive[read]) > 0.99
    return bool(is_impure_first_layer or are_entries(read_out.output(before[:, read]), waves.frame).mean() > 0.5)


def _are_keys(before: Values) -> bool:
    """Whether there is about one neuron for each input, which is the strongest there. Whatever picks that neuron is
    not shown, and a read-out of so many could give any logits."""
    winners = len(np.unique(before.argmax(axis=1)))
    return bool(winners >= max(OWN_KEYS * len(before), before.shape[1] / 2))


def _best_read_out(before: Values, logits: Values, waves: Waves) -> _ReadOut:
    target = logits - logits.mean(axis=1, keepdims=True)
    target = (target - target.mean(axis=0)).astype(np.float64)
    varying = np.argsort(-waves.inputs[0].variance, kind="stable")[:MAX_NEURONS]
    neurons = varying[np.argsort(waves.purity[varying], kind="stable")]
    fits = (_fitted(ACTIVATIONS[name], before, neurons, target) for name in CANDIDATES)
    best = min(fits, key=lambda fit: fit.unexplained)
    if best.unexplained < EXACT:
        return best
    return _fitted(best.activation, before, neurons, target, ridge=best.unexplained)  # or edits would be magnified


def _fitted(activation: Activation, before: Values, neurons: Ints, target: Floats, ridge: float = RIDGE) -> _ReadOut:
    """Least squares on as few of the first neurons as do nearly as well as all of them.

    A ridge keeps nearly dead neurons from being given huge weights.
    """
    from scipy.linalg import solve_triangular

    features = np.nan_to_num(activation(np, before[:, neurons].astype(np.float64)), posinf=0, neginf=0)
    mean = np.zeros(before.shape[1])
    mean[neurons] = features.mean(axis=0)
    features -= mean[neurons]
    gram = features.T @ features
    gram[np.diag_indices_from(gram)] += ridge * np.trace(gram) / len(gram) or 1.0
    factor, total = np.linalg.cholesky(gram), np.square(target).sum() or 1.0
    gains = solve_triangular(factor, features.T @ target, lower=True)  # a row for what each neuron adds to those before
    explained = np.cumsum(np.square(gains).sum(axis=1)) / total
    count = int(np.searchsorted(explained, explained[-1] - EXACT)) + 1
    weights = np.zeros((before.shape[1], target.shape[1]))
    weights[neurons[:count]] = solve_triangular(factor[:count, :count], gains[:count], trans="T", lower=True)
    return _ReadOut(activation, weights, float(1 - explained[-1]), mean)
