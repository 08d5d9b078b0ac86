"""A task: an operation on the tokens 0..p-1, and the inputs that count."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from grokcheck.algebra.frame import Basis, Frame, frame_of_operands, frame_of_table
from grokcheck.algebra.operations import LETTERS, MAX_TABLE_P, UNDEFINED, Expression, Tabulated, operation, read_array
from grokcheck.errors import InputError, integer, unknown
from grokcheck.support import files
from grokcheck.support.backends import Ints, Mask, host, numeric, whole

__all__ = ["COMMON_OPERATIONS", "MAX_TABLE_P", "UNDEFINED", "Basis", "Task", "task_for", "twin_free"]
MAX_P = 2**31 - 1  # products of two residues fit in int64
MAX_TUPLES = 2**21  # of three or more operands that are all tried; p = 128 for three
COMMON_OPERATIONS = (
    *("a+b", "a-b", "b-a", "a*b", "a/b", "b/a", "a^2+b^2", "a^2-b^2", "a^2+b", "a+b^2", "(a+b)^2"),
    *("a^3+b^3", "a^2+a*b+b^2", "a^2+a*b+b^2+a", "a^3+a*b", "a^3+a*b^2+b", "a^3+a*b^2+a", "a*b+a+b"),
    *("a+b+1", "a+b-1", "a+2*b", "2*a+b", "-a-b"),
)
_OF_THREE = ("a+b+c", "a+b-c", "a-b+c", "a-b-c", "a*b*c", "a*b+c", "a+b*c", "(a+b)*c", "a*(b+c)", "a+b+0*c")


class Task:
    """`op` is an expression, a group's name, a table, its .npy file, or a function. A table or name gives `p`.

    `domain` is "nonzero", "units", a mask, or rows of inputs. Inputs with no answer, such as b = 0 in a/b, never count.
    """

    def __init__(self, p: int | None, op: object = "a+b", domain: object = None) -> None:
        self.operation = operation(op)
        self.operands = self.operation.operands
        own = len(self.operation.table) if isinstance(self.operation, Tabulated) else p
        self.p = integer("p", own, 2, MAX_P)
        if p is not None and integer("p", p, 2) != self.p:
            raise InputError(f"{self.op} has {self.p} elements, so p is {self.p}, not {p}")
        self.restriction = self._restriction(domain)
        if isinstance(self.operation, Expression):
            self.labels(*np.zeros((self.operands, 1), np.int64))

    def __repr__(self) -> str:
        """As a reader would say it."""
        text = f"{self.op} mod {self.p}" if isinstance(self.operation, Expression) else self.op
        return text if self.restriction is None else f"{text} on {self.domain_name} inputs"

    @property
    def op(self) -> str:
        return self.operation.name

    @property
    def domain_name(self) -> str:
        return (
            "all" if self.restriction is None else self.restriction if isinstance(self.restriction, str) else "chosen"
        )

    @property
    def about(self) -> dict[str, int | str]:
        """For a report."""
        about: dict[str, int | str] = {"p": self.p, "op": self.op}
        return about if self.restriction is None else about | {"domain": self.domain_name}

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.p,) * self.operands

    @property
    def noun(self) -> str:
        """What several inputs are called."""
        return "pairs" if self.operands == 2 else "inputs"

    @property
    def sampled(self) -> bool:
        """Whether there are too many inputs to try them all."""
        return self.operands > 2 and self.p**self.operands > MAX_TUPLES

    def answers(self, *operands: Ints) -> Ints:
        """What the operation gives, or UNDEFINED, whether or not the inputs count."""
        if len(operands) != self.operands:
            raise InputError(f"{self.op} has {self.operands} operands, not {len(operands)}")
        return self.operation(self.p, *operands)

    def labels(self, *operands: Ints) -> Ints:
        """The answer for each input that counts, and UNDEFINED for the others."""
        answers = self.answers(*operands)
        if self.restriction is None:
            return answers
        residues = np.array(np.broadcast_arrays(*operands)) % self.p
        if isinstance(self.restriction, str):
            counts = (np.gcd(residues, self.p) == 1 if self.restriction == "units" else residues != 0).all(axis=0)
        else:
            counts = self.restriction[tuple(residues)]
        return np.where(counts, answers, UNDEFINED)

    def counted(self, inputs: Ints) -> Ints:
        """Those of these rows that count."""
        return np.asarray(inputs[self.labels(*inputs.T) != UNDEFINED])

    @cached_property
    def table(self) -> Ints:
        """The labels, with an axis of length p for each operand."""
        table = self.labels(*self._grid())
        if (table == UNDEFINED).all():
            raise InputError(f"{self!r} is defined for no pair")
        return table

    @cached_property
    def domain(self) -> Mask:
        return np.not_equal(self.table, UNDEFINED)

    @cached_property
    def frame(self) -> Frame | None:
        """The group whose product the operation is, once operands and answers are relabelled."""
        if self.operands > 2:
            return frame_of_operands(self.answers, self.p, self.operands) if self.p <= MAX_TABLE_P else None
        whole_table = None if self.restriction is None else frame_of_table(self.answers(*self._grid()))
        return whole_table or frame_of_table(self.table)

    @property
    def basis(self) -> Basis | None:
        """The frame, where it is the addition of two operands."""
        return self.frame.basis if self.frame else None

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """(count, operands) inputs that count, drawn independently and uniformly."""
        if not self.sampled:
            return np.stack(np.unravel_index(rng.choice(np.flatnonzero(self.domain), count), self.shape), axis=1)
        kept = np.zeros((0, self.operands), np.int64)
        for _ in range(1000):
            drawn = rng.integers(self.p, size=(max(count, 1024), self.operands))
            kept = np.concatenate([kept, self.counted(drawn)])
            if len(kept) >= count:
                return kept[:count]
        raise InputError(f"{self!r} is defined for too few inputs to draw from")

    def name(self, *operands: int) -> str:
        """An input as people write it: 9+9, or (9, 9) for a longer expression."""
        text = self.op.replace(" ", "")
        if isinstance(self.operation, Expression) and re.fullmatch(r"a[-+*/]b([-+*/][c-h])*", text):
            return re.sub("[a-h]", lambda letter: str(operands[ord(letter[0]) - ord("a")]), text)
        return f"({', '.join(map(str, operands))})"

    def rows(self, given: object, what: str = "train") -> Ints:
        """(n, operands) inputs, from a mask, from rows of inputs, or from rows of inputs and a label."""
        p, count = self.p, self.operands
        array = host(list(given) if isinstance(given, set | frozenset) else given)
        if array.dtype == bool and array.shape == self.shape:
            return np.argwhere(array)
        if array.dtype == bool or array.ndim != 2 or array.shape[1] not in (count, count + 1) or not len(array):
            wanted = f"(n, {count}) {self.noun} or a {self.shape} boolean mask"
            raise InputError(f"{what} must be {wanted}, not shape {array.shape}")
        rows = whole(what, numeric(what, array, 2))
        inputs = rows[:, :count]
        if (outside := ((inputs < 0) | (inputs >= p)).any(axis=1)).any():
            raise InputError(f"{what} holds {rows[outside][0].tolist()}, outside 0..{p - 1}; is p right?")
        if rows.shape[1] > count:
            self.require_labels(inputs, rows[:, count], what)
        return inputs

    def mask(self, given: object, what: str = "train") -> Mask:
        """Which inputs that count are among these; see `rows`."""
        mask = np.zeros(self.shape, bool)
        mask[tuple(self.rows(given, what).T)] = True
        return mask & self.domain

    def require_labels(self, inputs: Ints, labels: Ints, what: str) -> None:
        """Refuse rows of another task. Some wrong labels are corruption, unless another modulus explains them all."""
        answers = self.answers(*inputs.T)
        right = (answers == labels)[answers != UNDEFINED]
        if right.all():
            return
        if isinstance(self.operation, Expression):
            least = max(2, int(max(inputs.max(), labels.max())) + 1)
            for modulus in range(least, least + 3):
                if modulus != self.p and np.mean(self.operation(modulus, *inputs.T) == labels) > right.mean():
                    raise InputError(f"{what} is labelled modulo {modulus}, not {self.p}; is it this model's?")
        if (other := self.other_fit(*inputs.T, labels)) or right.mean() <= 0.5:
            fits = f"; they fit {other[0]}" if other else ""
            raise InputError(f"only {right.mean():.0%} of the labels in {what} are those of {self!r}{fits}")

    def other_fit(self, *columns: Ints) -> tuple[str, float] | None:
        """Another common operation that explains most of the answers, and more than this one does.

        The columns are the operands and then the answers.
        """
        *operands, answers = columns
        candidates: Sequence[str] = {2: COMMON_OPERATIONS, 3: _OF_THREE}.get(self.operands, ())
        some = np.random.default_rng(0).choice(len(answers), min(len(answers), 256), replace=False)

        def share(op: object, rows: Ints | slice) -> float:
            labels = operation(op)(self.p, *(x[rows] for x in operands))
            defined = labels != UNDEFINED
            return float(np.mean((labels == answers[rows])[defined])) if defined.mean() > 0.25 else 0.0

        if not candidates:
            return None
        best = max(candidates, key=lambda op: share(op, some))
        fit = share(best, slice(None))
        return (best, fit) if fit > max(0.5, share(self.operation, slice(None))) else None

    def _grid(self) -> tuple[Ints, ...]:
        if self.p > MAX_TABLE_P:
            raise InputError(f"p = {self.p:,} is over the limit of {MAX_TABLE_P:,} for work on every pair")
        if self.sampled:
            raise InputError(
                f"{self!r} has {self.p**self.operands:,} inputs, over the limit of {MAX_TUPLES:,} for this"
            )
        return tuple(np.indices(self.shape, sparse=True))

    def _restriction(self, domain: object) -> str | Mask | None:
        if files.is_path(domain) and str(domain).lower().endswith(".npy"):
            domain = read_array(domain)
        if domain is None or (isinstance(domain, str) and domain in ("nonzero", "units")):
            return domain
        if files.is_path(domain):
            raise unknown("domain", str(domain), ("nonzero", "units", "FILE.npy"))
        array = host(list(domain) if isinstance(domain, set | frozenset) else domain)
        if array.shape == self.shape and self.p > self.operands + 1 and np.isin(array, (0, 1)).all():
            array = array.astype(bool)
        mask = np.zeros(np.broadcast_shapes(*(x.shape for x in self._grid())), bool)
        mask[tuple(self.rows(array, "domain").T)] = True
        return mask


def task_for(p: int | None, op: object, domain: object, own: Task | None, operands: int) -> Task:
    """What the user did not say is the model's own task, if it has one, and otherwise the sum of its operands."""
    if own and op is None and domain is None:
        return own
    if op is None:
        op = own.operation if own else "+".join(LETTERS[:operands])
    return Task(p, op, domain)


def twin_free(train: Mask) -> Mask:
    """The inputs of which no reordering is in training: for pairs, neither (a, b) nor (b, a)."""
    seen = train
    for _ in range(train.ndim - 1):  # this many rounds of exchanging two operands reach every order
        for axis in range(1, train.ndim):
            for other in range(axis):
                seen = seen | seen.swapaxes(axis, other)
    return ~seen
