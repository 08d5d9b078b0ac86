"""An output replaces only an earlier output of the same kind, and no earlier verdict outlives an error."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import grokcheck
from grokcheck import InputError, check, load_report, save_report
from grokcheck.reports import documents
from grokcheck.results import Report, Result, Status
from tests.helpers import perfect

OUTPUTS = {"json": "r.json", "junit": "r.xml", "markdown": "r.md", "report": "r.tex", "fragment": "v.tex"}
ALL = [word for flag, name in OUTPUTS.items() for word in (f"--{flag}", name)]
PASSED = Report([Result("x.y", Status.PASS, 1)])
PROJECT = '[tool.grokcheck]\nbaseline = "base.json"\n[[tool.grokcheck.models]]\nfile = "t.npy"\n'


@pytest.fixture(autouse=True)
def _a_table(_in_a_scratch_folder):
    np.save("t.npy", perfect(7))


@pytest.mark.parametrize("format", OUTPUTS)
def test_only_the_same_kind_is_replaced(format):
    for other in OUTPUTS:
        before = save_report(PASSED, "out.tex", format=other, force=True).read_bytes()
        if other == format:
            assert save_report(Report([]), "out.tex", format=format).read_bytes() != before
        else:
            with pytest.raises(InputError, match="--force"):
                save_report(PASSED, "out.tex", format=format)
            assert Path("out.tex").read_bytes() == before


@pytest.mark.parametrize(("format", "name"), OUTPUTS.items())
def test_what_someone_has_edited_is_theirs(format, name):
    path = save_report(PASSED, name, format=format)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))  # as Git may
    save_report(PASSED, name, format=format)
    more = '<testsuite name="mine"/>' if format == "junit" else "My own notes."
    path.write_text(path.read_text() + more)
    with pytest.raises(InputError, match="will not overwrite"):
        save_report(PASSED, name, format=format)
    assert more not in save_report(PASSED, name, format=format, force=True).read_text()


@pytest.mark.parametrize(
    "line",
    [
        *(f"check t.npy --{flag} paper.tex" for flag in OUTPUTS),
        *(f"check t.npy --{flag} gone/../paper.tex" for flag in OUTPUTS),
        "check t.npy --json link",
        "check t.npy --json dangling",
        "check t.npy --report gone/../old.tex",
        "sweep --p 7 --width 8 --train-fraction 0.5 --steps 1000000000 --out gone/..",
        "check t.npy --json paper.tex/r.json",
        "check t.npy --json .",
        "check t.npy --report old.tex",
        "audit-curves --json paper.tex t.npy",
        "derive --out paper.tex",
        "derive --fragment values.tex",
        "reproduce --markdown paper.tex",
        "demo --junit paper.tex",
        "train --p 7 --width 8 --train-fraction 0.5 --steps 1000000000 --out t.npy",
        "train --p 7 --width 8 --train-fraction 0.5 --steps 1000000000 --out t.npy/run",
        "sweep --p 7 --width 8 --train-fraction 0.5 --steps 1000000000 --out .",
    ],
)
def test_a_refusal_comes_before_the_work(cli, monkeypatch, line):
    for name in ("paper.tex", "sweep.csv"):
        Path(name).write_text("mine\n")
    Path("link").symlink_to("paper.tex")
    Path("dangling").symlink_to("gone/../paper.tex")
    Path("old-figures").mkdir()
    Figure().savefig("old-figures/figure-1.pdf")
    save_report(PASSED, "values.tex", format="fragment")
    for name in ("check", "audit_curves", "derive", "reproduce", "train", "sweep"):
        monkeypatch.setattr(grokcheck, name, lambda *_, **__: pytest.fail("the work was started"))
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    done = cli(*line.split())
    assert (done.status, done.out) == (2, "")
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("mistake", ["gone.npy", "t.npy --bogus", "t.npy --p x", "t.npy --limit x", "--p 7"])
def test_no_report_outlives_an_error(cli, mistake):
    for format, name in OUTPUTS.items():
        save_report(PASSED, name, format=format)
    assert cli("check", *ALL, "--help").status == 0
    assert len(os.listdir()) == 6
    assert cli("check", *ALL[2:], "--json=r.json", *mistake.split()).status == 2
    assert os.listdir() == ["t.npy"]


def test_nor_an_error_in_writing_another(cli, monkeypatch):
    def fails(*_, **__):
        raise InputError("pdflatex failed")

    monkeypatch.setattr(documents, "write", fails)
    assert cli("check", "t.npy", *ALL).status == 2
    assert os.listdir() == ["t.npy"]


def test_a_baseline_is_replaced_only_by_force(cli):
    assert cli("check", "t.npy", "--json", "base.json").status == 0
    stored = Path("base.json").read_bytes()
    np.save("t.npy", perfect(7) / 2)
    for config, more in [
        ("", "t.npy --baseline ./base.json"),
        ("", "t.npy --baselin base.json"),
        (PROJECT, ""),
        (PROJECT, "t.npy"),
        (PROJECT + "[broken", ""),
        (PROJECT, "gone.npy --force"),
    ]:
        Path("pyproject.toml").write_text(config)
        assert cli("check", "--json", "base.json", *more.split()).status == 2
        assert Path("base.json").read_bytes() == stored
    with pytest.raises(InputError, match="baseline of"):
        save_report(grokcheck.check_project(), "base.json")
    Path("pyproject.toml").rename("other.toml")
    assert "baseline of" in cli("check", "--config", "other.toml", "--json", "base.json").err
    assert [cli("check", "--config", "other.toml", "--json", "base.json", "--force").status for _ in "12"] == [1, 0]


def test_files_are_written_even_if_nobody_reads_the_output():
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([sys.executable, "-m", "grokcheck", "check", "t.npy", "--json", "r.json"], stdout=writer)
    os.close(writer)
    assert load_report("r.json").passed


def test_old_figures_go_and_others_stay():
    save_report(check(-perfect(7)), "r.tex")
    Path("r-figures/mine.pdf").write_text("mine")
    save_report(check(-perfect(7)), "r.tex")
    save_report(PASSED, "r.tex")
    assert os.listdir("r-figures") == ["mine.pdf"]


def test_a_pdf_and_the_unsealed_files_of_the_first_release(program, monkeypatch):
    program("pdflatex")
    monkeypatch.setattr("grokcheck.reports.latex.__version__", "0.1.0")
    for name, format in (("r.pdf", "report"), ("r.tex", "report"), ("v.tex", "fragment")):
        save_report(PASSED, name, format=format)
        path = save_report(PASSED, name, format=format)
        path.write_bytes(re.sub(rb"% grokcheck seal \w+\n", b"", path.read_bytes()))
        save_report(PASSED, name, format=format)
    assert subprocess.run([program("pdftotext"), "r.pdf", "-"], capture_output=True).stderr == b""
    Path("mine.tex").write_text(r"\documentclass{article}\begin{document}We used grokcheck 0.1.0.\end{document}")
    documents.compile_pdf(Path("mine.tex").resolve())
    with pytest.raises(InputError, match="will not overwrite"):
        save_report(PASSED, "mine.pdf")


def typeset(program, preamble, text):
    program("pdflatex")
    Path("paper.tex").write_text(rf"\documentclass{{article}}{preamble}\begin{{document}}{text}\end{{document}}")
    documents.compile_pdf(Path("paper.tex").resolve())
    return subprocess.check_output([program("pdftotext"), "paper.pdf", "-"], text=True).split()[:-1]


def test_no_key_stands_for_two_things(program):
    names = ["a-b", "a+b", "a_b", "x y", "x*y", "50%", "é", "è", "only_one", "p^^q  r"]
    results = [Result("k", Status.PASS, number, subject=name) for number, name in enumerate(names)]
    save_report(Report(results, {"a+b": {"k": 99}}), "v.tex", format="fragment")
    keys = ["a-b/k", "a+b/k:1", "a_b/k", "x y/k", "x*y/k", "50(U+0025)/k", "(U+00E9)/k", "(U+00E8)/k", "only-one/k"]
    text = " ".join(rf"\grokvalue{{{key}}}" for key in [*keys, "a+b/k:2"])
    assert typeset(program, r"\input{v}", text) == [*"012345678", "99"]
    for key in ("x-y/k", "a+b/k"):
        with pytest.raises(InputError, match="several things"):
            typeset(program, r"\input{v}", rf"\grokvalue{{{key}}}")


def test_two_fragments_in_one_paper(program):
    save_report(PASSED, "good.tex", format="fragment")
    save_report(Report([Result("x.y", Status.FAIL, 0)]), "bad.tex", format="fragment")
    for use in (r"\grokstatus{x.y}", r"\grokverdict"):
        with pytest.raises(InputError, match="Two fragments"):
            typeset(program, r"\input{bad}\input{good}\input{good}", use)
    preamble = r"\def\grokprefix{b/}\input{bad}\input{good}\input{good}"
    text = r"\grokstatus{x.y} \grokstatus{b/x.y} \grokverdict{} \grokverdictof{b/}"
    assert typeset(program, preamble, text) == ["pass", "fail", "passed", "failed"]


def test_a_stored_report_opens_whole_and_counts_as_ours(public):
    Path("r.json").write_bytes((public / "stored/report.json").read_bytes())
    content = json.loads(Path("r.json").read_text())
    again = json.loads(save_report(load_report("r.json"), "r.json").read_text())
    assert {key: again[key] for key in content} == content


def test_a_path_through_a_missing_folder_is_the_file_that_it_reaches(cli):
    assert load_report(save_report(PASSED, "gone/../r.json")).passed
    assert cli("check", "none.npy", "--json", "gone/../r.json").status == 2
    assert os.listdir() == ["t.npy"]
    save_report(PASSED, "base.json")
    Path("pyproject.toml").write_text(PROJECT)
    with pytest.raises(InputError, match="baseline of"):
        save_report(PASSED, "gone/../base.json")


EDITS = [
    ("r.md", "|  |\n", "|  |\n| my | own | row |\n"),
    ("r.md", "|  |\n", "|  |\n| pass | own | row |\n"),
    ("r.json", '"strict"', '"note": "mine", "strict"'),
    ("r.json", '"limit"', '"note": "mine", "limit"'),
    ("r.xml", "<testcase ", "<!-- mine --><testcase "),
    ("r.xml", "<testcase ", '<testcase name="mine"/><testcase '),
]


@pytest.mark.parametrize(("name", "old", "new"), EDITS)
def test_an_addition_in_the_reports_own_syntax_is_kept_with_or_without_a_seal(name, old, new):
    sealed = save_report(PASSED, name).read_text()
    for text in (sealed, re.sub(r".*grokcheck seal.*\n", "", sealed)):
        Path(name).write_text(text)
        save_report(PASSED, name)
        Path(name).write_text(text.replace(old, new))
        with pytest.raises(InputError, match="will not overwrite"):
            save_report(PASSED, name)


def test_an_edited_pass_outlives_an_error_only_without_force(cli):
    for format, name in OUTPUTS.items():
        path = save_report(PASSED, name, format=format)
        path.write_text(path.read_text().replace("x.y", "mine"))
    assert (cli("check", "t.npy", *ALL).status, len(os.listdir())) == (2, 6)
    assert cli("check", "t.npy", *ALL, "--force", "--p", 3).status == 2
    assert cli("check", "--json", "t.npy", "--force").status == 2
    assert os.listdir() == ["t.npy"]
