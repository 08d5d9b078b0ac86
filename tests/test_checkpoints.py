import argparse
import collections
import dataclasses
import enum
import itertools
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

from grokcheck import MLP, InputError, check
from grokcheck.readers import containers
from tests.helpers import circles, perfect, state_of


@dataclasses.dataclass
class Config:
    lr: float
    where: Path


class Kind(enum.Enum):
    ADD = 1


class AttributeDict(dict):
    pass


def margin(model, **options):
    return check(model, **options)["accuracy.margin"].value


CLUTTER = {
    "args": argparse.Namespace(p=23, out=Path("runs")),
    "config": Config(0.1, Path("x")),
    "kind": Kind.ADD,
    "hparams": AttributeDict(p=23),
    "history": collections.defaultdict(list, loss=[np.float32(1), np.int64(2)]),
    "losses": np.arange(5.0),
    "optimizer": {"state": {0: {"exp_avg": torch.ones(128, 46)}}},
}
WRAPPED = {
    "bare": lambda s, bad: s,
    **{key: lambda s, bad, key=key: {key: s, **CLUTTER} for key in ("model", "model_state_dict", "state_dict", "net")},
    "prefixed": lambda s, bad: {f"module._orig_mod.{name}": x for name, x in s.items()},
    "list": lambda s, bad: [bad, s],
    "epochs": lambda s, bad: {900: bad, 1000: s, 20: bad},
    "final and snapshots": lambda s, bad: {"model": s, "state_dicts": [bad, bad], "ema": bad},
    "strays": lambda s, bad: s | {"mask": torch.ones(3, 3).tril(), "basis": torch.eye(23), "W": s["fc1.weight"].T},
    "numpy": lambda s, bad: {name: np.asfortranarray(x.numpy()) for name, x in s.items()},
    "parameters": lambda s, bad: {name: nn.Parameter(x) for name, x in s.items()},
}


@pytest.mark.parametrize("name", WRAPPED)
def test_wrappers_prefixes_and_snapshots(grokked, memoriser, name):
    torch.save(WRAPPED[name](state_of(grokked.network), state_of(memoriser.network)), "m.ckpt")
    assert margin("m.ckpt", activation="square") == margin(grokked)


NAMES = [("layers.0.weight", "layers.2.weight"), ("mlp.W_in", "mlp.W_out"), ("W1", "W2"), ("W", "U")]
SHAPES = [(40, 14), (14, 14), (40, 7), (3, 14)]  # wide, N = 2p, one table for both operands, narrow
LAYOUTS = list(itertools.product(NAMES, [False, True], SHAPES))
LAYOUTS.remove((NAMES[0], True, (40, 7)))  # by nn.Linear's convention this is another network


@pytest.mark.parametrize(("names", "flipped", "shape"), LAYOUTS, ids=str)
@pytest.mark.parametrize("form", ["pt", "npz", "safetensors"])
def test_names_orientations_biases_and_formats(names, flipped, shape, form):
    normal = np.random.default_rng(0).standard_normal
    network = MLP(normal(shape), normal((7, shape[0])), normal(shape[0]), normal(7), activation="gelu")
    state = {name: x.T if flipped else x for name, x in zip(names, (network.w_in, network.w_out), strict=True)}
    if names[0] == "W":
        network = MLP(network.w_in, network.w_out, activation="gelu")
    else:
        biases = (name.replace("weight", "bias").replace("W", "b") for name in names)
        state |= dict(zip(biases, (network.b_in, network.b_out), strict=True))
    tensors = {name: torch.tensor(x).contiguous() for name, x in reversed(state.items())}
    {"pt": torch.save, "safetensors": safetensors.torch.save_file, "npz": lambda s, f: np.savez(f, **s)}[form](
        tensors, f"m.{form}"
    )
    assert margin(f"m.{form}", activation="gelu") == pytest.approx(margin(network))


def test_old_files_half_precision_and_other_devices(grokked):
    state = state_of(grokked.network)
    torch.save({"model": state, "args": CLUTTER["args"]}, "old.pt", _use_new_zipfile_serialization=False)
    safetensors.torch.save_file({name: x.bfloat16().contiguous() for name, x in state.items()}, "half.safetensors")
    torch.save(state, "cpu.pt")
    with zipfile.ZipFile("cpu.pt") as source, zipfile.ZipFile("mps.pt", "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"\x03\x00\x00\x00cpu", b"\x03\x00\x00\x00mps"))
    for file in ("old.pt", "half.safetensors", "mps.pt"):
        assert margin(file, activation="square") == pytest.approx(margin(grokked), abs=0.02)


def test_a_snapshot_can_be_chosen(grokked, memoriser, cli):
    good, bad = state_of(grokked.network), state_of(memoriser.network)
    torch.save({"checkpoints": {50: good, 100: bad}}, "m.pt")
    statuses = {"50": 0, "checkpoints/50": 0, "-2": 0, "100": 1, "-1": 1, "7": 2, "-3": 2}
    assert {x: cli("check", "m.pt", "--activation", "square", "--snapshot", x).status for x in statuses} == statuses
    assert "snapshot checkpoints/100" in cli("check", "m.pt", "--activation", "square").out


def test_logit_tables(cli):
    np.save("t.npy", perfect(7, classes=8).astype(np.float16))
    np.savez("t.npz", logits=perfect(7))
    torch.save(torch.tensor(perfect(7)), "t.pt")
    assert [cli("check", name).status for name in ("t.npy", "t.npz", "t.pt")] == [0, 0, 0]
    assert cli("check", "t.npy", "--op", "a*b").status == 1
    assert "key_frequencies         [1, 2, 3]" in cli("check", "t.npy", "--metrics").out


class Payload:
    def __init__(self, function, argument):
        self.call = function, (argument,)

    def __reduce__(self):
        return self.call


def cut(save):
    def write(state):
        save(state, "m")
        Path("m").write_bytes(Path("m").read_bytes()[:-300])

    return write


def saved(change):
    return lambda state: torch.save(change(state), "m")


BAD = {
    "no such file": lambda state: None,
    "is empty": lambda state: Path("m").touch(),
    "git lfs pull": lambda state: Path("m").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
    "not a torch": lambda state: Path("m").write_text("<html>404</html>"),
    "pickled module": saved(lambda state: {"model": nn.Sequential(nn.Linear(2, 2))}),
    "TorchScript": lambda state: torch.jit.script(nn.Linear(2, 2)).save("m"),
    "truncated": cut(torch.save),
    "truncated or damaged": cut(lambda s, f: safetensors.torch.save_file({k: x.contiguous() for k, x in s.items()}, f)),
    "no weights": saved(lambda state: {"losses": [1.0, 0.5], "accuracy": torch.ones(9)}),
    "over the limit": saved(lambda state: {name: torch.zeros(1, 1).expand(10**6, 10**6) for name in state}),
    "--snapshot": saved(lambda state: {"teacher": state, "student": state}),
    "choose with --snapshot": saved(lambda state: {"seed0": state, "seed1": state}),
    "unexplained": saved(lambda state: state | {"norm.weight": torch.ones(128)}),
    "scale": saved(lambda state: state | {"scale": torch.tensor(-1.0)}),
    "neuron_mask": saved(lambda state: state | {"neuron_mask": torch.zeros(128)}),
    "keep_mask": saved(lambda state: state | {"keep_mask": torch.zeros(1, 128)}),
    "two weight matrices": saved(lambda state: state | {"fc3.weight": torch.ones(23, 23)}),
    "are not (N, 2p)": saved(lambda state: state | {"fc2.weight": torch.ones(23, 100)}),
    "ambiguous": saved(lambda state: {"x": torch.rand(40, 7), "y": torch.rand(7, 40)}),
    "without running code": saved(lambda state: {"model": state, "x": Payload(os.system, "touch ran")}),
    "save `model.state_dict()`": saved(lambda state: Payload(eval, "open('ran', 'w')")),
}


@pytest.mark.parametrize("message", BAD)
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_bad_file_exits_2_with_one_line(grokked, cli, message):
    BAD[message](state_of(grokked.network))
    done = cli("check", "m", "--activation", "square")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err
    assert not Path("ran").exists()


def test_size_limits_are_enforced_before_reading(monkeypatch):
    np.savez_compressed("m.npz", W1=np.zeros((500, 46)), W2=np.zeros((23, 500)))
    monkeypatch.setattr(np.lib.format, "read_array", None)
    for limit, message in ((10**5, "unpacks to"), (10, "bytes is over the limit")):
        monkeypatch.setattr(containers, "MAX_BYTES", limit)
        with pytest.raises(InputError, match=message):
            check("m.npz", activation="square")


def test_the_activation_and_modulus_are_not_guessed(grokked, cli):
    torch.save(state_of(grokked.network), "m.pt")
    assert "will not guess" in cli("check", "m.pt").err
    for p in (22, 46, 128):
        assert "shapes say p = 23" in cli("check", "m.pt", "--activation", "square", "--p", p).err


def test_nan_weights_fail(grokked, cli):
    torch.save({name: x * np.nan for name, x in state_of(grokked.network).items()}, "m.pt")
    assert cli("check", "m.pt", "--activation", "square", "--json", "r.json", "--report", "r.tex").status == 1
    assert json.loads(Path("r.json").read_text(), parse_constant=pytest.fail)["passed"] is False


def nanda_state(p=11, depth=2, d=12, heads=3, size=4, units=20):
    torch.manual_seed(0)
    shapes = {"embed.W_E": (d, p + 1), "pos_embed.W_pos": (3, d), "unembed.W_U": (d, p + 1)}
    for i in range(depth):
        shapes |= {f"blocks.{i}.attn.W_{x}": (heads, size, d) for x in "QKV"} | {
            f"blocks.{i}.attn.W_O": (d, heads * size)
        }
        mlp = {"W_in": (units, d), "b_in": (units,), "W_out": (d, units), "b_out": (d,)}
        shapes |= {f"blocks.{i}.mlp.{name}": shape for name, shape in mlp.items()}
    return {name: torch.randn(shape) / 2 for name, shape in shapes.items()} | {
        "blocks.0.attn.mask": torch.ones(3, 3).tril()
    }


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_the_nanda_layout_equals_a_plain_forward_pass(activation):
    w = nanda_state()
    x = (
        w["embed.W_E"].T[torch.cartesian_prod(torch.arange(11), torch.arange(11), torch.tensor([11]))]
        + w["pos_embed.W_pos"]
    )
    for block in ("blocks.0", "blocks.1"):
        q, k, v = (torch.einsum("hed,ntd->nhte", w[f"{block}.attn.W_{name}"], x) for name in "QKV")
        x = (
            x
            + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
            @ w[f"{block}.attn.W_O"].T
        )
        hidden = getattr(F, activation)(F.linear(x, w[f"{block}.mlp.W_in"], w[f"{block}.mlp.b_in"]))
        x = x + F.linear(hidden, w[f"{block}.mlp.W_out"], w[f"{block}.mlp.b_out"])
    torch.save(w, "m.pth")
    (ours,) = check("m.pth", architecture="nanda", activation=activation).sources.values()
    theirs = check((x[:, -1] @ w["unembed.W_U"]).view(11, 11, 12)).sources[""]
    np.testing.assert_allclose(ours.table.margin, theirs.table.margin, atol=1e-3)
    np.testing.assert_allclose(ours.embedding, w["embed.W_E"].T[:11])


@pytest.mark.parametrize(
    "change",
    [
        lambda w: {name: x.mT if x.ndim > 1 and "pos" not in name else x for name, x in w.items()},
        lambda w: w | {"pos_embed.W_pos": w["pos_embed.W_pos"][:2]},
        lambda w: w | {"blocks.0.ln1.w": torch.ones(12)},
        lambda w: {name: x for name, x in w.items() if "W_out" not in name},
    ],
    ids=["TransformerLens", "pizza", "LayerNorm", "half an MLP"],
)
def test_look_alikes_are_not_read_as_nanda(change):
    torch.save(change(nanda_state()), "m.pth")
    with pytest.raises(InputError, match=r"not the nanda layout.*--model"):
        check("m.pth", architecture="nanda", activation="relu")


def test_a_factory_takes_the_files_weights(grokked, cli):
    Path("own_models.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Module):\n"
        "    def __init__(self, p):\n"
        "        super().__init__()\n"
        "        self.fc1, self.fc2 = nn.Linear(2 * p, 128, bias=False), nn.Linear(128, p, bias=False)\n"
        "    def forward(self, x): return self.fc2(self.fc1(x) ** 2)\n"
        "def table(): return __import__('grokcheck').construct(23, 2000).logits()\n"
    )
    state = state_of(grokked.network)
    options = "--model", "own_models:Net", "--inputs", "one-hot", "--p", 23
    for content, status in (
        (state, 0),
        ({"state_dict": {f"net.{name}": x for name, x in state.items()}}, 0),
        (state | {"fc3.weight": torch.ones(4, 4)}, 2),
        ({"fc1.weight": state["fc1.weight"]}, 2),
        ({name: x[:5] for name, x in state.items()}, 2),
    ):
        torch.save(content, "m.pt")
        assert cli("check", "m.pt", *options).status == status
    assert cli("check", *options).status == 1  # untrained
    assert cli("check", "--model", "own_models:table").status == 0
    assert "only a torch module" in cli("check", "m.pt", "--model", "own_models:table").err
    assert "cannot import" in cli("check", "--model", "own_models:nothing").err


def test_an_embedding_before_two_layers_is_folded_in_and_checked():
    normal, embedding = np.random.default_rng(0).standard_normal, circles(23)
    first, bias, second = normal((40, 12)), normal(40), normal((23, 40))
    np.savez("m.npz", **{"embed.weight": embedding, "l1.weight": first, "l1.bias": bias, "unembed.weight": second})

    def forward(a, b):
        return np.maximum(np.c_[embedding[a], embedding[b]] @ first.T + bias, 0) @ second.T

    assert margin("m.npz", activation="relu") == pytest.approx(margin(forward, p=23))
    assert check("m.npz", activation="relu")["fourier.embedding"].status == "pass"
