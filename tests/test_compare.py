import json
import math
from pathlib import Path

import numpy as np
import pytest

import grokcheck
from grokcheck import InputError, compare
from tests.helpers import ROOT, failed, log

QUICK, SLOW = (400, 450, 500, 550, 600), (900, 950, 1000, 1100, 1200)
NEVER, TWO = 10**9, "b vs a"
_noise = np.random.default_rng(0)


def run(time, **options):
    made = log(generalise=time, **options)
    made["test_acc"] = made["test_acc"] - _noise.uniform(0, 0.005, len(made["step"]))
    return made


def runs(times, **options):
    return [run(time, **options) for time in times]


def seeded(times, seeds=range(99)):
    return {f"seed={seed}": run(time) for seed, time in zip(seeds, times, strict=False)}


def save(folder, times, names=range(99)):
    Path(folder).mkdir()
    for name, made in zip(names, runs(times), strict=False):
        table = np.transpose(list(made.values()))
        np.savetxt(f"{folder}/{folder}-{name}.csv", table, delimiter=",", header=",".join(made), comments="")
    return f"{folder}/*.csv"


def race(a, b, **options):
    return compare({"a": a, "b": b}, **{"faster": "b"} | options)


def test_a_clear_lead_passes_with_its_figures():
    report = race(runs(SLOW), runs(QUICK))
    assert report.exit_status == 0
    assert report["compare.lead"].value == pytest.approx(1 / 252)
    assert report["compare.rate", "a"].witness["interval"] == pytest.approx([0.025**0.2, 1])
    median = report["compare.median", "a"]
    assert (median.value, median.witness["interval"], median.witness["confidence"]) == (1000, [850, 1200], 0.9375)
    speed_up = report["compare.speed-up"]
    assert speed_up.value == 2
    assert speed_up.witness["interval"] == pytest.approx([850 / 550, 1200 / 400])  # the third least and greatest


def test_the_slower_group_and_a_tie_fail():
    assert failed(race(runs(QUICK), runs(SLOW))) == failed(race(runs(SLOW), runs(SLOW))) == {"compare.faster"}


def test_without_a_claim_a_pass_says_so_and_strict_wants_a_difference():
    report = race(runs(SLOW), runs(SLOW), faster=None)
    assert report.passed
    assert "does not say that any is" in str(report)
    assert not race(runs(SLOW), runs(SLOW), faster=None, strict=True)
    lead = race(runs(QUICK), runs(SLOW), faster=None)["compare.lead"]
    assert (lead.value, lead.witness["ahead"]) == (pytest.approx(2 / 252), "a")
    assert failed(race(runs([NEVER] * 3), runs([NEVER] * 3), faster=None)) == {"compare.runs"}


@pytest.mark.parametrize(("seeds", "paired", "needed"), [(1, False, 4), (3, False, 4), (4, True, 5)])
def test_too_few_seeds_are_named(seeds, paired, needed):
    report = race(seeded(SLOW[:seeds]) if paired else runs(SLOW[:seeds]), seeded(QUICK[:seeds]), paired=paired)
    assert report.exit_status == 1
    assert f"run at least {needed} in each group" in report["compare.lead"].message
    assert race(seeded(SLOW[:needed]), seeded(QUICK[:needed]), paired=paired)


def test_the_manual_gives_the_seeds_needed():
    for count in (2, 3, 4):
        groups = {name: seeded(SLOW[:2]) for name in "abcd"[:count]}
        reports = [compare(groups, faster=name, paired=paired) for name in ("a", None) for paired in (False, True)]
        row = [count, *(report.sources["all groups"].runs_needed for report in reports)]
        assert f"| {' | '.join(map(str, row))} |" in (ROOT / "docs/compare.md").read_text()


def test_every_rival_must_be_beaten_after_correction():
    groups = {"a": runs(SLOW), "b": runs(QUICK), "c": runs(SLOW)}
    assert compare(groups, faster="b")["compare.lead", TWO].value == pytest.approx(2 / 252)
    assert compare(groups)["compare.lead", TWO].value == pytest.approx(6 / 252)
    assert compare(groups | {"d": runs(QUICK)}, faster="b")["compare.faster"].witness == ["d"]


def test_unfinished_runs_are_censored():
    report = race(runs(SLOW), runs([300, 350, NEVER, NEVER, NEVER]))
    assert not report
    assert report["compare.median", "b"].value is None
    assert report["compare.rate", "b"].value == 0.4
    report = race(runs([NEVER] * 5), runs(QUICK))
    assert report
    assert report["compare.speed-up"].value is None
    assert report["compare.speed-up"].witness["interval"] == [2000 / 600, math.inf]
    assert json.loads(grokcheck.save_report(report, "r.json").read_text())["passed"]


def test_half_against_none_is_fishers_test():
    report = race(runs([NEVER] * 10), runs([*QUICK, *[NEVER] * 5]))
    assert report["compare.lead"].value == pytest.approx(math.comb(10, 5) / math.comb(20, 5))


def test_a_longer_budget_is_no_lead():
    assert not race(runs(SLOW, end=800), runs(SLOW))
    assert race(runs([*SLOW, *SLOW]) + runs([NEVER], end=150), runs([*QUICK, *QUICK]))  # nor does one cut run end it


def test_a_finer_log_is_no_lead():
    times = (1010, 1020, 1030, 1040, 1050)
    report = race(runs(times, every=500), runs(times, every=10))
    assert not report
    assert report["compare.speed-up"].value == 1
    assert race(runs(times, every=500), runs(QUICK, every=10))


def test_a_touch_that_a_coarser_log_would_miss_is_no_lead():
    noisy = runs(SLOW, every=10)
    for made in noisy:
        made["test_acc"][made["step"] == 330] = 1
    assert not race(runs(SLOW, every=100), noisy)


@pytest.mark.parametrize("ending", [0.1, np.nan])
def test_a_run_that_falls_apart_helps_no_claim(ending):
    def fallen(times):
        return [x | {"test_acc": np.where(x["step"] > 1800, ending, x["test_acc"])} for x in runs(times)]

    assert not race(runs(SLOW), fallen(QUICK))
    assert not race(fallen(QUICK), runs(SLOW))
    assert race(fallen(SLOW), runs(QUICK))


def test_runs_that_diverge_first_never_generalise():
    def without(*columns):
        return [x | {name: np.where(x["step"] > 300, np.nan, x[name]) for name in columns} for x in runs([NEVER] * 6)]

    assert not race(without("test_acc"), runs(SLOW))  # they trained on unwatched
    lost = without("train_acc", "test_acc")
    assert race(lost, runs(SLOW))
    report = race(runs(SLOW), lost + runs(QUICK))
    assert not report
    assert report["compare.median", "b"].value is None


def test_pairing_finds_a_lead_that_the_seeds_hide():
    times = np.array([400, 700, 1000, 1300, 1600])
    a, b = seeded(times + 100), seeded(times[::-1], range(4, -1, -1))
    assert not race(a, b)
    assert race(a, b, paired=True)["compare.lead"].value == 1 / 32
    assert race(save("x", times + 100, "pqrst"), save("y", times[::-1], "tsrqp"), paired=True)


def test_sweeps_are_paired_by_seed():
    options = {"p": 11, "width": 16, "train_fraction": 0.8, "steps": 20, "progress": False}
    a, b = (grokcheck.sweep(**options, lr=lr, seed=seeds) for lr, seeds in ((0.01, [1, 2]), (0.03, [2, 1])))
    study = race(a, b, paired=True).sources["all groups"]
    assert [[x.log.label for x in group] for group in study.runs.values()] == [["seed=1", "seed=2"]] * 2


def test_one_file_can_hold_both_groups():
    tree = {name: seeded(times) for name, times in (("a", SLOW), ("b", QUICK))}
    Path("all.json").write_text(json.dumps(tree, default=np.ndarray.tolist))
    assert race("all.json", "all.json", paired=True)["compare.speed-up"].value == 2


def test_a_group_takes_only_its_own_runs_from_a_file():
    tree = {"b": seeded(QUICK), "other": seeded(SLOW, range(5, 10))}
    Path("all.json").write_text(json.dumps(tree, default=np.ndarray.tolist))
    Path("more.json").write_text(json.dumps(seeded([500, 500], [20, 21]), default=np.ndarray.tolist))
    report = race(runs(SLOW), ["all.json", "more.json"])
    assert (report["compare.rate", "b"].witness["runs"], report["compare.median", "b"].value) == (7, 500)


def test_a_group_can_be_a_folder_of_logs(cli):
    save("x", SLOW, [f"seed{n}" for n in range(5)]), save("y", QUICK)
    for seed, file in enumerate(sorted(Path("y").iterdir())):
        Path(f"y/seed_{seed}").mkdir()
        file.rename(f"y/seed_{seed}/metrics.csv")
        Path(f"y/seed_{seed}/config.json").write_text('{"lr": 0.1}')
    assert race("x", "y", paired=True)["compare.lead"].value == 1 / 32
    assert grokcheck.audit_curves("y")["curve.rate"].value == 1
    assert "also uses" in cli("compare", "a=x", "b=y", "--json", "x/x-seed0.csv").err
    Path("x/crashed.csv").touch(), Path("empty").mkdir()
    for folder, message in (("x", "crashed.csv"), ("empty", "no logs or saved runs")):
        with pytest.raises(InputError, match=message):
            race(folder, "y")


def test_a_group_can_be_a_sweeps_folder():
    options = {"p": 11, "width": 16, "train_fraction": 0.8, "steps": 20, "seed": [1, 2], "progress": False}
    a, b = (grokcheck.sweep(**options, lr=lr, directory=name) for name, lr in (("a", 0.01), ("b", 0.03)))
    table = a.to_csv("a/sweep.csv")
    assert [x.message for x in race("a", "b", paired=True)] == [x.message for x in race(a, b, paired=True)]
    table.write_text("seed,status,error\n3,failed,out of memory\n")
    with pytest.raises(InputError, match="runs failed"):
        race("a", "b")
    grokcheck.sweep(**options, lr=0.02, directory="b")
    with pytest.raises(InputError, match="both have seed 1, so they are not independent"):
        race(a, "b")


def test_two_seeds_under_many_settings_are_not_many_runs():
    crossed = {f"lr={lr}": seeded([400 + lr, 500 + lr]) for lr in (50, 100, 150)}
    with pytest.raises(InputError, match="both have seed 0"):
        race(runs(SLOW), crossed)


def test_what_cannot_be_compared_is_refused():
    quick, files = runs(QUICK), save("x", SLOW)
    epochs = [{"epoch" if key == "step" else key: x for key, x in made.items()} for made in quick]
    stepless = [[{k: x for k, x in run(900, every=n).items() if k != "step"}] for n in (10, 50)]
    losses = {"step": [0, 1, 2], "train_loss": [4, 0.01, 0.001], "test_loss": [4, 3, 0.001]}
    for a, b, options, message in [
        (runs(SLOW), epochs, {}, "counts steps and .* counts epochs"),
        (*stepless, {}, "no steps and differ in length"),
        (quick, losses, {}, "only one of"),
        (quick, [quick[0]], {}, "same run"),
        (quick, [dict(quick[0])], {}, "same run"),
        (files, "./x/x-1.csv", {}, "same run"),
        (files, files, {}, "same files as another"),
        (files, "y/*.csv", {}, "no file matches"),
        (files, [], {}, "group 'b'"),
        (runs(SLOW), quick, {"paired": True}, "no seed or name"),
        (seeded(SLOW), seeded(QUICK, range(1, 6)), {"paired": True}, "no run for 'seed 5'"),
        (files, quick, {"faster": "c"}, "unknown group"),
        (files, quick, {"select": "compare.rate"}, "is not selected"),
        (files, quick, {"alpha": 0.95}, "alpha"),
    ]:
        with pytest.raises(InputError, match=message):
            race(a, b, **options)
    with pytest.raises(InputError, match="from 2 to"):
        compare({"a": quick})


def test_limits_are_on_the_ends_of_full_intervals():
    a, b = runs([*SLOW, 1000]), runs([*QUICK, 500])
    for id, met, missed in (("rate", 0.5, 0.6), ("median", 1200, 1150), ("speed-up", 1.5, 1.9)):
        assert race(a, b, limits={f"compare.{id}": met})
        assert failed(race(a, b, limits={f"compare.{id}": missed})) == {f"compare.{id}"}
    assert not race(a[:5], b[:5], limits={"compare.median": 10**6})


def test_the_command_and_its_outputs(cli, typeset):
    groups = f"lr=0.1={save('x', SLOW)}", "b_$&%=", *sorted(Path().glob(save("y", QUICK, [f"s={n}" for n in range(5)])))
    outputs = "--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--report", "r.tex", "--fragment", "f.tex"
    assert cli("compare", *groups, "--faster", "b_$&%", "--paired", *outputs).status == 0
    assert "1,000 (850 to 1,200; 93.7%)" in typeset("r.tex")
    Path("paper.tex").write_text(
        r"\documentclass{article}\input{f}\begin{document}\noindent\grokcomparison\par\grokcomparisonnote\end{document}"
    )
    paper = " ".join(typeset("paper.tex").split())
    assert all(part in paper for part in ("5/5 (0.48 to 1.00)", "0.0312", "sign test"))
    assert cli("compare", *groups, "--faster", "lr=0.1").status == 1
    assert "also uses" in cli("compare", *groups, "--json", "x/x-0.csv").err
    assert "start each group" in cli("compare", "x/x-0.csv", "y/y-s=0.csv").err
    with pytest.raises(InputError, match="holds no curves"):
        grokcheck.figures.comparison(grokcheck.load_report("r.json"))


def test_a_project_gates_on_it(cli, tmp_path):
    entry = f'[[tool.grokcheck.comparisons]]\ngroups = {{a = "{save("x", SLOW)}", b = ["{save("y", QUICK)}"]}}\n'
    Path("pyproject.toml").write_text(f'{entry}name = "race"\nfaster = "b"\n')
    assert cli("check", "--json", "r.json").status == 0
    assert grokcheck.load_report("r.json")["compare.median", "race/a"].value == 1000
    assert str(tmp_path) not in Path("r.json").read_text()
    Path("pyproject.toml").write_text(f'{entry}faster = "a"\n')
    assert failed(grokcheck.check_project()) == {"compare.faster"}
