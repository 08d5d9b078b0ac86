"""Searches with Hypothesis, such as for a wrong input where a task has too many to try."""

import contextlib
import random
import tempfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from grokcheck.algebra.task import UNDEFINED
from grokcheck.models.model import Model
from grokcheck.support.backends import Ints
from grokcheck.support.runtime import shared
from grokcheck.views.passing import run_pass

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")
EXAMPLES = 300
LOWERED = 256  # smaller values that are tried for an operand


def hunt(strategy: "SearchStrategy[T]", is_faulty: Callable[[T], bool], examples: int, seed: int) -> None:
    """Draw and shrink. The caller keeps what `is_faulty` saw, since a fault seen once is a fault."""
    from hypothesis import errors, find, settings

    # Not from the user's profile, which could switch the search off.
    default = settings.get_profile("default")
    rules = settings(default, max_examples=examples, database=None, derandomize=False, deadline=None)
    with _scratch_storage(), contextlib.suppress(errors.NoSuchExample, errors.Flaky):
        find(strategy, is_faulty, settings=rules, random=random.Random(seed))


@shared
def _scratch_storage() -> Iterator[None]:
    """Hypothesis caches files under .hypothesis/ in the working directory, even with no database."""
    from hypothesis import configuration

    home = vars(configuration).get("__hypothesis_home_directory")  # it has no getter
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(home)


def smallest_wrong_input(model: Model, known: Ints) -> tuple[int, ...] | None:
    """Hypothesis tries what a uniform sample misses, such as zeros, p - 1 and equal operands. The least wrong input
    that it finds, or that is `known`, is then shrunk until no operand, and no set of equal ones, can be lowered."""
    from hypothesis import strategies as st

    task, found = model.task, [tuple(row) for row in known.tolist()]

    def record(operands: tuple[int, ...]) -> bool:
        wrong = _wrong(model, np.array([operands, operands]))  # not a batch of one, which a module may squeeze
        if len(wrong):
            found.append(operands)
        return bool(len(wrong))

    operand = st.integers(0, task.p - 1) | st.sampled_from([0, 1, task.p - 1])
    hunt(st.tuples(*[operand] * task.operands) | operand.map(lambda x: (x,) * task.operands), record, EXAMPLES, seed=0)
    if not found:
        return None
    smallest = np.array(min(found, key=sum))
    while len(smaller := _wrong(model, _lowered(smallest))):
        smallest = smaller[smaller.sum(axis=1).argmin()]
    return tuple(smallest.tolist())


def _lowered(operands: Ints) -> Ints:
    """The inputs with one operand, or all that have one value, lowered to a smaller one."""
    rows = [operands[:0].reshape(0, len(operands))]
    for chosen in (*np.eye(len(operands), dtype=bool), *(operands == value for value in np.unique(operands))):
        value = operands[chosen][0]
        lower = (
            np.arange(value)
            if value <= LOWERED
            else np.r_[: LOWERED // 2, value - 2 ** np.arange(int(value).bit_length())]
        )
        rows.append(np.where(chosen, lower[:, None], operands))
    return np.concatenate(rows)


def _wrong(model: Model, inputs: Ints) -> Ints:
    counted = inputs[model.task.labels(*inputs.T) != UNDEFINED] if len(inputs) else inputs
    if not len(counted):
        return counted
    table = run_pass(model, listed=counted).table
    return table.inputs(~table.correct)
