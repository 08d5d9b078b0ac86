"""Runs an edited model on as many of the frame's inputs as it takes to tell an accuracy from a limit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.algebra.task import Task
from grokcheck.models.model import Editable, Edits, Values
from grokcheck.support.backends import Ints
from grokcheck.support.chance import sampler

STAGES = (256, 1024, 4096, 16384)  # inputs tried by the end of each round
SIGMAS = 3.3  # a round settles a trial once its accuracy is this many standard errors from the limit
TIE = 1e-4  # of the unedited model's usual lead; what rounding leaves of a removed wave can lead by less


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
    """The inputs that every trial of one model shares, and what the unedited model does on the first of them."""

    model: Editable
    task: Task
    frame: Frame
    batches: Callable[[Ints], list[Ints]]

    @cached_property
    def inputs(self) -> Ints:
        """Those that count, in a fixed random order: all of them, or enough for the last stage."""
        order, operands, rng = self.frame.group.order, len(self.frame.tokens), sampler()
        if self.is_small:
            elements = np.stack(np.unravel_index(rng.permutation(order**operands), (order,) * operands), axis=1)
        else:
            elements = rng.integers(order, size=(2 * STAGES[-1], operands))
        return self.task.counted(self.frame.inputs(elements))

    @cached_property
    def labels(self) -> Ints:
        return self.task.labels(*self.inputs.T)

    @cached_property
    def own(self) -> "Edited":
        return Edited(self, lambda elements: {})

    @cached_property
    def own_answers(self) -> Ints:
        return np.asarray(self.own.first.argmax(axis=1))

    @property
    def is_mostly_right(self) -> bool:
        return bool(np.mean(self.own_answers == self.labels[: len(self.own_answers)]) >= 0.5)

    @cached_property
    def usual_lead(self) -> float:
        return float(np.nan_to_num(np.median(_leads(self.own.first, self.own_answers)), posinf=0))

    @cached_property
    def roughness(self) -> float:
        """The spread of the logits of the classes that the model does not choose, over its usual lead."""
        others = np.sort(self.own.first[:, self.frame.classes], axis=1)[:, :-1]
        return float(others.std(axis=1).mean() / (self.usual_lead or 1.0))

    @property
    def is_small(self) -> bool:
        return bool(self.frame.group.order ** len(self.frame.tokens) <= 2 * STAGES[-1])

    def trial(self, right_in: Callable[[slice], int], limit: float) -> Trial:
        """`right_in` counts the successes among some of the inputs."""
        right = tried = 0
        for stage in STAGES:
            end = len(self.inputs) if len(self.inputs) <= 2.5 * stage else stage
            right += right_in(slice(tried, end))
            tried, error = end, math.sqrt(max(limit * (1 - limit), 0.01) / end)
            if tried == len(self.inputs) or abs(right / tried - limit) > SIGMAS * error:
                break
        return Trial(right, tried, self.is_small and tried == len(self.inputs))


@dataclass(frozen=True, eq=False)
class Edited:
    """The bench's model, with some of its sites changed."""

    bench: Bench
    edits: Callable[[Ints], Edits]  # gets the elements of each batch

    @cached_property
    def first(self) -> Values:
        """The logits of the first stage."""
        rows = np.arange(min(STAGES[0], len(self.bench.inputs)))
        return np.concatenate([self._logits(block) for block in self.bench.batches(rows)])

    @property
    def margins(self) -> Values:
        """In the first stage."""
        return _leads(self.first, self.bench.labels[: len(self.first)])

    def accuracy(self, limit: float, tie: float = TIE) -> Trial:
        """A class must beat every other by this share of the usual lead."""
        labels, least = self.bench.labels, tie * self.bench.usual_lead

        def right_in(part: slice) -> int:
            return sum(int(np.sum(_leads(logits, labels[rows]) > least)) for rows, logits in self._blocks(part))

        return self.bench.trial(right_in, limit)

    def accuracy_of_change(self, limit: float) -> Trial:
        """How often the answer is the class whose logit the edits take most from."""
        bench, classes = self.bench, self.bench.frame.classes

        def taken(own: Values, edited: Values) -> Values:
            return np.nan_to_num(own[:, classes] - edited[:, classes], posinf=0, neginf=0)

        def right_in(part: slice) -> int:
            both = zip(bench.own._blocks(part), self._blocks(part), strict=True)
            answers = [classes[(taken(own, edited) - usual).argmax(axis=1)] for (_, own), (_, edited) in both]
            return int(np.sum(np.concatenate(answers) == bench.labels[part]))

        usual = taken(bench.own.first, self.first).mean(axis=0)
        return bench.trial(right_in, limit)

    @property
    def unchanged(self) -> float:
        """The share of the model's own answers that stay, in the first stage."""
        return float(np.mean(_leads(self.first, self.bench.own_answers) > TIE * self.bench.usual_lead))

    def _blocks(self, part: slice) -> Iterator[tuple[Ints, Values]]:
        """The rows and logits of one stage."""
        start = part.start or len(self.first)
        if not part.start:
            yield np.arange(start), self.first
        if start < part.stop:
            for rows in self.bench.batches(np.arange(start, part.stop)):
                yield rows, self._logits(rows)

    def _logits(self, rows: Ints) -> Values:
        inputs = self.bench.inputs[rows.repeat(2) if len(rows) == 1 else rows]  # a module may squeeze a single row
        return self.bench.model.logits(inputs, self.edits(self.bench.frame.elements(inputs)))[: len(rows)]


def _leads(logits: Values, classes: Ints) -> Values:
    """Each row's logit at its class, less its largest other one."""
    is_class = np.arange(logits.shape[1]) == classes[:, None]
    return np.asarray(logits[is_class] - np.where(is_class, -np.inf, logits).max(axis=1))
