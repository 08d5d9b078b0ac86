"""Sweeps on a real cluster."""

import contextlib
import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import submitit

import grokcheck
from tests import cluster
from tests.cluster import output, until

pytestmark = pytest.mark.slurm
SMALL = {"p": 11, "width": 24, "train_fraction": 0.6, "steps": 30}
LONG_SECONDS = 3
OUT = Path("my runs, 10%")


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with pytest.MonkeyPatch.context() as patch, cluster.running(patch):
        yield


@pytest.fixture(autouse=True)
def _no_job_left():
    yield
    cluster.cancel_all()


@pytest.fixture(scope="module")
def long():
    """A recipe that takes long enough to be caught in flight, however fast this machine trains."""
    grokcheck.train(**SMALL)
    start, steps = time.thread_time(), 5000
    grokcheck.train(**SMALL | {"steps": steps})
    return SMALL | {"steps": round(steps * LONG_SECONDS / (time.thread_time() - start))}


def arguments(recipe, *more, partition="short"):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in recipe.items()]
    return ["sweep", *flags, f"--out={OUT}", f"--slurm={partition}", *more]


@contextlib.contextmanager
def command(*words):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    line = [sys.executable, "-m", "grokcheck", *words]
    with subprocess.Popen(line, start_new_session=True, preexec_fn=as_in_a_terminal) as process:
        try:
            yield process
        finally:
            process.kill()


def jobs(columns, states="all"):
    """Of this test's folder, in order."""
    listed = output("squeue", "--noheader", "--sort=i", f"--states={states}", f"--format=%Z|{columns}").splitlines()
    return [line.split("|")[1] for line in listed if line.split("|")[0] == os.getcwd()]


def training():
    """The process of a job of this test, once it has taken some steps."""

    def find():
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                is_job = process.cmdline()[2:4] == ["-m", "submitit.core._submit"] and process.cwd() == os.getcwd()
                if is_job and listens(process.pid):
                    return process

    def listens(pid):
        caught = Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0]
        return int(caught, 16) >> (signal.SIGUSR2 - 1) & 1

    process = until(find)
    start = process.cpu_times().user
    until(lambda: process.cpu_times().user > start + 0.4)
    return process


def stored():
    return [grokcheck.load_run(file) for file in sorted(OUT.glob("*.safetensors"))]


def rows():
    return list(csv.DictReader((OUT / "sweep.csv").read_text().splitlines()))


def assert_unbroken(run):
    unbroken = grokcheck.train(**vars(run.recipe))
    assert run.status == "finished"
    np.testing.assert_array_equal(run.history["step"], unbroken.history["step"])
    np.testing.assert_allclose(run.weights, unbroken.weights, atol=1e-5)


def test_a_sweep_fits_the_partition_and_shares_the_node(cli):
    assert cli(*arguments(SMALL | {"width": "24,32"})).status == 0
    assert jobs("%l %C %m") == ["4:00:00 1 2G"] * 2
    (_, first_end), (second_start, _) = (job.split() for job in jobs("%S %e"))
    assert second_start < first_end
    assert [row["status"] for row in rows()] == ["finished"] * 2
    for run in stored():
        assert_unbroken(run)
    assert not list(OUT.glob("slurm/*.pkl"))
    assert cli(*arguments(SMALL | {"width": "24,32"})).status == 0
    assert len(jobs("%i")) == 2


def test_any_option_reaches_slurm(cli, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "usual")
    monkeypatch.setenv("SBATCH_TIMELIMIT", "7")
    comment = "it's $(touch x); 50% #1"
    options = ["time=0:30:00", "mem-per-cpu=700M", "--cpus-per-task=2", f"comment={comment}", "no-requeue"]
    options += ["job-name=my job"]
    assert cli(*arguments(SMALL, *(f"--slurm-option={option}" for option in options))).status == 0
    assert jobs("%j %l %C %m %k") == [f"my job 30:00 2 700M {comment}"]
    assert not Path("x").exists()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("partition=nowhere", "invalid partition"),
        ("mem=1T", "Memory specification"),
        ("tiem=5", "tiem"),
        ("time=5:00:00", "PartitionTimeLimit"),
        ("cpus-per-task=8", "PartitionConfig"),
    ],
)
def test_a_request_that_cannot_be_met_is_an_error(cli, option, cause):
    done = cli(*arguments(SMALL | {"width": "24,32"}, f"--slurm-option={option}"))
    assert done.status == 2
    assert cause in done.err
    assert not jobs("%i", "pending,running")


def test_a_job_that_is_held_up_says_why_and_a_second_ctrl_c_does_not_leave_it_behind(capfd):
    with command(*arguments(SMALL, "--slurm-option=hold")) as driver:
        until(lambda: "is waiting: JobHeld" in capfd.readouterr().err)
        driver.send_signal(signal.SIGINT)
        driver.send_signal(signal.SIGTERM)
        driver.wait(20)
    assert jobs("%T") == ["CANCELLED"]
    assert "the same command goes on" in capfd.readouterr().err


def test_ctrl_c_saves_the_runs_and_the_same_command_goes_on(cli, long):
    words = arguments(long | {"width": "24,25"}, "--slurm-option=cpus-per-task=2")  # so that one job waits
    with command(*words) as driver:
        training()
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(20) == 130
    assert jobs("%T") == ["CANCELLED"] * 2
    (run,) = stored()
    assert run.status == "interrupted"
    assert 0 < run.step < long["steps"]
    assert cli(*words).status == 0
    assert [row["status"] for row in rows()] == ["finished"] * 2
    assert_unbroken(stored()[1])


@pytest.mark.parametrize(("limit", "state"), [("warned", "COMPLETED"), ("unwarned", "TIMEOUT")])
def test_a_job_that_runs_out_of_time_is_continued(limit, state, long):
    more = ["--slurm-option=signal=B:CONT@1"] * (limit == "unwarned")
    with command(*arguments(long, *more)) as driver:
        process = training()
        process.suspend()  # Slurm looks at the time only twice a minute
        output("scontrol", "update", f"job={jobs('%i')[0]}", "EndTime=now+1" if more else "TimeLimit=1")

        def is_signalled():
            pending = Path(f"/proc/{process.pid}/status").read_text().split("ShdPnd:")[1].split()[0]
            return int(pending, 16) or process.status() != psutil.STATUS_STOPPED

        with contextlib.suppress(FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
            until(is_signalled, 100)  # Slurm's own SIGCONT may let it save and end between two looks
            process.resume()
        assert driver.wait(120) == 0
    assert jobs("%T")[0] == state
    assert len(jobs("%T")) == 2
    assert_unbroken(*stored())


def test_a_requeued_job_goes_on_from_its_file(long):
    with command(*arguments(long)) as driver:
        training()
        (job,) = jobs("%i")
        output("scontrol", "requeue", job)
        until(lambda: jobs("%T") == ["PENDING"])
        assert stored()[0].status == "interrupted"
        output("scontrol", "update", f"job={job}", "StartTime=now")
        assert driver.wait(200) == 0
    assert_unbroken(*stored())


@pytest.mark.parametrize("state", ["CANCELLED", "FAILED"])
def test_a_job_that_is_cancelled_or_killed_is_a_failure(state):
    with command(*arguments(SMALL | {"steps": 10**6})) as driver:
        process = training()
        output("scancel", *jobs("%i")) if state == "CANCELLED" else process.kill()
        assert driver.wait(30) == 1
    assert f"ended as {state}" in rows()[0]["error"]
    assert [run.status for run in stored()] == ["interrupted"] * (state == "CANCELLED")


def test_submitits_own_executor_is_interrupted_too():
    program = (
        "import grokcheck, signal, submitit; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"grokcheck.sweep(**{SMALL | {'steps': 10**6}}, directory='{OUT}', executor=submitit.AutoExecutor('logs'))"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as driver:
        try:
            training()
            driver.send_signal(signal.SIGINT)
            assert driver.wait(20) == -signal.SIGINT
        finally:
            driver.kill()
    assert [run.status for run in stored()] == ["interrupted"]


def test_follow():
    for steps in range(10, 70, 10):
        grokcheck.train(**SMALL | {"steps": steps}).save(f"run/step{steps}.safetensors")
    timeline = grokcheck.follow("run", executor=submitit.AutoExecutor("logs"))
    assert jobs("%m") == ["4G"] * 2
    assert not timeline.problems
    assert timeline.to_csv("there.csv").read_text() == grokcheck.follow("run").to_csv("here.csv").read_text()
