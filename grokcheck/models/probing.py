"""Finds how a module wants to be called, by its behaviour on a few inputs."""

import contextlib
import inspect
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer, one_of
from grokcheck.models.calls import PROBE, Numbering, logits_of, require_function, require_same, same_logits, tokens
from grokcheck.models.indices import IndexGuard
from grokcheck.models.model import Values
from grokcheck.options import ModelOptions
from grokcheck.support.backends import Ints, host

# For two operands: (n, 2p); (n, 2, p); (n, p); and two arguments of (n, p).
ONE_HOTS = ("one-hot-concatenated", "one-hot-stacked", "one-hot-summed", "one-hot-separate")


@dataclass(frozen=True, eq=False)
class Caller:
    """One fully decided way to call a module."""

    module: torch.nn.Module
    numbering: Numbering
    inputs: str
    sequence_first: bool
    device: torch.device
    dtype: torch.dtype
    batch_axis: int = 0  # of the output
    position: int = -1

    @property
    def guarded(self) -> bool:
        """Whether an index past a table's end must be caught before it is used."""
        return self.device.type != "cpu"

    @property
    def p(self) -> int:
        return len(self.numbering.ids)

    @property
    def epsilon(self) -> float:
        """The precision of the module's arithmetic, of which a part may be float32 where the weights are not."""
        return max(torch.finfo(self.dtype).eps, 2.0**-23)

    @cached_property
    def required(self) -> int:
        """How many arguments `forward` must have, so that forward(a, b) gets a token each."""
        try:
            parameters = inspect.signature(self.module.forward).parameters.values()
        except ValueError:  # a built-in function has no signature
            return 1
        return sum(x.default is x.empty and x.kind == x.POSITIONAL_OR_KEYWORD for x in parameters)

    def arguments(self, operands: Ints) -> list[Tensor]:
        ids = self.numbering.ids[operands]
        if self.inputs not in ONE_HOTS:
            fed = torch.from_numpy(tokens(self.inputs, self.p, ids)).to(self.device)
            if self.required == fed.shape[1]:
                return list(fed.T.contiguous())
            return [fed.T.contiguous() if self.sequence_first else fed]
        hot = torch.zeros((*ids.shape, int(self.numbering.ids.max()) + 1), dtype=self.dtype, device=self.device)
        hot.scatter_(2, torch.from_numpy(ids).to(self.device)[:, :, None], 1.0)
        match self.inputs.removeprefix("one-hot-"):
            case "concatenated":
                return [hot.flatten(1)]
            case "summed":
                return [hot.sum(1)]
            case "separate":
                return list(hot.transpose(0, 1).contiguous())
        return [hot]

    def raw(self, arguments: list[Tensor]) -> Tensor:
        try:
            with IndexGuard() if self.guarded else contextlib.nullcontext():  # type: ignore[no-untyped-call]
                output = logits_of(self.module(*arguments))
        except (Exception, SystemExit) as error:
            fed = f"{self.inputs!r} as {tuple(arguments[0].shape)}"
            raise InputError(f"fed {fed}, it raised {type(error).__name__}: {error}") from error
        if not isinstance(output, Tensor) or output.ndim not in (2, 3):
            found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
            raise InputError(f"it returns {found}, not logits of shape (n, classes) or (n, T, classes)")
        return output

    def sequence(self, output: Tensor) -> Tensor:
        """(n, positions, classes), from what `raw` gave."""
        return output[:, None] if output.ndim == 2 else output.movedim(self.batch_axis, 0)

    def answer(self, output: Tensor) -> Tensor:
        """(n, classes) in the module's own order of classes, from what `raw` gave."""
        return self.sequence(output)[:, self.position]

    def logits(self, output: Tensor) -> Values:
        return self.numbering.residues_first(host(self.answer(output)).copy())  # it may reuse its buffer

    def every_position(self, operands: Ints) -> Values:
        return host(self.sequence(self.raw(self.arguments(operands)))).copy()


def find_caller(module: torch.nn.Module, task: Task, options: ModelOptions) -> Caller:
    inputs = options.inputs
    if not isinstance(inputs, str):
        raise InputError("say how the module is fed (inputs=, --inputs): 'one-hot', or tokens such as 'a b p'")
    tensors = [x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point()] or [torch.zeros(0)]
    numbering = Numbering.of(task.p, options.vocabulary, options.class_offset)
    base = Caller(module, numbering, inputs, bool(options.sequence_first), tensors[0].device, tensors[0].dtype)
    probe = task.draw(PROBE, np.random.default_rng(0))
    if inputs == "one-hot":
        ways = [replace(base, inputs=x) for x in (ONE_HOTS[3:] if base.required == task.operands else ONE_HOTS[:3])]
    elif inputs.startswith("one-hot"):
        ways = [replace(base, inputs=one_of("inputs", inputs, ("one-hot", *ONE_HOTS)))]
    else:
        ways = [base] if options.sequence_first is not None else [base, replace(base, sequence_first=True)]

    working, problems = [], []
    for way in ways:
        try:
            working.append(_tried(way, probe))
        except InputError as error:
            problems.append(error)
        if working and inputs != "one-hot":
            break  # a module that treats rows apart is batch-first, or ignores its input
    if not working:
        raise InputError(f"cannot call the module: {'; '.join(dict.fromkeys(map(str, problems)))}") from problems[0]
    caller, answers = working[0]
    if not all(same_logits(answers, other, caller.epsilon) for _, other in working[1:]):
        raise InputError(f"the module takes several forms of one-hot; choose from {[w.inputs for w, _ in working]}")
    return _with_answer(caller, options, answers, task.labels(*probe.T), task.operands)


def _tried(caller: Caller, probe: Ints) -> tuple[Caller, Values]:
    """The caller with the output's batch axis filled in, and its logits at every position, if each input's
    logits depend on that input alone."""
    full, part = (host(caller.raw(caller.arguments(x))).copy() for x in (probe, probe[:-8]))
    axes = [i for i in range(full.ndim - 1) if (full.shape[i], part.shape[i : i + 1]) == (PROBE, (PROBE - 8,))]
    if len(axes) != 1 or (caller.inputs in ONE_HOTS and full.size != PROBE * full.shape[-1]):
        raise InputError(f"for {PROBE} inputs as {caller.inputs!r} it returns shape {full.shape}")
    caller = replace(caller, batch_axis=axes[0])
    full, part = (x[:, None] if x.ndim == 2 else np.moveaxis(x, axes[0], 0) for x in (full, part))
    require_same(full[:-8], part, caller.epsilon)
    require_function(caller.every_position, probe, full, caller.epsilon)
    return caller, full


def _with_answer(caller: Caller, options: ModelOptions, answers: Values, labels: Ints, operands: int) -> Caller:
    """Fill in the answer's position. Defaults stand unless there is reason to doubt them."""
    _, positions, classes = answers.shape
    position = -1 if options.answer_position is None else options.answer_position
    position = integer("answer_position", position, -positions, positions - 1)
    right = (caller.numbering.residues_first(answers).argmax(-1) == labels[:, None]).mean(0)
    if options.answer_position is None and right[-1] < 0.9 and right.max() == 1:
        raise InputError(
            f"the last position does not hold the answer, but position {right.argmax()} seems to; "
            "say which with answer_position= (--answer-position)"
        )
    if not options.given("class_offset", "vocabulary") and caller.inputs not in ONE_HOTS and right[position] < 0.9:
        at_zero, at_one = tokens(caller.inputs, caller.p, np.arange(2)[:, None].repeat(operands, 1))
        shift = int(at_zero[at_zero != at_one].min(initial=classes))
        if 0 < shift <= classes - caller.p:
            raise InputError(
                f"the operands are shifted by {shift}, and the {classes} classes may be too; "
                f"say which class is residue 0 with class_offset= (--class-offset), 0 or {shift}"
            )
    return replace(caller, position=position)
