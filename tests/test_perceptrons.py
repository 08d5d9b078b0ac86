"""Perceptrons are read from their names and shapes, and held to what their file stores."""

from pathlib import Path

import msgpack
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import grokcheck
from grokcheck import InputError
from tests.helpers import logits_read, shaken
from tests.layouts import GPT, TOKENS, A, B, P, assert_reads_as, nanogpt, weights


@pytest.mark.parametrize("names", [("W_x", "W_y"), ("embed1__weight", "embed2__weight"), ("emb_a", "emb_b")])
@pytest.mark.parametrize("joined", [5, 10])
def test_an_embedding_for_each_operand(names, joined):
    y, x, w, u = weights(**dict.fromkeys(reversed(names), (P, 5)), W=(joined, 20), W_U=(20, P))
    assert_reads_as(
        (x[A] + y[B] if joined == 5 else torch.cat([x[A], y[B]], 1)).matmul(w).relu() @ u, activation="relu"
    )


@pytest.mark.parametrize("tables", [("tok_emb", "pos_emb"), ("W_x",)], ids=["positions", "recurrent"])
def test_other_tables_are_not_the_operands_embeddings(tables):
    weights(**dict.fromkeys(tables, (P, 5)), W_h=(5, 5), W_out=(5, P))
    with pytest.raises(InputError, match="two weight matrices"):
        grokcheck.check("m.pt", activation="relu")


@pytest.mark.parametrize("classes", [P, P + 1])
def test_a_spare_token(classes):
    table, w, u = weights(embed__weight=(P + 1, 5), fc1__weight=(20, 10), fc2__weight=(classes, 20))
    assert_reads_as(
        F.silu(table[TOKENS[:, :2]].flatten(1) @ w.T) @ u.T, activation="silu", p=P if classes > P else None
    )
    table, w, b, u = weights(embed__weight=(P + 1, 5), fc1__weight=(20, 15), fc1__bias=20, fc2__weight=(classes, 20))
    assert_reads_as((table[TOKENS].flatten(1) @ w.T + b).relu() @ u.T, activation="relu", inputs="a b p")
    w, u = weights(fc1__weight=(20, 2 * P + 2), fc2__weight=(classes, 20))
    assert_reads_as(
        (F.one_hot(TOKENS[:, :2], P + 1).flatten(1).float() @ w.T) ** 2 @ u.T, activation="square", p=P, inputs="a b"
    )


@pytest.mark.parametrize(("join", "scale", "biases"), [("sum", 1, 1), ("mean", 0.5, 1), ("after", 1, 2)])
def test_a_deep_perceptron(join, scale, biases):
    table, u, w2, w1, b1 = weights(embed=(P, 5), out__weight=(P, 9), l10__weight=(9, 9), l9__weight=(9, 5), l9__bias=9)
    logits = ((scale * (table[A] + table[B]) @ w1.T + biases * b1).tanh() @ w2.T).tanh() @ u.T
    assert_reads_as(logits, architecture="deep-mlp", activation="tanh", arguments={"join": join})


def test_flaxs_msgpack():
    table, w, b, u = (x.numpy() for x in weights(table=(P, 5), w=(10, 10), b=10, u=(10, P)))
    tree = {"Embed_0": {"embedding": table}, "Dense_0": {"kernel": w, "bias": b}, "Dense_1": {"kernel": u}}
    packed = msgpack.packb(
        {"step": 5, "params": tree, "opt_state": {"0": {"mu": tree}}},
        default=lambda x: msgpack.ExtType(1, msgpack.packb((x.shape, x.dtype.name, x.tobytes()))),
    )
    Path("checkpoint_5").write_bytes(packed)
    logits = np.maximum(np.c_[table[A], table[B]] @ w + b, 0) @ u
    assert_reads_as(torch.tensor(logits), "checkpoint_5", activation="relu")
    Path("checkpoint_5").write_bytes(packed[:-9])
    with pytest.raises(InputError, match="truncated"):
        grokcheck.check("checkpoint_5", activation="relu")


def sequential():
    return shaken(nn.Sequential(nn.Embedding(P, 5), nn.Flatten(), nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, P)))


def test_an_embedding_is_known_by_its_shape():
    torch.save(sequential().state_dict(), "m.pt")
    assert_reads_as(sequential()(TOKENS[:, :2]), activation="relu")


@pytest.mark.parametrize("config", [{"use_residual": True}, {"layer_norm": True}, {"output_scale": 0.1}])
def test_a_perceptron_with_a_stored_switch_is_refused(config):
    torch.save({"model": sequential().state_dict(), "config": config}, "m.pt")
    with pytest.raises(InputError, match="no built-in perceptron"):
        grokcheck.check("m.pt", activation="relu")


def test_switches_that_change_nothing_are_passed_over():
    state, logits = nanogpt()[0], []
    for config in ({}, {"use_residual": True, "use_parallel_residual": False, "resid_pdrop": 0, "flash_attn": False}):
        torch.save({"model": state, "config": config}, "m.pt")
        logits.append(logits_read("m.pt", TOKENS, **GPT | {"heads": 2}))
    assert torch.equal(*logits)


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ({"op": "a*b"}, '--op "a*b"'),
        ({"operation": "multiply"}, '--op "a*b"'),
        ({"task": "modular_division"}, '--op "a/b"'),
        ({"math_operator": "-"}, '--op "a-b"'),
        ({"operation": "(x^2 + y) mod 97"}, '--op "a^2+b"'),
        ({"group": "s5"}, '--op "S5"'),
        ({"fn_name": "add_squares"}, "--op, as an expression"),
        *(({"op": name}, None) for name in ("+", "add", "mod_add", "x + y", "(a+b) % p", "Modular addition")),
        ({"task": "grokking", "optimizer": "adamw"}, None),
    ],
)
def test_a_stored_operation_is_not_checked_as_addition(config, advice, cli):
    torch.save({"model": sequential().state_dict(), "config": config}, "m.pt")
    done = cli("check", "m.pt", "--activation", "relu", "--select", "accuracy")
    assert done.status == (2 if advice else 1)
    assert (advice or "op a+b") in done.err + done.out
    given = {"op": "a*b", "select": "accuracy", "arguments": {"config": False}}
    assert grokcheck.check("m.pt", activation="relu", **given).provenance["op"] == "a*b"


@pytest.mark.parametrize(
    ("config", "op", "refused"),
    [
        ({"op": "a*b"}, "a+b", True),
        ({"task": "modular_addition"}, "a-b", True),
        ({"op": "x - y"}, "b-a", True),
        ({"group": "S5"}, "a+b", True),
        ({"op": "a+b+c"}, "a+b", True),
        ({"op": "(x + y)^2"}, "a^2 + 2*a*b + b^2", False),
        ({"operation": "multiply"}, "b*a", False),
        ({"operation": "subtract"}, "b-a", False),
        ({"op": "add", "task": "mod_div"}, "a/b", False),
        ({"fn_name": "add_squares"}, "a^2+b^2", False),
    ],
    ids=str,
)
def test_a_given_operation_is_held_to_the_stored_one(config, op, refused, cli):
    torch.save({"model": sequential().state_dict(), "config": config}, "m.pt")
    done = cli("check", "m.pt", "--activation", "relu", "--select", "accuracy", "--op", op)
    assert (done.status, f"but op is {op}" in done.err) == (2 if refused else 1, refused)
