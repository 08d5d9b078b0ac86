"""Drawn sequences of commands in a folder of someone's work. None loses a file, and a bad model never passes."""

import json
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import grokcheck
from tests.helpers import dataset, log, perfect

PROJECT = '[tool.grokcheck]\nbaseline = "base.json"\n[[tool.grokcheck.models]]\nfile = "{}.npy"\n'
TEXTS = {
    "paper.tex": "\\documentclass{article}\n",
    "notes.md": "## grokcheck notes\n",
    "results.json": '{"passed": true, "results": []}',
    "work/sweep.csv": "p,seed\n7,0\n",
    "leaves.py": "import sys\nmake = lambda: lambda a, b: sys.exit(0)\n",
    "pyproject.toml": PROJECT.format("bad"),
    "thin.toml": PROJECT.format("thin"),
}
THEIRS = [*TEXTS, "good.npy", "bad.npy", "thin.npy", "rows.npy", "log.json", "base.json", "run.safetensors"]
RECIPE = "--p 7 --width 4 --train-fraction 0.5 --steps 2"
GOOD = ["check good.npy", "audit-data rows.npy --p 11", "audit-curves log.json"]
BAD = [
    "check",
    "check bad.npy",
    "check gone.npy",
    "check --config thin.toml",
    "check thin.npy --baseline base.json",
    "check --model leaves:make --p 7",
]
SLIPS = ["--strict", "--bogus", "--json", "--select fourier", "--limit accuracy.table=-1e9x", "--waive fourier=none"]

paths = st.sampled_from(["out.json", "out.tex", "new/out.json"]) | st.sampled_from([*THEIRS, "work"])
outputs = st.dictionaries(st.sampled_from(["--json", "--junit", "--markdown", "--fragment"]), paths, max_size=2)
slips = st.lists(st.sampled_from(SLIPS), max_size=1)


def furnish():
    Path("work").mkdir()
    for name, text in TEXTS.items():
        Path(name).write_text(text)
    bad = perfect(7)
    bad[2, 3] = bad[2, 4]
    for name, array in {"good": perfect(7), "bad": bad, "thin": perfect(7) / 2, "rows": dataset()[0]}.items():
        np.save(name, array)
    Path("log.json").write_text(json.dumps({name: column.tolist() for name, column in log().items()}))
    grokcheck.save_report(grokcheck.check("good.npy"), "base.json")
    grokcheck.train(p=7, width=4, train_fraction=0.5, steps=2, seed=9).save("run.safetensors")


def test_careless_use(cli, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    os.chdir(home)
    furnish()
    originals, seen = {name: Path(name).read_bytes() for name in THEIRS}, Counter()

    class Careless(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            os.chdir(shutil.copytree(home, tempfile.mkdtemp(dir=tmp_path), dirs_exist_ok=True))

        def run(self, command, outputs, slips):
            flags = [word for pair in outputs.items() for word in pair]
            status = cli(*command.split(), *flags, *" ".join(slips).split()).status
            seen[status] += 1
            report = outputs.get("--json")
            if status and report not in (None, *THEIRS) and Path(report).is_file():
                assert b'"passed": true' not in Path(report).read_bytes()
            return status

        @rule(command=st.sampled_from(GOOD), outputs=outputs, slips=slips)
        def judge_something_good(self, command, outputs, slips):
            self.run(command, outputs, slips)

        @rule(command=st.sampled_from(BAD), outputs=outputs, slips=slips)
        def judge_something_bad(self, command, outputs, slips):
            assert self.run(command, outputs, slips) != 0

        @rule(command=st.sampled_from(["train", "sweep"]), seed=st.integers(0, 1), out=paths)
        def train(self, command, seed, out):
            self.run(f"{command} {RECIPE} --seed {seed}", {"--out": out}, [])

        @invariant()
        def their_files_are_as_they_were(self):
            assert {name: Path(name).read_bytes() for name in THEIRS} == originals

    rules = settings(max_examples=settings().max_examples // 4, stateful_step_count=20, database=None)
    run_state_machine_as_test(Careless, settings=settings(rules, suppress_health_check=list(HealthCheck)))
    assert seen.keys() == {0, 1, 2}
