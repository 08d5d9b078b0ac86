"""Finds where a model combines its operands. docs/mechanism.md lists the steps."""

from collections.abc import Callable, Sequence

import numpy as np

from grokcheck.models.model import Edit, Model
from grokcheck.views.bench import Bench, Edited
from grokcheck.views.layers import Layer
from grokcheck.views.logits import Logits
from grokcheck.views.mechanism import MOST_KEYS, Mechanism
from grokcheck.views.passing import run_pass
from grokcheck.views.waves import Waves

# A layer is needed, or helps, if made linear it leaves under this share of the model's answers as they were.
NEEDED, HELPS = 0.5, 0.9
READY_MADE = 0.6  # a layer with more of its input a function of the answer did not compute that answer
SHARPENING = 0.3  # a layer with this much may turn a few waves into a peak, which has every frequency
NOTHING_COMBINES = "no neurons and no attention combine the operands, so this may be a look-up"


def find_mechanism(
    model: Model, bench: Bench, layers: Sequence[Layer], logits: Callable[[], Logits | None]
) -> Mechanism:
    """`logits` may cost a pass, and is asked for only where mixing does the work."""
    if model.lookups:
        return Mechanism.hidden(bench, f"{model.lookups[0]} looks the operands up together in a table")
    sites = model.sites or ()
    leading, handed = _leading(bench, layers, mixes=any(site.kind == "mixing" for site in sites))
    if leading:
        return Mechanism.of_neurons(bench, leading)
    before = sites[: [site.name for site in sites].index(handed)] if handed else sites
    mixing = [site for site in before if site.kind == "mixing"]
    if not mixing or not (found := logits()):
        handed_over = f"{handed} is handed the answer, so this may be a look-up"
        return Mechanism.hidden(bench, handed_over if handed else NOTHING_COMBINES)
    brought = {name: Waves(bench.frame, x) for name, x in run_pass(model, sites=mixing).moments.items()}
    mechanism = Mechanism.of_mixing(bench, brought, found.shares)
    sharpening = next((layer for layer in layers if layer.ready_made >= SHARPENING), None)
    if sharpening and (not mechanism.places or mechanism.noise > MOST_KEYS):
        return Mechanism.of_mixing(bench, brought, sharpening.answer_spectrum)
    return mechanism


def _leading(bench: Bench, layers: Sequence[Layer], *, mixes: bool) -> tuple[Sequence[Layer], str | None]:
    """The layers of neurons that combine the operands: those at the first depth that the model needs, with any
    before them that help; or else all that it needs together. `mixes` says that the model has sites of mixing.
    Without any, the first layer is judged if none is needed, since a step such as SoLU's softmax may do its work.

    A layer that is handed the answer, as by a look-up, is passed over with all after it, however pure its waves.
    Its name comes second, so that the search may go on among the sites before it.
    """
    alive = [layer for layer in layers if layer.importance]
    depths = sorted({layer.site.depth for layer in alive})
    stages = [[layer for layer in alive if layer.site.depth == depth] for depth in depths]
    if len(layers) == len(alive) == 1 and not mixes and alive[0].ready_made < 1e-3:
        return alive, None
    if stages and not bench.is_mostly_right:
        return stages[0], None  # it has no answers to explain
    handed, helping = None, list[Layer]()
    for index, stage in enumerate(stages):
        unchanged = _unchanged_if_linear(bench, stage)
        if unchanged >= NEEDED:
            helping += stage if unchanged < HELPS else []
        elif _is_handed_the_answer(stage):
            stages, handed = stages[:index], stage[0].name
            break
        else:
            return [*helping, *stage], None
    stages = [stage for stage in stages if not _is_handed_the_answer(stage)]
    together = [layer for stage in stages for layer in stage]
    if len(stages) > 1 and _unchanged_if_linear(bench, together) < NEEDED:
        return together, handed
    return (stages[0] if stages and not mixes and not handed else []), handed


def _unchanged_if_linear(bench: Bench, layers: Sequence[Layer]) -> float:
    """The share of the model's answers that do not rest on these layers being nonlinear."""
    edits = {layer.name: Edit(outgoing=layer.linearised) for layer in layers}
    return Edited(bench, lambda elements: edits).unchanged


def _is_handed_the_answer(stage: Sequence[Layer]) -> bool:
    return bool(np.average([x.ready_made for x in stage], weights=[x.importance for x in stage]) >= READY_MADE)
