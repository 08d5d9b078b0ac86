"""The ways in for another codebase: pyproject.toml, stored reports, pytest and the conformance suite."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import Phase, settings

from benchmarks.zoo import handmade as zoo
from grokcheck import InputError, check, check_construction, check_project, load_report, save_report
from grokcheck.checks.regression import against
from grokcheck.results import Report, Result, Status
from tests.helpers import dataset, failed, log, perfect

PROJECT = """
[tool.grokcheck]
p = 23
[[tool.grokcheck.models]]
file = "runs/*.safetensors"
[[tool.grokcheck.data]]
train = "train.npy"
[[tool.grokcheck.curves]]
files = ["log*.json"]
"""


@pytest.fixture
def project(grokked):
    grokked.save("runs/good.safetensors")
    np.save("train.npy", dataset(23)[0])
    Path("log.json").write_text(json.dumps({name: column.tolist() for name, column in log().items()}))
    return lambda more="", base=PROJECT: Path("pyproject.toml").write_text(base + more)


def test_a_bare_check_runs_the_project_from_any_folder(project, cli, monkeypatch, memoriser):
    project()
    monkeypatch.chdir("runs")
    assert cli("check", "--json", "r.json").status == 0
    assert list(load_report("r.json").by_subject()) == ["runs/good.safetensors", "train.npy", "log.json"]
    memoriser.save("bad.safetensors")
    assert cli("check").status == 1
    with pytest.raises(KeyError, match="2 times"):
        check_project()["accuracy.table"]
    assert check_project()["accuracy.table", "runs/good.safetensors"].status == "pass"


def test_limits_and_waivers(project):
    limit = "[tool.grokcheck.limits]\nfourier.purity = 0.9999\n"
    waiver = '[[tool.grokcheck.waivers]]\nid = "fourier.purity"\nreason = "known"\n'
    project(limit)
    assert failed(check_project()) == {"fourier.purity"}
    project(limit + waiver)
    assert check_project(strict=True)["fourier.purity"].status == "waived"
    project(limit + waiver + 'subject = "another"\n')
    assert failed(check_project(strict=True)) == {"fourier.purity", "waivers.unused"}


def test_an_entry_that_checks_nothing_is_not_hidden_by_the_others(project):
    project(base=PROJECT.replace('"train.npy"', '"train.npy"\nselect = ["data.overlap"]'))
    assert check_project().exit_status == 2


def test_a_projects_own_check(project):
    Path("own_checks.py").write_text(
        "from grokcheck import Check, Finding\n"
        "NARROW = Check('own.narrow', lambda subject, limit: Finding(subject.network.width <= limit), limit=200)\n"
    )
    base = PROJECT.replace("p = 23", 'p = 23\nchecks = ["own_checks:NARROW"]')
    project(base=base)
    assert check_project()["own.narrow"].status == "pass"
    project('[tool.grokcheck.limits]\n"own.narrow" = 100', base)
    assert failed(check_project()) == {"own.narrow"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nothing to check"),
        ("[project]\nname = 'x'", "nothing to check"),
        ("[tool.grokcheck", "pyproject.toml"),
        (PROJECT.replace("models", "model"), "did you mean 'models'"),
        (PROJECT + "min_rate = 0.5", "did you mean 'min-rate'"),
        (PROJECT + "[tool.grokcheck.limits]\n'accuracy.tabel' = 1", "did you mean 'accuracy.table'"),
        (PROJECT + "[[tool.grokcheck.waivers]]\nid = 'fourier.purty'\nreason = 'x'", "did you mean 'fourier.purity'"),
        (PROJECT + "[[tool.grokcheck.waivers]]\nid = 'fourier'", "reason"),
        (PROJECT.replace("23", "'23'"), "integer"),
        (PROJECT.replace("p = 23", ""), "needs p"),
        (PROJECT.replace("runs/", "gone/"), "no file matches"),
        (PROJECT + '[[tool.grokcheck.data]]\ntrain = "train.npy"', "two entries"),
    ],
)
def test_a_bad_project(project, cli, text, message):
    project(base=text or "#")
    done = cli("check")
    assert done.status == 2
    assert message in done.err


def test_a_regression_from_a_stored_report_fails(cli):
    for name, scale in (("old", 1), ("near", 0.91), ("thin", 0.89)):
        np.save(name, scale * perfect(7))
    np.save("train", [(0, 1)])
    assert cli("check", "old.npy", "--json", "base.json").status == 0
    assert cli("check", "near.npy", "--baseline", "base.json", "--train", "train.npy").status == 0
    done = cli("check", "thin.npy", "--baseline", "base.json")
    assert (done.status, "accuracy.margin: fell from 1 to 0.89" in done.out) == (1, True)
    assert "is not checked" in cli("check", "old.npy", "--baseline", "base.json", "--select", "accuracy.table").out
    assert cli("check", "old.npy", "--baseline", "base.json", "--select", "fourier").status == 2
    assert "overwrite" in cli("check", "thin.npy", "--baseline", "base.json", "--json", "base.json").err
    assert "not a JSON report" in cli("check", "old.npy", "--baseline", Path(__file__)).err


def test_a_waiver_or_a_lower_limit_hides_no_regression():
    logits = perfect(23)
    logits[0, 0] = 0
    for excuse in ({"limits": {"accuracy.table": 0.9}}, {"waive": {"accuracy.table": "later"}}):
        report = check(logits, select=["accuracy.table", "accuracy.train"], train=[(1, 1)], **excuse)
        assert report
        assert failed(against(report, check(perfect(23), select=["accuracy.table"]))) == {"baseline.regression"}
    with pytest.raises(InputError, match="no results"):
        against(report, Report([]))


def test_a_projects_baseline_is_compared_subject_by_subject(project, trained):
    project()
    save_report(check_project(), "base.json")
    project(base=PROJECT.replace("p = 23", 'p = 23\nbaseline = "base.json"'))
    assert check_project()
    trained(steps=150).save("runs/good.safetensors", force=True)
    assert any("of runs/good.safetensors" in x for x in check_project()["baseline.regression"].witness)


def test_schema_1_opens_whole():
    row = {"id": "x.y", "status": "undecided", "value": 0.5, "limit": 1, "witness": [[1, 2]], "evidence": "sampled"}
    content = {"schema": 1, "passed": False, "strict": True, "results": [row | {"message": "m", "subject": "s"}]}
    content |= {"metrics": {"ipr": None}, "provenance": {"p": 7}}
    Path("r.json").write_text(json.dumps(content))
    again = json.loads(save_report(load_report("r.json"), "again.json").read_text())
    assert again == content | {"seal": again["seal"]}
    Path("r.json").write_text(json.dumps(content | {"schema": 2}))
    with pytest.raises(InputError, match="later grokcheck"):
        load_report("r.json")


def test_junit_and_markdown_keep_text_as_text(cli):
    name = "a<b>&|`x`*_\x1b[31m.npy"
    np.save(name, perfect(7, "a*b"))
    done = cli("check", name, "--junit", "r.xml", "--markdown", "r.md", "--waive", "accuracy.margin=[x](y) <i>\n#")
    assert (done.status, "\x1b" in done.out) == (1, False)
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert [suite.get(x) for x in ("tests", "failures", "errors", "skipped")] == ["13", "1", "0", "12"]
    assert suite.find("testcase").get("classname").startswith("a<b>&|")
    markdown = Path("r.md").read_text()
    assert r"### a\<b\>\&\|\`x\`\*\_" in markdown
    assert r"\[x\](y) \<i\><br>\#" in markdown
    assert cli("check", name, "--select", "fourier", "--junit", "r.xml").status == 2
    assert ElementTree.parse("r.xml").find("testsuite").get("errors") == "1"


def test_one_pytest_case_for_each_check_under_xdist(grokked):
    grokked.save("run")
    np.savez("lookup", **zoo.lookup_table(7).weights)
    Path("test_user.py").write_text(
        "import grokcheck, numpy as np\n"
        "from grokcheck.testing import parametrize_with_checks\n"
        "own = grokcheck.Check('own.wide', lambda subject, limit: grokcheck.Finding(subject.network.width > 500))\n"
        "@parametrize_with_checks('run', extra=[own])\n"
        "def test_good(check): check()\n"
        "@parametrize_with_checks('lookup.npz', activation='relu', select=['fourier.purity'])\n"
        "def test_forgets_to_call(check, tmp_path): pass\n"
        "@parametrize_with_checks('lookup.npz', activation='relu', waive={'fourier': 'a baseline'})\n"
        "def test_waived(check): check()\n"
        "@parametrize_with_checks(np.ones((5, 5, 5)), select=['fourier.purity'])\n"
        "def test_nothing(check): check()\n"
        "@parametrize_with_checks(grokcheck.audit_data([(1, 1, 2), (1, 1, 2)], p=5))\n"
        "def test_data(check): check()\n"
        "@parametrize_with_checks(construction=lambda p, k, phases: np.ones((p, p, p)), select='construction.logits')\n"
        "def test_construction(check): check()\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-n", "2", "--junit-xml", "r.xml"], capture_output=True)
    cases = {x.get("name"): x[0].tag if len(x) else "passed" for x in ElementTree.parse("r.xml").iter("testcase")}
    assert {name for name, outcome in cases.items() if outcome not in ("passed", "skipped")} == {
        "test_good[own.wide]",
        "test_forgets_to_call[fourier.purity]",
        "test_nothing[fourier.purity]",
        "test_data[data.duplicates]",
        "test_construction[construction.logits]",
    }
    assert (cases["test_good[certificate.margin]"], cases["test_good[fourier.embedding]"]) == ("passed", "skipped")
    assert cases["test_waived[fourier.purity]"] == "skipped"


def implementation(scale=2, lock=(1, 1), dtype=np.float64, spoil=lambda p, k: k):
    def logits(p, k, phases):
        angles = (2 * np.pi * np.outer(np.arange(p), spoil(p, k)) / p).astype(dtype)
        first, second = phases.astype(dtype)
        hidden = (np.cos(angles + first)[:, None] + np.cos(angles + second)) ** 2
        return hidden @ np.cos(angles + lock[0] * first + lock[1] * second).T * scale / len(k)

    return logits


@pytest.mark.parametrize(
    ("options", "failures"),
    [
        ({}, set()),
        ({"dtype": np.float32}, set()),
        ({"scale": 1}, {"read-out", "logits"}),
        ({"scale": 2.01}, {"read-out", "logits"}),
        ({"lock": (1, -1)}, {"phase-lock", "logits", "argmax"}),
        ({"scale": np.nan}, {"read-out", "phase-lock", "logits", "argmax"}),
        ({"spoil": lambda p, k: 1 / 0}, {"read-out", "phase-lock", "logits", "argmax"}),
    ],
)
def test_the_conformance_suite(options, failures):
    report = check_construction(implementation(**options))
    assert failed(report) == {f"construction.{name}" for name in failures}
    assert report.exit_status == bool(failures)


def test_a_failure_shrinks_to_something_readable():
    result = check_construction(implementation(scale=1), select="construction.read-out")["construction.read-out"]
    assert result.witness == {"p": 2, "frequencies": [0], "phases": [[0], [0]]}
    assert "0.5 times" in result.message
    drops_nyquist = implementation(spoil=lambda p, k: np.where(2 * k == p, 0, k))
    witness = check_construction(drops_nyquist, select="construction.logits")["construction.logits"].witness
    assert witness["frequencies"] == [witness["p"] / 2]


def test_a_users_hypothesis_profile_cannot_switch_the_search_off():
    before = settings.get_current_profile_name()
    settings.register_profile("idle", phases=[Phase.explicit])
    settings.load_profile("idle")
    try:
        assert not check_construction(implementation(scale=1), select="construction.read-out")
    finally:
        settings.load_profile(before)


def test_slack_is_a_share_of_the_value_and_subjects_are_kept_apart():
    assert not against(check(8.9 * perfect(7)), check(10 * perfect(7)))
    assert against(check(9.1 * perfect(7)), check(10 * perfect(7)))

    def two(first, second):
        return Report(
            [Result("accuracy.margin", Status.PASS, x, subject=name) for name, x in (("a", first), ("b", second))]
        )

    assert against(two(5.0, 1.0), two(5.0, 1.0))
    assert against(two(1.0, 1.0), two(5.0, 1.0))["baseline.regression"].witness == [
        "accuracy.margin of a: fell from 5 to 1"
    ]


@pytest.mark.parametrize("spoil", [np.negative, np.zeros_like, lambda x: x + 0.01 * (x == x.min())])
def test_conformance_sees_a_sign_a_zero_and_one_small_error(spoil):
    report = check_construction(
        lambda *x: spoil(implementation()(*x)), select=["construction.phase-lock", "construction.logits"]
    )
    assert failed(report) == {"construction.phase-lock", "construction.logits"}
