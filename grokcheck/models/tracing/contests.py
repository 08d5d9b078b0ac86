"""Finds neurons that compete, as in maxout, top-k, sorting and pooling, and so have no output each."""

from grokcheck.models.tracing.graph import Step

COMPARED = 16  # of a step's outputs, which are looked for among its inputs


def find_contests(steps: list[Step], reaches: set[Step]) -> dict[Step, Step]:
    """For each step that gives such neurons their inputs, the step that chooses among them or pools them.

    They lie between two layers of weights. So the largest of attention's scores, or of the logits, is no contest.
    `reaches` holds the steps whose own features are read by weights.
    """
    before_weights: set[Step] = set()
    for step in reversed(steps):
        if any(x.is_matrix or x in before_weights for x in step.readers):
            before_weights.add(step)
    contests: dict[Step, Step] = {}
    for step in steps:
        entrants = _before_reshaping(step.inputs[0].source)
        if not entrants or step not in before_weights or step.linear or step.elementwise or len(step.inputs) > 1:
            continue
        is_pooling = step in reaches and len(entrants.readers) == 1 and step.output.nbytes < entrants.output.nbytes
        if _follows_weights(entrants) and (is_pooling or _chooses(step)):
            contests.setdefault(entrants, step)
    return contests


def _chooses(step: Step) -> bool:
    """Whether it gives some of its input's own values, or their places."""
    if not step.inputs[0].tensor.is_floating_point():
        return False
    some = step.output.flatten()[:COMPARED]
    return not some.is_floating_point() or bool((some[:, None] == step.inputs[0].tensor.flatten()).any(dim=1).all())


def _before_reshaping(step: Step | None) -> Step | None:
    while step and step.linear and not step.weighted and len(step.inputs) == 1 and step.inputs[0].source:
        if step.output.numel() != step.inputs[0].tensor.numel():
            break
        step = step.inputs[0].source
    return step


def _follows_weights(step: Step | None) -> bool:
    """Whether nothing nonlinear lies between it and the last weights. An embedding is no step, and so is None."""
    while step and step.linear and not step.is_matrix:
        step = step.inputs[0].source
    return step is None or step.is_matrix
