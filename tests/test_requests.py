"""What the user asked for is checked, or it is an error."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import grokcheck
from grokcheck import Check, Finding, InputError, check, check_project
from grokcheck.checks.policy import UNCHECKED
from grokcheck.testing import parametrize_with_checks
from tests.helpers import dataset, failed, log, perfect

TABLE = '[[tool.grokcheck.models]]\nfile = "table.npy"\n'
RUN = '[[tool.grokcheck.models]]\nfile = "run.safetensors"\n'


def project(text):
    Path("pyproject.toml").write_text(text)
    return check_project()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: check(perfect(7), limits={"certificate.margin": 1}), "certificate.margin"),
        (lambda: check(perfect(7), select=["accuracy.table", "certif"]), "certif"),
        (lambda: check(perfect(7), select=["accuracy", "weights"], waive={"weights": "no"}), "weights"),
        (lambda: grokcheck.audit_data(dataset()[0], p=11, limits={"data.overlap": 0}), "data.overlap"),
        (lambda: grokcheck.audit_curves(log(), select=["curve.outcome", "curve.rate"]), "curve.rate"),
    ],
)
def test_a_request_that_cannot_be_checked_is_an_error(call, name):
    report = call()
    assert report.exit_status == 2
    assert f"\n{name}: " in report[UNCHECKED].message


def test_a_family_needs_one_member_to_run():
    assert check(perfect(7), select="accuracy")["accuracy.train"].status == "skip"
    assert check(perfect(7), select="accuracy")


def test_a_limit_that_would_be_ignored_is_refused(cli):
    with pytest.raises(InputError, match="not selected"):
        check(perfect(7), select="accuracy.table", limits={"accuracy.margin": 5})
    with pytest.raises(InputError, match="not selected"):
        grokcheck.audit_curves(log(), select="curve.outcome", min_rate=0.9)
    np.save("table.npy", perfect(7))
    assert "two limits" in cli("check", "table.npy", "--limit", "accuracy.margin=5", "--limit", "accuracy.margin=0").err


def test_a_limit_outside_the_checks_range_is_refused():
    share = Check("own.share", lambda subject, limit: Finding(True), bounds=(0, 1))
    assert check(perfect(7), extra=[share], limits={"own.share": 1})
    with pytest.raises(InputError, match="from 0 to 1"):
        check(perfect(7), extra=[share], limits={"own.share": 50})
    with pytest.raises(InputError, match="from 0 to 1"):
        grokcheck.check_construction(print, limits={"construction.logits": 5})


def test_a_projects_request_needs_one_subject(grokked):
    np.save("table.npy", perfect(23))
    grokked.save("run.safetensors")
    limit = '[tool.grokcheck.limits]\n"certificate.margin" = 0.01\n'
    assert project(limit + TABLE + RUN)
    assert project(limit + TABLE + RUN + RUN + 'name = "again"\nselect = ["accuracy"]')
    assert failed(project(limit + TABLE)) == {UNCHECKED}
    assert failed(project(limit + RUN + 'select = ["accuracy"]')) == {UNCHECKED}
    assert failed(project('[tool.grokcheck.limits]\n"curve.delay" = 2\n' + RUN)) == {UNCHECKED}
    own = 'select = ["accuracy.table", "certificate"]\n'
    assert project(RUN + TABLE + own)[UNCHECKED].subject == "table.npy"
    assert project('[[tool.grokcheck.models]]\nfile = "[rt]*"\n' + own)


def test_a_projects_checks_need_a_model():
    np.save("rows.npy", dataset()[0])
    Path("own.py").write_text("from grokcheck import Check\nOWN = Check('own.x', print)")
    with pytest.raises(InputError, match="lists none"):
        project('[tool.grokcheck]\np = 11\nchecks = ["own:OWN"]\n[[tool.grokcheck.data]]\ntrain = "rows.npy"')


def test_the_decorator_fails_the_case_that_could_not_run():
    test = parametrize_with_checks(perfect(7), limits={"certificate.margin": 1})(print)
    cases = {case.id: case for case in test.pytestmark[0].args[1]}
    cases["accuracy.table"]()
    with pytest.raises(pytest.fail.Exception, match="could not be checked"):
        cases["certificate.margin"]()
    with pytest.raises(InputError, match="not both"):
        parametrize_with_checks(perfect(7), construction=print)


def test_wrong_labels_fail_the_data_and_the_model_is_still_checked():
    np.save("table.npy", perfect(11))
    np.save("rows.npy", dataset(op="a*b")[0])
    model = "[tool.grokcheck]\np = 11\n" + TABLE + 'train = "rows.npy"\n'
    report = project(model + '[[tool.grokcheck.data]]\ntrain = "rows.npy"')
    assert report.exit_status == 1
    assert "a*b" in report["data.labels", "rows.npy"].message
    assert report["accuracy.held-out"].status == "pass"
    with pytest.raises(InputError, match=r"table\.npy.*rows\.npy"):
        project(model)


def test_one_log_in_two_entries_gives_two_subjects():
    Path("log.json").write_text(json.dumps({name: column.tolist() for name, column in log().items()}))
    entry = '[[tool.grokcheck.curves]]\nfiles = ["log.json"]\n'
    report = project(entry + entry + 'name = "control"\naccept = ["memorised"]')
    assert [report["curve.outcome", x].status for x in ("log.json", "log.json (control)")] == ["pass", "fail"]


@pytest.mark.parametrize(
    "code",
    [
        "sys.exit(0)",
        "def make(): sys.exit(0)",
        "def make(): return lambda a, b: sys.exit(0)",
        "import torch\nclass make(torch.nn.Module):\n    def eval(self): sys.exit(0)",
    ],
)
def test_a_users_exit_is_not_ours(cli, code):
    Path("leaves.py").write_text(f"import sys\n{code}\n")
    assert cli("check", "--model", "leaves:make", "--p", 7).status == 2


def test_nor_in_python():
    with pytest.raises(InputError, match=r"sys\.exit"):
        grokcheck.check_construction(lambda *_: sys.exit(0))
    with pytest.raises(InputError, match=r"sys\.exit"):
        grokcheck.train(p=7, width=8, train_fraction=0.5, steps=1, on_log=lambda run: sys.exit(0))
    Path("own.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="SystemExit"):
        project('[tool.grokcheck]\nchecks = ["own:OWN"]\n' + TABLE)


def test_the_slack_of_a_projects_own_check_is_used():
    np.save("table.npy", perfect(7))
    own = "from grokcheck import *\nOWN = Check('own.x', lambda subject, limit: Finding(True, {}), slack=0.1)"
    config = '[tool.grokcheck]\nchecks = ["own:OWN"]\n'
    Path("own.py").write_text(own.format(10))
    grokcheck.save_report(project(config + TABLE), "base.json")
    Path("own.py").write_text(own.format(8))
    assert project(config + 'baseline = "base.json"\n' + TABLE)["baseline.regression"].witness == [
        "own.x: fell from 10 to 8"
    ]


def test_checks_and_selections_may_be_generators():
    never = Check("own.never", lambda subject, limit: Finding(False))
    assert check(perfect(7), extra=filter(None, [never]))["own.never"].status == "fail"
    assert [result.id for result in check(perfect(7), select=iter(["accuracy.table"]))] == ["accuracy.table"]
    assert not grokcheck.audit_curves(log(), extra=iter([never]))

    @parametrize_with_checks(perfect(7), extra=iter([never]), select=iter(["own"]))
    def test(check):
        check()

    (case,) = test.pytestmark[0].args[1]
    assert case.result.status == "fail"


def test_a_rate_has_one_limit():
    with pytest.raises(InputError, match="two limits"):
        grokcheck.audit_curves(log(), min_rate=0.01, limits={"curve.rate": 0.9})


@pytest.mark.parametrize(
    ("id", "entry", "own"),
    [
        ("accuracy.margin", '[[tool.grokcheck.models]]\nfile = "t.npy"\n', 'limits = {"accuracy.margin" = 0.1}\n'),
        ("curve.rate", '[[tool.grokcheck.curves]]\nfiles = ["l.npz"]\n', "min-rate = 0.01\n"),
    ],
)
def test_a_projects_limit_that_every_entry_overrides_is_an_error(id, entry, own):
    np.save("t.npy", perfect(7))
    np.savez("l.npz", **log())
    text = f'[tool.grokcheck.limits]\n"{id}" = 0.02\n{entry}{own}'
    Path("pyproject.toml").write_text(text)
    assert grokcheck.check_project()["request.unchecked"].witness == [id]
    Path("pyproject.toml").write_text(f'{text}{entry}name = "second"\n')
    assert grokcheck.check_project()
