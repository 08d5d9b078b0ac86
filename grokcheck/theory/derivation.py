"""`derive`: every theorem for one neuron design, as data."""

import re
from dataclasses import dataclass

import sympy as sp

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer
from grokcheck.networks.mlp import MAX_OPERANDS
from grokcheck.networks.neuron import chosen_activation
from grokcheck.neurons.formula import MAX_DEGREE
from grokcheck.neurons.moments import Value
from grokcheck.results import Evidence, Report, Result, Status
from grokcheck.theory import exact, expansion, integrals, kernel, loss, neuron
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.decomposition import decomposition, substitution
from grokcheck.theory.example import Example, example
from grokcheck.theory.misstatements import Misstatement, misstatements
from grokcheck.theory.printing import rounded
from grokcheck.theory.proof import Theorem, bare
from grokcheck.theory.symbols import Expr

MAX_P, MAX_WIDTH = 257, 50_000
LETTERS = "abcdef"
_SUMMARISED = ("locking", "signal", "no-signal", "mean", "variance", "loss-law", "cycle-loss")


@dataclass(frozen=True, repr=False)
class Derivation:
    op: str
    ansatz: Ansatz
    theorems: dict[str, Theorem]
    misstatements: tuple[Misstatement, ...] = ()
    example: Example | None = None  # there is no network without a signal

    def __getitem__(self, id: str) -> Theorem:
        return self.theorems[id]

    @property
    def constants(self) -> dict[str, Value]:
        """S, and where that is not zero V and R. Each has a `centre` and a `radius`, and converts to a float."""
        found = self.ansatz.constants
        spreads = {"V": found.variance, "R": found.ripple} if self.ansatz.has_signal else {}
        return {"S": found.signal.value, **spreads}

    @property
    def report(self) -> Report:
        def result(id: str, holds: bool, message: str, evidence: Evidence = Evidence.SYMBOLIC) -> Result:
            return Result(id, Status.PASS if holds else Status.FAIL, holds, None, None, evidence, message)

        results = [
            *(result(f"theory.{id}", theorem.holds, self._summary(theorem)) for id, theorem in self.theorems.items()),
            *(result(f"correction.{x.id}", x.refuted, x.title) for x in self.misstatements),
        ]
        if drawn := self.example:
            message = f"the derived logits against the forward pass: {drawn.error:.1e} (limit: {drawn.limit:.1e})"
            evidence = Evidence.SAMPLED if drawn.sampled else Evidence.EXHAUSTIVE
            results.append(result("theory.example", drawn.holds, message, evidence))
        metrics = {name: float(value) for name, value in self.constants.items()}
        return Report(results, metrics, sources={"": self}, derivation=self)

    def _summary(self, theorem: Theorem) -> str:
        lines, zero = [theorem.title, *theorem.failures], self.constants["S"].is_zero
        if theorem.id == "mean" and not self.ansatz.has_signal:
            verdict = ", so this neuron cannot compute the task for general p" if zero else ""
            lines[1:] = [f"it needs a signal that is not zero{verdict}"]
        elif theorem.id == "no-signal" and not zero:
            lines = [f"The signal is within {2 * self.constants['S'].radius:.0e} of zero, and is not proved to be zero"]
        elif theorem.holds and theorem.id in _SUMMARISED:
            value = bare(theorem.main.right, _with_error)
            lines[0] += f": S = {value}" if theorem.id.endswith("signal") else f": {value}"
        return "\n".join(lines)

    @property
    def passed(self) -> bool:
        return self.report.passed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return repr(self.report)


def _with_error(centre: Expr, radius: Expr) -> Expr:
    digits, place = rounded(float(centre), float(radius))
    return sp.Symbol(f"({digits} +/- 1e{place})")


def derive(
    *,
    activation: str | None = None,
    operands: int | None = None,
    power: int | None = None,
    op: str | None = None,
    p: int = 23,
    width: int = 460,
    seed: int = 0,
    lock: tuple[int, ...] | None = None,
    read_out: object = None,
    drop: tuple[int, ...] | None = None,
) -> Derivation:
    """Derive the theory of the neuron s(cos A + cos B) cos C, and confirm it at one p and width.

    `activation` is a name such as "relu" or an expression in z, and `power=n` is short for "z^n". The default is
    z to the number of operands, which are two unless `operands` or `op` says otherwise. `lock`, `read_out` and
    `drop` put in the mistakes that `Ansatz` describes. A theorem that does not hold is reported, not raised.
    """
    p, width, seed = integer("p", p, 2, MAX_P), integer("width", width, 1, MAX_WIDTH), integer("seed", seed, 0)
    op, signs = _operation(op, operands)
    theorems: list[Theorem] = []
    if signs is None:
        task, signs = Task(p, op), (1, 1)
        if task.basis is None:
            raise InputError(
                f"no renaming of residues turns {op} modulo {p} into addition; "
                "derive covers sums and differences, and products and quotients for an odd prime"
            )
        theorems, p = [substitution(task, task.basis)], task.basis.order
    if power is not None:
        if activation is not None:
            raise InputError("give activation or power, not both")
        activation = f"z^{integer('power', power, 1, MAX_DEGREE)}"
    ansatz = _with_mistakes(Ansatz(chosen_activation(activation, len(signs)), signs), lock, read_out, drop)
    if not ansatz.has_signal:
        theorems += [integrals.no_signal(ansatz), neuron.mean(ansatz)]
        return Derivation(op, ansatz, {theorem.id: theorem for theorem in theorems})

    theorems += _theorems(ansatz)
    theorems += [neuron.powers(), decomposition()] if ansatz.is_square else []
    by_id = {theorem.id: theorem for theorem in theorems}
    drawn = example(ansatz, p, width, seed, on_lattice="lattice" in by_id)
    return Derivation(op, ansatz, by_id, misstatements() if ansatz.is_square else (), drawn)


def _theorems(ansatz: Ansatz) -> list[Theorem]:
    found = [integrals.signal(ansatz), neuron.locking(ansatz)]
    if ansatz.terms:
        found += [expansion.expansion(ansatz), expansion.signatures(ansatz)]
    found += [neuron.mean(ansatz), neuron.variance(ansatz)]
    found += [kernel.dirichlet(), kernel.on_target(), kernel.off_target(), kernel.kronecker(), kernel.interference()]
    found += [loss.bias_and_variance(), loss.loss_law(ansatz), loss.cycle_loss(ansatz)]
    if ansatz.terms:
        found.append(exact.zero_loss(ansatz, exact.lattice_of(ansatz)))
    return found


def _operation(op: str | None, operands: int | None) -> tuple[str, tuple[int, ...] | None]:
    """The operation, and its operands' signs if it is a plain sum or difference."""
    count = None if operands is None else integer("operands", operands, 2, MAX_OPERANDS)
    if op is None:
        op = "+".join(LETTERS[: count or 2])
    if not isinstance(op, str):
        raise InputError(f"derive takes op as an expression, such as 'a-b', not {type(op).__name__}")
    text = op.replace(" ", "")
    plain = re.fullmatch(r"a([-+][b-f])+", text) and LETTERS.startswith(text[::2])
    signs = (1, *(1 if sign == "+" else -1 for sign in text[1::2])) if plain else None
    if signs and count not in (None, len(signs)):
        raise InputError(f"op {op!r} does not fit: it has {len(signs)} operands, not {count}; leave operands out")
    if not signs and (count not in (None, 2) or re.search("[c-f]", text)):
        raise InputError(f"op {op!r} does not fit: more than two operands need a sum of that many, such as 'a+b-c'")
    return op, signs


def _with_mistakes(ansatz: Ansatz, lock: object, read_out: object, drop: object) -> Ansatz:
    def counts(name: str, given: object, length: int) -> tuple[int, ...] | None:
        if given is not None and (not isinstance(given, tuple | list) or len(given) != length):
            raise InputError(f"{name} must have {length} whole numbers, not {given!r}")
        return None if given is None else tuple(integer(name, x, -MAX_DEGREE, MAX_DEGREE) for x in given)

    dropped = counts("drop", drop, ansatz.arity + 1)
    if dropped is not None and dropped not in ansatz.terms:
        raise InputError(f"drop must name a term of a polynomial's expansion, and {drop} is none")
    try:
        scale = None if read_out is None else sp.Rational(read_out)
    except (TypeError, ValueError) as error:
        raise InputError(f"read_out must be a rational number, not {read_out!r}") from error
    return Ansatz(ansatz.activation, ansatz.signs, counts("lock", lock, ansatz.arity), scale, dropped)
