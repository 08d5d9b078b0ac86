"""The neuron that the theorems are about."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy as sp

from grokcheck.neurons import lattice
from grokcheck.neurons.formula import parse
from grokcheck.neurons.laurent import Cosines, combine, neuron_terms
from grokcheck.neurons.moments import Constants, Value, moment
from grokcheck.theory.symbols import A, Activated, B, C, Expr, Named, a, b, c, m, named, number, t, z

MAX_INLINE = 24  # characters in a constant that other formulas spell out
_constants = lru_cache(Constants)


@dataclass(frozen=True)
class Ansatz:
    """g = s(z) cos(C) / S, meant for the sum of the operands with these signs.

    The last three fields put a deliberate mistake in: `lock` gives the read-out's phase as multiples of the
    others, `read_out` replaces 1/S, and `drop` leaves a term out of the expansion.
    """

    activation: str = "square"
    signs: tuple[int, ...] = (1, 1)
    lock: tuple[int, ...] | None = None
    read_out: Expr = None
    drop: tuple[int, ...] | None = None

    @property
    def arity(self) -> int:
        return len(self.signs)

    @property
    def formula(self) -> Expr:
        return parse(self.activation)

    @property
    def constants(self) -> Constants:
        return _constants(self.formula, self.arity)

    @property
    def has_signal(self) -> bool:
        return self.constants.signal.value.is_nonzero

    @property
    def is_square(self) -> bool:
        return (self.activation, self.arity) == ("square", 2)

    @property
    def is_faithful(self) -> bool:
        """No mistake has been put in."""
        return self == Ansatz(self.activation, self.signs)

    @cached_property
    def operands(self) -> tuple[Expr, ...]:
        return (a, b) if self.arity == 2 else tuple(sp.symbols(f"a_1:{self.arity + 1}", integer=True))

    @cached_property
    def letters(self) -> tuple[Expr, ...]:
        """The names of the angles: the inputs', and then the read-out's."""
        return (A, B, C) if self.arity == 2 else (*sp.symbols(f"A_1:{self.arity + 1}", real=True), C)

    @cached_property
    def phases(self) -> tuple[Expr, ...]:
        return tuple(sp.symbols(f"phi_1:{self.arity + 1}", real=True))

    @property
    def free_phase(self) -> Expr:
        """The read-out's phase, before it is locked."""
        return sp.Symbol(f"phi_{self.arity + 1}", real=True)

    @property
    def turns(self) -> tuple[int, ...]:
        """How often the read-out's phase holds each input's."""
        return self.lock or self.signs

    @property
    def locked_phase(self) -> Expr:
        return combine(self.turns, self.phases)

    @property
    def offset(self) -> Expr:
        return Named(m, combine(self.signs, self.operands) - c)

    @cached_property
    def inputs(self) -> tuple[Expr, ...]:
        parts = zip(self.letters[:-1], self.operands, self.phases, strict=True)
        return tuple(Named(letter, t * operand + phase) for letter, operand, phase in parts)

    @property
    def free_output(self) -> Expr:
        return Named(C, t * c + self.free_phase)

    @cached_property
    def output(self) -> Expr:
        """C with its phase locked, and c written in terms of m."""
        (answer,) = sp.solve(self.offset.body - m, c, check=False, simplify=False)
        return Named(C, sp.expand(self.free_output.body.xreplace({c: answer, self.free_phase: self.locked_phase})))

    @property
    def angles(self) -> tuple[Expr, ...]:
        return tuple(angle.body for angle in (*self.inputs, self.output))

    @cached_property
    def summed(self) -> Expr:
        return Named(z, sp.Add(*map(sp.cos, self.inputs)))

    @cached_property
    def hidden(self) -> Expr:
        return named("s(z)", Activated(self.formula, self.summed))

    @property
    def scale(self) -> Expr:
        """The read-out that gives a target logit of 1, or 1 where there is none."""
        if self.read_out is not None:
            return sp.Rational(self.read_out)
        return 1 / self.moment(1, self.signs) if self.has_signal else sp.S.One

    @cached_property
    def g(self) -> Expr:
        return named("g", self.scale * self.hidden * sp.cos(self.output))

    def moment(self, power: int, harmonics: tuple[int, ...]) -> Expr:
        """E[s^power cos(h . A)], by its name if it is one of the three that the theorems use."""
        value = number(moment(self.formula**power, tuple(map(abs, harmonics))).value)
        names: dict[tuple[int, ...], str] = {(1, 1): "S", (2, 0): "P", (2, 2): "Q"}
        name = names.get((power, *set(map(abs, harmonics))))
        return named(name, value) if name else value

    def spread(self, name: str, value: Value) -> Expr:
        """V or R at this read-out: its closed form, or its name if that is long or it has only an enclosure."""
        gain = 1 if self.read_out is None else self.scale * number(self.constants.signal.value)
        scaled = gain**2 * number(value)
        return named(name, scaled) if value.radius or len(str(scaled)) > MAX_INLINE else scaled

    @cached_property
    def terms(self) -> Cosines:
        """Those of g, for a polynomial, and otherwise none."""
        if self.constants.polynomial is None:
            return {}
        scale = self.scale.replace(Named, lambda name, body: body)
        every = neuron_terms(self.constants.polynomial, self.arity)
        return {form: scale * size for form, size in every.items() if form != self.drop}

    def signature(self, form: tuple[int, ...]) -> tuple[int, ...]:
        return lattice.signature(form, self.turns)
