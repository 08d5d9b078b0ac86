"""A missed transfer is caught without a GPU, on devices that refuse to mix with the host."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import array_api_strict
import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import grokcheck
from grokcheck.models.calls import Numbering
from grokcheck.models.probing import ONE_HOTS, Caller
from grokcheck.support.backends import GPU_BLOCK, NUMPY, Backend, backend, backend_beside
from grokcheck.training.recipe import ACTIVATIONS, Recipe
from grokcheck.training.stack import Stack
from grokcheck.training.step import score
from tests.helpers import ROOT, perfect


class Elsewhere(Backend):
    def get(self, values):
        assert values.device == self.device
        return np.asarray(values.to_device(array_api_strict.Device("CPU_DEVICE")))


ELSEWHERE = Elsewhere("elsewhere", array_api_strict, array_api_strict.Device("device1"))


class OneDevice(TorchDispatchMode):
    """Refuses, as CUDA does, any operation on tensors of two devices."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        devices = {x.device for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.ndim}
        assert len(devices) <= 1, f"{func} mixes {devices}"
        return func(*args, **(kwargs or {}))


class Waits(TorchFunctionMode):
    """Counts the calls that would make the host wait for a GPU."""

    READS = frozenset(["numpy", "cpu", "item", "tolist", "nonzero", "__array__", "__bool__", "__float__", "__int__"])
    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.count += func.__name__ in self.READS
        return func(*args, **(kwargs or {}))


class Operations(TorchDispatchMode):
    """Counts the operations by name, and notes the types that are multiplied."""

    def __init__(self):
        super().__init__()
        self.counts, self.multiplied = Counter(), set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.counts[name := func.overloadpacket.__name__] += not func.is_view
        if name in ("mm", "addmm", "bmm", "mv", "dot"):
            self.multiplied.add(args[-1].dtype)
        return func(*args, **(kwargs or {}))


def counted(call):
    with Waits() as waits, Operations() as operations:
        result = call()
    return result, waits.count, operations


def test_the_stand_in_devices_do_refuse():
    with pytest.raises((ValueError, TypeError, RuntimeError)):
        ELSEWHERE.put(np.ones(2)) + array_api_strict.ones(2)
    with OneDevice(), pytest.raises(AssertionError, match="mixes"):
        torch.ones(2, device="meta") + torch.ones(2)


@pytest.mark.parametrize("method", ["fourier", "exhaustive"])
def test_certificates(grokked, method):
    for network in (grokked, grokcheck.construct(12, 600)):
        there, here = (grokcheck.certify(network, method=method, device=x) for x in (ELSEWHERE, None))
        assert there.margin == pytest.approx(here.margin)


def test_checks(grokked):
    relu = grokcheck.MLP(grokked.network.w_in, grokked.network.w_out, activation="relu")
    for model in (grokked, relu, perfect(7)):
        there, here = (grokcheck.check(model, device=x) for x in (ELSEWHERE, None))
        assert [x.value for x in there] == pytest.approx([x.value for x in here])
        assert there.provenance["device"] == "elsewhere"


def test_the_host_seldom_waits_and_a_gpu_gets_few_blocks():
    network, cpu = grokcheck.construct(210, 420).to_mlp(), backend("cpu")
    here = grokcheck.check(network)
    there, waits, operations = counted(lambda: grokcheck.check(network, device=replace(cpu, block=GPU_BLOCK)))
    _, waits_in_small_blocks, small = counted(lambda: grokcheck.check(network, device=cpu))
    assert [x.value for x in there] == pytest.approx([x.value for x in here])
    assert there.metrics["restricted_loss"] == pytest.approx(here.metrics["restricted_loss"])
    assert 0 < waits == waits_in_small_blocks <= 12
    assert operations.counts.total() < 250 < small.counts.total() / 4
    assert not operations.counts.keys() & {"_local_scalar_dense", "nonzero"}


@pytest.mark.parametrize("activation", ["square", "relu"])
def test_tf32_has_no_product_to_act_on(device, activation):
    """It applies only to float32, which torch is never given for a network's verdict."""
    network = grokcheck.construct(61, 305, activation=activation).to_mlp()
    for call in (grokcheck.check, grokcheck.certify):
        operations = counted(lambda call=call: call(network, device=device))[2]
        assert operations.multiplied == (set() if device == "numpy" else {torch.float64})


@pytest.mark.parametrize("run", ["grokked", "memoriser"])
def test_a_modules_certificate_is_worked_out_on_its_device(request, device, run):
    class Square(torch.nn.Module):
        def forward(self, x):
            return x * x

    network = request.getfixturevalue(run).network
    first, second = torch.nn.Linear(46, 128, bias=False), torch.nn.Linear(128, 23, bias=False)
    first.weight.data, second.weight.data = (torch.tensor(x).float() for x in (network.w_in, network.w_out))
    module, options = (
        torch.nn.Sequential(first, Square(), second),
        {"p": 23, "inputs": "one-hot", "select": "certificate"},
    )
    report, _, operations = counted(lambda: grokcheck.check(module, device=device, **options))
    assert (torch.float64 in operations.multiplied) == (device != "numpy")
    assert report["certificate.margin"].value == pytest.approx(grokcheck.certify(network).margin, abs=1e-4)


def test_a_module_on_mps_is_certified_on_the_host():
    assert backend_beside(torch.device("mps"), "mps") is backend_beside(torch.device("cpu"), None) is NUMPY


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("options", [{}, {"optimizer": "sgd", "loss": "cross-entropy", "dropout": 0.1}])
def test_training(monkeypatch, activation, options):
    recipes = [
        Recipe(p=7, width=8, train_fraction=0.5, steps=1, seed=x, activation=activation, **options) for x in (0, 1)
    ]
    with OneDevice():
        stack = Stack(list(map(grokcheck.Run.untrained, recipes)), torch.device("meta"))
        with monkeypatch.context() as patch:  # briefly, since the modules that torch imports late use the class
            generator = torch.Generator
            patch.setattr(torch, "Generator", lambda device: generator() if device.type == "meta" else None)
            stack.take_step()
        assert score([stack.weights], stack.held_out, stack.recipe).is_meta


@pytest.mark.parametrize("inputs", ["a b p", *ONE_HOTS])
def test_a_module_is_fed_on_its_own_device(inputs):
    with OneDevice():
        caller = Caller(
            torch.nn.Identity(), Numbering.of(7, None, None), inputs, False, torch.device("meta"), torch.float32
        )
        assert all(argument.is_meta for argument in caller.arguments(np.ones((3, 2), int)))


def test_a_missing_device_is_an_error_everywhere(grokked, cli):
    for call in (
        lambda: grokcheck.certify(grokked, device="cuda:99"),
        lambda: grokcheck.check(torch.nn.Linear(14, 7), p=7, inputs="one-hot", device="cuda:99"),
        lambda: grokcheck.check(lambda a, b: perfect(7)[a, b], p=7, device="cuda:99"),
        lambda: grokcheck.train(p=7, width=8, train_fraction=0.5, steps=1, device="cuda:99"),
        lambda: grokcheck.sweep(p=7, width=8, train_fraction=0.5, steps=1, device="cuda:99"),
    ):
        with pytest.raises(grokcheck.InputError, match="not available"):
            call()
    assert cli("demo", "--device", "cuda:99").status == 2


@pytest.mark.parametrize(
    ("name", "status", "text"), [("cuda:99", 4, "not available"), ("cpu", 0, "ran: cpu (1 tests)")]
)
def test_bare_pytest_takes_a_device(name, status, text):
    command = [sys.executable, "-m", "pytest", "properties", "-k", "row_look_up", "--device", name]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == status
    assert text in done.stdout + done.stderr
