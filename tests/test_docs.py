"""Every `python` and `bash` block in the manual runs. A block that starts with a file's name is saved as it."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import grokcheck
from grokcheck import config
from grokcheck.cli import app
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|bash|toml|latex)\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, program, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in blocks(page):
        if file := "pyproject.toml" if language == "toml" else re.match(r"(?:[#%] (\S+\.\w+)\n)?", code)[1]:
            Path(file).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            if "pdf" in code:
                program("pdflatex")
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr


def test_the_catalogue_is_current():
    assert runpy.run_path(ROOT / "docs/catalogue.py")["render"]() == (ROOT / "docs/checks.md").read_text()


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (page, anchor)


def test_every_public_name_is_in_the_manual():
    text = (ROOT / "docs/architecture.md").read_text()
    assert [name for name in grokcheck.__all__ if f"`{name}`" not in text] == ["__version__"]


def test_every_flag_in_the_manual_exists():
    flags = {
        flag for command in typer.main.get_command(app).commands.values() for x in command.params for flag in x.opts
    }
    of_others = {"--help", "--hypothesis-profile", "--hypothesis-seed"}
    for page in PAGES:
        assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", page.read_text())) <= flags | of_others, page


def test_every_key_of_a_project_is_in_the_manual():
    tables = config.Project, config.ModelEntry, config.DataEntry, config.CurvesEntry, config.ComparisonEntry
    keys = {field.alias for table in (*tables, config.WaiverEntry) for field in table.model_fields.values()}
    text = (ROOT / "docs/gate.md").read_text()
    assert [key for key in keys if f"`{key}`" not in text and f"`.{key}`" not in text] == []


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(r"^.*nox -s symbolic properties tests$", PAGES[0].read_text(), re.M)
    assert f"{command} || exit" in (ROOT / ".ci/run").read_text().splitlines()
