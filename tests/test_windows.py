"""A report, a baseline and a waiver mean the same on Windows as elsewhere."""

import os
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

from grokcheck import audit_curves, audit_data, check, check_project, compare, save_report
from grokcheck.checks.regression import against
from grokcheck.config import Folder
from grokcheck.results import Report
from grokcheck.support import files
from tests.helpers import dataset, failed, log, perfect

PROJECT = """
[tool.grokcheck]
p = 11
[[tool.grokcheck.models]]
file = 'runs/*.npy'
[[tool.grokcheck.data]]
train = 'data/train.npy'
[[tool.grokcheck.curves]]
files = ['logs/log.npz']
"""
SUBJECTS = ["runs/logits.npy", "data/train.npy", "logs/log.npz"]


@pytest.fixture
def project():
    for folder in ("runs", "data", "logs"):
        Path(folder).mkdir()
    np.save("runs/logits.npy", perfect(11))
    np.save("data/train.npy", dataset()[0])
    np.savez("logs/log.npz", **log())
    Path("pyproject.toml").write_text(PROJECT)


@pytest.fixture
def backslashes(project, monkeypatch):
    """Each file is also there under its name on Windows, which is one plain name here."""
    for name in SUBJECTS:
        os.link(name, str(PureWindowsPath(name)))
    monkeypatch.setattr(files, "os", type("os", (), vars(os) | {"sep": "\\"}))


def test_a_name_has_forward_slashes():
    assert files.name_of(PureWindowsPath(r"C:\work\runs\a.pt")) == "C:/work/runs/a.pt"
    assert files.name_of(r"odd\name.pt") == r"odd\name.pt"  # on this system, it is no separator


def test_subjects_have_forward_slashes(backslashes):
    model, data, curve = (str(PureWindowsPath(name)) for name in SUBJECTS)
    reports = check(model), audit_data(data, p=11), audit_curves(curve)
    assert [subject for report in reports for subject in report.by_subject()] == SUBJECTS
    assert list(reports[1].provenance["sha256"]) == ["data/train.npy"]


def test_a_project_written_on_windows_has_the_same_subjects(backslashes):
    Path("pyproject.toml").write_text(PROJECT.replace("*", "logits").replace("/", "\\"))
    assert list(check_project().by_subject()) == SUBJECTS


@pytest.mark.parametrize("path", [r"C:\work\logs/a.csv", "C:/work/logs/a.csv"])
def test_a_projects_folder_is_left_out_with_either_slash(path):
    folder = Folder(PureWindowsPath(r"C:\work"))
    assert folder.as_written({path: f"{path}: bad"}) == {"logs/a.csv": "logs/a.csv: bad"}
    assert folder.as_written(r"C:\workshop\a.csv") == r"C:\workshop\a.csv"


def test_a_baseline_with_backslashes_matches_and_still_finds_a_regression(project):
    stored = Report([replace(result, subject=str(PureWindowsPath(result.subject))) for result in check_project()])
    assert against(check_project(), stored).passed
    np.save("runs/logits.npy", perfect(11) / 2)
    assert failed(against(check_project(), stored)) == {"baseline.regression"}
    save_report(stored, "base.json")
    Path("pyproject.toml").write_text(PROJECT.replace("p = 11", "p = 11\nbaseline = 'base.json'"))
    assert "accuracy.margin of runs" in check_project()["baseline.regression"].message


@pytest.mark.parametrize(("subject", "passed"), [(r"logs\log.npz", True), (r"logs\other.npz", False)])
def test_a_waiver_with_backslashes_matches(project, subject, passed):
    np.savez("logs/log.npz", **log(generalise=9000))
    waiver = f"[[tool.grokcheck.waivers]]\nid = 'curve'\nreason = 'known'\nsubject = '{subject}'"
    Path("pyproject.toml").write_text(PROJECT + waiver)
    assert check_project(strict=True).passed == passed


def test_a_drive_letter_does_not_make_two_files_one():
    """A group leaves out a file's other runs only where that same file has several under the group's name."""
    Path("C:").mkdir()
    for name, step in (("adam-1", 800), ("adam-2", 900), ("other", 1000), ("sgd", 1500)):
        np.savez(f"C:/{name}.npz", **log(generalise=step), seed=["adam" if "adam" in name else name] * 41)
    report = compare({"adam": ["C:/adam-1.npz", "C:/adam-2.npz", "C:/other.npz"], "sgd": "C:/sgd.npz"})
    assert report["compare.rate", "adam"].witness["runs"] == 3
