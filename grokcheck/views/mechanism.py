"""Where a model combines its operands, and what happens when the waves there are kept or taken out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.algebra.task import UNDEFINED, Task
from grokcheck.models.model import Edit, Editable, Edits, Values
from grokcheck.support.backends import Ints, Mask
from grokcheck.views.layers import Layer
from grokcheck.views.waves import Fit, Waves, noise_purity

STAGES = (256, 1024, 4096, 16384)  # inputs tried by the end of each round
SIGMAS = 3.3  # a round settles a trial once its accuracy is this many standard errors from the limit
TIE = 1e-4  # of the unedited model's usual lead; what rounding leaves of a removed wave can lead by less
# A layer is needed, or helps, if made linear it leaves under this share of the model's answers as they were.
NEEDED, HELPS = 0.5, 0.9
PURE = 0.875  # of the way from noise to 1: the purity of the neurons that are tried alone
FAINT = 0.03  # of the unedited model's usual lead; neurons that lead by less are no circuit of their own
READY_MADE = 0.6  # a layer with more of its input a function of the answer did not compute that answer


@dataclass(frozen=True)
class Trial:
    right: int
    tried: int
    exhaustive: bool

    @property
    def accuracy(self) -> float:
        return self.right / self.tried


@dataclass(frozen=True, eq=False)
class Bench:
    """Runs an edited model on as many of the frame's inputs as it takes to tell an accuracy from a limit."""

    model: Editable
    task: Task
    frame: Frame
    batches: Callable[[Ints], list[Ints]]

    @cached_property
    def inputs(self) -> Ints:
        """Those that count, in a fixed random order: all of them, or enough for the last stage."""
        order, operands, rng = self.frame.group.order, len(self.frame.tokens), np.random.default_rng(0)
        if self._is_small:
            elements = np.stack(np.unravel_index(rng.permutation(order**operands), (order,) * operands), axis=1)
        else:
            elements = rng.integers(order, size=(2 * STAGES[-1], operands))
        inputs = self.frame.inputs(elements)
        return np.asarray(inputs[self.task.labels(*inputs.T) != UNDEFINED])

    @cached_property
    def labels(self) -> Ints:
        return self.task.labels(*self.inputs.T)

    @cached_property
    def own_logits(self) -> Values:
        """The unedited model's, for the first stage."""
        return np.concatenate([self.model.logits(block) for block in self.batches(self.inputs[: STAGES[0]])])

    @cached_property
    def own_answers(self) -> Ints:
        return np.asarray(self.own_logits.argmax(axis=1))

    @property
    def is_mostly_right(self) -> bool:
        return bool(np.mean(self.own_answers == self.labels[: len(self.own_answers)]) >= NEEDED)

    @cached_property
    def _usual_lead(self) -> float:
        return float(np.nan_to_num(np.median(_leads(self.own_logits, self.own_answers)), posinf=0))

    def trial(self, edits: Callable[[Ints], Edits], limit: float, tie: float = TIE) -> Trial:
        """`edits` gets the elements of each batch."""
        right = tried = 0
        for stage in STAGES:
            end = len(self.inputs) if len(self.inputs) <= 2.5 * stage else stage
            right += int(self.hits(edits, slice(tried, end), self.labels, tie).sum())
            tried, error = end, math.sqrt(max(limit * (1 - limit), 0.01) / end)
            if tried == len(self.inputs) or abs(right / tried - limit) > SIGMAS * error:
                break
        return Trial(right, tried, self._is_small and tried == len(self.inputs))

    def hits(self, edits: Callable[[Ints], Edits], part: slice, wanted: Ints, tie: float = TIE) -> Mask:
        """Whether each input's wanted class beats every other. A tie does not."""
        limit = tie * self._usual_lead
        return np.concatenate([_leads(logits, wanted[rows]) > limit for rows, logits in self._edited(edits, part)])

    def accuracy_of_change(self, edits: Callable[[Ints], Edits]) -> float:
        """How often the answer is the class whose logit the edits take most from, in the first stage."""
        first, classes = slice(0, len(self.own_logits)), self.frame.classes
        edited = np.concatenate([logits for _, logits in self._edited(edits, first)])
        change = np.nan_to_num(self.own_logits[:, classes] - edited[:, classes], posinf=0, neginf=0)
        return float(np.mean(classes[(change - change.mean(axis=0)).argmax(axis=1)] == self.labels[first]))

    def _edited(self, edits: Callable[[Ints], Edits], part: slice) -> Iterator[tuple[Ints, Values]]:
        for rows in self.batches(np.arange(part.start, part.stop)):
            yield rows, self.model.logits(self.inputs[rows], edits(self.frame.elements(self.inputs[rows])))

    def unchanged_if_linear(self, layers: Sequence[Layer]) -> float:
        """The share of the model's answers that do not rest on these layers being nonlinear."""
        edits = {layer.name: Edit(outgoing=layer.linearised) for layer in layers}
        return float(self.hits(lambda _: edits, slice(0, len(self.own_answers)), self.own_answers).mean())

    @property
    def _is_small(self) -> bool:
        return bool(self.frame.group.order ** len(self.frame.tokens) <= 2 * STAGES[-1])


@dataclass(frozen=True, eq=False)
class Place:
    """A site that is judged, with the part of its inputs that counts as its waves."""

    name: str
    waves: Waves
    judged: Mask  # the features that are edited
    components: Ints | None = None  # whose families count; by default each neuron's own

    @cached_property
    def fit(self) -> Fit:
        return self.waves.fit(self.components)

    def edit(self, elements: Ints, *, keep: bool) -> Edit:
        def change(index: int, values: Values) -> Values:
            waves = self.fit.at(index, elements)
            changed = waves + self.waves.inputs[index].mean if keep else values - waves
            return changed if self.judged.all() else np.where(self.judged, changed, values)

        return Edit(incoming=change)


@dataclass(frozen=True, eq=False)
class Mechanism:
    """With no `places`, the `obstacle` says why there is nothing to judge."""

    bench: Bench
    places: Sequence[Place]
    layers: Sequence[Layer]  # the places, where those are layers of neurons
    purity: float
    noise: float  # the purity that random weights would have
    obstacle: str = ""

    @property
    def where(self) -> str:
        return " and ".join(
            dict.fromkeys(place.name.split(" #")[0] if not self.layers else place.name for place in self.places)
        )

    def trial(self, limit: float, *, keep: bool) -> Trial:
        """The accuracy with only the waves kept, or with them taken out."""
        return self.bench.trial(lambda elements: {x.name: x.edit(elements, keep=keep) for x in self.places}, limit)

    def contribution(self) -> float:
        """The accuracy of what the waves add: the logits, less those with the waves taken out."""
        return self.bench.accuracy_of_change(lambda at: {x.name: x.edit(at, keep=False) for x in self.places})

    def pure_neurons_alone(self, limit: float) -> Trial:
        """The accuracy with every other neuron held at its mean."""
        edits = {x.name: Edit(outgoing=partial(x.silenced, x.purities < self.above_noise(PURE))) for x in self.layers}
        return self.bench.trial(lambda _: edits, limit, FAINT)

    def above_noise(self, share: float) -> float:
        """The purity that lies this share of the way from noise to 1."""
        return self.noise + share * (1 - self.noise)

    @classmethod
    def hidden(cls, bench: Bench, obstacle: str) -> "Mechanism":
        return replace(cls.of_neurons(bench, ()), obstacle=obstacle)

    @classmethod
    def of_neurons(cls, bench: Bench, layers: Sequence[Layer]) -> "Mechanism":
        total, frame = sum(layer.importance for layer in layers), bench.frame
        purity = sum(layer.purity * layer.importance for layer in layers) / (total or 1.0)
        places = [Place(layer.name, layer.waves, layer.waves.joint) for layer in layers]
        return cls(bench, places, layers, purity, noise_purity(tuple(frame.group.sizes), len(frame.tokens)))

    @classmethod
    def of_mixing(cls, bench: Bench, sites: dict[str, Waves], keys: Ints) -> "Mechanism":
        """Attention has no neurons, and any basis of its features would serve. So purity is the share of what the
        operands bring to it that lies in the logits' key components."""
        group, places, shares = bench.frame.group, [], []
        for name, waves in sites.items():
            variance = waves.inputs[0].variance
            places.append(Place(name, waves, variance > 0, keys))
            shares.append(float(waves.spectra[keys].sum(axis=0) @ variance / (variance.sum() or 1.0)))
        return cls(bench, places, (), float(np.mean(shares or [0])), group.sizes[keys].sum() / (group.order - 1))


def leading(bench: Bench, layers: Sequence[Layer], *, alone: bool) -> tuple[Sequence[Layer], str | None]:
    """The layers of neurons that combine the operands: those at the first depth that the model needs, with any
    before them that help; or else all that it needs together. `alone` says that the model has no other site.

    A layer that is handed the answer, as by a look-up, is passed over with all after it, however pure its waves.
    Its name comes second, so that the search may go on among the sites before it.
    """
    alive = [layer for layer in layers if layer.importance]
    stages = [[layer for layer in alive if layer.depth == depth] for depth in sorted({x.depth for x in alive})]
    if len(alive) == 1 and alone and alive[0].ready_made < 1e-3:
        return alive, None
    if stages and not bench.is_mostly_right:
        return stages[0], None  # it has no answers to explain
    handed, helping = None, list[Layer]()
    for index, stage in enumerate(stages):
        unchanged = bench.unchanged_if_linear(stage)
        if unchanged >= NEEDED:
            helping += stage if unchanged < HELPS else []
        elif _is_handed_the_answer(stage):
            stages, handed = stages[:index], stage[0].name
            break
        else:
            return [*helping, *stage], None
    stages = [stage for stage in stages if not _is_handed_the_answer(stage)]
    together = [layer for stage in stages for layer in stage]
    return (together if len(stages) > 1 and bench.unchanged_if_linear(together) < NEEDED else []), handed


def _is_handed_the_answer(stage: Sequence[Layer]) -> bool:
    return bool(np.average([x.ready_made for x in stage], weights=[x.importance for x in stage]) >= READY_MADE)


def _leads(logits: Values, classes: Ints) -> Values:
    """Each row's logit at its class, less its largest other one."""
    is_class = np.arange(logits.shape[1]) == classes[:, None]
    return np.asarray(logits[is_class] - np.where(is_class, -np.inf, logits).max(axis=1))
