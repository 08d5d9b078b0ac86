"""Named groups, the names of their components, and the group behind a table."""

import itertools

import numpy as np
import pytest

from grokcheck import InputError
from grokcheck.algebra.structure import Structure, isomorphic
from grokcheck.algebra.task import Task


def components(op, p=None, **options):
    return {component.name: component.size for component in Task(p, op, **options).frame.group.components}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("S3", {"sign": 1, "standard": 4}),
        ("S4", {"sign": 1, "dimension 2": 4, "standard": 9, "standard x sign": 9}),
        ("A4", {"dimension 1, complex": 2, "standard": 9}),
        ("A5", {"dimension 3 (1)": 9, "dimension 3 (2)": 9, "standard": 16, "dimension 5": 25}),
        ("D5", {"sign": 1, "frequency 1": 4, "frequency 2": 4}),
        ("Q8", {"sign (1)": 1, "sign (2)": 1, "sign (3)": 1, "dimension 2": 4}),
        ("Z4", {"frequency 1": 2, "frequency 2": 1}),
        ("Z2xZ2", {"frequency (0, 1)": 1, "frequency (1, 0)": 1, "frequency (1, 1)": 1}),
    ],
)
def test_components_have_the_names_and_sizes_of_the_textbooks(name, expected):
    assert components(name) == expected


@pytest.mark.parametrize("n", [4, 5, 6])
def test_the_standard_component_counts_fixed_points(n):
    group = Task(None, f"S{n}").frame.group
    fixed = (np.array(list(itertools.permutations(range(n)))) == np.arange(n)).sum(axis=1)
    assert group.components[group.power(fixed[:, None]).argmax()].name == "standard"
    assert np.count_nonzero(group.power(fixed[:, None]) > 1e-9) == 1


def test_a_products_frequencies_are_its_factors():
    group = Task(None, "Z2xZ6").frame.group
    x, y = np.divmod(np.arange(12), 6)
    assert group.components[group.power(np.cos(np.pi * (x + 2 * y / 3))[:, None]).argmax()].name == "frequency (1, 2)"


def test_the_documented_order_of_elements():
    permutations = list(itertools.permutations(range(4)))
    assert Task(None, "S4").table.tolist() == [
        [permutations.index(tuple(a[i] for i in b)) for b in permutations] for a in permutations
    ]
    dihedral, quaternion = Task(None, "D5").table, Task(None, "Q8").table
    assert (dihedral[2, 5], dihedral[5, 2], dihedral[5, 5]) == (7, 8, 0)  # r^2 s; s r^2 = r^3 s; s^2 = 1
    assert (quaternion[1, 4], quaternion[4, 1], quaternion[4, 4]) == (5, 7, 2)  # i j = k; j i = -k; j^2 = -1
    assert Task(None, "Z2 x Z6").table[7, 11] == 0  # (1, 1) + (1, 5)


@pytest.mark.parametrize("name", ["S9", "Q6", "Z1", "D0", "S999999999", "Z100xZ100"])
def test_a_group_that_does_not_exist_or_is_too_large(name):
    with pytest.raises(InputError, match="group"):
        Task(None, name)


def scrambled(table, seed=0):
    a, b, c = np.random.default_rng(seed).permuted(np.tile(np.arange(len(table)), (3, 1)), axis=1)
    return c[table[np.ix_(a, b)]]


@pytest.mark.parametrize("name", ["S4", "Q12", "Z12", "Z3xS3"])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_a_group_is_found_under_any_relabelling_and_with_gaps(name, missing):
    table = scrambled(Task(None, name).table)
    frame = Task(None, np.where(np.random.default_rng(1).random(table.shape) < missing, -1, table)).frame
    x, y = np.indices(table.shape)
    assert (table[frame.tokens[0][x], frame.tokens[1][y]] == frame.classes[frame.group.multiply(x, y)]).all()
    assert isomorphic(frame.group.structure, Structure(Task(None, name).table))


def test_a_latin_square_that_is_no_group_has_no_frame():
    square = Task(None, "Z6").table.copy()
    square[np.ix_([0, 3], [0, 3])] = [[3, 0], [0, 3]]
    assert Task(None, square).frame is None


@pytest.mark.parametrize(("first", "second"), [("D4", "Q8"), ("Z4xZ4", "Z2xQ8"), ("A4", "D6"), ("S4", "Z2xA4")])
def test_groups_of_one_order_are_told_apart(first, second):
    assert not isomorphic(*(Structure(Task(None, x).table) for x in (first, second)))
    assert isomorphic(*(Structure(Task(None, x).table) for x in ("D6", "Z2xS3")))


@pytest.mark.parametrize(("p", "order", "is_cyclic"), [(15, 8, False), (18, 6, True), (24, 8, False), (13, 12, True)])
def test_the_units_of_any_modulus_are_a_group(p, order, is_cyclic):
    for domain in (None, "units"):
        frame = Task(p, "a*b", domain).frame
        assert (frame.group.order, frame.is_cyclic) == (order, is_cyclic)


@pytest.mark.parametrize(
    ("op", "order"), [("a+b+c", 7), ("a-b+2*c-d", 7), ("a*b*c", 6), ("a*b/c", 6), ("a*b+c", None), ("a+b+c^2", None)]
)
def test_the_frame_of_more_operands(op, order):
    frame = Task(7, op).frame
    assert (frame and frame.group.order) == order
