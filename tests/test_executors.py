"""Sweeps on other people's workers. Those that need a cluster are in test_slurm.py."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import submitit
import torch

from grokcheck import InputError, load_run, sweep, train
from grokcheck.training import slurm, worker
from grokcheck.training.executors import CutShort
from grokcheck.training.stack import Stack

SMALL = {"p": 7, "width": 8, "train_fraction": 0.5, "steps": 40}


class Inline(Executor):
    """Gives each stack to `work`, at once."""

    def __init__(self, work):
        self.work, self.stacks = work, []

    def submit(self, function, stack, *rest):
        self.stacks.append(stack)
        future = Future()
        try:
            future.set_result(self.work(stack))
        except Exception as error:
            future.set_exception(error)
        return future


class Allowance:
    """A stop that comes after some steps."""

    def __init__(self, monkeypatch, steps):
        self.left, step = steps, Stack.take_step

        def take_step(stack):
            self.left -= 1
            step(stack)

        monkeypatch.setattr(Stack, "take_step", take_step)

    def is_set(self):
        return self.left <= 0


def interrupt_the_driver(driver):
    """Makes this worker's 25th step a Ctrl-C in the process that runs the sweep."""
    step = Stack.take_step

    def take_step(stack):
        if stack.step == 24:
            os.kill(driver, signal.SIGINT)
        step(stack)

    Stack.take_step = take_step


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_ctrl_c_saves_the_runs_in_flight(pool, monkeypatch, request):
    monkeypatch.setattr(Stack, "take_step", Stack.take_step)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    more = {"mp_context": multiprocessing.get_context("spawn")} if pool is ProcessPoolExecutor else {}
    with pool(1, initializer=interrupt_the_driver, initargs=(os.getpid(),), **more) as executor:
        with pytest.raises(KeyboardInterrupt):
            sweep(**SMALL | {"steps": 50_000}, seed=[0, 1], executor=executor, directory="runs")
        runs = [load_run(file) for file in Path("runs").iterdir()]
    assert [run.status for run in runs] == ["interrupted"] * 2
    assert 24 <= runs[0].step < 50_000


@pytest.mark.parametrize(("directory", "is_warned"), [("runs", True), ("runs", False), (None, True)])
def test_runs_go_on_through_time_limits(monkeypatch, directory, is_warned):
    unbroken, allowance = train(**SMALL, seed=1), Allowance(monkeypatch, 0)

    def work(stack):
        allowance.left = 15
        outcomes = worker.train_stack(stack, "cpu", allowance)
        if not is_warned:
            raise CutShort
        return outcomes

    runs = sweep(**SMALL, seed=[0, 1], executor=(executor := Inline(work)), directory=directory)
    assert [stack[0].step for stack in executor.stacks] == [0, 15, 30]
    np.testing.assert_array_equal(runs[1].history["step"], unbroken.history["step"])
    np.testing.assert_allclose(runs[1].weights, unbroken.weights, atol=1e-5)


def test_a_run_that_gets_no_further_is_a_failure(monkeypatch):
    allowance = Allowance(monkeypatch, 15)
    executor = Inline(lambda stack: worker.train_stack(stack, "cpu", allowance))
    with pytest.warns(RuntimeWarning, match="ran out of time before step 16"):
        assert not sweep(**SMALL, executor=executor, directory="runs")
    assert len(executor.stacks) == 2


def test_a_job_that_starts_again_takes_each_run_from_where_it_is(monkeypatch):
    allowance = Allowance(monkeypatch, 40 + 15)

    def work(stack):
        worker.train_stack(stack[:1], "cpu", allowance)
        worker.train_stack(stack[1:2], "cpu", allowance)
        allowance.left = 25 + 40
        return worker.train_stack(stack, "cpu", allowance)

    runs = sweep(**SMALL, seed=range(3), executor=(executor := Inline(work)), directory="runs")
    assert [run.step for run in runs] == [40] * 3
    assert (len(executor.stacks), allowance.left) == (1, 0)


@pytest.mark.filterwarnings("ignore:64 of 64")
@pytest.mark.parametrize(("recipe", "count"), [(SMALL, 1), (SMALL | {"p": 31, "width": 64, "steps": 10**6}, 64)])
def test_the_number_of_jobs_follows_the_work_and_not_this_machine(monkeypatch, recipe, count):
    for threads in (1, 64):
        with monkeypatch.context() as patch:
            patch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
            patch.setattr(torch, "set_num_threads", lambda count: None)
            sweep(**recipe, seed=range(64), executor=(executor := Inline(lambda stack: ["not run"] * len(stack))))
        assert len(executor.stacks) == count


@pytest.fixture
def _slurm_is_here(monkeypatch):
    monkeypatch.setattr(submitit.SlurmExecutor, "affinity", lambda *_: 2)


def request_of(cluster, **needs):
    script = slurm.with_defaults(cluster, slurm.Needs(**needs))._make_submission_file_text("", "")
    return {line.removeprefix("#SBATCH --") for line in script.splitlines() if line.startswith("#SBATCH")}


@pytest.mark.usefixtures("_slurm_is_here")
def test_a_default_yields_to_any_option_that_covers_it():
    defaults = {"mem=4G", "cpus-per-task=1", "gpus-per-node=1"}
    assert defaults <= request_of(slurm.on_partition("a", [], Path("logs")), gpu=True)
    chosen = {"mem-per-gpu=8G", "cpus-per-gpu=4", "gres=gpu:a100:1", "exclusive"}
    request = request_of(slurm.on_partition("a", sorted(chosen), Path("logs")), gpu=True)
    assert request & (chosen | defaults) == chosen


@pytest.mark.usefixtures("_slurm_is_here")
def test_the_users_executor_is_not_changed():
    cluster = submitit.AutoExecutor("logs", cluster="slurm")
    cluster.update_parameters(cpus_per_task=3)
    filled = slurm.with_defaults(cluster, slurm.Needs())
    assert (filled._executor.parameters["mem"], filled._executor.parameters["cpus_per_task"]) == ("4G", 3)
    assert cluster.parameters == {"cpus_per_task": 3}


@pytest.mark.parametrize("option", ["", "-t 5", "time 5", "time=", "comment=a\ntouch x", "array=0-3", "--wait"])
def test_a_bad_slurm_option_is_refused(option):
    with pytest.raises(InputError, match="Slurm option"):
        slurm.on_partition("a", [option], Path("logs"))


@pytest.mark.parametrize("folder", ["10%split", "50%j", "a%%", "%2x"])
def test_a_folder_that_slurm_would_expand_is_refused(folder):
    with pytest.raises(InputError, match="choose another folder"):
        slurm.on_partition("a", [], Path(folder, "slurm"))


@pytest.mark.parametrize(
    ("partitions", "reason", "is_held_up", "never_starts"),
    [
        ("a", "Priority", False, False),
        ("a", "PartitionDown", True, False),
        ("a", "PartitionConfig", True, True),
        ("a", "QOSMinGRES", True, True),
        ("a,b", "PartitionTimeLimit", True, False),
    ],
)
def test_only_a_hopeless_job_is_given_up(partitions, reason, is_held_up, never_starts):
    status = slurm.Status("PENDING", partitions, reason)
    assert (status.is_held_up, status.never_starts) == (is_held_up, never_starts)


SLOW_CLUSTER = """
import pathlib, signal, threading, time, types
from grokcheck.training import executors, slurm

def submit(call):
    submitting.set()
    time.sleep(0.5)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(0.5)
    paths = types.SimpleNamespace(result_pickle=pathlib.Path("result"))
    return types.SimpleNamespace(job_id="1", paths=paths, done=bool, cancel=lambda check: print("cancelled"))

signal.signal(signal.SIGINT, signal.default_int_handler)
submitting, cluster = threading.Event(), types.SimpleNamespace(name=lambda: "slow", submit=submit)
with executors.SubmititExecutor(cluster, slurm.Needs()) as pool:
    pool.submit(print)
    submitting.wait()
    raise KeyboardInterrupt
"""


def test_a_second_ctrl_c_during_a_slow_submission_leaves_no_job_behind():
    done = subprocess.run([sys.executable, "-c", SLOW_CLUSTER], capture_output=True, text=True, timeout=60)
    assert done.stdout == "cancelled\n", done.stderr


def test_a_slurm_option_needs_slurm(cli):
    assert "needs --slurm" in cli("sweep", "--out", "runs", "--slurm-option", "time=5").err


def test_ctrl_c_as_a_thread_starts_still_waits_for_its_run(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    start, step, working = threading.Thread.start, Stack.take_step, threading.Event()

    def take_step(stack):
        working.set()
        time.sleep(0.2)
        step(stack)

    def start_and_interrupt(thread):
        start(thread)
        assert working.wait(30)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Stack, "take_step", take_step)
    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep(**SMALL, directory="runs")
    assert [load_run(file).status for file in Path("runs").iterdir()] == ["interrupted"]


def test_ctrl_c_that_lands_on_another_thread_is_heard(monkeypatch, request):
    """As one may when two signals come together."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    step = Stack.take_step

    def take_step(stack):
        time.sleep(0.1)
        if stack.step == 3:
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        step(stack)

    monkeypatch.setattr(Stack, "take_step", take_step)
    with pytest.raises(KeyboardInterrupt):
        sweep(**SMALL, directory="runs")
    assert [load_run(file).status for file in Path("runs").iterdir()] == ["interrupted"]
