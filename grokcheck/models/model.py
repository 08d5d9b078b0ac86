"""What every kind of model offers, once it has been read and probed."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra.task import Task
from grokcheck.networks.analytic import Analytic
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import NUMPY, Array, Backend, Floats, Ints

Values = NDArray[np.floating[Any]]  # (inputs, features) on the host, in the model's precision or wider
BATCH_VALUES, BATCH_LOGITS = 2**23, 3 * 2**18  # the most that a batch may give at a site, and as logits
GPU_FACTOR = 4  # times a batch, to dwarf the cost of launching kernels and of waiting for them


@dataclass(frozen=True)
class Site:
    """A place where a model is not linear.

    A site of `neurons` acts on each feature alone, and may have several inputs, as a gated layer has. A `mixing`
    site is one input of anything else, such as attention, and holds the features that carry a single operand.
    """

    name: str
    width: int
    kind: Literal["neurons", "mixing"] = "neurons"
    depth: int = 0  # the most layers of neurons that lie on a path to it; those of one depth work side by side
    competes: bool = False  # as in maxout; each neuron's output is then taken to be its input


@dataclass(frozen=True)
class Edit:
    """Watches or changes a site during one call. No function may write into its arguments."""

    incoming: Callable[[int, Values], Values | None] | None = None  # gets each input's index and values
    outgoing: Callable[[Sequence[Values], Values], Values] | None = None  # gets the inputs and the output
    result: Callable[[Values], None] | None = None  # watches the output
    alone: bool = False  # whether the site is to give the answers by itself, where what follows it is only fitted


Edits = Mapping[str, Edit]  # by the site's name


@dataclass(frozen=True)
class Response:
    """What a site of neurons did on some inputs."""

    inputs: Sequence[Values]
    output: Values
    slope: Values  # the gradient at the output of the right logit, less the mean of the residues' logits


class Editable(Protocol):
    """A model whose sites can be interfered with."""

    def logits(self, inputs: Ints, edits: Edits | None = None) -> Values: ...
    def respond(self, inputs: Ints, labels: Ints) -> dict[str, Response]: ...


@dataclass(frozen=True)
class TwoLayer:
    """A model that is one activation between two affine maps."""

    network: MLP
    exact: MLP | Analytic | None  # the network whose forward pass gives the model's logits; None if recovered
    tolerance: float = 0.0  # how far the model's own rounding may take it from a recovered network


class Model(ABC):
    """Logits have the residues' classes first. Other classes stay, since they compete for the argmax."""

    task: Task
    classes: int
    on: Backend = NUMPY  # where `sweep` leaves its logits, and where a certificate is worked out
    sites: tuple[Site, ...] | None = None  # in the order in which they are computed; None if they cannot be seen
    lookups: Sequence[str] = ()  # where a table is indexed by several operands at once
    attends = False  # whether attention is seen to combine the operands
    most_at_once = 1024  # inputs in a batch
    repeats = 192  # inputs that a user's code is asked again, after the pass
    gives_probabilities = False
    epsilon: float | None = None  # the precision of a user's code, which may turn out random or batch-dependent

    @abstractmethod
    def logits(self, inputs: Ints, edits: Edits | None = None) -> Values:
        """(n, classes), for (n, operands) inputs."""

    @property
    def batch(self) -> int:
        widest = max((site.width for site in self.sites or ()), default=1)
        return max(64, min(self.most_at_once, BATCH_VALUES // widest, BATCH_LOGITS // self.classes))

    def batches(self, rows: Ints) -> list[Ints]:
        """Of nearly equal lengths, so that none is a single row, which a module may squeeze."""
        return np.array_split(rows, -(-len(rows) // self.batch))

    def sweep(self) -> Iterator[tuple[slice, Array]] | None:
        """Every input's logits in row-major order, block by block, where there is a faster way than `logits`."""
        return None

    def in_use(self) -> contextlib.AbstractContextManager[object]:
        """Every call is made within this."""
        return contextlib.nullcontext()

    def editable(self) -> Editable | None:
        return None

    def two_layer(self) -> TwoLayer | None:
        return None

    def embedding(self) -> Floats | None:
        """(p, d), a row for each value of a."""
        return None

    def symmetricity(self) -> float | None:
        """The mean cosine between a logit's gradients at the embeddings of a and of b."""
        return None

    def attention(self, inputs: Ints) -> dict[str, Values]:
        """For each attention layer, (n, heads, tokens): where the answer's position looks."""
        return {}

    def finite(self) -> dict[str, bool] | None:
        """For each weight tensor, whether it is free of NaN and infinity."""
        return None

    def weight_norm(self) -> float:
        """Of all the weights together; NaN where they cannot be seen."""
        return float("nan")

    def about(self) -> dict[str, Any]:
        """How the model was read, for a report."""
        return {"device": self.on.name}
