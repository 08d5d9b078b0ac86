"""Times every case beside its baseline, each in a fresh process, and prints a Markdown table.

    python -m benchmarks [WORD ...]

A time is the best of the calls that fit in about a second, after one to warm up. Memory is the peak
resident size of the whole process, imports included, before the baseline runs. Needs Linux.
"""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import training  # noqa: F401  (adds its cases)
from benchmarks.cases import CASES

ROOT = Path(__file__).resolve().parents[1]
# A child's peak memory starts from its parent's, so commands are started by this small one.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL).returncode
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status > 1)
"""


def once(job) -> tuple[float, float]:
    """Seconds, and peak kilobytes."""
    if isinstance(job, list):
        command, env = [sys.executable, "-c", LAUNCHER, *job], os.environ | {"PYTHONPATH": str(ROOT)}
        seconds, peak = subprocess.check_output(command, env=env).split()
        return float(seconds), float(peak)
    start = time.perf_counter()
    job()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def best(job) -> tuple[float, float]:
    first, peak = once(job)
    times = [first] if first > 8 else []
    while first <= 8 and (len(times) < 2 or sum(times) < 1):
        times.append(once(job)[0])
    return min(times), peak


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def row(index: int) -> str:
    case = CASES[index]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        ours, theirs = case.set_up(**case.size)
        seconds, peak = best(ours)
        cells = [case.feature, case.label, duration(seconds), f"{peak / 1024:.0f} MB", "", ""]
        if theirs:
            baseline = best(theirs)[0]
            short = f" (goal: {case.goal:.2g})" if case.goal and baseline / seconds < case.goal else ""
            cells[4:] = f"{case.baseline}: {duration(baseline)}", f"{float(f'{baseline / seconds:.3g}'):,g}{short}"
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--row"]:
        print(row(int(sys.argv[2])))
    else:
        print("| Feature | Size | Time | Memory | Baseline | Speed-up |\n|---|---|---|---|---|---|", flush=True)
        for index, case in enumerate(CASES):
            if all(word in f"{case.feature} {case.label}" for word in sys.argv[1:]):
                subprocess.run([sys.executable, "-m", "benchmarks", "--row", str(index)], check=True, cwd=ROOT)
