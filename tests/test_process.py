"""A call leaves the process as it found it, also from several threads."""

import importlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch

import grokcheck
from grokcheck import InputError, check, check_project
from grokcheck.support.precision import full_precision
from grokcheck.support.runtime import shared
from tests.helpers import Function, log, perfect

# The answer is read from a file and a module, both of them late.
NET = """
import numpy as np

def make():
    shift = int(open("shift.txt").read())

    def forward(a, b):
        from parts.rule import answer
        return np.eye(7)[(answer(a, b) + shift * a) % 7]

    return forward
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def project(name, answer="a + b", shift=0):
    config = '[tool.grokcheck]\np = 7\n[[tool.grokcheck.models]]\nmodel = "net:make"\nselect = ["accuracy.table"]'
    files = {"net.py": NET, "parts/rule.py": f"answer = lambda a, b: {answer}", "shift.txt": str(shift)}
    write({f"{name}/{file}": text for file, text in (files | {"pyproject.toml": config}).items()})
    return f"{name}/pyproject.toml"


def state():
    return os.getcwd(), list(sys.path), sys.dont_write_bytecode, [sys.modules.get(x) for x in ("net", "parts")]


def in_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_projects_with_the_same_module_names_in_threads():
    files = [project("good"), project("bad", answer="a - b"), project("shifted", shift=1)]
    before = state(), sorted(Path().rglob("*"))
    with ThreadPoolExecutor(3) as pool:
        assert [report.passed for report in pool.map(check_project, files * 5)] == [True, False, False] * 5
    assert (state(), sorted(Path().rglob("*"))) == before


def test_a_project_of_files_never_moves_and_names_no_absolute_path(monkeypatch, tmp_path):
    write({"a [1]/pyproject.toml": '[[tool.grokcheck.models]]\nfile = "*.npy"\nselect = ["accuracy"]'})
    np.save("a [1]/table.npy", perfect(7))
    with monkeypatch.context() as patch:
        patch.delattr(os, "chdir")
        report = check_project("a [1]/pyproject.toml")
    assert (report.passed, list(report.by_subject())) == (True, ["table.npy"])
    assert str(tmp_path) not in grokcheck.save_report(report, "r.json").read_text()


def test_the_users_own_import_is_neither_mistaken_nor_lost(monkeypatch):
    good, bad = project("good"), project("bad", answer="a - b")
    monkeypatch.syspath_prepend("good")
    try:
        modules = {name: importlib.import_module(name) for name in ("net", "parts.rule")}
        assert (check_project(bad).passed, check_project(good).passed) == (False, True)
        assert {name: sys.modules[name] for name in modules} == modules
    finally:
        for name in ("net", "parts", "parts.rule"):
            del sys.modules[name]


def test_an_edit_is_seen_at_once():
    assert [check_project(project("one", answer)).passed for answer in ("a + b", "a - b")] == [True, False]


@pytest.mark.parametrize(
    ("file", "more"),
    [
        ("deep/my-net.v2.py", {}),
        ("deep/json.py", {}),
        ("deep/net.py", {"deep/__init__.py": "", "deep/net.py": "from . import parts\n" + NET}),
    ],
)
def test_a_factory_by_its_file(file, more):
    write({file: NET, "deep/parts/rule.py": "answer = lambda a, b: a + b", "shift.txt": "0"} | more)
    before = state(), sys.modules["json"]
    assert check(factory=f"{file}:make", p=7, select="accuracy.table")
    assert (state(), sys.modules["json"]) == before
    for name, message in ((f"{file}:gone", "gone"), ("gone.py:make", "no such file")):
        with pytest.raises(InputError, match=message):
            check(factory=name, p=7)


def test_a_shared_setting_is_undone_by_the_last_to_leave():
    events = []

    @shared
    def setting():
        events.append("set")
        yield
        events.append("undone")

    first, second = setting(), setting()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    assert events == ["set"]
    second.__exit__(None, None, None)
    assert events == ["set", "undone"]


def test_one_module_in_several_threads():
    table, modes = torch.tensor(perfect(7)), set()

    def forward(self, x):
        modes.add((self.training, torch.get_float32_matmul_precision()))
        threading.Event().wait(0.001)
        return table[x[:, 0], x[:, 1]]

    modules = [Function(forward, unused=[1.0]) for _ in range(2)]
    torch.set_float32_matmul_precision("medium")
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda x: check(x, p=7, inputs="a b", select="accuracy.table"), modules * 6))
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert (modes, [module.training for module in modules]) == ({(False, "highest")}, [True, True])


def test_figures_from_threads_leave_matplotlibs_settings():
    before = matplotlib.rcParams["font.family"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(grokcheck.figures.curves, [log()] * 8))
    assert matplotlib.rcParams["font.family"] == before


def test_a_module_may_use_cudnns_flags():
    with full_precision(), torch.backends.cudnn.flags(enabled=False):
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"


def test_torchs_switches_still_follow_their_parent_and_threads_keep_their_count():
    in_python("""
import torch, grokcheck
from concurrent.futures import ThreadPoolExecutor
from grokcheck.support.precision import full_precision
on = torch.backends
torch.set_num_threads(2)
recipe = dict(p=7, width=8, train_fraction=0.5, steps=50)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda call: call(**recipe, seed=1), [grokcheck.train, grokcheck.sweep] * 4))
assert torch.get_num_threads() == ThreadPoolExecutor().submit(torch.get_num_threads).result() == 2
for value in ("ieee", "tf32", "ieee"):
    on.fp32_precision = value
    assert {x.fp32_precision for x in (on.cudnn.conv, on.cudnn.rnn, on.cuda.matmul, on.mkldnn.conv)} == {value}
    with full_precision():
        assert (on.cuda.matmul.fp32_precision, on.cudnn.enabled) == ("ieee", False)
assert on.cudnn.enabled
""")


def test_checking_a_construction_leaves_no_file():
    write({"own.py": "import numpy as np\nlogits = lambda p, k, phases: np.ones((p, p, p)) * 1234"})
    in_python(
        "import sys; sys.dont_write_bytecode = True; import grokcheck, own\n"
        "assert not grokcheck.check_construction(own.logits, examples=20)"
    )
    assert os.listdir() == ["own.py"]


SETTER = """
import random, numpy as np, torch

def settings():
    switches = torch.get_default_dtype(), torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    return *switches, torch.is_grad_enabled(), torch.get_float32_matmul_precision(), torch.initial_seed()

random.settings, random.before = settings, settings()
torch.set_default_dtype(torch.float64), torch.set_num_threads(7), torch.use_deterministic_algorithms(True)
torch.set_grad_enabled(False), torch.set_float32_matmul_precision("medium"), torch.manual_seed(5)

def make():
    random.seed(5), np.random.seed(5)

    def forward(a, b):
        assert settings()[:3] == (torch.float64, 7, True)
        return np.eye(7)[(a + b) % 7]

    return forward
"""


def test_what_a_factory_sets_is_put_back_also_if_it_is_first_to_import_torch():
    write({"fac.py": SETTER})
    in_python("""
import random, sys, numpy as np, grokcheck
for is_loaded in (False, True):
    assert ("torch" in sys.modules) == is_loaded
    random.seed(1), np.random.seed(1)
    assert grokcheck.check(None, factory="fac:make", p=7, select="accuracy.table")
    assert random.settings() == random.before, (random.settings(), random.before)
    assert (random.random(), np.random.rand()) == (random.Random(1).random(), np.random.RandomState(1).rand())
""")
