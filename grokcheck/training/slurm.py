"""What grokcheck asks of Slurm, and how it learns what became of a job."""

import copy
import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from grokcheck.errors import InputError

if TYPE_CHECKING:
    import submitit

CUT_SHORT = ("TIMEOUT", "PREEMPTED", "NODE_FAIL")  # through no fault of the job, so that its work may go on
ENDED = (*CUT_SHORT, "COMPLETED", "CANCELLED", "FAILED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "FORGOTTEN")
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+|DependencyNeverSatisfied"
)
_ITS_TURN_COMES = ("", "None", "Priority", "Resources", "Prolog", "Cleaning")
_FILE_PATTERN = re.compile(r"%\d*[a-zA-Z%]|\\")  # which sbatch or submitit would expand or drop in a log's path
_NOT_ONE_JOB = ("array", "wrap", "wait", "parsable", "quiet", "test-only", "clusters")
_MEMORY = {"mem", "mem-per-cpu", "mem-per-gpu"}
_CPUS = {"cpus-per-task", "cpus-per-gpu"}
_GPUS = {"gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket", "num-gpus"}
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Needs:
    """Of each job. `memory` is in bytes."""

    memory: int = 4 * 2**30
    gpu: bool = False


@dataclass(frozen=True)
class Status:
    state: str
    partitions: str = ""
    reason: str = ""

    @property
    def never_starts(self) -> bool:
        """Many clusters accept a job that they cannot run, and leave it in the queue for good.

        Of several partitions, the reason may hold for only one.
        """
        return self.is_held_up and "," not in self.partitions and bool(_NEVER_STARTS.fullmatch(self.reason))

    @property
    def is_held_up(self) -> bool:
        """It waits for something other than its turn."""
        return self.state == "PENDING" and self.reason not in _ITS_TURN_COMES


def on_partition(partition: str, options: Sequence[str], logs: Path) -> "submitit.Executor":
    """An executor with the partition's own time limit. Each option is NAME or NAME=VALUE, from sbatch's long ones."""
    if not partition.strip():
        raise InputError("--slurm needs a partition's name; sinfo lists them")
    if pattern := _FILE_PATTERN.search(str(logs.absolute())):
        raise InputError(f"Slurm would take {pattern[0]} in {logs.absolute()} for a pattern; choose another folder")
    flags = dict(map(_flag, [f"partition={partition}", *options]))
    try:
        import submitit

        from grokcheck.training.sbatch import SlurmExecutor

        cluster = SlurmExecutor(logs, python=f"exec {shlex.quote(sys.executable)}")
    except (ImportError, RuntimeError) as error:
        raise InputError(f"--slurm needs a Slurm cluster, and grokcheck's 'slurm' extra: {error}") from error
    # Python takes the batch shell's place, and with it the signal that warns of the time limit. Until it listens,
    # that signal must not kill it.
    warning = submitit.JobEnvironment.USR_SIG
    cluster.update_parameters(
        job_name="grokcheck",
        time=None,
        wckey=None,
        use_srun=False,
        setup=[f"trap '' {warning}"],
        additional_parameters={"signal": f"B:{warning}@60"} | flags,
    )
    return cluster


def _flag(option: str) -> tuple[str, str | bool]:
    if not (found := re.fullmatch(r"(?:--)?([a-z][a-z_-]+)(?:=(.+))?", option)) or not option.isprintable():
        raise InputError(f"a Slurm option is NAME or NAME=VALUE with sbatch's long name, as in time=60; not {option!r}")
    name = found[1].replace("_", "-")
    if name in _NOT_ONE_JOB:
        raise InputError(f"the Slurm option {name!r} cannot be used: grokcheck submits and follows each job itself")
    return name, found[2] or True


def is_slurm(cluster: "submitit.Executor") -> bool:
    return getattr(cluster, "cluster", cluster.name()) == "slurm"


def with_defaults(cluster: "submitit.Executor", needs: Needs) -> "submitit.Executor":
    """A copy that asks for what its owner left open. Asked for no memory, Slurm may give a job a node's whole."""
    cluster = copy.deepcopy(cluster)
    request = cluster.parameters
    asked = request | (request.get("additional_parameters") or {})
    given = {name.replace("_", "-") for name, value in asked.items() if value is not None}
    if given.isdisjoint(_MEMORY):
        request["mem"] = f"{math.ceil(needs.memory / 2**30)}G"
    if given.isdisjoint(_CPUS):
        request["cpus_per_task"] = 1
    if needs.gpu and given.isdisjoint(_GPUS):
        request["gpus_per_node"] = 1
    threads = [f"export {name}=${{SLURM_CPUS_PER_TASK:-${{SLURM_CPUS_ON_NODE:-1}}}}" for name in _THREADS]
    request["setup"] = [*threads, *(request.get("setup") or ())]
    return cluster


def statuses(jobs: Collection[str]) -> dict[str, Status]:
    """Empty if Slurm does not answer. Unlike sacct, which submitit asks, squeue needs no accounting database."""
    answer = _run("squeue", "--noheader", "--states=all", "--format=%i %T %P %r", f"--jobs={','.join(jobs)}")
    if answer.returncode and "Invalid job id" not in answer.stderr:
        return {}
    rows = (line.split(maxsplit=3) for line in answer.stdout.splitlines())
    listed = {row[0]: Status(*row[1:]) for row in rows if len(row) > 1}
    return {job: listed.get(job, Status("FORGOTTEN")) for job in jobs}


def cancel(jobs: Collection[str]) -> None:
    _run("scancel", *jobs)


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    """Out of reach of Ctrl-C, and of the user's standing filters, which would hide jobs."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.run(command, capture_output=True, text=True, env=env, start_new_session=True)
