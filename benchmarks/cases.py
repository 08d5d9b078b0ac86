"""The rows of the benchmark. A case sets up in the working directory, and gives our job and the baseline's.

A job is a function, or a command as a list of arguments to Python.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grokcheck
from benchmarks import baselines


@dataclass(frozen=True)
class Case:
    feature: str
    size: dict[str, Any]
    set_up: Callable[..., tuple[Any, Any]]
    baseline: str
    goal: float | None  # the least speed-up; None where the baseline does other work

    @property
    def label(self) -> str:
        return ", ".join(
            f"{name}={value if isinstance(value, str) else format(value, ',')}" for name, value in self.size.items()
        )


CASES: list[Case] = []


def case(feature, baseline, *sizes, goal=2.0):
    def add(set_up):
        for size in sizes or ({},):
            least = size.get("goal", goal if baseline else None)
            CASES.append(Case(feature, {k: v for k, v in size.items() if k != "goal"}, set_up, baseline, least))
        return set_up

    return add


def nets(*shapes):
    return [dict(zip(("p", "N", "goal"), shape, strict=False)) for shape in shapes]


def cli(*arguments):
    return ["-m", "grokcheck", *map(str, arguments)]


def script(call):
    return ["-c", f"from benchmarks.baselines import *; {call}"]


def noisy_network(p, width):
    import numpy as np

    clean, rng = grokcheck.construct(p, width).to_mlp(), np.random.default_rng(0)
    w_in, w_out = (x * (1 + 0.03 * rng.standard_normal(x.shape)) for x in (clean.w_in, clean.w_out))
    return grokcheck.MLP(w_in, w_out, activation="square")


def saved_network(p, width):
    import safetensors.numpy

    network = noisy_network(p, width)
    weights = {"fc1.weight": network.w_in.copy(), "fc2.weight": network.w_out.copy()}
    safetensors.numpy.save_file(weights, "model.safetensors")
    return "model.safetensors"


def saved_rows(rows):
    import numpy as np

    p = int(rows**0.5)
    a, b = np.divmod(np.random.default_rng(0).permutation(p * p), p)
    for name, part in zip(("train", "test"), np.array_split(np.c_[a, b, (a + b) % p], 2), strict=True):
        np.savetxt(f"{name}.csv", part, "%d", ",", header="a,b,label", comments="")
    return "train.csv", "test.csv", p


def saved_log(rows):
    import numpy as np

    time = np.linspace(0, 1, rows)
    columns = [10 * np.arange(rows), np.exp(-9 * time), np.minimum(1, 20 * time), np.minimum(1, 8 * time**3)]
    np.savetxt(
        "log.csv",
        np.transpose(columns),
        "%.9g",
        ",",
        header="step,train_loss,train_acc,test_acc",
        comments="",
    )
    return "log.csv"


@case("Four theorems", "TR8 and integrate", goal=20)
def four_theorems(abstract=False):
    import sympy

    from grokcheck.theory import expansion, integrals, kernel, neuron
    from grokcheck.theory.ansatz import Ansatz

    def ours():
        theorems = expansion.expansion, expansion.signatures, neuron.mean
        for cached in (*theorems, integrals.signal, kernel.on_target):
            cached.cache_clear()
        sympy.core.cache.clear_cache()
        assert all([*(prove(Ansatz()) for prove in theorems), kernel.on_target()])

    return ours, lambda: (sympy.core.cache.clear_cache(), baselines.tr8_derivation(abstract))


@case("Four theorems", "the same, with t as one symbol")
def four_theorems_abstract():
    return four_theorems(abstract=True)


@case(
    "A neuron's constants",
    "scipy's dblquad, with no proved error",
    *({"activation": x} for x in ("relu", "gelu")),
    goal=None,
)
def neuron_constants(activation):
    import sympy

    from grokcheck.neurons import formula, moments

    def ours():
        moments.moment.cache_clear()
        sympy.core.cache.clear_cache()
        constants = moments.Constants(formula.parse(activation), 2)
        return constants.variance, constants.ripple

    return ours, lambda: baselines.neuron_constants(activation)


@case("`derive`", "", *({"activation": x} for x in ("z^2", "relu", "gelu", "relu(z+1/2)")))
def cli_derive_neuron(activation):
    return cli("derive", "--activation", activation), None


@case("Analytic logits", "dense forward pass", *nets((23, 460), (97, 4000), (210, 4100)))
def analytic_logits(p, N):
    network = grokcheck.construct(p, N).to_mlp()
    return lambda: grokcheck.construct(p, N).logits(), lambda: baselines.dense_margin(network.w_in, network.w_out)


@case("Analytic certificate", "dense forward pass", *nets((23, 460), (97, 4000, 100), (210, 4100)))
def analytic_certificate(p, N):
    return lambda: grokcheck.certify(grokcheck.construct(p, N), method="fourier"), analytic_logits(p, N)[1]


@case("Analytic certificate", "", *nets((1_000_003, 1_000_003)))
def huge_certificate(p, N):
    return lambda: grokcheck.certify(grokcheck.construct(p, N)), None


@case("Fourier bound", "exhaustive search", *nets((23, 128), (97, 512), (210, 1100), (997, 4096, 20)))
def fourier_bound(p, N):
    network = noisy_network(p, N)
    return [lambda method=x: grokcheck.certify(network, method=method) for x in ("fourier", "exhaustive")]


@case("Exhaustive search", "dense forward pass", *nets((23, 128), (97, 512), (210, 1100)))
def exhaustive(p, N):
    network = noisy_network(p, N)
    return fourier_bound(p, N)[1], lambda: baselines.dense_margin(network.w_in, network.w_out)


@case("Fourier checks", "loop over neurons, and two ablations", *nets((23, 128), (97, 512), (210, 5000)))
def fourier_checks(p, N):
    network = noisy_network(p, N)
    return (
        lambda: grokcheck.check(network, select=["fourier"], metrics=False),
        lambda: [job(network.w_in, network.w_out) for job in (baselines.neuron_loop, baselines.ablations)],
    )


@case("Whole check with metrics", "dense pass and loop", *nets((23, 128), (97, 512), (210, 1100)), goal=None)
def whole_check(p, N):
    network = noisy_network(p, N)
    jobs = exhaustive(p, N)[1], fourier_checks(p, N)[1]
    return lambda: grokcheck.check(network), lambda: [job() for job in jobs]


@case("Whole check with metrics", "", *nets((997, 4096)))
def large_check(p, N):
    network = noisy_network(p, N)
    return lambda: grokcheck.check(network), None


def encoder(p):
    from torch import nn

    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    return nn.Sequential(nn.Embedding(p + 1, 128), layer, nn.Linear(128, p)).eval()


@case("Transformer check", "bare forward pass", {"p": 24, "goal": None}, {"p": 113}, {"p": 300}, goal=1 / 2)
def transformer(p):
    module = encoder(p)
    return lambda: grokcheck.check(module, p=p, inputs="a b p"), lambda: baselines.bare_forward(module, p)


@case("Transformer explained", "bare forward pass", {"p": 113}, goal=None)
def explained(p):
    module = encoder(p)
    return lambda: str(grokcheck.explain(module, p=p, inputs="a b p")), lambda: baselines.bare_forward(module, p)


@case("Transformer followed", "a bare forward pass each", {"p": 113, "snapshots": 20}, goal=1 / 1.5)
def followed(p, snapshots):
    import numpy as np

    modules, train = {step: encoder(p) for step in range(snapshots)}, np.random.default_rng(0).random((p, p)) < 0.3
    return (
        lambda: grokcheck.follow(modules, p=p, inputs="a b p", train=train),
        lambda: [len(baselines.bare_forward(module, p)) for module in modules.values()],
    )


@case("Transformer monitored, one call", "bare forward pass", {"p": 113}, goal=1 / 1.5)
def monitored(p):
    import itertools

    import numpy as np

    module, steps = encoder(p), itertools.count()
    monitor = grokcheck.Monitor(module, p=p, inputs="a b p", train=np.random.default_rng(0).random((p, p)) < 0.3)
    return lambda: monitor(next(steps)), lambda: baselines.bare_forward(module, p)


@case("MLP module check", "bare forward pass", *nets((97, 512), (97, 5120)), goal=None)
def mlp_module(p, N, op="a+b", size=128):
    from torch import nn

    module = nn.Sequential(nn.Embedding(p, size), nn.Flatten(), nn.Linear(2 * size, N), nn.ReLU(), nn.Linear(N, p))
    return lambda: grokcheck.check(module, p=p, op=op, inputs="a b"), lambda: baselines.forward_over_pairs(module, p)


@case("MLP module check, S6", "bare forward pass", *nets((720, 256)), goal=1 / 3)
def large_group(p, N):
    return mlp_module(p, N, "S6", 256)


@case("Built-in transformer, every pair", "torch's encoder layer", {"p": 113})
def built_in_transformer(p):
    from torch import nn

    from grokcheck.models.loading import from_checkpoint
    from grokcheck.options import ModelOptions
    from grokcheck.readers.checkpoints import Checkpoint

    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    module = nn.Sequential(OrderedDict(embed=nn.Embedding(p + 1, 128), block0=layer, head=nn.Linear(128, p))).eval()
    checkpoint = Checkpoint({name: x.numpy() for name, x in module.state_dict().items()}, "")
    declared = {"activation": "relu", "heads": 4, "arguments": {"norm_first": False, "positions": "none"}}
    ours = from_checkpoint(checkpoint, ModelOptions(architecture="transformer", inputs="a b p", **declared)).model
    return lambda: baselines.bare_forward(ours, p), lambda: baselines.bare_forward(module, p)


@case("Data audit", "loop over rows", *({"rows": x} for x in (900, 12_769, 10**5, 10**6)))
def data_audit(rows):
    train, test, p = saved_rows(rows)
    return lambda: grokcheck.audit_data(train, test, p=p), lambda: baselines.row_loop(train, test, p)


@case("Curve audit", "loop over rows", *({"rows": x} for x in (250, 10**4, 10**5, 10**6)))
def curve_audit(rows):
    log = saved_log(rows)
    return lambda: grokcheck.audit_curves(log), lambda: baselines.log_loop(log)


@case("Conformance suite", "")
def conformance():
    def theirs(p, k, phases):
        return grokcheck.construct(p, len(k), frequencies=k, phases=phases).to_mlp().logits()

    return lambda: grokcheck.check_construction(theirs), None


@case("`--help`", "")
def cli_help():
    return cli("--help"), None


@case("`demo`", "")
def cli_demo():
    return cli("demo"), None


@case("`derive --out d.tex`", "TR8 script, four theorems only", goal=None)
def cli_derive():
    return cli("derive", "--out", "d.tex"), script("tr8_derivation()")


@case("`check` of safetensors", "script: dense pass and loop", *nets((23, 128), (97, 512), (210, 1100)))
def cli_check(p, N):
    file = saved_network(p, N)
    return cli("check", file, "--activation", "square"), script(f"check_file({file!r})")


@case("`check --report r.tex`", "", *nets((97, 512)))
def cli_report(p, N):
    return [*cli_check(p, N)[0], "--report", "r.tex"], None


@case("`reproduce`", "")
def cli_reproduce():
    return cli("reproduce"), None


@case("`audit-data`", "script: loop over rows", {"rows": 12_769}, {"rows": 10**6})
def cli_data(rows):
    train, test, p = saved_rows(rows)
    return cli("audit-data", train, test, "--p", p), script(f"row_loop({train!r}, {test!r}, {p})")


@case("`audit-curves`", "script: loop over rows", {"rows": 250}, {"rows": 10**6})
def cli_curves(rows):
    return cli("audit-curves", saved_log(rows)), script("log_loop('log.csv')")


def saved_groups(runs, rows):
    import numpy as np

    rng, step = np.random.default_rng(0), 10 * np.arange(rows)
    for name, median in (("quick", 2 * rows), ("slow", 4 * rows)):
        for seed in range(runs):
            held_out = 1 / (1 + np.exp(30 * (1 - step / (median * rng.lognormal(0, 0.2)))))
            table = np.c_[step, step > 0, held_out * rng.uniform(0.995, 1, rows)]
            np.savetxt(f"{name}-{seed}.csv", table, "%.6g", ",", header="step,train_acc,test_acc", comments="")
    return "quick-*.csv", "slow-*.csv"


@case("Compare two groups", "SciPy script", {"runs": 5, "rows": 1000}, {"runs": 50, "rows": 1000})
def comparison(runs, rows):
    quick, slow = saved_groups(runs, rows)
    groups = {"quick": quick, "slow": slow}
    return lambda: grokcheck.compare(groups, faster="quick"), lambda: baselines.scipy_comparison(quick, slow)


@case("`compare`", "SciPy script", {"runs": 5, "rows": 1000}, {"runs": 50, "rows": 1000})
def cli_comparison(runs, rows):
    quick, slow = saved_groups(runs, rows)
    ours = cli("compare", f"quick={quick}", f"slow={slow}", "--faster", "quick")
    return ours, script(f"scipy_comparison({quick!r}, {slow!r})")


@case("pytest cases", "pytest: dense pass and loop", *nets((23, 128), (97, 512), (210, 1100)))
def in_pytest(p, N):
    file = saved_network(p, N)
    Path("test_ours.py").write_text(
        "from grokcheck.testing import parametrize_with_checks\n"
        f"@parametrize_with_checks({file!r}, activation='square')\ndef test_model(check): check()\n"
    )
    Path("test_theirs.py").write_text(
        f"from benchmarks.baselines import check_file\ndef test_model(): assert check_file({file!r})\n"
    )
    return [["-m", "pytest", "-q", name] for name in ("test_ours.py", "test_theirs.py")]
