"""A bound model and its views. Each view is computed when it is first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

from grokcheck.algebra.frame import Frame
from grokcheck.algebra.task import Task
from grokcheck.certificates.budget import Budget
from grokcheck.certificates.certificate import fourier_budget
from grokcheck.errors import InputError
from grokcheck.models.binding import Bound
from grokcheck.models.calls import same_logits
from grokcheck.models.model import Editable, Model, Site, TwoLayer, Values
from grokcheck.models.plain import HIDDEN, Function, Network
from grokcheck.networks import waves as weight_waves
from grokcheck.networks.evaluation import Table
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import Floats, Mask
from grokcheck.support.chance import sampler
from grokcheck.views import misreading
from grokcheck.views.bench import Bench
from grokcheck.views.layers import Layer, sensed
from grokcheck.views.leading import find_mechanism
from grokcheck.views.logits import Logits
from grokcheck.views.mechanism import Mechanism
from grokcheck.views.moments import Moments
from grokcheck.views.passing import DRAWN, Comparison, Pass, Reader, run_pass
from grokcheck.views.screened import screened_pass
from grokcheck.views.split import Split
from grokcheck.views.stand_in import StandIn
from grokcheck.views.waves import Waves


@dataclass(frozen=True)
class Missing:
    """In the place of a view that this model does not have."""

    reason: str

    def __bool__(self) -> Literal[False]:
        return False


@dataclass(frozen=True, eq=False)
class Embedding:
    rows: Floats  # (order, d), a row for each of the frame's values of a
    frame: Frame


@dataclass(frozen=True, eq=False)
class Weights:
    finite: dict[str, bool]  # for each tensor


@dataclass(frozen=True, eq=False)
class Subject:
    """A user's own check reads `task`, `table`, `network`, `embedding` and `train`, and names them in its `needs`."""

    bound: Bound
    with_logits: bool = True  # whether the one pass gathers `logits` too
    with_outputs: bool = False  # and the waves in the neurons' outputs
    recovering: bool = True  # whether a module is tried as a two-layer network
    readers: Sequence[Reader] = ()  # further readers of that pass

    NEEDS: ClassVar = ("train", "network", "quadratic", "embedding", "spectrum", "weights")
    _VIEWS: ClassVar = {
        Table: "table",
        Split: "split",
        Frame: "frame",
        Weights: "weights",
        TwoLayer: "two_layer",
        Embedding: "periodic_embedding",
        Mechanism: "mechanism",
    }

    def view(self, kind: type) -> Any:
        """The view of this type, or `Missing`."""
        return self if kind is Subject else getattr(self, self._VIEWS[kind])

    def lacks(self, need: str) -> str | None:
        """Why a user's check with this need cannot run, or None if it can."""
        if need == "quadratic":
            square = self.network is not None and self.network.activation == "square"
            return None if square else "needs a two-layer network with the square activation"
        if need == "embedding":
            return self._no_embedding.reason if self.embedding is None else None
        view = self.view({"train": Split, "network": TwoLayer, "spectrum": Frame, "weights": Weights}[need])
        return view.reason if isinstance(view, Missing) else None

    @property
    def model(self) -> Model:
        return self.bound.model

    @property
    def task(self) -> Task:
        return self.model.task

    @cached_property
    def frame(self) -> Frame | Missing:
        if (frame := self.task.frame) is None:
            return Missing(f"no order of the tokens makes {self.task!r} a group's product, so it has no Fourier basis")
        if len(frame.group.components) < 2:
            return Missing("there is only one frequency, so a spectrum says nothing")
        return frame

    @cached_property
    def table(self) -> Table:
        table = self._pass[0].table
        misreading.refuse_wrong_classes(table, self.model.classes)
        return table

    @cached_property
    def split(self) -> Split | Missing:
        if self.bound.train is None:
            return Missing(f"needs the training {self.task.noun} (train=, --train)")
        return Split.of(self.table, self.bound.train)

    @cached_property
    def train(self) -> Mask | None:
        return None if isinstance(self.split, Missing) else self.split.trained

    def on_training_inputs(self) -> Table:
        """Where the task is sampled, and so the table holds few of them."""
        assert self.bound.train is not None
        return run_pass(self.model, listed=sampler().permutation(self.task.counted(self.bound.train))[:DRAWN]).table

    @cached_property
    def logits(self) -> Logits | Missing:
        if self.task.frame is None:
            return Missing(f"{self.task!r} has no Fourier basis")
        found = self._pass[0].logits if self.with_logits else run_pass(self.model, logits=True).logits
        return found or Missing("some logits are not finite")

    @cached_property
    def weights(self) -> Weights | Missing:
        finite = self.model.finite()
        return Missing("needs the model's weights") if finite is None else Weights(finite)

    @cached_property
    def two_layer(self) -> TwoLayer | Missing:
        """Weights that were recovered from a module count only if they reproduce every logit."""
        found = self._claimed_two_layer
        return found if found and (found.exact or self._pass[1]) else Missing("needs a two-layer network")

    @cached_property
    def fourier_budget(self) -> Budget | str:
        """What the Fourier bound gives for a two-layer network, or why it gives nothing."""
        if (found := self._claimed_two_layer) is None:
            return "needs a two-layer network"
        return fourier_budget(found.exact or found.network, self.task, self.model.on)

    @cached_property
    def dominant_waves(self) -> weight_waves.Waves | Missing:
        """Each neuron's strongest wave in the weights of a two-layer network."""
        if self.network is None or self.task.frame is None or self.task.frame.basis is None:
            return Missing("a phase is defined only for two operands of a cyclic group")
        return weight_waves.dominant_waves(weight_waves.in_basis(self.network, self.task.frame.basis))

    @property
    def network(self) -> MLP | None:
        return None if isinstance(self.two_layer, Missing) else self.two_layer.network

    @property
    def recovered(self) -> MLP | None:
        """The network, if it was read from a module's behaviour."""
        return None if isinstance(self.model, Network) else self.network

    @cached_property
    def embedding(self) -> Floats | None:
        """(p, d), a row for each value of a."""
        if self.bound.embedding is not None:
            return self.bound.embedding
        found = self.model.embedding()
        is_first_layer = found is not None and self.network is not None and found.shape[1] == self.network.width
        return None if is_first_layer else found

    @cached_property
    def periodic_embedding(self) -> Embedding | Missing:
        if self.embedding is None:
            return self._no_embedding
        return (
            self.frame
            if isinstance(self.frame, Missing)
            else Embedding(self.embedding[self.frame.tokens[0]], self.frame)
        )

    @cached_property
    def layers(self) -> list[Layer] | Missing:
        """Each layer of neurons, in the order of computing."""
        if isinstance(examined := self._examinable, Missing):
            return examined
        responses = self._editable.respond(*sensed(examined)) if self._waves else {}
        sites = {site.name: site for site in self.model.sites or ()}
        return [Layer(sites[name], waves, responses[name]) for name, waves in self._waves.items()]

    @cached_property
    def mechanism(self) -> Mechanism | Missing:
        if isinstance(self.layers, Missing):
            return self.layers
        assert isinstance(self.frame, Frame)
        bench = Bench(self._editable, self.task, self.frame, self.model.batches)
        return find_mechanism(self.model, bench, self.layers, lambda: self.logits or None)

    def output_waves(self, layer: str) -> Waves | None:
        found = self._pass[0].outputs.get(layer)
        return Waves(self.frame, [found]) if found and isinstance(self.frame, Frame) else None

    def require_unchanged(self) -> None:
        """Views that were computed earlier describe a user's model only while its weights stay as they were."""
        if self.model.epsilon is not None and not same_logits(self._witness, self._sample(), self.model.epsilon):
            raise InputError("the model has changed since it was checked; check it again")

    def _sample(self) -> Values:
        return self.model.logits(self.task.draw(8, sampler()))

    @cached_property
    def _witness(self) -> Values:
        return self._sample()

    @property
    def _no_embedding(self) -> Missing:
        return Missing(
            "needs an embedding (embedding=)" if self.network is None else "the first layer is the embedding"
        )

    @property
    def _examinable(self) -> Frame | Missing:
        if self.model.sites is None and not isinstance(self.frame, Missing):
            return Missing("its inside cannot be seen; give the module or its weights, or hidden= beside a function")
        return self.frame

    @property
    def _watched(self) -> list[Site]:
        if isinstance(self._examinable, Missing) or (isinstance(self.model, Network) and not self.with_outputs):
            return []
        return [site for site in self.model.sites or () if site.kind == "neurons"]

    @cached_property
    def _claimed_two_layer(self) -> TwoLayer | None:
        return self.model.two_layer() if self.recovering or isinstance(self.model, Network) else None

    @cached_property
    def _pass(self) -> tuple[Pass, bool]:
        """And whether it bore out a recovered network."""
        if isinstance(self.model, Network) and not self.readers and not self._watched:
            quick = screened_pass(self.model, lambda: self.fourier_budget, logits=self.with_logits)
            if quick is not None:
                return quick, True
        claimed = self._claimed_two_layer
        if self.model.epsilon is not None:
            _ = self._witness
        epsilon = self.model.epsilon or 0.0
        comparisons = [Comparison(claimed, self.task.table, epsilon)] if claimed and not claimed.exact else []
        rounding = claimed.exact.rounding() if claimed and claimed.exact else 0.0
        readers: list[Reader] = [*self.readers, *comparisons]
        done = run_pass(
            self.model,
            sites=self._watched,
            outputs=self.with_outputs,
            logits=self.with_logits,
            rounding=rounding,
            readers=readers,
        )
        return done, all(comparison.agrees for comparison in comparisons)

    @cached_property
    def _waves(self) -> dict[str, Waves]:
        assert isinstance(self.frame, Frame)
        if isinstance(self.model, Network):
            return {HIDDEN: Waves(self.frame, [Moments.of_sum(self.model.tables, self.frame)])}
        return {name: Waves(self.frame, inputs) for name, inputs in self._pass[0].moments.items()}

    @cached_property
    def _editable(self) -> Editable:
        if (own := self.model.editable()) is not None:
            return own
        assert isinstance(self.model, Function)
        return StandIn(self.model, self._waves)
