import marimo

app = marimo.App(width="medium", app_title="grokcheck playground")

with app.setup:
    from typing import Any

    import marimo as mo

    import grokcheck
    from grokcheck import figures


@app.cell
def _() -> tuple[Any, ...]:
    alignment = mo.ui.slider(0, 1, 0.01, 0.7, debounce=True, show_value=True, label="Phase alignment")
    p = mo.ui.slider(2, 113, 1, 23, debounce=True, show_value=True, label="Modulus p")
    width = mo.ui.slider(10, 4000, 10, 400, debounce=True, show_value=True, label="Neurons N")
    mo.vstack(
        [
            mo.md("# grokcheck playground\n## The analytic network"),
            mo.hstack([alignment, p, width], wrap=True),
        ]
    )
    return alignment, p, width


@app.cell
def _(alignment: Any, width: Any) -> None:
    figures.interference(alignment.value, width.value)
    return


@app.cell
def _(p: Any, width: Any) -> None:
    _certificate = grokcheck.certify(grokcheck.construct(p.value, width.value))
    mo.vstack(
        [
            mo.plain_text(f"p = {p.value}, N = {width.value}: {_certificate}"),
            figures.logit_growth(p.value, (width.value // 10, width.value, 10 * width.value)),
            figures.loss_law(p.value, mark=width.value),
        ]
    )
    return


@app.cell
def _() -> tuple[Any, ...]:
    # Not mo.ui.dictionary: of its members' changes that queue while a cell runs, marimo keeps only the last.
    settings: dict[str, Any] = {
        "p": mo.ui.slider(5, 59, 1, 23, show_value=True, label="Modulus"),
        "width": mo.ui.slider(16, 512, 16, 128, show_value=True, label="Width"),
        "train_fraction": mo.ui.slider(0.1, 0.9, 0.01, 0.6, show_value=True, label="Training fraction"),
        "corruption": mo.ui.slider(0, 0.5, 0.01, 0, show_value=True, label="Corrupted labels"),
        "seed": mo.ui.number(0, 9999, 1, 0, label="Seed"),
    }
    tuning: dict[str, Any] = {
        "lr": mo.ui.slider(0, 0.05, 0.001, 0.01, show_value=True, label="Input learning rate"),
        "lr_out": mo.ui.slider(0, 0.05, 0.001, 0.01, show_value=True, label="Output learning rate"),
        "weight_decay": mo.ui.slider(0, 5, 0.1, 1, show_value=True, label="Weight decay"),
        "dropout": mo.ui.slider(0, 0.8, 0.05, 0, show_value=True, label="Dropout"),
        "steps": mo.ui.slider(100, 5000, 100, 600, show_value=True, label="Steps"),
    }
    least = mo.ui.number(0, 512, 1, 16, label="Prune the least periodic")
    named = mo.ui.multiselect(list(range(512)), label="and these neurons")
    start, onward = mo.ui.run_button(label="Train"), mo.ui.run_button(label="Prune and train on")
    kept: dict[str, Any] = {}
    mo.vstack(
        [
            mo.md("## Training"),
            mo.hstack([mo.vstack(list(x.values())) for x in (settings, tuning)], justify="start", gap=3),
            mo.hstack([start, least, named, onward], justify="start", wrap=True),
        ]
    )
    return kept, least, named, onward, settings, start, tuning


@app.function
def values(controls: dict[str, Any]) -> dict[str, Any]:
    return {name: control.value for name, control in controls.items()}


@app.function
def view(run: Any) -> Any:
    heading = mo.plain_text(f"{run}, {run.pruned.sum()} pruned")
    if run.status == "diverged":
        return heading
    return mo.vstack([heading, figures.curves(run), figures.table(run), figures.neurons(run)])


@app.cell
def _(kept: Any, least: Any, named: Any, onward: Any, settings: Any, start: Any, tuning: Any) -> None:
    def _watch(run: Any) -> None:
        if run.step in (10, 30, 100) or run.step % 300 == 0:
            mo.output.replace(view(run))

    _shown: list[Any]
    _options = {**values(tuning), "on_log": _watch, "progress": False, "log_every": 10}
    try:
        if start.value:
            kept["run"] = grokcheck.train(**values(settings), **_options)
        elif onward.value and kept:
            _prune = [*kept["run"].least_periodic(least.value or 0), *named.value]
            kept["run"] = grokcheck.resume(kept["run"], prune=_prune, **_options)
        _shown = [view(kept["run"]), grokcheck.check(kept["run"], metrics=False)] if kept else ["Press Train."]
    except grokcheck.InputError as _error:
        _shown = [mo.callout(mo.plain_text(str(_error)), "warn")]
    mo.output.replace(mo.vstack(_shown))
    return


if __name__ == "__main__":
    app.run()
