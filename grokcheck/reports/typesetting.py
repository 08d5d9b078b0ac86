"""The steps of an argument as LaTeX: its sentences, and its formulas in displays that fit one column."""

import re
from collections.abc import Iterable, Sequence

from grokcheck.reports import tex
from grokcheck.theory.hypotheses import Hypothesis
from grokcheck.theory.printing import show
from grokcheck.theory.proof import Step

LINE = 44  # signs that fit on a line of one column


def argument(steps: Sequence[Step], shared: Sequence[Hypothesis]) -> str:
    """Sentences and formulas. Formulas with no words between them share a display."""
    parts: list[str] = []
    waiting: list[str] = []

    def end_display() -> None:
        parts.append(displayed(waiting, "."))
        waiting.clear()

    for step in steps:
        if step.text or not step.holds:
            end_display()
        parts.append(step.text)
        if step.statement is not None and not step.stated:
            waiting.append(formula_of(step, shared))
        if not step.holds:
            end_display()
            parts.append(_failure(step))
    end_display()
    return "\n".join(filter(None, parts))


def _failure(step: Step) -> str:
    if step.statement is None:
        reason = f"{tex.text(step.fault)}."
    elif not step.symbolic:
        reason = f"the right side was claimed to be {displayed([show(step.claim)], '.')}"
    elif step.unmet:
        reason = f"nothing shows that {listed(f'${x}$' for x in step.unmet)}."
    elif all(used.holds for used in step.uses):
        reason = "evaluated numerically, the two sides differ."
    else:
        reason = "it rests on a step that fails."
    return rf"\textbf{{This step fails:}} {reason}"


def formula_of(step: Step, shared: Sequence[Hypothesis]) -> str:
    """With those of its hypotheses that the whole theorem does not have."""
    own = r",\ ".join(str(x) for x in step.given if x not in shared)
    return show(step.statement) + (rf" \quad \text{{if }} {own}" if own else "")


def displayed(formulas: Sequence[str], stop: str) -> str:
    """As many to a line as fit. One that fits on no line is set as a paragraph that breaks at its signs."""
    if any(_length(formula) > LINE for formula in formulas):
        *earlier, last = formulas
        return "\n".join([*(rf"\groklong{{{formula},}}" for formula in earlier), rf"\groklong{{{last}{stop}}}"])
    lines: list[str] = []
    for formula in formulas:
        if lines and _length(lines[-1] + formula) < LINE:
            lines[-1] += rf", \qquad {formula}"
        else:
            lines.append(formula)
    if len(lines) < 2:
        return "".join(rf"\[ {line}{stop} \]" for line in lines)
    return "\\begin{gather*}\n" + ", \\\\\n".join(lines) + stop + "\n\\end{gather*}"


def _length(formula: str) -> float:
    """Roughly, in signs. Operators have space around them."""
    plain = re.sub(r"\\(frac|[Bb]ig[lr]|text|mathrm|mathbb|operatorname)|[{}^_ ]", "", formula)
    plain = re.sub(r"\\(cos|sin|lim|gcd|q?quad)", "xxx", plain)
    return len(re.sub(r"\\[a-zA-Z]+", "x", plain)) + sum(map(plain.count, "+-="))


def listed(items: Iterable[str]) -> str:
    *rest, last = items
    return f"{', '.join(rest)} and {last}" if rest else last
