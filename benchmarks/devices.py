"""Times the calls that take a device, on that device and on the CPU, and writes the table with the hardware.

python -m benchmarks.devices DEVICE FILE [WORD ...]
"""

import functools
import os
import platform
import sys
from pathlib import Path

import torch

import grokcheck
from benchmarks.modules import PROMPT, encoder
from benchmarks.timing import best, duration
from benchmarks.two_layer import noisy_network
from grokcheck.support.backends import torch_device

RECIPE = {"train_fraction": 0.5, "steps": 100, "progress": False}


def jobs():
    """Each row's name, and a function of the device. All return host data, so the device's work is within the time."""
    for p, width in ((23, 128), (97, 512), (251, 1024)):
        size, recipe = f"p={p}, N={width}", RECIPE | {"p": p, "width": width}
        yield f"`train`, 100 steps | {size}", functools.partial(grokcheck.train, **recipe)
        if p < 251:
            yield f"`sweep`, 16 seeds | {size}", functools.partial(grokcheck.sweep, seed=range(16), **recipe)
    for p, width in ((23, 460), (97, 4000), (499, 4096)):
        network = noisy_network(p, width)
        for call in (grokcheck.check, grokcheck.certify):
            yield f"`{call.__name__}` | p={p}, N={width}", functools.partial(call, network)
    for p in (113, 300):
        for call in (grokcheck.check, grokcheck.explain):
            yield f"`{call.__name__}`, transformer | p={p}", functools.partial(call, encoder(p), p=p, inputs=PROMPT)


def hardware(device):
    host = f"{os.cpu_count()} {platform.machine()} cores, torch {torch.__version__}, grokcheck {grokcheck.__version__}"
    return f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}, {host}" if device.type == "cuda" else host


def lines(device, words):
    yield f"On {hardware(device)}.\n\n| Call | Size | On {device} | By default | Speed-up |\n|---|---|---|---|---|"
    for name, job in jobs():
        if all(word in name for word in words):
            there, here = (best(functools.partial(job, device=where)).seconds for where in (str(device), None))
            yield f"| {name} | {duration(there)} | {duration(here)} | {here / there:.3g} |"


if __name__ == "__main__":
    try:
        device, file = torch_device(sys.argv[1]), Path(sys.argv[2])
    except grokcheck.InputError as error:
        sys.exit(f"error: {error}")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as table:
        for line in lines(device, sys.argv[3:]):
            print(line, file=table, flush=True)
            print(line, flush=True)
