"""`derive`: every theorem for one neuron design, as data."""

from dataclasses import dataclass
from typing import Any

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer
from grokcheck.results import Evidence, Report, Result, Status
from grokcheck.theory import kernel, loss, neuron
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.decomposition import decomposition, substitution
from grokcheck.theory.example import TOLERANCE, Example, example
from grokcheck.theory.misstatements import Misstatement, misstatements
from grokcheck.theory.proof import Theorem

MAX_POWER, MAX_P, MAX_WIDTH = 8, 257, 50_000


@dataclass(frozen=True, repr=False)
class Derivation:
    task: Task
    ansatz: Ansatz
    theorems: dict[str, Theorem]
    misstatements: tuple[Misstatement, ...]
    example: Example

    def __getitem__(self, id: str) -> Theorem:
        return self.theorems[id]

    @property
    def report(self) -> Report:
        def result(id: str, holds: bool, message: str, evidence: Evidence = Evidence.SYMBOLIC) -> Result:
            return Result(id, Status.PASS if holds else Status.FAIL, holds, None, None, evidence, message)

        gap = f"all terms against the forward pass: {self.example.discrepancy:.1e} (limit: {TOLERANCE:g})"
        results = [
            *(
                result(f"theory.{id}", theorem.holds, "\n".join([theorem.title, *theorem.failures]))
                for id, theorem in self.theorems.items()
            ),
            *(result(f"correction.{x.id}", x.refuted, x.said.replace("$", "")) for x in self.misstatements),
            result("theory.example", self.example.holds, gap, Evidence.EXHAUSTIVE),
        ]
        return Report(results, sources={"": self})

    @property
    def passed(self) -> bool:
        return self.report.passed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return repr(self.report)


def derive(
    *,
    power: int = 2,
    op: str = "a+b",
    p: int = 23,
    width: int = 460,
    seed: int = 0,
    lock: tuple[int, int] | None = None,
    read_out: Any = None,
    drop: tuple[int, int, int] | None = None,
) -> Derivation:
    """Derive the theory of g = scale (cos A + cos B)^power cos C, and confirm it at one p and width.

    `lock`, `read_out` and `drop` put in the mistakes that `Ansatz` describes. A theorem that does
    not hold is reported, not raised.
    """
    task, width = Task(integer("p", p, 2, MAX_P), op), integer("width", width, 1, MAX_WIDTH)
    sign = {"a+b": 1, "a-b": -1}.get(op.replace(" ", ""))
    if task.basis is None:
        raise InputError(
            f"no renaming of residues turns {op} modulo {p} into addition; "
            "derive covers sums and differences, and products and quotients for an odd prime"
        )
    ansatz = Ansatz(integer("power", power, 1, MAX_POWER), sign or 1, lock, read_out, drop)
    theorems = [
        *([] if sign else [substitution(task, task.basis)]),
        *(prove(ansatz) for prove in (neuron.expansion, neuron.locking, neuron.signatures, neuron.mean)),
        *(prove() for prove in (kernel.dirichlet, kernel.on_target, kernel.off_target, kernel.kronecker)),
        kernel.interference(),
        *(prove(ansatz) for prove in (neuron.variance, loss.loss_law, loss.cycle_loss)),
        neuron.powers(),
        decomposition(),
    ]
    confirmed = example(ansatz, task.basis.order, width, seed)
    return Derivation(task, ansatz, {theorem.id: theorem for theorem in theorems}, misstatements(), confirmed)
