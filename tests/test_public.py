"""Other people's checkpoints and logs give the results that are recorded for them."""

import json
from pathlib import Path

import pytest

import grokcheck
from tests import public_models
from tests.helpers import public_folder


@pytest.mark.parametrize(
    ("in_ci", "beside", "named", "outcome"),
    [
        ("true", True, "", pytest.fail),
        ("true", False, "", pytest.skip),
        ("", True, "", pytest.skip),
        ("", False, "gone", pytest.fail),
    ],
)
def test_these_tests_skip_in_ci_only_where_there_is_no_data(in_ci, beside, named, outcome, tmp_path, monkeypatch):
    monkeypatch.setenv("CI", in_ci)
    monkeypatch.setenv("GROKCHECK_PUBLIC_DATA", named and str(tmp_path / named))
    if beside:
        (tmp_path / "shared").mkdir()
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        public_folder(tmp_path / "checkout")
    assert raised.type is outcome.Exception


@pytest.fixture
def checked(public):
    def check(file):
        module, options, expected = public_models.load(public, file)
        return grokcheck.check(module, **options), expected

    return check


@pytest.mark.parametrize("file", public_models.FORWARD)
def test_counts_margins_and_verdicts(checked, file):
    report, expected = checked(file)
    assert report["accuracy.table"].value == expected["correct"] / expected["pairs"]
    assert report["accuracy.margin"].value == pytest.approx(expected["min_margin"], rel=1e-5, abs=5e-4)
    assert report.passed == (expected["correct"] == expected["pairs"])
    assert not any(result.status in ("undecided", "error") for result in report)


@pytest.mark.parametrize(
    ("file", "irrelevance", "circularity", "symmetricity", "algorithm"),
    [
        ("pizza/model-a.pt", 0.171736, 0.997818, pytest.approx(0.9937, abs=0.002), "pizza"),
        ("pizza/model-b.pt", 0.848260, 0.998907, pytest.approx(0.3, abs=0.1), "clock"),
    ],
)
def test_published_metrics(checked, file, irrelevance, circularity, symmetricity, algorithm):
    metrics = checked(file)[0].metrics
    assert metrics["distance_irrelevance"] == pytest.approx(irrelevance, abs=2e-6)
    assert metrics["circularity"] == pytest.approx(circularity, abs=2e-6)
    assert (metrics["gradient_symmetricity"], metrics["algorithm"]) == (symmetricity, algorithm)
    assert metrics["ablation"]["without_key"] < 0.2 < 0.99 < metrics["ablation"]["without_control"]


def test_the_command_line(public, cli):
    folder = public / "checkpoints"
    done = cli("check", folder / "y-agent/quadratic.pth", "--activation", "square")
    assert done.status == 0
    assert all(text in done.out for text in ("529 of 529", "margin 1.4459"))
    train = folder / "y-agent/relu-train-pairs.pth"
    done = cli("check", folder / "y-agent/relu.pth", "--activation", "relu", "--train", train, "--json", "r.json")
    assert done.status == 1
    assert all(text in done.out for text in ("9+9, 15+15, 18+18", "130 of 133", "36 of 39"))
    assert json.loads(Path("r.json").read_text())["results"][0]["witness"] == [[9, 9], [15, 15], [18, 18]]
    for file in ("y-agent/relu.pth", "y-agent/quadratic.pth"):
        done = cli("check", folder / file)
        assert (done.status, "will not guess" in done.err) == (2, True)
    for file in ("pizza/embedding-mlp.pt", "jackcorner/p3-relu.pt"):
        assert cli("check", folder / file, "--activation", "relu").status == 0
    for file in ("pizza/model-a.pt", "porth-bot/grokked.pt", "samar-talwar/thin-margin.pt", "wyklq/rope.pt"):
        for architecture in ("mlp", "nanda"):
            assert cli("check", folder / file, "--activation", "relu", "--architecture", architecture).status == 2


def test_logs(public):
    runs = json.loads((public / "curves/index.json").read_text())["runs"]
    assert runs
    for run in runs:
        report = grokcheck.audit_curves(public / "curves" / run["file"])
        found = [report[f"curve.{name}"].value for name in ("outcome", "fit-step", "generalise-step")]
        assert found == [run["outcome"], run["fit_step"], run["generalise_step"]]
        assert report.passed == (run["outcome"] == "grokked")
