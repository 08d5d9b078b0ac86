import numpy as np
import pytest

from grokcheck import InputError
from grokcheck.algebra.task import COMMON_OPERATIONS, UNDEFINED, Task


@pytest.mark.parametrize("p", [2, 7, 12])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("a - b", lambda a, b: a - b),
        ("-a*b + 40", lambda a, b: -a * b + 40),
        ("a^3+a*b**2+b", lambda a, b: a**3 + a * b**2 + b),
        ("(a+b)^2 + a^0", lambda a, b: (a + b) ** 2 + 1),
    ],
)
def test_polynomials(p, op, function):
    assert Task(p, op).table.tolist() == [[function(a, b) % p for b in range(p)] for a in range(p)]


@pytest.mark.parametrize(("p", "divisors"), [(7, [1, 2, 3, 4, 5, 6]), (12, [1, 5, 7, 11])])
def test_division_leaves_out_divisors_without_an_inverse(p, divisors):
    task = Task(p, "a/b")
    assert np.flatnonzero(task.domain[3]).tolist() == divisors
    a, b = np.nonzero(task.domain)
    assert (task.table[a, b] * b % p == a).all()
    assert task.table[1, 0] == UNDEFINED


@pytest.mark.parametrize("op", ["", "a+c", "a**b", "a%b", "__import__('os')", "a+1.5", "a^-1", "a+" * 200 + "b", 3])
def test_anything_else_is_refused(op):
    with pytest.raises(InputError, match="op"):
        Task(7, op)


@pytest.mark.parametrize("p", [1, -3, 2.0, "7", True, None, 2**40])
def test_a_bad_modulus_is_refused(p):
    with pytest.raises(InputError, match="p must be an integer"):
        Task(p)


def test_limits():
    with pytest.raises(InputError, match="over the limit"):
        _ = Task(5000).table
    with pytest.raises(InputError, match="no pair"):
        _ = Task(5, "a/5").table


@pytest.mark.parametrize(
    ("p", "op", "order"),
    [(12, "a+b", 12), (12, "a-b", 12), (12, "5*a+7*b+3", 12), (11, "a^3+b", 11), (13, "a*b", 12), (13, "2*a/b", 12)],
)
def test_the_basis_turns_the_task_into_addition(p, op, order):
    task = Task(p, op)
    x, y = np.indices((order, order))
    assert task.basis.order == order
    assert (task.table[task.basis.a[x], task.basis.b[y]] == task.basis.c[(x + y) % order]).all()


@pytest.mark.parametrize(("p", "op"), [(12, "2*a+b"), (12, "a+2*b"), (7, "a^2+b^2"), (7, "a+b+a*a*b")])
def test_tasks_without_a_basis(p, op):
    assert Task(p, op).basis is None


@pytest.mark.parametrize("op", COMMON_OPERATIONS[1:])
def test_another_operation_is_recognised(op):
    other = Task(23, op)
    a, b = np.nonzero(other.domain)
    assert Task(23).other_fit(a, b, other.table[a, b]) == (op, 1.0)
    assert other.other_fit(a, b, other.table[a, b]) is None


def test_training_pairs_in_any_form():
    task, expected = Task(3), [[False, True, False], [False] * 3, [False, False, True]]
    for given in ([(0, 1), (2, 2)], {(0, 1), (2, 2)}, np.array([[0.0, 1, 1], [2, 2, 1]]), np.array(expected)):
        assert task.mask(given).tolist() == expected


@pytest.mark.parametrize(
    "pairs", [[(0, 3)], [(3, 0)], [(-1, 0)], [(0, -1)], [(0.5, 1)], [0, 1], np.ones((2, 2), bool), np.ones((3, 3), int)]
)
def test_bad_training_pairs(pairs):
    with pytest.raises(InputError, match="train"):
        Task(3).mask(pairs)
