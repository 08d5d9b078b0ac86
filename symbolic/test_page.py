"""What is printed is what was checked, in the form in which a person would write it."""

import ast
import re
from pathlib import Path

import pytest
from sympy import Abs, Rational, S, cos, pi, sin

import grokcheck
from grokcheck.reports.derivation import Paper
from grokcheck.theory.printing import show
from grokcheck.theory.symbols import RESONANT, A, B, C, Enclosed, N, m, p, t, x

PACKAGE = Path(grokcheck.__file__).parent


@pytest.fixture(scope="module")
def paper():
    return Paper(grokcheck.derive())


def squeezed(text):
    return re.sub(r"\s", "", text)


@pytest.mark.parametrize(
    ("formula", "printed"),
    [
        ((4 + RESONANT / 4) / N, r"\frac{4 + q/4}{N}"),
        (4 + cos(2 * t * m) / 4, r"4 + \frac{1}{4} \cos(2 t m)"),
        (cos(A - B - C) - 2 * cos(C), r"\cos(A - B - C) - 2 \cos C"),
        ((9 * pi**4 / 64 - S.Half - RESONANT / 2) / N, r"\frac{9 \pi^{4}/64 - 1/2 - q/2}{N}"),
        (-1 / (p - 1), r"-\frac{1}{p - 1}"),
        (1 / (1 + 1 / (2 * p)), r"\frac{1}{1 + 1/(2 p)}"),
        (-((x - 1) ** 2), r"-(x - 1)^{2}"),
        (Abs(sin(pi * m / p)) ** Rational(-3, 2), r"\frac{1}{\lvert \sin(\pi m/p) \rvert^{3/2}}"),
        (Enclosed(0.123456, 3e-4), r"0.123 \pm 10^{-3}"),
        (Enclosed(0.123456, 6e-4), r"0.12 \pm 10^{-2}"),
    ],
    ids=str,
)
def test_a_formula(formula, printed):
    assert squeezed(show(formula)) == squeezed(printed)


def test_the_notation(paper):
    text = squeezed(" ".join(paper.notation.values()))
    for definition in (
        r"t = 2 \pi k/p",
        r"A = t a + \phi_1",
        r"C = t c + \phi_3",
        "m = a + b - c",
        r"\delta_m = [p \mid m]",
        r"g = \frac{s(z)}{S} \cos C",
        r"D(m) = \frac{1}{N} \sum_{j=1}^{N} \cos(t_j m)",
    ):
        assert squeezed(definition) in text


@pytest.mark.parametrize(
    ("id", "parts"),
    [
        ("dirichlet", [r"If $\sin(x/2) \ne 0$, then"]),
        ("on-target", [r"If $p \mid m$, then \[ D(m) = 1."]),
        ("off-target", [r"If $k_j = j$ and $p \nmid m$, then"]),
        ("kronecker", [r"If $k_j = j$ and $N = r p$, then \[ D(m) = \delta_m."]),
        (
            "loss-law",
            [
                r"\beta = \frac{1}{p} \sum_{m=1}^{p} \bigl(D(m) - \delta_m\bigr)^{2}",
                r"q = \frac{1}{N} \sum_{j=1}^{N} [p \mid 2 k_j]",
                r"= \beta + \frac{4 + q/4}{N}.",
            ],
        ),
        ("cycle-loss", [r"If $k_j = j$ and $N = r p$", r"\frac{4 + \gcd(2, p)/(4 p)}{N}"]),
        ("lattice", ["$M = 6$", "multiples of $(1, 4)$", r"$6 (1 + \lfloor p/2 \rfloor)$ neurons", "No smaller"]),
    ],
    ids=lambda x: f"the {x}" if isinstance(x, str) else "",
)
def test_a_statement(paper, id, parts):
    assert all(squeezed(part) in squeezed(paper.statement(paper.derivation[id])) for part in parts)


def test_a_pitfall_prints_its_derived_correction(paper):
    read_out, error, half, _ = (squeezed(paper.pitfall(item)) for item in paper.derivation.misstatements)
    assert squeezed(r"must be $2 \cos(C)/N$") in read_out
    assert squeezed(r"falls as $1/\sqrt{N}$") in error
    assert squeezed(r"expect $D(m) = \delta_m$") in half


def test_a_proof_prints_the_identity_that_it_uses(paper):
    assert squeezed(r"$2 \cos^{2} C$ is $1 + \cos(2 C)$") in squeezed(paper.proof(paper.derivation["variance"]))


def test_a_step_prints_the_hypotheses_that_its_theorem_lacks(paper):
    assert squeezed(r"D(m) = 0 \quad \text{if } p \nmid m") in squeezed(paper.proof(paper.derivation["kronecker"]))


def test_the_table_names_every_result_and_what_was_assumed(paper):
    derivation = paper.derivation
    assert len(paper.checks) == len(derivation.theorems) + len(derivation.misstatements)
    assumed = {re.search(r"square:(.*)}", row.name)[1] for row in paper.checks if row.assumed}
    assert assumed == {"locking", "off-target", "loss-law", "lattice"}


def test_no_formula_is_typed_into_the_prose():
    """Between dollar signs, the sources and the template hold a lone letter or a printed object, and nothing else."""
    texts = [re.sub(r"<<.*?>>", "", (PACKAGE / "reports/templates/theorems.tex").read_text()).split("subsection", 1)[1]]
    for path in (PACKAGE / "theory").glob("*.py"):
        tree = ast.parse(path.read_text() if path.name != "printing.py" else "")
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                texts.append("".join(x.value for x in node.values if isinstance(x, ast.Constant)))
                node.values = []
        texts += [x.value for x in ast.walk(tree) if isinstance(x, ast.Constant) and isinstance(x.value, str)]
    typed = {formula for text in texts for formula in text.split("$")[1::2]}
    assert {x for x in typed if not re.fullmatch(r"|\w|k_j|\\rho|\\mathbb{E}|[pN] = ", x)} == set()
