import html
import re
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import grokcheck
from grokcheck.checks.outcomes import OUTCOMES
from grokcheck.playground import exhibits, lesson
from grokcheck.playground.bench import Bench
from grokcheck.playground.settings import DEFAULTS, describe

SMALL = {**DEFAULTS, "p": 7, "width": 16, "steps": 20}


def test_without_marimo_the_message_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "marimo", None)
    done = cli("play")
    assert (done.status, "'play' extra" in done.err) == (2, True)


def settled(bench):
    state = bench.state
    while state.activity:
        state = bench.after(state, timeout=1)
    return state


@pytest.fixture
def bench(monkeypatch):
    """With a small run that has ended. It draws nothing."""
    monkeypatch.setattr(exhibits, "_figure", lambda draw, caption: "")
    bench = Bench()
    bench.train(SMALL)
    settled(bench)
    yield bench
    bench.close()


@pytest.mark.parametrize(
    ("moved", "least", "named", "message"),
    [
        ({}, 12.8, "", "whole number"),
        ({}, None, "", "whole number"),
        ({}, -1, "", "whole number"),
        ({}, 0, "3, 300", "no neuron 300. Its neurons are numbered 0 to 15"),
        ({}, 16, "", "all 16 neurons"),
        ({}, 0, " ".join(map(str, range(16))), "all 16 neurons"),
        ({"p": 11}, 1, "", "This run has modulus 7"),
        ({"op": "a*b", "corruption": 0.2}, 1, "", "This run has task a+b and corrupted labels 0%"),
    ],
)
def test_a_refused_pruning_says_why_and_keeps_the_results(bench, moved, least, named, message):
    before = bench.state
    bench.press(lambda: bench.prune(SMALL | moved, least, named))
    after = settled(bench)
    assert message in after.notice
    assert (after.run, after.results) == (before.run, before.results)


def test_buttons_pressed_before_training_say_so():
    bench = Bench()
    for action, message in [
        (lambda: bench.prune(SMALL, 1, ""), "no run to prune"),
        (bench.save, "no run to save"),
        (bench.stop, "Nothing is training"),
    ]:
        bench.press(action)
        assert message in bench.state.notice


def test_pruning_uses_the_controls_as_they_stand(bench):
    bench.prune(SMALL | {"weight_decay": 2.5, "steps": 10}, 0, "3,5")
    run = settled(bench).run
    assert (run.step, run.recipe.decay, run.pruned.nonzero()[0].tolist()) == (30, 2.5, [3, 5])
    assert "With 16 neurons at step 20" in bench.state.pruning
    assert f"With 14 neurons at step 30, it got {run.final['test_acc']:.1%}" in bench.state.pruning
    bench.train(SMALL)
    assert not settled(bench).pruning


def test_settings_that_cannot_be_trained_keep_the_last_run(bench):
    before = bench.state
    bench.train(SMALL | {"op": "a/b", "p": 0})
    after = settled(bench)
    assert "cannot be trained" in after.notice
    assert (after.run, after.results, after.choices) == (before.run, before.results, SMALL)


def test_a_run_stopped_at_once_is_shown_and_can_go_on(bench):
    bench.press(lambda: (bench.train(SMALL), bench.stop()))
    assert "Stopped at step 0" in settled(bench).results
    bench.prune(SMALL, 0, "")
    assert "Finished at step 20" in settled(bench).results


def test_saving_replaces_no_file_and_writes_a_run_once(bench):
    theirs = Path("run-p7-step20.safetensors")
    theirs.write_text("mine")
    bench.save()
    bench.save()
    assert theirs.read_text() == "mine"
    assert {path.name for path in Path().iterdir()} == {theirs.name, "run-p7-step20-2.safetensors"}
    assert grokcheck.load_run(bench.state.saved).identity == bench.state.run.identity


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "It grokked"),
        ({"train_fraction": 0.2}, "It memorised"),
        ({"weight_decay": 0}, "It memorised"),
        ({"activation": "linear"}, "not even learnt"),
        ({"op": "a^2+a*b+b^2"}, "It memorised"),
    ],
)
def test_the_suggested_experiments_end_as_the_page_says(trained, change, words):
    assert words in lesson.outcome(trained(**DEFAULTS | change))


def test_every_outcome_has_its_words(grokked):
    assert lesson.OUTCOMES.keys() == set(OUTCOMES)
    sparse = {name: column[[0, 5, -1]] for name, column in grokked.history.items()}
    assert "too soon" in lesson.outcome(replace(grokked, history=sparse))
    unfitted = grokked.history | {"train_acc": 0.9 * grokked.history["train_acc"]}
    assert "without learning all its training labels" in lesson.outcome(replace(grokked, history=unfitted))


def test_corrupted_labels_are_explained(trained):
    run = trained(**DEFAULTS | {"corruption": 0.2})
    assert "corrupted labels 20%" in describe(run.recipe)
    assert "254 of 317 training pairs right" in lesson.accuracies(run)
    assert "254 of 317 training pairs right" in repr(grokcheck.check(run, metrics=False))


def test_a_file_that_is_no_model_gets_a_message_with_its_name_as_text():
    shown = exhibits.opened("<b>notes.pt", b"not a model", {"p": None, "inputs": ""})
    assert shown.startswith('<p class="notice" role="alert">&lt;b&gt;notes.pt')


def test_options_left_from_another_file_do_not_change_a_saved_runs_verdict(bench):
    bench.save()
    shown = exhibits.opened("run", bench.state.saved.read_bytes(), {"op": "a*b", "architecture": "pizza"})
    assert shown.endswith(bench.state.results)
    assert "the options are not used" in shown


def test_a_message_names_boxes_that_the_page_has(public):
    content = (public / "checkpoints/pizza/model-b.pt").read_bytes()
    options = {"architecture": "pizza", "activation": None, "arguments": ""}
    asked = html.unescape(exhibits.opened("b.pt", content, options))
    assert ('"arguments" mix=NUMBER' in asked, '"activation"' in asked, "--" in asked) == (True, True, False)
    shown = exhibits.opened("b.pt", content, options | {"activation": "relu", "arguments": "mix=1"})
    assert "Shown: 3481 of 3481 pairs right" in shown


@pytest.mark.parametrize(
    ("change", "words"), [({"activation": "linear"}, "not pure waves"), ({"op": "a^2+a*b+b^2"}, lesson.NO_WAVES)]
)
def test_the_suggested_experiments_are_told_in_plain_words(trained, monkeypatch, change, words):
    monkeypatch.setattr(exhibits, "as_image_source", lambda figure, dpi: "")
    shown = exhibits.ended(trained(**DEFAULTS | change)).partition("<details>")[0]
    assert words in shown
    assert not re.search(r"fourier\.|waive|cannot draw", shown)


def test_the_bars_tell_a_memoriser_from_the_rule_as_their_caption_says(trained):
    rule, memory = (grokcheck.explain(trained(**DEFAULTS | change)) for change in ({}, {"weight_decay": 0}))
    assert sum(wave.share for wave in rule.spectrum) > 0.95
    assert sum(wave.share for wave in memory.spectrum) < 0.5


def test_a_public_transformer_is_explained(public):
    content = (public / "models/lens.pt").read_bytes()
    shown = exhibits.opened("lens.pt", content, {"architecture": "lens", "activation": "relu"})
    assert (shown.count("<img"), "Refuted: 12363 of 12769 pairs right" in shown) == (3, True)


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "grokcheck", "play", "--headless", "--port", str(port)]
    with psutil.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            deadline, listening = time.monotonic() + 60, []
            while not listening and time.monotonic() < deadline and process.poll() is None:
                time.sleep(0.1)
                listening = [x.laddr for x in process.net_connections() if x.status == "LISTEN"]
            assert listening == [("127.0.0.1", port)]
            yield SimpleNamespace(process=process, port=port, address=f"http://127.0.0.1:{port}")
        finally:
            if process.poll() is None:
                process.kill()


class Visitor:
    """Uses the page by its words."""

    SLIDERS = ("p", "width", "train_fraction", "corruption", "seed", "steps", "lr", "lr_out", "weight_decay", "dropout")
    SLIDERS += ("alignment", "analytic p", "analytic width")

    def __init__(self, page, expect):
        self.page, self.expect = page, expect

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def move(self, slider, key):
        self.page.get_by_role("slider").nth(self.SLIDERS.index(slider)).press(key)

    def sees(self, *texts):
        for text in texts:
            self.expect(self.page.get_by_text(text).first).to_be_visible()


@pytest.mark.browser
def test_a_visit(server, program):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.route(re.compile(f"^(?!{re.escape(server.address)})"), lambda route: route.abort())
        page.goto(server.address)
        visitor = Visitor(page, expect)
        for part in (grok_prune_and_save, reload, move_sliders_during_training, open_the_saved_run, narrow_the_window):
            part(visitor)
        page.screenshot(path="playground.png")
        server.process.terminate()
        server.process.wait(30)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", server.port))


def grok_prune_and_save(visitor):
    page = visitor.page
    visitor.sees("What is grokking?", "p = 23, N = 400: proved. On every pair")
    visitor.button("Train").click()
    visitor.sees("Finished at step 600", "It grokked.", "PASSED", "task a+b, activation square, modulus 23, width 128")
    visitor.expect(page.locator("figure:has(img[alt*=' ']):has-text('Look for')")).to_have_count(7)
    page.get_by_placeholder("3, 17").fill("300")
    visitor.button("Prune and train on").click()
    visitor.sees("This run has no neuron 300", "It grokked.")
    for button, answer in [("Train", "It grokked."), ("Prune and train on", "This run has no neuron 300")]:
        assert 0 < page.get_by_text(answer).bounding_box()["y"] - visitor.button(button).bounding_box()["y"] < 300
    page.get_by_placeholder("3, 17").fill("")
    visitor.move("steps", "Home")
    visitor.button("Prune and train on").dblclick()
    visitor.sees("Finished at step 700, 16 of 128 neurons pruned", "With 112 neurons at step 700")
    visitor.button("Save the run").click()
    visitor.sees("run-p23-step700.safetensors")


def reload(visitor):
    visitor.page.reload()
    visitor.sees("Finished at step 700, 16 of 128 neurons pruned")
    steps = visitor.page.get_by_role("slider").nth(Visitor.SLIDERS.index("steps"))
    visitor.expect(steps).to_have_attribute("aria-valuenow", "100")


def move_sliders_during_training(visitor):
    page = visitor.page
    for slider in ("p", "width", "steps"):  # a run that takes minutes
        visitor.move(slider, "End")
    visitor.button("Train").click()
    visitor.sees(re.compile(r"Training: step \d+ of 5000"))
    visitor.move("analytic width", "Home")  # while this is drawn, the next changes queue
    visitor.move("train_fraction", "Home")
    visitor.move("corruption", "End")
    visitor.sees("p = 23, N = 10: refuted", "Still training at step")
    for slider in ("p", "steps"):
        visitor.move(slider, "Home")
    page.get_by_role("combobox").nth(0).select_option("a-b")
    page.get_by_role("combobox").nth(1).select_option("relu")
    visitor.button("Stop").click()
    visitor.sees("Stopped at step", "modulus 59, width 512, training fraction 60%, corrupted labels 0%")
    visitor.button("Train").click()
    visitor.sees(
        "Finished at step 100",
        "task a-b, activation relu, modulus 5, width 512, training fraction 10%, corrupted labels 50%",
        "It memorised.",
        "Corruption made 1 of those labels wrong",
    )


def open_the_saved_run(visitor):
    visitor.page.locator("input[type=file]").set_input_files("run-p23-step700.safetensors")
    visitor.sees("Uploaded")
    visitor.button("Explain").click()
    visitor.sees("From run-p23-step700.safetensors", "Finished at step 700, 16 of 128 neurons pruned")


def narrow_the_window(visitor):
    parts = visitor.page.locator("[role=slider], select, .play input:not([type=hidden]), .play button, figure img")
    for width in (640, 390):
        visitor.page.set_viewport_size({"width": width, "height": 900})
        edges = parts.evaluate_all("parts => parts.map(part => part.getBoundingClientRect().right)")
        assert len(edges) > 30
        assert max(edges) <= width
