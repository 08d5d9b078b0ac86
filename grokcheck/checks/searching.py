"""Searches with Hypothesis, and what a sample shows where a task has too many inputs to try."""

import contextlib
import random
import tempfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from grokcheck.algebra.task import UNDEFINED
from grokcheck.models.model import Model
from grokcheck.networks.evaluation import Tally
from grokcheck.support.backends import Ints
from grokcheck.support.runtime import shared

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")
CONFIDENCE = 0.95
EXAMPLES = 300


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


def error_bound(wrong: int, drawn: int) -> float:
    """The one-sided Clopper-Pearson bound on the error rate."""
    from scipy.special import betaincinv

    return 1.0 if wrong == drawn else float(betaincinv(wrong + 1, drawn - wrong, CONFIDENCE))


def smallest_wrong_input(model: Model, known: Ints) -> tuple[int, ...] | None:
    """Hypothesis tries what a uniform sample misses, such as zeros, p - 1 and equal operands, and shrinks what it
    finds. It also starts from each of some inputs that are `known` to be wrong, changing an operand at a time."""
    from hypothesis import strategies as st

    task = model.task
    edge = st.integers(0, task.p - 1) | st.sampled_from([0, 1, task.p - 1])
    free = st.tuples(*[edge] * task.operands) | edge.map(lambda x: (x,) * task.operands)
    near = [st.tuples(*(st.just(x) | edge for x in row)) for row in known[:4].tolist()]
    found = [tuple(row) for row in known.tolist()]

    def is_wrong(operands: tuple[int, ...]) -> bool:
        inputs = np.array([operands, operands])  # not a batch of one, which a module may squeeze
        if task.labels(*inputs.T)[0] == UNDEFINED:
            return False
        tally = Tally(task, listed=inputs)
        tally.add(slice(None), model.logits(inputs))
        found.extend([] if tally.margin[0] > 0 else [operands])
        return not tally.margin[0] > 0

    hunt(st.one_of(free, *near), is_wrong, EXAMPLES, seed=0)
    return min(found, key=lambda operands: (sum(operands), operands), default=None)
