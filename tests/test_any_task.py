"""Tables, functions, groups, domains and more operands, through every door."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch
from torch import nn

import grokcheck
from grokcheck import InputError, audit_data, certify, check, construct, load_run, sweep, train
from grokcheck.algebra.task import Task
from tests.helpers import Function, failed, perfect

SMALL = {"width": 16, "train_fraction": 0.7, "steps": 10}


def piecewise(a, b):
    return np.where(b % 2, a * b, a - b) % 7


@pytest.mark.parametrize("op", [piecewise, piecewise(*np.indices((7, 7))), "t.npy", "ops.py:mine"])
def test_a_piecewise_operation(op):
    np.save("t.npy", table := piecewise(*np.indices((7, 7))))
    Path("ops.py").write_text("import numpy as np\ndef mine(a, b): return np.where(b % 2, a * b, a - b) % 7")
    assert check(np.eye(7)[table], op=op)
    assert check(perfect(7), op=op)["accuracy.table"].value == np.mean(table == Task(7).table)
    assert audit_data(np.c_[np.argwhere(table >= 0), table.ravel()], p=7, op=op)


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (np.ones((7, 6), int), r"\(n, n\) table"),
        ([[0, 1], [1]], "differ in length"),
        (Task(7).table + 1, "gives 7, .* number the elements from 0"),
        (Task(7).table - 2, "gives -2"),
        (Task(7).table / 2, "whole numbers"),
        (np.ones((7, 7), bool), "goes in domain"),
        (np.full((7, 7), -1), "no pair"),
        (Task(5).table, "p = 5"),
        ("gone.npy", "no such file"),
        (lambda a, b: a + b, "reduce it modulo p"),
        (lambda a, b: a if a > b else b, "np.where"),
        (lambda a, b, p: a, "one array an operand"),
        (lambda a, b: 1, "one answer for each"),
    ],
)
def test_a_malformed_operation_is_refused_with_its_cause(op, cause):
    with pytest.raises(InputError, match=cause):
        check(perfect(7), op=op)


def test_a_product_trained_without_zero(cli):
    run = train(p=23, op="a*b", domain="nonzero", width=128, train_fraction=0.8, steps=800)
    assert check(run)
    for options in ({}, {"train": run.train_pairs}):
        assert 'domain="nonzero"' in check(run.network, op="a*b", **options)["accuracy.table"].message
    assert "domain" not in check(run.network, op="a*b", train=[(0, 1)])["accuracy.table"].message
    for domain in ("nonzero", Task(23, "a*b").table > 0, np.argwhere(Task(23, "a*b").table > 0)):
        assert check(run.network, op="a*b", domain=domain)["accuracy.table"].message.startswith("484 of 484")
        assert certify(run.network, op="a*b", domain=domain)
    assert certify(run)
    assert not certify(run.network, op="a*b")
    np.savez("w.npz", **run.network.weights)
    Path("pyproject.toml").write_text(
        '[tool.grokcheck]\nop = "a*b"\ndomain = "nonzero"\n'
        '[[tool.grokcheck.models]]\nfile = "w.npz"\nactivation = "square"'
    )
    assert (
        cli("check").status == cli("check", "w.npz", "--activation=square", "--op=a*b", "--domain=nonzero").status == 0
    )


def test_a_gap_in_the_table_does_not_hide_a_lookup():
    from benchmarks.zoo.handmade import lookup_table

    table = Task(11).table.copy()
    table[np.triu_indices(11, 6)] = -1
    assert "fourier.purity" in failed(check(lookup_table(11), op=table))
    assert check(construct(11, exact=True), op=table)


def test_a_named_group_in_another_order_is_told_so():
    table, order = Task(None, "S4").table, np.random.default_rng(0).permutation(24)
    renumbered = np.argsort(order)[table[np.ix_(order, order)]]
    assert "in another order" in check(np.eye(24)[renumbered], op="S4")["accuracy.table"].message
    assert "other way round" in check(np.eye(24)[table.T], op="S4")["accuracy.table"].message
    assert "order" not in check(np.eye(24)[Task(None, "Z2xA4").table], op="S4")["accuracy.table"].message


@pytest.mark.parametrize(("op", "width"), [("S3", 20), ("S4", 128), ("A5", 488), ("Q8", 136)])
def test_the_exact_network_of_a_group(op, width):
    network = construct(op=op, exact=True)
    assert (network.width, network.mse()) == (width, pytest.approx(0, abs=1e-24))
    assert certify(network).margin == pytest.approx(1)
    assert check(network.to_mlp(), op=op)


def test_an_exact_network_needs_a_group():
    assert construct(15, op="a*b", domain="units", exact=True).mse() < 1e-24
    for options, message in [
        ({"op": "a*b"}, 'domain="units"'),
        ({"op": "a^2+b^2"}, "no group"),
        ({"op": "a-b", "width": 9}, "nothing else"),
    ]:
        with pytest.raises(InputError, match=message):
            construct(7, exact=True, **options)


@pytest.mark.parametrize(
    ("task", "format"),
    [
        ({"p": 7}, 1),
        ({"op": "S3"}, 2),
        ({"p": 7, "op": piecewise}, 2),
        ({"op": Task(None, "Q8").table}, 2),
        ({"p": 7, "op": "a*b", "domain": "nonzero"}, 2),
        ({"p": 5, "op": "a+b+c"}, 2),
    ],
)
def test_a_run_of_any_task_is_saved_whole_and_resumes(task, format):
    run = train(**task, **SMALL)
    with safetensors.safe_open(run.save("run"), "numpy") as stored:
        assert json.loads(stored.metadata()["grokcheck"])["format"] == format
    again = load_run("run")
    assert again.recipe == run.recipe
    np.testing.assert_array_equal(
        again.task.table, Task(task.get("p"), task.get("op", "a+b"), task.get("domain")).table
    )
    np.testing.assert_array_equal(
        grokcheck.resume(again, steps=10).weights, train(**task, **SMALL | {"steps": 20}).weights
    )
    assert check("run")["accuracy.train"].value == pytest.approx(run.final["train_acc"])


def test_a_sweep_tells_tables_apart_and_takes_one_table_as_one_value():
    tables = [Task(None, name).table for name in ("S3", "Z6")]
    assert len(sweep(op=tables[0], **SMALL, directory="runs")) == len(sweep(op=tables[0].tolist(), **SMALL)) == 1
    runs = sweep(op=[*tables, "D4"], **SMALL, directory="runs")
    assert len(list(Path("runs").iterdir())) == len({row["op"] for row in runs.rows()}) == 3


def test_the_commands_take_a_group(cli):
    assert (
        cli("train", "--op", "S4", "--width", 256, "--train-fraction", 0.9, "--steps", 800, "--out", "run").status == 0
    )
    done = cli("explain", "run")
    assert (done.status, "standard x sign" in done.out) == (0, True)
    run = load_run("run")
    np.save("rows", np.c_[run.train_pairs, run.train_labels])
    assert [cli("audit-data", "rows.npy", "--op", op).status for op in ("S4", "D12")] == [0, 1]


def test_three_operands_are_trained_and_judged():
    run = train(p=7, op="a+b+c", width=200, train_fraction=0.8, steps=1000)
    report = check(run)
    assert report, report
    assert report["accuracy.table"].message.startswith("343 of 343 inputs")
    assert {report[f"fourier.{name}"].status for name in ("purity", "sufficient", "necessary")} == {"pass"}
    assert "(a + b + c - d)" in str(grokcheck.explain(run).formula)


def test_a_lookup_of_three_operands_fails():
    inputs = np.argwhere(Task(5, "a+b+c").domain)
    hot = np.eye(5)[inputs].reshape(125, 15)
    module = Function(lambda m, x: (x @ m.w.T - 2).relu() @ m.u, w=hot, u=np.eye(5)[inputs.sum(1) % 5])
    assert failed(check(module, p=5, op="a+b+c", inputs="one-hot")) == {"fourier.purity", "fourier.sufficient"}


def test_a_twin_is_any_reordering():
    logits = np.eye(5)[Task(5, "a+b+c").table]
    assert check(logits, train=[(0, 1, 2)])["accuracy.twin-free"].message.startswith("119 of 119")


def adder(wrong=lambda *operands: False):
    return lambda a, b, c, d: np.eye(59)[(a + b + c + d + wrong(a, b, c, d)) % 59]


def test_past_the_limit_a_pass_is_sampled_and_has_a_bound():
    report = check(adder(), p=59, op="a+b+c+d", train=[(1, 2, 3, 4), (5, 5, 5, 5)])
    assert (report.passed, report["accuracy.table"].evidence, report["accuracy.margin"].evidence) == (
        True,
        "sampled",
        "sampled",
    )
    assert f"under {1 - 0.05**2**-17:.2g} with 95% confidence" in report["accuracy.table"].message
    assert report["accuracy.train"].message.startswith("2 of 2")
    assert "a sample" in report.verdict


@pytest.mark.parametrize(
    ("wrong", "smallest"),
    [
        (lambda a, b, c, d: (a == b) & (b == c) & (c == d) & (a > 6), [7] * 4),
        (lambda a, b, c, d: c > 40, [0, 0, 41, 0]),
    ],
)
def test_past_the_limit_a_wrong_input_is_searched_for_and_shrunk(wrong, smallest):
    result = check(adder(wrong), p=59, op="a+b+c+d", metrics=False)["accuracy.table"]
    assert (result.status, result.witness[0]) == ("fail", smallest)
    assert not Path(".hypothesis").exists()


def test_the_mechanism_of_a_sampled_task():
    network = construct(131, 24, operands=3, frequencies=[1, 9, 40] * 8).to_mlp()
    module = Function(lambda m, x: (x @ m.w.T) ** 3 @ m.u.T, w=network.w_in, u=network.w_out)
    for options in ({"model": network}, {"model": module, "inputs": "one-hot", "p": 131, "op": "a+b+c"}):
        assert check(**options, select="fourier.purity", metrics=False)["fourier.purity"].value == pytest.approx(
            1, abs=0.01
        )


def test_a_vocabulary_numbers_tokens_and_classes():
    words = sorted(["+", "=", *map(str, range(11))])
    ids, network = [words.index(str(x)) for x in range(11)], construct(11, exact=True).to_mlp()
    first, second, read_out = np.zeros((3, 13, network.width))
    (first[ids], second[ids]), read_out[ids] = network.operands(), network.w_out
    module = Function(lambda m, x: (m.a[x[:, 0]] + m.b[x[:, 2]]) ** 2 @ m.u.T, a=first, b=second, u=read_out)
    Path("v.json").write_text(json.dumps({word: id for id, word in enumerate(words)}))
    for vocabulary in (ids, words, "v.json"):
        assert check(module, p=11, inputs="a 0 b 12", vocabulary=vocabulary)
    with pytest.raises(InputError, match="no entry '11'"):
        check(module, p=12, inputs="a 0 b 12", vocabulary="v.json")


def test_a_module_that_takes_a_one_hot_for_each_operand():
    class Two(nn.Module):
        def forward(self, a, b):
            return torch.einsum("na,nb,abc->nc", a, b, torch.tensor(perfect(7, "a-b")).float())

    assert check(Two(), p=7, op="a-b", inputs="one-hot", select="accuracy")


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_a_sample_is_not_the_training_set_that_a_user_would_draw(seed):
    p, shape = 211, (211,) * 3
    seen = np.zeros(shape, bool)
    seen[tuple(np.random.default_rng(seed).integers(p, size=(2**18, 3)).T)] = True

    def memoriser(a, b, c):
        return np.eye(p, dtype=np.float32)[(a + b + c + ~seen[a, b, c]) % p]

    result = check(memoriser, p=p, op="a+b+c", limits={"accuracy.table": 0.9})["accuracy.table"]
    assert (result.status, result.evidence) == ("fail", "sampled")
    assert result.value == pytest.approx(seen.mean(), abs=0.005)
