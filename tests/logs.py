"""One run's log, and the pieces from which tests write it in each form."""

import json
from pathlib import Path

import numpy as np

from grokcheck import audit_curves

STEPS = np.arange(0, 3001, 50)


def curves(seed=0, generalise=1500):
    """Steps, two accuracies and two losses, with noise of their own."""
    noise = np.random.default_rng(seed).uniform(0.01, 0.05, (2, len(STEPS)))
    train, test = np.where([STEPS >= 200, generalise <= STEPS], 1.0, noise).round(4)
    return STEPS, train, test, (4.6 * (1.0001 - train)).round(6), (4.6 * (1.0001 - test)).round(6)


def rows(**options):
    return list(zip(*(column.tolist() for column in curves(**options)), strict=True))


def columns(**options):
    names = ("step", "train_acc", "test_acc", "train_loss", "test_loss")
    return {name: column.tolist() for name, column in zip(names, curves(**options), strict=True)}


def records(**options):
    return [dict(zip(columns(), row, strict=True)) for row in rows(**options)]


def lines(form, of=None):
    fields = (dict(zip("sxylm", row, strict=True)) for row in (rows() if of is None else of))
    return "".join(form.format(**row, X=100 * row["x"], Y=100 * row["y"]) + "\n" for row in fields)


def write(content, name="log"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def outcomes(*logs, **options):
    return {x.subject: x.value for x in audit_curves(*logs, **options) if x.id == "curve.outcome"}


HEADER, ROW = "step,train_acc,test_acc,train_loss,test_loss\n", "{s},{x},{y},{l},{m}"
S, X, Y, L, M = columns().values()
GOOD, BAD = {"seed": 1}, {"seed": 2, "generalise": 9000}
BOTH = [row for pair in zip(rows(**GOOD), rows(**BAD), strict=True) for row in pair]
COLLAPSED = rows()[:50] + [(s, x, 0.1, *losses) for s, x, _, *losses in rows()[50:]]
