"""The Dirichlet kernel's general form: a finite group's weighted characters sum to the identity's indicator."""

import numpy as np
import pytest
from sympy import Rational, diag, eye, ones, simplify, sqrt

from grokcheck.algebra.task import Task
from grokcheck.theory.characters import characters

DEGREES = {"S3": [1, 1, 2], "S4": [1, 1, 2, 3, 3], "D5": [1, 1, 2, 2], "Q8": [1, 1, 1, 1, 2]}
groups = pytest.mark.parametrize("name", DEGREES)


@groups
def test_the_characters_are_orthonormal_and_have_the_known_degrees(name):
    found = characters(name)
    products = found.values * diag(*found.class_sizes) * found.values.H / sum(found.class_sizes)
    assert simplify(products) == eye(len(found.classes))
    assert sorted(found.degrees) == DEGREES[name]


@groups
def test_weighted_by_their_degrees_they_sum_to_the_identitys_indicator(name):
    found = characters(name)
    assert found.weighted_sum() == [int(element == 0) for element in found.classes]


@groups
def test_with_equal_weights_they_do_not(name):
    found = characters(name)
    assert any(found.weighted_sum(ones(1, len(found.classes)))[1:])


def test_a_dihedral_character_is_an_exact_cosine():
    assert (sqrt(5) - 1) * Rational(1, 2) in [simplify(x) for x in characters("D5").values[:, 1]]


@groups
def test_the_numerical_components_have_these_characters(name):
    found, group = characters(name), Task(None, name).frame.group
    exact = np.array(diag(*found.degrees) * found.values / group.order, float)
    numerical = np.vstack([np.full(group.order, 1 / group.order), group.kernels])[:, found.classes]
    np.testing.assert_allclose(*(sorted(x.round(9).tolist()) for x in (exact, numerical)), atol=1e-8)
