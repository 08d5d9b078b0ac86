"""Finds where a module reads a table by several operands at once, in ways that no single call shows."""

from torch import Tensor

from grokcheck.models.tracing.graph import Graph, Step


def has_unseen_lookup(graph: Graph) -> bool:
    """Whether the operands come to interact with no nonlinear step to do it, or in a product of their one-hots.

    In the first case whole numbers have done it, as in `one_hot(a * p + b)` or `table[a].gather(1, b)`,
    or code outside torch has.
    """

    def interacts(tensor: Tensor) -> bool:
        return tensor.is_floating_point() and graph.interacts(tensor)

    explained: set[Step | None] = set()  # the nonlinear steps, and all that follow from them
    for step in graph.steps:
        arriving = [value.tensor for value in step.inputs if value.source is None and interacts(value.tensor)]
        if not all(_is_copy(tensor, explained) for tensor in arriving):
            return True
        if _joins_one_hots(step) and interacts(step.output):
            return True
        if arriving or not step.linear or any(value.source in explained for value in step.inputs):
            explained.add(step)
        elif interacts(step.output):
            return True
    return False


def _joins_one_hots(step: Step) -> bool:
    def is_one_hot(x: Tensor) -> bool:
        return x.is_floating_point() and bool(((x == 0) | (x == 1)).all() and x.sum() < x.numel() / 2)

    return not step.linear and len(step.inputs) > 1 and all(is_one_hot(value.tensor) for value in step.inputs)


def _is_copy(tensor: Tensor, of: set[Step | None]) -> bool:
    """As after a trip through NumPy, where its source is lost."""
    return any(step and step.output.shape == tensor.shape and step.output.to(tensor).equal(tensor) for step in of)
