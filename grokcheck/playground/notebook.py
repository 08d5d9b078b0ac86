import marimo

app = marimo.App(width="medium", app_title="grokcheck playground", css_file="style.css")

with app.setup:
    import marimo as mo

    from grokcheck.playground import exhibits, lesson, widgets
    from grokcheck.playground.bench import BENCH


@app.cell
def _() -> tuple[object, ...]:
    settings = widgets.training_controls()
    train = mo.ui.run_button("success", label="Train")
    stop = mo.ui.run_button(label="Stop")
    save = mo.ui.run_button(label="Save the run")
    _buttons = mo.hstack([train, stop, save], justify="start", wrap=True)
    mo.vstack([mo.md(lesson.INTRODUCTION), widgets.hinted(settings), _buttons])
    return save, settings, stop, train


@app.cell
def _() -> None:
    widgets.show_status("training")
    return


@app.cell
def _() -> None:
    widgets.show_results()
    return


@app.cell
def _() -> tuple[object, ...]:
    least = mo.ui.number(value=16, label="How many of the least wave-like", full_width=True)
    named = mo.ui.text(placeholder="3, 17", label="And these, by number", debounce=False, full_width=True)
    prune = mo.ui.run_button(label="Prune and train on")
    mo.vstack([mo.md(lesson.PRUNING), widgets.grid([least, named]), prune])
    return least, named, prune


@app.cell
def _() -> None:
    widgets.show_status("pruning")
    return


@app.cell
def _(
    least: mo.ui.number,
    named: mo.ui.text,
    prune: mo.ui.run_button,
    save: mo.ui.run_button,
    settings: dict[str, widgets.Control],
    stop: mo.ui.run_button,
    train: mo.ui.run_button,
) -> None:
    if stop.value:
        BENCH.press(BENCH.stop)
    if save.value:
        BENCH.press(BENCH.save)
    if train.value:
        BENCH.press(lambda: BENCH.train(widgets.values(settings)))
    if prune.value:
        BENCH.press(lambda: BENCH.prune(widgets.values(settings), least.value, named.value), "pruning")
    return


@app.cell
def _() -> tuple[object, ...]:
    alignment = mo.ui.slider(0, 1, 0.01, 0.7, debounce=True, show_value=True, label="Phase alignment", full_width=True)
    p = mo.ui.slider(2, 113, 1, 23, debounce=True, show_value=True, label="Modulus p", full_width=True)
    width = mo.ui.slider(10, 4000, 10, 400, debounce=True, show_value=True, label="Neurons N", full_width=True)
    mo.vstack([mo.md(lesson.THEORY), widgets.grid([alignment, p, width])])
    return alignment, p, width


@app.cell
def _(alignment: mo.ui.slider, width: mo.ui.slider) -> None:
    widgets.panel(exhibits.interference(alignment.value, int(width.value)))
    return


@app.cell
def _(p: mo.ui.slider, width: mo.ui.slider) -> None:
    widgets.panel(exhibits.construction(int(p.value), int(width.value)))
    return


@app.cell
def _() -> tuple[object, ...]:
    upload = mo.ui.file(kind="area", label="Drop a model here, or click to choose one")
    options = widgets.opening_controls()
    explain = mo.ui.run_button("success", label="Explain")
    mo.vstack([mo.md(lesson.OPENING), upload, widgets.grid(options.values()), explain])
    return explain, options, upload


@app.cell
def _(explain: mo.ui.run_button, options: dict[str, widgets.Control], upload: mo.ui.file) -> None:
    mo.stop(not explain.value)
    mo.stop(not upload.value, widgets.panel(exhibits.notice("Choose a file first.")))
    with mo.status.spinner("Explaining"):
        _shown = exhibits.opened(upload.value[0].name, upload.value[0].contents, widgets.values(options))
    widgets.panel(_shown)
    return


if __name__ == "__main__":
    app.run()
