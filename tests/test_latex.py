import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import grokcheck
from grokcheck import Report, Result, figures, save_report
from grokcheck.reports.listing import Listing
from tests.helpers import circles, log, perfect

AWKWARD = 'a_b #1 %x &$y^~{z}\\input{gone}<>|"`--[é]漢😀' + "W" * 80


@pytest.mark.parametrize("command", [["derive", "--out"], ["check", "run", "--report"]])
def test_the_same_input_gives_the_same_bytes_without_latex(monkeypatch, grokked, command):
    grokked.save("run")
    written = []
    for seed in ("1", "2"):
        env = {"PATH": "", "PYTHONHASHSEED": seed, "HOME": str(Path.home())}
        subprocess.run(
            [sys.executable, "-m", "grokcheck", *command, "out/r.tex"], env=env, check=True, capture_output=True
        )
        written.append({path: path.read_bytes() for path in Path("out").rglob("*.*")})
    assert written[0] == written[1]
    assert len(written[0]) > 3


def test_a_check_report_keeps_text_as_text(cli, typeset, memoriser):
    memoriser.save(AWKWARD)
    assert cli("check", AWKWARD, "--report", "my 100% $report.tex", "--waive", f"fourier={AWKWARD}").status == 1
    Path("my 100% $report.tex").rename("r.tex")
    text = re.sub(r"\s", "", typeset("r.tex"))
    assert "a_b#1%x&$y^~{z}\\input{gone}<>|" in text
    assert all(part in text for part in ("<U+6F22>", "--report", "FAILED", "Certificate", "SHA-256", "Figure6"))


def test_a_report_has_names_and_no_local_path(cli, typeset, grokked):
    folder = Path("someone's files").resolve()
    folder.mkdir()
    grokked.save(folder / "run.safetensors")
    cli("check", folder / "run.safetensors", f"--report={folder}/r.tex", "--waive", "fourier=see /home/me/why.txt")
    text = " ".join(typeset(folder / "r.tex").split())
    assert all(
        x in text for x in ("Inverse participation ratio", "Restricted loss", "check run.safetensors", "why.txt")
    )
    assert not re.findall(r"someone|/home|\bipr\b|[a-z]_[a-z]", text)
    assert Path.cwd().name not in text


def test_files_of_one_name_keep_the_folders_that_tell_them_apart():
    subjects = ["/data/me/a/log.csv", "/data/me/b/log.csv", "C:\\Users\\me\\c.csv", "../up/d.csv", "runs/e.csv", "a/b"]
    listing = Listing(Report([Result("x", "pass", subject=subject) for subject in subjects]))
    assert list(map(listing.shorten, subjects)) == ["a/log.csv", "b/log.csv", "c.csv", "d.csv", "runs/e.csv", "a/b"]
    assert listing.shorten("1/2 at https://example.org/x/y") == "1/2 at https://example.org/x/y"


def test_no_heading_is_stranded(typeset):
    """Each report is one row longer, so that every heading comes to the foot of a page."""
    headings, pages = ("Metrics", "Provenance", "second", "These describe"), []
    for rows in range(24, 56, 2):
        results = [Result(f"check.{n}", "pass", message="fine", subject="first") for n in range(rows)]
        report = Report([*results, Result("last", "pass", subject="second")], {"gini": 1.0}, {"p": 5, "op": "a+b"})
        pages += typeset(save_report(report, "r.tex")).split("\f")[:-1]
    last_lines = [[line.strip() for line in page.splitlines() if line.strip()][-2] for page in pages]
    assert not [line for line in last_lines if line.startswith((*headings, "Check "))]


def test_other_reports(typeset):
    reports = [
        grokcheck.check(perfect(23), embedding=circles(23)),
        grokcheck.check(perfect(23) * np.nan, embedding=circles(23) * np.nan),
        grokcheck.check(grokcheck.MLP(np.zeros((3, 14)), np.zeros((7, 3)), activation="relu")),
        grokcheck.check(perfect(7, "a/b"), op="a/b"),
        grokcheck.check(grokcheck.train(p=7, width=16, train_fraction=1, steps=20)),
        grokcheck.audit_curves(log(), log(fit=200, end=500)),
        grokcheck.audit_data([(1, 2, 3), (1, 2, 4)], p=5),
        grokcheck.reproduce(select=["claim.delay"]),
    ]
    for report in reports:
        assert report.summary in " ".join(typeset(save_report(report, "r.tex")).split())


def test_fragments_go_into_a_paper(cli, typeset, grokked):
    grokked.save("run")
    assert (
        cli("check", "run", "--fragment", "values.tex").status == cli("derive", "--fragment", "theory.tex").status == 0
    )
    paper = (
        r"\documentclass{article}\usepackage{amsmath,amssymb,booktabs,longtable}\input{values}\begin{document}"
        r"It \grokverdict: \grokstatus{accuracy.table} at \grokvalue{accuracy.margin}, IPR \grokvalue{ipr}."
        "\n\n\\noindent\\groktable\n\n\\appendix\\section{Theory}\\input{theory}\\end{document}"
    )
    Path("paper.tex").write_text(paper)
    report = grokcheck.check(grokked)
    assert f"It passed: pass at {report['accuracy.margin'].value:.4g}, IPR {report.metrics['ipr']:.4g}." in typeset(
        "paper.tex"
    )
    Path("paper.tex").write_text(paper.replace("{ipr}", "{misspelt}"))
    with pytest.raises(grokcheck.InputError, match="No value of misspelt in this report"):
        typeset("paper.tex")


def test_a_pdf_is_built_or_the_message_says_what_to_install(cli, program, monkeypatch):
    program("pdflatex")
    assert cli("derive", "--out", "d.pdf").status == 0
    assert [(path.name, path.read_bytes()[:4]) for path in Path().iterdir()] == [("d.pdf", b"%PDF")]
    assert "must end in" in cli("derive", "--out", "d.docx").err
    monkeypatch.setenv("PATH", "")
    done = cli("derive", "--out", "d.pdf")
    assert (done.status, "texlive-latex-base" in done.err) == (2, True)


@pytest.mark.parametrize("name", sorted({*figures.__all__} - {"attention", "timeline"}))
def test_each_figure_draws(name, grokked, memoriser):
    arguments = {"interference": (), "logit_growth": (), "loss_law": (), "transition": ([grokked, memoriser],)}
    arguments["comparison"] = (grokcheck.compare({"more": grokked, "less": memoriser}),)
    figure = getattr(figures, name)(*arguments.get(name, (grokked,)))
    assert isinstance(figure, Figure)
    figure.savefig("f.png")
    assert all(axes.has_data() for axes in figure.axes)


def test_figures_show_the_data(trained):
    run = trained(corruption=0.1)
    labels = [text.get_text() for text in figures.table(run).legends[0].get_texts()]
    assert sum(int(re.search(r"\d+", x)[0]) for x in labels if "corrupted" in x) == run.corrupted.sum()
    np.testing.assert_array_equal(figures.curves(run).axes[0].lines[1].get_ydata(), run.history["test_acc"])
    x, y = figures.phases(grokcheck.construct(7, 30, frequencies="half")).axes[0].collections[0].get_offsets().T
    np.testing.assert_allclose(x, y, atol=1e-9)
    with pytest.raises(grokcheck.InputError, match="inside cannot be seen"):
        figures.phases(perfect(7))


def test_a_fragments_keys_hold_no_local_path(cli):
    for run, fit in (("one", 100), ("two", 200)):
        Path(run).mkdir()
        Path(run, "log.json").write_text(json.dumps({k: v.tolist() for k, v in log(fit).items()}))
    cli("audit-curves", Path("one/log.json").resolve(), Path("two/log.json").resolve(), "--fragment", "values.tex")
    text = Path("values.tex").read_text()
    assert r"\grokset{value}{two/log.json/curve.outcome}{grokked}" in text
    assert Path.cwd().parent.name not in text
