"""A polynomial neuron as a sum of single cosines, and what its terms alone say of its mean and variance."""

import itertools
from collections import defaultdict
from functools import lru_cache

import sympy as sp

from grokcheck.neurons.formula import coefficients
from grokcheck.neurons.laurent import Cosines, combine, phase_mean, total
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.printing import inline
from grokcheck.theory.proof import Theorem, finding, identity
from grokcheck.theory.symbols import Expr, named, plain, z

RING = "expansion in a Laurent ring"
MAX_WRITTEN = 40  # terms; a longer expansion is checked, and only counted on the page


@lru_cache
def expansion(ansatz: Ansatz) -> Theorem:
    *inputs, output = ansatz.letters
    text = (
        "Write each cosine as the mean of two exponentials and multiply out. Each term's amplitude is then a "
        "weighted count of the lattice walks that end at its coefficients."
    )
    method, counted = f"{RING}; a count of lattice walks", _counted(ansatz)
    if len(counted) > MAX_WRITTEN:
        agree = counted.keys() == ansatz.terms.keys() and all(
            sp.expand(size - ansatz.terms[form]) == 0 for form, size in counted.items()
        )
        conclusion = f"The neuron is a sum of {len(ansatz.terms)} cosines of whole combinations of its angles."
        steps = finding(text, agree, method), finding(conclusion, agree, method, stated=True)
        return Theorem("expansion", "Expansion", "", steps, lemma=True)
    neuron = plain(ansatz.scale) * ansatz.formula.xreplace({z: sp.Add(*map(sp.cos, inputs))}) * sp.cos(output)
    terms, claim = (total(found, ansatz.letters) for found in (ansatz.terms, counted))
    step = identity(text, named("g", neuron), terms, claim, method, stated=True)
    setting = f"The neuron is a sum of {len(ansatz.terms)} cosines:"
    return Theorem("expansion", "Expansion", setting, (step,), lemma=True)


def _counted(ansatz: Ansatz) -> Cosines:
    """The terms again, from walks that step one up or down in one angle at a time."""
    amplitudes: Cosines = defaultdict(int)
    walks, scale = {(0,) * ansatz.arity: 1}, plain(ansatz.scale)
    for steps, coefficient in enumerate(coefficients(ansatz.formula) or ()):
        for end, count in walks.items() if coefficient else ():
            form = max((*end, 1), (*(-x for x in end), -1))
            amplitudes[form] += coefficient * sp.Rational(count, 2**steps)
        earlier, walks = walks, defaultdict(int)
        for (end, count), axis, move in itertools.product(earlier.items(), range(ansatz.arity), (1, -1)):
            walks[(*end[:axis], end[axis] + move, *end[axis + 1 :])] += count
    return {form: scale * size for form, size in amplitudes.items() if size != 0}


@lru_cache
def signatures(ansatz: Ansatz) -> Theorem:
    free = [form for form in ansatz.terms if not any(ansatz.signature(form))]
    signal = (*ansatz.signs, -1)
    proof = finding(
        f"Put in the definitions of the angles, and read the coefficients off each of the {len(ansatz.terms)} terms.",
        bool(ansatz.terms),
        "inspection of every term",
    )
    conclusion = finding(
        f"Only the term with the argument {inline(combine(signal, ansatz.letters))} has signature zero.",
        free == [signal],
        "inspection of every term",
        stated=True,
    )
    setting = f"A term's \\emph{{signature}} is the vector of coefficients of {inline(sp.Tuple(*ansatz.phases))} in it."
    return Theorem("signatures", "Signatures", setting, (proof, conclusion), lemma=True)


def mean_of_terms(ansatz: Ansatz) -> Expr:
    return phase_mean(ansatz.terms, ansatz.angles, ansatz.phases)


def variance_of_terms(ansatz: Ansatz) -> Expr:
    """Two phased terms are correlated only if their signatures agree up to sign."""
    groups = defaultdict(list)
    for form, size in ansatz.terms.items():
        signature = ansatz.signature(form)
        opposite = tuple(-x for x in signature)
        if any(signature):
            groups[max(signature, opposite)].append((form if signature > opposite else tuple(-x for x in form), size))
    products: Cosines = defaultdict(int)
    for group in groups.values():
        for (first, one), (second, other) in itertools.product(group, repeat=2):
            products[tuple(map(int.__sub__, first, second))] += one * other / 2
    return total(products, ansatz.angles)
