import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import grokcheck
from grokcheck.cli import main
from grokcheck.reports import documents
from tests.helpers import ROOT, public_folder


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="session")
def trained():
    """Runs at p = 23, each trained once."""

    @functools.cache
    def train(**options):
        return grokcheck.train(**{"p": 23, "width": 128, "train_fraction": 0.7, "steps": 600} | options)

    return train


@pytest.fixture(scope="session")
def grokked(trained):
    return trained()


@pytest.fixture(scope="session")
def memoriser(trained):
    return trained(train_fraction=0.25, steps=200)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["grokcheck", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert "Traceback" not in err, err
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def public():
    return public_folder(ROOT)


@pytest.fixture(scope="session")
def program():
    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def typeset(program):
    """The text of a .tex file that compiles with nothing overfull, missing or undefined."""
    program("pdflatex")

    def run(name):
        documents.compile_pdf(Path(name).resolve())
        transcript = Path(name).with_suffix(".log").read_text(errors="replace")
        assert not re.findall(r"Overfull.*|.*undefined.*|Missing character.*|Rerun.*", transcript)
        return subprocess.check_output(
            [program("pdftotext"), "-layout", Path(name).with_suffix(".pdf"), "-"], text=True
        )

    return run
