"""A sweep as CSV: a row for each run, or for each logged step, and never a mixture."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from grokcheck.errors import InputError
from grokcheck.support import files, outputs
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import COLUMNS, Run, Status, load_run

Row = dict[str, Any]
_HEADER = [*Recipe.__dataclass_fields__, "status", *COLUMNS, "error"]


def _is_own(row: Mapping[str, str]) -> bool:
    """A failure with its error, or a run with numbers and no remark. Words for a number raise."""
    settings = [float(row[name]) for name in ("p", "width", "seed") if row[name]]
    measures = [float(row[name]) for name in COLUMNS if row[name]]
    if row["status"] == "failed":
        return len(settings) == 3 and not measures
    return row["status"] in get_args(Status) and bool(measures) and not row["error"]


TABLE = outputs.csv_kind("a sweep's table from grokcheck with nothing added", _HEADER, _is_own)


def rows_of(run: Run, *, history: bool) -> list[Row]:
    """One for each logged step, or only for the last."""
    about = _settings(run.recipe) | {"status": run.status}
    steps = slice(None) if history else slice(-1, None)
    logged = zip(*(run.history[name][steps].tolist() for name in COLUMNS), strict=True)
    return [about | dict(zip(COLUMNS, values, strict=True)) for values in logged]


def failure(recipe: Recipe, why: str) -> Row:
    return _settings(recipe) | {"status": "failed", "error": why}


def write(file: files.PathLike, rows: list[Row], *, history: bool, keep: bool, force: bool) -> Path:
    path = outputs.require(file, TABLE, force=force)
    if keep and TABLE.holds(path):
        present = set(map(_recipe_cells, rows))
        earlier = [run for cells, run in _runs_in(path).items() if cells not in present]
        rows = [row for run in earlier for row in (_every_step(run, path, force) if history else run[-1:])] + rows
    text = io.StringIO()
    writer = csv.DictWriter(text, _HEADER, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(map(_as_text, rows))
    return outputs.write(path, text.getvalue(), TABLE, force=force)


def _runs_in(path: Path) -> dict[tuple[str, ...], list[Row]]:
    runs: dict[tuple[str, ...], list[Row]] = {}
    with path.open(encoding="utf-8-sig", newline="") as stream:
        for row in csv.DictReader(stream):
            runs.setdefault(_recipe_cells(row), []).append(row)
    return runs


def _every_step(rows: list[Row], table: Path, force: bool) -> list[Row]:
    """An earlier run's history. Where the table has only its last row, the rest is in the run stored beside it."""
    last = rows[-1]
    if rows[0]["step"] in ("", "0"):
        return rows
    for file in sorted(table.parent.glob("p{p}-width{width}-seed{seed}-*.safetensors".format(**last))):
        stored = rows_of(load_run(file), history=True)
        if _recipe_cells(stored[-1]) == _recipe_cells(last):
            return stored
    if force:
        return []
    raise InputError(
        f"{table} has a row for each run, and not all of their histories are beside it; {outputs.OVERRIDE}"
    )


def _as_text(row: Row) -> Row:
    """A spreadsheet would run "-a-b" as a formula; in brackets it is text, and the same operation."""
    return row | {"op": f"({row['op']})"} if row["op"].strip().startswith(tuple("-+=@")) else row


def _recipe_cells(row: Row) -> tuple[str, ...]:
    cells = _as_text(row)
    return tuple("" if cells[name] is None else str(cells[name]) for name in Recipe.__dataclass_fields__)


def _settings(recipe: Recipe) -> Row:
    derived = dict(zip(("lr", "lr_out"), recipe.rates, strict=True))
    derived |= {"weight_decay": recipe.decay, "momentum": recipe.beta, "log_every": recipe.interval}
    return recipe.plain() | derived
