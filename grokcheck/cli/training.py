"""The commands that train."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer import Option

import grokcheck
from grokcheck.cli.options import DEVICE, FORCE, GATE, OUTPUTS, TASK, Table, given, policy, with_options
from grokcheck.cli.verdict import deliver
from grokcheck.errors import InputError
from grokcheck.training.signals import stopping_as_interrupt

if TYPE_CHECKING:
    from grokcheck.training.run import Run

T = TypeVar("T")
RECIPE: Table = {
    "p": (int, "The modulus. Required, unless the operation is a group or a table."),
    "width": (int, "Hidden neurons. Required."),
    "train_fraction": (float, "The share of pairs to train on. Required."),
    "steps": (int, "Full-batch steps. Required."),
    "seed": (int, "Decides the split, the weights and dropout. Default: 0."),
    "op": TASK["op"],
    "domain": (str, "The inputs that count: nonzero, units, or a .npy file of pairs or a mask."),
    "activation": (str, "square (the default), relu, gelu, linear, or z^3 (the default for three operands)."),
    "loss": (str, "mse (the default) or cross-entropy."),
    "optimizer": (str, "adamw (the default) or sgd."),
    "lr": (float, "The learning rate. Default: 0.01 for adamw, 50 for sgd."),
    "lr_out": (float, "The output layer's learning rate. Default: --lr."),
    "weight_decay": (float, "Default: 1 for adamw, 0 for sgd."),
    "momentum": (float, "Default: 0.9 for adamw (its first beta), 0 for sgd."),
    "dropout": (float, "The chance of dropping a hidden unit. Default: 0."),
    "corruption": (float, "The share of training labels made wrong. Default: 0."),
    "log_every": (int, "Steps between rows of history. Default: steps/100, and at least 10."),
    "stop_at": (float, "Stop once held-out accuracy reaches this."),
}
LISTS: Table = {name: (str, text) for name, (_, text) in RECIPE.items()}


@with_options(DEVICE, OUTPUTS, FORCE)
def demo(seed: int = 0, **options: Any) -> None:
    """Train a small network, watch it grok, and check it."""

    def show(run: "Run") -> None:
        row = run.final
        if row["step"] in (0, 10, 20, 30, 40, 50, 60, 80, 100, 150, 200, 500, 1000):
            bar = "#" * round(20 * row["test_acc"])
            typer.echo(
                f"{row['step']:5d}  {row['train_acc']:6.1%}  {row['test_acc']:8.1%}  {bar:<20}  {row['purity']:6.2f}"
            )

    def train_and_check() -> "grokcheck.Report":
        typer.echo("Training f(x) = U (W x)^2 with 128 neurons on 70% of a+b mod 23.\n")
        typer.echo(f"{'step':>5}  {'train':>6}  {'held out':>8}  {'':<20}  purity")
        device = options["device"]
        run = grokcheck.train(
            p=23, width=128, train_fraction=0.7, steps=1000, seed=seed, on_log=show, progress=False, device=device
        )
        typer.echo()
        return grokcheck.check(run, device=device)

    deliver(train_and_check, options)


@with_options(RECIPE, DEVICE, FORCE)
def train(
    out: Annotated[Path, Option(help="Where to save the run, as safetensors.")],
    resume: Annotated[Path | None, Option(help="Go on from this saved run, for --steps more.")] = None,
    prune: Annotated[str | None, Option(help="With --resume: neurons to remove first, such as 3,17.")] = None,
    **options: Any,
) -> None:
    """Train a two-layer network and save the run. Exits 1 if it diverges. If interrupted, it saves the run so far."""
    from grokcheck.support import outputs
    from grokcheck.training.loop import Interrupted, continued, train_from
    from grokcheck.training.recipe import Recipe

    settings, force = given(options, RECIPE), bool(options["force"])
    if resume and "steps" not in settings:
        raise InputError("--resume needs --steps")
    if prune and not resume:
        raise InputError("--prune needs --resume")
    if resume:
        start = continued(grokcheck.load_run(resume), prune=_values("prune", prune or "", int), **settings)
    else:
        if "op" in settings:
            settings["op"] = _operation(settings["op"])
        start = grokcheck.Run.untrained(Recipe.of(settings))
    out = outputs.require(out, start.replaceable(at_end=True), force=force)
    try:
        with stopping_as_interrupt():
            run = train_from(start, options["device"])
        status = int(run.status == "diverged")
    except Interrupted as stop:
        run, status = stop.run, 130
    # --force does not let a diverged or interrupted run replace a better one.
    saved = run.save(out, force=True) if force and status == 0 else run.save(_free_name(run, out))
    typer.echo(f"{run}\nsaved to {saved}")
    raise typer.Exit(status)


def _free_name(run: "Run", out: Path) -> Path:
    """`out`, unless it holds more than this run does. Then a name beside it, so that neither is lost."""
    from grokcheck.training.store import numbered

    if not out.is_file() or not out.stat().st_size or run.replaceable().holds(out):
        return out
    beside = numbered(out.with_stem(f"{out.stem}-{run.status}"))
    return next(path for path in beside if not path.exists() or run.replaceable().holds(path))


@with_options(LISTS, DEVICE, FORCE)
def sweep(
    out: Annotated[Path, Option(help="A folder for the runs and sweep.csv. Runs already there are kept.")],
    history: Annotated[bool, Option("--history", help="A CSV row for each logged step, not each run.")] = False,
    slurm: Annotated[str | None, Option(help="Run on this Slurm partition.")] = None,
    slurm_option: Annotated[
        list[str] | None, Option(help="Any long option of sbatch, such as time=4:00:00 or account=lab. Repeatable.")
    ] = None,
    **options: Any,
) -> None:
    """Train every combination of comma-separated values, such as --seed 0,1,2. Exits 1 if a run fails."""
    from grokcheck.support import outputs
    from grokcheck.training.slurm import on_partition
    from grokcheck.training.table import TABLE

    if slurm_option and slurm is None:
        raise InputError("--slurm-option needs --slurm PARTITION")
    table = outputs.require(out / "sweep.csv", TABLE, force=bool(options["force"]))
    axes: dict[str, Any] = {name: _values(name, text, RECIPE[name][0]) for name, text in given(options, LISTS).items()}
    if "op" in axes:
        axes["op"] = list(map(_operation, axes["op"]))
    executor = None if slurm is None else on_partition(slurm, slurm_option or (), out / "slurm")
    try:
        with stopping_as_interrupt():
            runs = grokcheck.sweep(executor=executor, directory=out, device=options["device"], **axes)
    except KeyboardInterrupt:
        typer.echo(f"interrupted; the same command goes on from the runs saved in {out}", err=True)
        raise
    diverged = sum(run.status == "diverged" for run in runs)
    runs.to_csv(table, history=history, keep=True, force=bool(options["force"]))
    counted = f"{len(runs)} run{'s' * (len(runs) != 1)}"
    typer.echo(f"{counted}, of which {diverged} diverged, and {len(runs.failures)} failures; see {table}")
    raise typer.Exit(bool(diverged or runs.failures))


@with_options(DEVICE, GATE)
def reproduce(
    full: Annotated[bool, Option("--full", help="More seeds, and moduli up to 97.")] = False,
    seed: Annotated[int, Option(help="The first seed.")] = 0,
    runs: Annotated[Path | None, Option(help="Keep the runs in this folder, and reuse those there.")] = None,
    **options: Any,
) -> None:
    """Test the empirical claims about grokking, over several seeds."""
    settings = given(options, DEVICE) | policy(options)
    deliver(lambda: grokcheck.reproduce(full=full, seed=seed, directory=runs, **settings), options)


def _operation(text: str) -> object:
    """The user's function, if the text names one."""
    from grokcheck.models.importing import imported
    from grokcheck.models.tasks import names_function

    with imported(text if names_function(text) else None) as function:
        return function or text


def _values(name: str, text: str, kind: Callable[[str], T]) -> list[T]:
    try:
        return [kind(part.strip()) for part in text.split(",") if part.strip()]
    except ValueError as error:
        raise InputError(f"--{name.replace('_', '-')} takes {kind.__name__} values with commas between") from error
