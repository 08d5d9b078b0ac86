"""Models that are not torch modules: tables of logits, functions, and two-layer networks."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError
from grokcheck.models.calls import PROBE, Numbering, are_probabilities, logits_of, require_function
from grokcheck.models.model import Edit, Edits, Model, Response, Site, TwoLayer, Values
from grokcheck.networks.activations import activation_of
from grokcheck.networks.analytic import Analytic
from grokcheck.networks.evaluation import flattened
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import Array, Backend, Ints, numeric

HIDDEN = "hidden"  # the one site of a two-layer network


class LogitTable(Model):
    def __init__(self, table: NDArray[Any], task: Task, numbering: Numbering, on: Backend) -> None:
        self.table, self.task, self.numbering, self.on, self.classes = table, task, numbering, on, table.shape[-1]

    def logits(self, inputs: Ints, edits: Edits | None = None) -> Values:
        return self.numbering.residues_first(self.table[tuple(inputs.T)])

    def sweep(self) -> Iterator[tuple[slice, Array]]:
        parts = self.on.row_blocks(self.task.p, self.table[0].size)
        blocks = ((rows, self.on.put(self.numbering.residues_first(self.table[rows]))) for rows in parts)
        return flattened(blocks, self.on)


class Network(Model):
    """An `MLP` or a construction, evaluated by our own forward pass."""

    def __init__(self, exact: MLP | Analytic, task: Task, on: Backend) -> None:
        self.exact, self.task, self.on, self.classes = exact, task, on, exact.classes
        self.network = exact if isinstance(exact, MLP) else exact.to_mlp()
        self.tables, self.activation = self.network.operands(), activation_of(self.network.activation)
        if len(self.tables) != task.operands:
            raise InputError(f"the network reads {len(self.tables)} operands, but {task.op} has {task.operands}")
        self.sites = (Site(HIDDEN, self.network.width),)

    def logits(self, inputs: Ints, edits: Edits | None = None) -> Values:
        edit, before = (edits or {}).get(HIDDEN, Edit()), self._before(inputs)
        if edit.incoming and (changed := edit.incoming(0, before)) is not None:
            before = changed
        after = self.activation(np, before.copy() if edit.outgoing else before)
        after = edit.outgoing([before], after) if edit.outgoing else after
        if edit.result:
            edit.result(after)
        return np.asarray(after @ self.network.w_out.T + self.network.b_out)

    def respond(self, inputs: Ints, labels: Ints) -> dict[str, Response]:
        before, read_out = self._before(inputs), self.network.w_out[: self.task.p]
        slope = (read_out - read_out.mean(axis=0))[labels]
        return {HIDDEN: Response([before], self.activation(np, before.copy()), slope)}

    def sweep(self) -> Iterator[tuple[slice, Array]]:
        return flattened(self.exact.blocks(self.on), self.on)

    def editable(self) -> "Network":
        return self

    def two_layer(self) -> TwoLayer:
        return TwoLayer(self.network, self.exact)

    def finite(self) -> dict[str, bool]:
        return {name: bool(np.isfinite(array).all()) for name, array in self.network.weights.items()}

    def weight_norm(self) -> float:
        return float(np.linalg.norm([np.linalg.norm(array) for array in self.network.weights.values()]))

    def _before(self, inputs: Ints) -> Values:
        total = self.tables[0][inputs[:, 0]]
        for table, operand in zip(self.tables[1:], inputs.T[1:], strict=True):
            total += table[operand]
        return total


class Function(Model):
    """A function of one array an operand. With `hidden`, its sites can be watched, but not changed."""

    repeats = 2**14  # it may be anything, and is seldom slow

    def __init__(
        self, function: Callable[..., Any], hidden: Callable[..., Any] | None, task: Task, numbering: Numbering
    ) -> None:
        self.function, self.hidden, self.task, self.numbering = function, hidden, task, numbering
        probe = task.draw(PROBE, np.random.default_rng(0))
        with self.in_use():
            raw = logits_of(self._call("the function", function, probe))
            self.epsilon = _epsilon(raw)
            full = self.logits(probe)
            require_function(self.logits, probe, full, self.epsilon)
            self.classes, self.gives_probabilities = full.shape[1], are_probabilities(full, self.epsilon)
            if hidden is not None:
                layers = self.inside(probe)
                if np.isfinite(full).all() and (bad := [x for x in layers if not np.isfinite(layers[x]).all()]):
                    raise InputError(f"hidden's {bad[0]!r} holds NaN or infinity, although the logits do not")
                self.sites = tuple(Site(name, layers[name].shape[1], depth=i) for i, name in enumerate(layers))
                require_function(self._side_by_side, probe, np.hstack(list(layers.values())), self.epsilon)

    def in_use(self) -> contextlib.AbstractContextManager[object]:
        if "torch" not in sys.modules:
            return contextlib.nullcontext()
        from grokcheck.support.precision import full_precision

        return full_precision()

    def logits(self, inputs: Ints, edits: Edits | None = None) -> Values:
        for name, values in self.inside(inputs).items() if edits else ():
            if edits and name in edits and (watch := edits[name].incoming):
                watch(0, values)
        logits = numeric("what the function returns", logits_of(self._call("the function", self.function, inputs)), 2)
        if len(logits) != len(inputs):
            wanted = f"({len(inputs)}, classes) for {len(inputs)} {self.task.noun}"
            raise InputError(f"the function must return {wanted}, not {logits.shape}")
        return self.numbering.residues_first(logits.copy())  # it may reuse its buffer

    def inside(self, inputs: Ints) -> dict[str, Values]:
        """The pre-activations that the user hands over."""
        assert self.hidden is not None
        found = self._call("hidden", self.hidden, inputs)
        if not isinstance(found, Mapping) or not found:
            raise InputError("hidden must return {name: (n, d) pre-activations}, with an entry for each layer")
        layers = {str(name): numeric(f"hidden's {name!r}", x, 2) for name, x in found.items()}
        widths = {site.name: site.width for site in self.sites or ()}
        if widths and list(layers) != list(widths):
            raise InputError(f"hidden must give the same layers each time, not {list(widths)} and then {list(layers)}")
        for name, values in layers.items():
            if values.shape != (len(inputs), widths.get(name, values.shape[1])) or not values.size:
                raise InputError(f"hidden's {name!r} must have a row for each of {len(inputs)} inputs: {values.shape}")
        return {name: x.astype(np.promote_types(x.dtype, np.float32)) for name, x in layers.items()}

    def _side_by_side(self, inputs: Ints) -> Values:
        return np.hstack(list(self.inside(inputs).values()))

    def _call(self, name: str, function: Callable[..., Any], inputs: Ints) -> Any:
        try:
            return function(*(self.numbering.ids[operand] for operand in inputs.T))
        except (Exception, SystemExit) as error:
            raise InputError(f"{name} raised {type(error).__name__}: {error}") from error


def _epsilon(output: Any) -> float:
    """The precision of a function's arithmetic, which may be float32 although it returns float64."""
    dtype = str(getattr(output, "dtype", ""))
    return 2.0**-7 if "bfloat16" in dtype else 2.0**-10 if "float16" in dtype else 2.0**-23
