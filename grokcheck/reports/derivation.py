"""A derivation as a short paper. Every formula on the page is printed from the object that was checked."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import sympy as sp

from grokcheck.neurons.laurent import combine
from grokcheck.reports import tex
from grokcheck.reports.typesetting import argument, displayed, formula_of, listed
from grokcheck.theory import symbols
from grokcheck.theory.derivation import Derivation
from grokcheck.theory.expansion import MAX_WRITTEN
from grokcheck.theory.misstatements import Misstatement
from grokcheck.theory.printing import definition, inline
from grokcheck.theory.proof import Step, Theorem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_LOGITS, FIGURE_WIDTH = 2**15, 1000  # for a network that a figure must evaluate densely
NAMES = {"relu": "ReLU", "gelu": "GELU", "gelu-tanh": "GELU in its tanh form", "silu": "SiLU"}
SECTIONS = {
    "One neuron": ("substitution", "signal", "no-signal", "locking", "expansion", "signatures", "mean", "variance"),
    "Many neurons": ("dirichlet", "on-target", "off-target", "kronecker", "interference"),
    "The loss": ("bias-variance", "loss-law", "cycle-loss", "lattice"),
    "Further results": ("powers", "decomposition"),
}
GROMOV = r"A.~Gromov (2023). \emph{Grokking modular arithmetic}. arXiv:2301.02679."
DOSHI = r"D.~Doshi, T.~He, A.~Das and A.~Gromov (2024). \emph{Grokking modular polynomials}. arXiv:2406.03495."
TIAN = (
    r"Y.~Tian (2025). \emph{Composing global solutions to reasoning tasks via algebraic objects in neural nets}. "
    "arXiv:2410.01779."
)


class Checked(NamedTuple):
    """A row of the last table."""

    name: str
    holds: bool
    methods: str
    conditions: int
    points: str
    digits: str
    assumed: str


class Term(NamedTuple):
    argument: str
    amplitude: str
    signature: str
    size: float


@dataclass(frozen=True)
class Paper:
    derivation: Derivation

    def label(self, id: str) -> str:
        """The same in every run, and different for each design, so that two fragments fit in one paper."""
        design = f"{self.derivation.ansatz.activation}:{self.derivation.op.replace(' ', '')}"
        name = design.removesuffix(":a+b")
        if not re.fullmatch(r"[a-z-]+", name):
            name = hashlib.sha256(design.encode()).hexdigest()[:6]
        return f"grok:{name}:{id}"

    @property
    def title(self) -> str:
        ansatz = self.derivation.ansatz
        renamed = "substitution" in self.derivation.theorems
        task = tex.text(self.derivation.op) if renamed else inline(combine(ansatz.signs, ansatz.operands))
        activation = NAMES.get(ansatz.activation) or (
            inline(ansatz.formula) if ansatz.formula.is_polynomial() else tex.text(ansatz.activation)
        )
        return f"A Fourier network for {task} modulo $p$, with the activation {activation}"

    def reference(self, theorem: Theorem) -> str:
        return rf"{'Lemma' if theorem.lemma else 'Theorem'}~\ref{{{self.label(theorem.id)}}}"

    @property
    def sections(self) -> dict[str, list[Theorem]]:
        theorems = self.derivation.theorems
        found = {title: [theorems[id] for id in ids if id in theorems] for title, ids in SECTIONS.items()}
        return {title: section for title, section in found.items() if section}

    @property
    def notation(self) -> dict[str, str]:
        ansatz = self.derivation.ansatz
        whole = [*ansatz.operands, symbols.c, symbols.k, symbols.ell]
        neuron = ansatz.g.xreplace({ansatz.output: ansatz.free_output})
        return {
            "operands": listed(map(inline, ansatz.operands)),
            "integers": listed(inline(x) for x in whole if x.is_integer),
            "positive": listed(inline(x) for x in (symbols.p, symbols.N, symbols.r, symbols.h) if x.is_positive),
            "phases": listed(map(inline, ansatz.phases)),
            "free": inline(ansatz.free_phase),
            "angular": definition(symbols.ANGULAR),
            "angles": displayed([definition(x) for x in (*ansatz.inputs, ansatz.free_output)], ","),
            "neuron": displayed([definition(x, flat=False) for x in (ansatz.summed, ansatz.hidden, neuron)], "."),
            "offset": definition(ansatz.offset),
            "target": definition(symbols.TARGET),
            "own": definition(symbols.OWN_ANGULAR),
            "kernel": displayed([definition(symbols.KERNEL, flat=False)], "."),
        }

    def statement(self, theorem: Theorem) -> str:
        shared = theorem.hypotheses
        parts = [theorem.setting]
        if shared:
            parts.append(f"If {listed(f'${x}$' for x in shared)}, then")
        formulas = [step for step in theorem.conclusions if step.statement is not None]
        if formulas:
            parts.append(displayed([formula_of(step, shared) for step in formulas], "."))
        return "\n".join(filter(None, parts + [step.text for step in theorem.conclusions if step.statement is None]))

    def proof(self, theorem: Theorem) -> str:
        """A conclusion in words is in the statement, and is repeated only if it fails."""
        steps = [step for step in theorem.steps if not (step.stated and step.statement is None and step.holds)]
        # The mark of a proof's end stays on the line of a last formula.
        return re.sub(r"\.( \\\]|\n\\end{gather\*})$", r". \\qedhere\1", argument(steps, theorem.hypotheses))

    def pitfall(self, item: Misstatement) -> str:
        given = item.steps[0].given
        case = f" when {listed(f'${x}$' for x in given)}" if given else ""
        opening = f"{item.opening}, one might expect {inline(item.tempting)}{case}."
        return f"{opening}\n{argument(item.steps, given)}"

    @property
    def terms(self) -> list[Term]:
        ansatz, drawn = self.derivation.ansatz, self.derivation.example
        if drawn is None or len(ansatz.terms) > MAX_WRITTEN:
            return []
        return [
            Term(
                inline(combine(form, ansatz.letters)),
                inline(amplitude),
                inline(sp.Tuple(*ansatz.signature(form))),
                drawn.term_sizes[form],
            )
            for form, amplitude in sorted(ansatz.terms.items(), key=lambda term: any(ansatz.signature(term[0])))
        ]

    @property
    def checks(self) -> list[Checked]:
        theorems = [theorem for section in self.sections.values() for theorem in section]
        rows = [_checked(self.reference(theorem), theorem.holds, theorem.steps) for theorem in theorems]
        pitfalls = self.derivation.misstatements
        return rows + [_checked(rf"Remark~\ref{{{self.label(x.id)}}}", x.refuted, x.steps) for x in pitfalls]

    @property
    def sources(self) -> list[str]:
        ansatz = self.derivation.ansatz
        cited = {DOSHI: ansatz.arity > 2, GROMOV: True, TIAN: ansatz.is_square}
        return [source for source, applies in cited.items() if applies]

    def drawings(self) -> list[tuple[Callable[[], "Figure"], str]]:
        from grokcheck.reports import figures

        ansatz, drawn = self.derivation.ansatz, self.derivation.example
        if drawn is None or not ansatz.is_faithful:
            return []
        square, operands = ansatz.is_square, (3, 5, 2, 7, 1, 4)[: ansatz.arity]
        width = drawn.width if square else min(drawn.width, FIGURE_WIDTH)
        widths = max(1, width // 10), width, 10 * width
        # Any other neuron's loss takes every logit, so its figure is drawn at a small modulus.
        small = drawn.p if square else min(drawn.p, max(2, int(FIGURE_LOGITS ** (1 / (ansatz.arity + 1))) // 3))
        growth = partial(figures.logit_growth, drawn.p, widths, pair=operands, activation=ansatz.activation)
        law = partial(figures.loss_law, small, activation=ansatz.activation, operands=ansatz.arity)
        return [
            (figures.interference, "Unit waves added head to tail, as their phases align."),
            (growth, f"The logits of one sum at $p = {drawn.p}$, as the width grows."),
            (law, f"Loss against width at $p = {small}$, with the exact law."),
        ]


def _checked(name: str, holds: bool, steps: Sequence[Step]) -> Checked:
    methods = dict.fromkeys(part for step in steps if not step.assumed for part in step.method.split("; "))
    verdicts = [step.referee for step in steps if step.referee]
    digits = min((verdict.digits for verdict in verdicts), default=0)
    return Checked(
        name,
        holds,
        "; ".join(methods),
        len({need for step in steps for need in step.obligations}),
        str(sum(verdict.points for verdict in verdicts) or "--"),
        str(digits if digits > 0 else "--"),
        "; ".join(step.method for step in steps if step.assumed),
    )
