"""The float64 verdict on every pair of an `MLP`, at about the cost of a float32 pass.

A float32 margin is within a proved distance of the float64 one. A pair is computed again in float64 wherever that
leaves it open whether the pair is right, or whether it has the smallest margin. docs/certificates.md has the argument.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra.task import Task
from grokcheck.networks.activations import ACTIVATIONS, activation_of
from grokcheck.networks.analytic import Analytic
from grokcheck.networks.evaluation import Contest, Table, evaluate
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import CPU_BLOCK, NUMPY, Backend, Floats, Ints, Mask
from grokcheck.support.progress import track

UNIT = 2.0**-24  # float32's roundoff
GUARD = 2.0**-30  # in the place of `UNDERFLOW_GUARD`
LARGEST = 2.0**30  # of a neuron's input, a read-out weight and a bias, so that nothing overflows
WIDEST = 2**20  # so that the error of a sum is still about N roundoffs

# These decide only the speed.
LEAST_WORK = 2**24  # multiplications; a smaller network goes straight to float64
PILOT = 64  # pairs that foretell whether screening will pay
MOST_CLOSE = 0.25  # the share of them that may need float64
FAINTEST = 1e3  # float32 roundoffs of the magnitude; logits that spread less would lose too many digits
LEAST_PAIRS = 256  # in a block, since each product packs the read-out anew

Real = NDArray[np.floating]
Number = TypeVar("Number", bound=np.generic)


class Forward:
    """An `MLP` of two operands in one precision, on the host. A place is a p + b."""

    def __init__(self, network: MLP, tables: tuple[Floats, ...], dtype: type[np.floating]) -> None:
        self.p, self.activation = network.p, activation_of(network.activation)
        arrays = (x.astype(dtype, copy=False) for x in (*tables, network.w_out, network.b_out))
        self.first, self.second, self.read_out, self.bias = arrays
        self.pairs_at_once = max(LEAST_PAIRS, CPU_BLOCK // max(network.width, network.classes))

    def at(self, places: Ints) -> Real:
        summed = self.first[places // self.p]
        summed += self.second[places % self.p]
        return self._finish(summed)

    def parts(self, places: Ints) -> list[Ints]:
        return [places[start : start + self.pairs_at_once] for start in range(0, len(places), self.pairs_at_once)]

    def everywhere(self) -> Iterator[tuple[Ints, Real]]:
        """Places and their logits, in order."""
        step = -(-self.pairs_at_once // self.p)
        for start in track(range(0, self.p, step), -(-self.p // step), "Trying every pair"):
            summed = (self.first[start : start + step, None] + self.second).reshape(-1, self.second.shape[1])
            yield np.arange(len(summed)) + start * self.p, self._finish(summed)

    def _finish(self, summed: Real) -> Real:
        logits: Real = self.activation(np, summed) @ self.read_out.T
        logits += self.bias
        return logits


class Screen:
    """For each place, an interval that holds the margin that float64 gives it. It is a point once that is known."""

    def __init__(self, network: MLP, tables: tuple[Floats, ...], task: Task) -> None:
        self.network, self.task = network, task
        self.rough, self.exact = (Forward(network, tables, dtype) for dtype in (np.float32, np.float64))
        self.magnitude, self.rounding = network.magnitude(GUARD), network.rounding()
        self.error = network.rounding(UNIT, GUARD) + self.rounding
        self.counted, self.targets = task.domain.ravel(), np.maximum(task.table, 0).reshape(-1, 1)
        size = len(self.targets)
        self.low, self.high = np.full(size, -np.inf), np.full(size, np.inf)
        self.right, self.rival = np.full(size, np.nan), np.zeros(size, np.int64)

    @classmethod
    def of(cls, network: MLP, task: Task, tables: tuple[Floats, ...] | None = None) -> "Screen | None":
        """None where float32 has no proved error, or would save nothing. `tables` are the network's `operands`."""
        if network.arity != 2 or network.activation not in ACTIVATIONS or network.width > WIDEST:
            return None
        if network.p**2 * network.w_out.size < LEAST_WORK:
            return None
        with np.errstate(all="ignore"):
            sizes = (network.largest_inputs(), network.w_out, network.b_out)
            if not all(x.min() > -LARGEST and x.max() < LARGEST for x in sizes):  # NaN fails too
                return None
            screen = cls(network, tables or network.operands(), task)
            return screen if screen._pays() else None

    @cached_property
    def pilot(self) -> Ints:
        places = np.flatnonzero(self.counted)
        return np.random.default_rng(0).choice(places, min(PILOT, len(places)), replace=False)

    def inputs(self, places: Ints) -> Ints:
        return np.stack(np.divmod(places, self.task.p), axis=1)

    def _pays(self) -> bool:
        logits = self.exact.at(self.pilot)
        self._note(self.pilot, logits, 0.0)
        margins, centred = self.low[self.pilot], logits - logits.mean(axis=1, keepdims=True)
        close = (margins <= margins.min() + 2 * self.error) | (np.abs(margins) <= self.error)
        is_faint = (centred - centred.mean(axis=0)).std() < FAINTEST * UNIT * self.magnitude
        can_be_squared = 1 / LARGEST < self.magnitude < LARGEST  # as the metrics do, in float32
        return bool(close.mean() <= MOST_CLOSE and not is_faint and can_be_squared)

    def everywhere(self) -> Iterator[tuple[Ints, Real]]:
        """Screens every pair, and gives its float32 logits."""
        for places, logits in self.rough.everywhere():
            self._note(places, logits, self.error)
            yield places, logits

    def at(self, places: Ints) -> Real:
        """Screens these pairs, and gives their float32 logits."""
        logits = self.rough.at(places)
        self._note(places, logits, self.error)
        return logits

    def from_floors(self, floors: Floats, right: Floats) -> None:
        """Given a lower bound on each margin, screens only the pairs that may be wrong or the worst, lowest first."""
        unseen = np.flatnonzero(self.counted & (self.high == np.inf))
        np.fmax(self.low, floors, out=self.low)
        least = self.high[self.counted].min()
        for places in self.rough.parts(unseen[np.argsort(self.low[unseen])]):
            if self.low[places[0]] > max(least, self.rounding):
                break
            self.at(places)
            least = min(least, self.high[places].min())
        self.right = right

    def settle(self, wanted: Mask) -> None:
        """Computes in float64 those of these pairs that have not been."""
        with np.errstate(all="ignore"):
            for places in self.exact.parts(np.flatnonzero(wanted & (self.low < self.high))):
                self._note(places, self.exact.at(places), 0.0)

    def table(self) -> Table:
        self.settle(self.counted & (self.low <= self.rounding) & (self.high > self.rounding))
        return ScreenedTable(self)

    def _note(self, places: Ints, logits: Real, error: float) -> None:
        contest, is_open = Contest.of(logits, self.targets[places]), self.low[places] < self.high[places]
        right, wrong, rival = (column[is_open] for column in contest)
        margins, places = right.astype(np.float64) - wrong, places[is_open]
        self.low[places], self.high[places] = margins - error, margins + error
        self.right[places], self.rival[places] = right, rival


class ScreenedTable(Table):
    """Answers as the float64 table does. Only `right` and `rough_answers` may come from float32."""

    _screen: Screen

    def __init__(self, screen: Screen) -> None:
        task = screen.task
        fields = {"task": task, "labels": task.table, "rounding": screen.rounding, "listed": None}
        vars(self).update(fields, right=screen.right.reshape(task.shape), _screen=screen)

    @cached_property
    def margin(self) -> Floats:
        """Every one, which takes the float64 pass after all. No built-in check asks for it."""
        self._screen.settle(self._screen.counted)
        return self._shaped(self._screen.low)

    @cached_property
    def rival(self) -> Ints:
        """Of the pairs that are wrong."""
        self._screen.settle(self._screen.counted & ~self.correct.ravel())
        return self._shaped(self._screen.rival)

    @cached_property
    def correct(self) -> Mask:
        return (self._shaped(self._screen.low) > self.rounding) & self.counted

    @cached_property
    def rough_answers(self) -> Ints:
        return np.where(self.correct, self.labels, self._shaped(self._screen.rival))

    def worst(self, among: Mask) -> tuple[tuple[int, ...], float]:
        screen, among = self._screen, among.ravel()
        candidates = among & (screen.low <= screen.high[among].min())
        screen.settle(candidates)
        return self._worst_of(np.flatnonzero(candidates), screen.low[candidates])

    def _shaped(self, values: NDArray[Number]) -> NDArray[Number]:
        return values.reshape(self.labels.shape)


def search(network: MLP | Analytic, task: Task, on: Backend = NUMPY) -> Table:
    """Tries every input. Off NumPy that is all in float64, so no setting of torch's can touch it."""
    screen = Screen.of(network, task) if isinstance(network, MLP) and on.xp is np else None
    if screen is None:
        return evaluate(network.blocks(on), task, on, rounding=network.rounding())
    with np.errstate(all="ignore"):
        for _ in screen.everywhere():
            pass
    return screen.table()
