"""The one pass over a task's inputs, which fills every view that needs them all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.algebra.task import UNDEFINED
from grokcheck.models.calls import require_same
from grokcheck.models.model import Edit, Model, Site, TwoLayer, Values
from grokcheck.networks.activations import ACTIVATIONS
from grokcheck.networks.evaluation import Table, Tally
from grokcheck.support.backends import CPU_BLOCK, Array, Ints
from grokcheck.support.chance import sampler
from grokcheck.support.progress import track
from grokcheck.views.logits import KEPT, Logits, LogitSums
from grokcheck.views.moments import Grouping, Moments, Sums

DRAWN = 2**17  # inputs, where there are too many to try them all
SMALL_BATCH = 24
MIXTURES = 16
_OUTPUT = -1  # in the place of an input's index
Reader = Callable[[slice | Ints, Values], None]  # gets each block's places in the table, and its logits


@dataclass(frozen=True, eq=False)
class Pass:
    table: Table
    logits: Logits | None
    moments: dict[str, list[Moments]]  # for each input of each site that was watched
    outputs: dict[str, Moments]  # where those were watched too


def run_pass(
    model: Model,
    *,
    sites: Sequence[Site] = (),
    outputs: bool = False,
    logits: bool = False,
    listed: Ints | None = None,
    rounding: float = 0.0,
    readers: Sequence[Reader] = (),
) -> Pass:
    """Over every input, or the `listed` ones. A task with too many is sampled."""
    task = model.task
    if listed is None and task.sampled:
        listed = task.draw(DRAWN, sampler())
    frame = task.frame if sites or logits else None
    blocks = None if listed is not None or sites else model.sweep()
    tally = Tally(task, listed=listed) if blocks is None else Tally(task, model.on)
    watcher = _Watcher(frame, sites, outputs)
    sums = None
    if frame and logits:
        sums = LogitSums(frame, tally.labels.size, logarithms=model.gives_probabilities, on=tally.on)

    def finished() -> Iterator[int]:
        for places, block in blocks or _called(model, tally, watcher):
            tally.add(places, block)
            if sums:
                counts = tally.labels.ravel()[places] != UNDEFINED
                if blocks is None and counts.all():
                    sums.add(watcher.grouping, block)
                else:
                    sums.add_inputs(tally.inputs(places), counts, block)
            if readers:
                block = tally.on.get(block)
            for read in readers:
                read(places, block)
            yield from range(block.shape[0] // task.p)

    with np.errstate(all="ignore"):
        for _ in track(finished(), tally.labels.size // task.p, "Trying every input"):
            pass
        return Pass(tally.table(rounding), sums.logits() if sums else None, *watcher.moments())


class Comparison:
    """A `Reader` that tells whether a recovered network gives every logit that its module does.

    Only the square gets a certificate. For any other activation a few random mixtures of each pair's logits are
    compared, which saves the read-out's product.
    """

    def __init__(self, recovered: TwoLayer, labels: Ints, epsilon: float) -> None:
        network, precision = recovered.network, np.float32 if epsilon > 1e-9 else np.float64
        self.recovered, self.labels, self.agrees = recovered, labels, True
        self.tables: list[Values] = [table.astype(precision) for table in network.operands()]
        self.read_out, self.bias = network.w_out.T.astype(precision), network.b_out.astype(precision)
        self.mixtures = None
        if network.activation != "square" and network.classes > MIXTURES:
            signs = sampler().choice((-1, 1), (network.classes, MIXTURES))
            self.mixtures = (signs / np.sqrt(network.classes)).astype(precision)
            self.read_out, self.bias = self.read_out @ self.mixtures, self.bias @ self.mixtures

    def __call__(self, places: slice | Ints, logits: Values) -> None:
        network = self.recovered.network
        assert not isinstance(places, slice), "a module is fed in batches"
        a, b = np.unravel_index(places, self.labels.shape)
        logits = logits if self.mixtures is None else logits @ self.mixtures
        step = max(1, CPU_BLOCK // network.width)
        for start in range(0, len(a) * self.agrees, step):
            part = slice(start, start + step)
            before = self.tables[0][a[part]]
            before += self.tables[1][b[part]]
            gap = ACTIVATIONS[network.activation](np, before) @ self.read_out
            gap += self.bias
            gap -= logits[part]
            self.agrees &= bool(np.abs(gap, out=gap).max() <= self.recovered.tolerance)


class _Watcher:
    """Adds each block's site inputs to their sums."""

    grouping: Grouping

    def __init__(self, frame: Frame | None, sites: Sequence[Site], outputs: bool) -> None:
        self.frame, self.outputs = frame, outputs
        self.sums: dict[str, dict[int, Sums]] = {site.name: {} for site in sites}
        self.sites = sites

    def edits(self) -> dict[str, Edit]:
        """They are not kept here, since that would make a cycle, which holds the sums until Python collects it."""
        return {site.name: self._edit(site) for site in self.sites}

    def begin(self, inputs: Ints) -> None:
        if self.frame:
            self.grouping = Grouping(self.frame, inputs)

    def moments(self) -> tuple[dict[str, list[Moments]], dict[str, Moments]]:
        outputs = {name: found.pop(_OUTPUT).moments() for name, found in self.sums.items() if _OUTPUT in found}
        return {name: [found[i].moments() for i in sorted(found)] for name, found in self.sums.items()}, outputs

    def _edit(self, site: Site) -> Edit:
        def add(index: int, values: Values) -> None:
            if index not in self.sums[site.name]:
                self.sums[site.name][index] = Sums(self.grouping.frame, site.width)
            self.sums[site.name][index].add(self.grouping, values)

        return Edit(incoming=add, result=partial(add, _OUTPUT) if self.outputs else None)


def _called(model: Model, tally: Tally, watcher: _Watcher) -> Iterator[tuple[Ints, Array]]:
    """Feeds the inputs that count. Watched sites need the frame's other inputs too, or their waves would mix."""
    wanted = tally.labels != UNDEFINED
    if watcher.frame and watcher.sites and tally.listed is None:
        wanted[np.ix_(*watcher.frame.tokens)] = True
    places = np.flatnonzero(wanted)
    count = min(len(places), model.repeats, max(64, KEPT // model.classes)) if model.epsilon else 0
    repeated = np.sort(sampler().choice(places, count, replace=False))
    earlier, edits = [], watcher.edits()
    for block in model.batches(places):
        inputs = tally.inputs(block)
        watcher.begin(inputs)
        logits = model.logits(inputs, edits)
        earlier.append(logits[np.searchsorted(block, repeated[(repeated >= block[0]) & (repeated <= block[-1])])])
        yield block, logits
    if model.epsilon and count > 3:  # this may show what the probe's few inputs and small batches did not
        order = sampler().permutation(count)
        few, others = np.split(repeated[order], [min(SMALL_BATCH, count // 2)])
        again = [model.logits(tally.inputs(block)) for block in (few, *model.batches(others))]
        require_same(np.concatenate(earlier)[order], np.concatenate(again), model.epsilon)
