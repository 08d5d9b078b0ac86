import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest


def test_without_marimo_the_message_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "marimo", None)
    done = cli("play")
    assert (done.status, "'play' extra" in done.err) == (2, True)


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "grokcheck", "play", "--headless", "--port", str(port)]
    with subprocess.Popen(command, start_new_session=True, stdin=subprocess.DEVNULL) as server:
        try:
            deadline, listening = time.monotonic() + 60, []
            while not listening and time.monotonic() < deadline and server.poll() is None:
                time.sleep(0.1)
                with contextlib.suppress(psutil.NoSuchProcess):
                    family = psutil.Process(server.pid).children(recursive=True)
                    listening = [x.laddr for child in family for x in child.net_connections() if x.status == "LISTEN"]
            assert listening == [("127.0.0.1", port)]
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.mark.browser
def test_the_sliders_and_the_training_panel(address, program):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page(
            viewport={"width": 1200, "height": 3400}
        )
        page.route("**/*", lambda route: route.continue_() if route.request.url.startswith(address) else route.abort())
        page.goto(address)
        expect(page.get_by_text("p = 23, N = 400: proved")).to_be_visible()
        pictures, sliders = page.locator("img[src^='data:image']"), page.get_by_role("slider")
        expect(pictures).to_have_count(3)
        before = pictures.first.get_attribute("src")
        sliders.nth(0).press("Home")
        expect(pictures.first).not_to_have_attribute("src", before)
        sliders.nth(1).press("ArrowRight")
        expect(page.get_by_text("p = 24, N = 400")).to_be_visible()
        sliders.nth(2).press("Home")
        expect(page.get_by_text("p = 24, N = 10: refuted")).to_be_visible()

        page.get_by_role("button", name="Train", exact=True).click()
        expect(page.get_by_text("at step 10:")).to_be_visible()
        sliders.nth(3).press("ArrowRight")
        sliders.nth(4).press("ArrowRight")
        expect(page.get_by_text("PASSED: ")).to_be_visible()
        expect(page.get_by_text("at step 600: train 100.0%, held out 100.0%), 0 pruned")).to_be_visible()
        expect(pictures).to_have_count(6)
        page.get_by_role("button", name="Prune and train on").click()
        expect(page.get_by_text("at step 1200")).to_contain_text("16 pruned")
        expect(page.get_by_text("PASSED: ")).to_be_visible()
        page.get_by_role("button", name="Train", exact=True).click()
        expect(page.get_by_text(re.compile(r"24.*width 144"))).to_be_visible()
        page.screenshot(path="playground.png")
