"""Times every case beside its baselines, each in a fresh process, and prints the table of docs/speed.md.

python -m benchmarks [WORD ...]
"""

import contextlib
import importlib
import subprocess
import sys
import tempfile

from benchmarks.cases import CASES, Case
from benchmarks.timing import ROOT, best, duration

SUBJECTS = ("modules", "two_layer", "training", "commands")  # in the table's order


def row(case: Case) -> str:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        ours, *theirs = map(best, case.set_up(**case.size))
    baselines = [f"{name}: {duration(x.seconds)}" for name, x in zip(case.baselines, theirs, strict=True)]
    ratios = [f"{float(f'{x.seconds / ours.seconds:.2g}'):g}" for x in theirs]
    if case.goal and theirs[0].seconds / ours.seconds < case.goal:
        ratios[0] += f" (goal: {case.goal:.2g})"
    cells = [case.feature, case.label, duration(ours.seconds), f"{ours.kilobytes / 1024:.0f} MB"]
    return f"| {' | '.join([*cells, '; '.join(baselines), '; '.join(ratios)])} |"


if __name__ == "__main__":
    for subject in SUBJECTS:
        importlib.import_module(f"benchmarks.{subject}")
    if sys.argv[1:2] == ["--row"]:
        print(row(CASES[int(sys.argv[2])]))
    else:
        print("| Feature | Size | Time | Memory | Baseline | Speed-up |\n|---|---|---|---|---|---|", flush=True)
        for index, case in enumerate(CASES):
            if all(word in f"{case.feature} {case.label}" for word in sys.argv[1:]):
                subprocess.run([sys.executable, "-m", "benchmarks", "--row", str(index)], check=True, cwd=ROOT)
