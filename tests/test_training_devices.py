"""What training would ask of a GPU, counted on the meta device. Nothing here runs on one."""

from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from grokcheck import InputError, Run, sweep, train
from grokcheck.training import dispatch
from grokcheck.training.recipe import Recipe
from grokcheck.training.stack import Stack

SMALL = {"p": 7, "width": 8, "train_fraction": 0.5, "steps": 1}


class Launches(TorchDispatchMode):
    """Counts the operations that are not views, and refuses any that touches the host."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))  # a meta tensor has no values, so to read one raises
        assert all(x.is_meta for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)), func
        self.counts[func.__name__] += not func.is_view
        return result


def launches_in_a_step(runs=1, **options):
    stack = Stack([Run.untrained(Recipe(**SMALL | options, seed=x)) for x in range(runs)], torch.device("meta"))
    with Launches() as launches:
        stack.take_step()
    return launches.counts.total()


@pytest.mark.parametrize("use", [lambda x: x.sum().item(), torch.Tensor.cpu, lambda x: torch.ones(2).to(x.device)])
def test_the_counter_does_refuse_the_host(use):
    there = torch.ones(2, device="meta")
    with pytest.raises((RuntimeError, AssertionError)), Launches():
        use(there)


@pytest.mark.parametrize("activation", ["square", "relu", "gelu", "z^4"])
@pytest.mark.parametrize("options", [{}, {"optimizer": "sgd", "loss": "cross-entropy", "lr_out": 1}])
def test_a_step_is_a_few_launches_for_any_number_of_runs_and_never_waits(activation, options):
    one, many = (launches_in_a_step(runs, p=97, width=512, activation=activation, **options) for runs in (1, 8))
    assert 10 < one == many < 25


def test_a_large_step_is_cut_into_few_blocks():
    assert launches_in_a_step(p=997, width=4096) < 700


@pytest.mark.parametrize("executor", [None, ThreadPoolExecutor(1)], ids=["own threads", "the user's threads"])
def test_a_sweeps_threads_use_the_callers_current_gpu(monkeypatch, executor):
    done, devices = train(**SMALL), []

    def train_stack(jobs, device, stop):
        devices.append(device)
        return [done]

    monkeypatch.setattr(torch, "empty", lambda *shape, device: SimpleNamespace(device=torch.device(device.type, 3)))
    monkeypatch.setattr(dispatch, "train_stack", train_stack)
    monkeypatch.setattr(dispatch, "train_elsewhere", train_stack)
    sweep(**SMALL, device="cuda", executor=executor)
    assert devices == ["cuda:3"]


def test_another_machine_is_asked_for_a_device_that_this_one_lacks():
    done, devices = Future(), []
    done.set_result([train(**SMALL)])
    cluster = SimpleNamespace(submit=lambda work, jobs, device, stop: devices.append(device) or done)
    sweep(**SMALL, device="cuda:99", executor=cluster)
    assert devices == ["cuda:99"]
    with pytest.raises(InputError, match="'gpu' does not name a device"):
        sweep(**SMALL, device="gpu", executor=cluster)
