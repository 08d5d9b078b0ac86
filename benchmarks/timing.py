"""Times a job. Needs Linux."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.cases import Job, Part

ROOT = Path(__file__).resolve().parents[1]
LONG = 4  # seconds; a job that takes longer is run once
# A child's peak memory starts from its parent's, so commands are started by this small one.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run([sys.executable, *sys.argv[2:]], stdout=subprocess.DEVNULL).returncode
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status > int(sys.argv[1]))
"""


class Cost(NamedTuple):
    seconds: float
    kilobytes: float  # the peak of the whole process


def once(job: Job) -> Cost:
    if isinstance(job, list):
        # An installed package has its bytecode. Only our commands may exit with 1, which is a verdict.
        env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
        allowed = str(int(job[:2] == ["-m", "grokcheck"]))
        return Cost(
            *map(float, subprocess.check_output([sys.executable, "-c", LAUNCHER, allowed, *job], env=env).split())
        )
    start = time.perf_counter()
    job()
    return Cost(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def best(job: Job) -> Cost:
    """The least time of the calls that fit in about a second, and of at least two, with the first call's memory."""
    if isinstance(job, Part):
        seconds, kilobytes = best(job.job)
        return Cost(seconds / job.share, kilobytes)
    first = once(job)
    times = [first.seconds]
    while first.seconds <= LONG and (len(times) < 2 or sum(times[1:]) < 1):
        times.append(once(job).seconds)
    return Cost(min(times), first.kilobytes)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
