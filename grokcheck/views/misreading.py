"""Recognises a model that is right, but for another task or in other classes than were declared."""

import numpy as np

from grokcheck.algebra.frame import frame_of_table
from grokcheck.algebra.operations import Expression
from grokcheck.algebra.structure import isomorphic
from grokcheck.errors import InputError
from grokcheck.networks.evaluation import Table
from grokcheck.support.backends import Ints


def refuse_wrong_classes(table: Table, classes: int) -> None:
    """A model that is exactly right with shifted classes, or another modulus, was declared wrongly."""
    task, counted = table.task, table.counted
    if classes == task.p or table.correct[counted].all():
        return
    answers = table.rough_answers[counted]
    shifts = np.unique(answers - table.labels[counted])
    if len(shifts) == 1 and shifts[0] > 0 and not np.isnan(table.worst(counted)[1]):
        raise InputError(
            f"every answer is {shifts[0]} classes above the label; if residue 0 is not the first "
            "class, give its index with class_offset= (--class-offset)"
        )
    if answers.max() >= task.p and isinstance(task.operation, Expression):
        for modulus in range(max(task.p + 1, classes - 3), classes + 1):
            if np.array_equal(task.operation(modulus, *table.inputs(counted).T), answers):
                raise InputError(f"the model computes {task.op} modulo {modulus}, not {task.p}; correct p")


def hint(table: Table, train: Ints | None) -> str | None:
    """What a model with wrong answers may be computing."""
    task = table.task
    wrong = table.inputs(table.counted & ~table.correct)
    if not wrong.all(axis=1).any() and (train is None or train.all()):
        if train is not None:
            return (
                'every wrong input holds a zero, and none was trained on; if zero does not count, give domain="nonzero"'
            )
        return 'every wrong input holds a zero; if it was trained without them, give domain="nonzero"'
    if other := task.other_fit(*table.inputs(table.counted).T, table.rough_answers[table.counted]):
        return f"it fits {other[0]} on {other[1]:.1%} of {task.noun}; is op = {task.op} right?"
    if task.operands == 2 and task.frame and table.counted.all() and table.rough_answers.max() < task.p:
        return _another_order(table)
    return None


def _another_order(table: Table) -> str | None:
    task, answers = table.task, table.rough_answers
    if np.array_equal(answers, table.labels.T):
        return f"it computes {task.op} with the operands the other way round; give the transposed table as op"
    own = frame_of_table(answers)
    if own and task.frame and isomorphic(own.group.structure, task.frame.group.structure):
        if isinstance(task.operation, Expression):
            return f"it computes {task!r} with its tokens in another order; give that order as vocabulary"
        return f"it computes the same group as {task.op}, with its elements in another order; give your own table as op"
    return None
