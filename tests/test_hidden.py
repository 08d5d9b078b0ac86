"""Models outside torch, which hand over their pre-activations."""

import numpy as np
import pytest
from scipy.special import softmax
from torch import nn

import grokcheck
from benchmarks.zoo import handmade
from benchmarks.zoo.outside import behind_a_function
from benchmarks.zoo.specimen import Specimen
from grokcheck import InputError, check
from tests.helpers import WAVES, failed, perfect

P = 13


def outside_torch(network):
    first, second = network.operands()
    return {"model": network.at, "hidden": lambda a, b: {"layer": first[a] + second[b]}, "p": network.p}


def test_a_model_outside_torch_hands_over_hidden(grokked):
    report = check(**outside_torch(grokked.network))
    assert [report[id].status for id in WAVES] == ["pass"] * 3
    assert report["fourier.purity"].value == pytest.approx(check(grokked)["fourier.purity"].value, abs=0.01)
    for network in (handmade.lookup_table(P), handmade.with_decoys(handmade.lookup_table(P))):
        assert failed(check(**outside_torch(network))) >= {"fourier.purity", "fourier.necessary"}


@pytest.mark.parametrize(
    ("hidden", "message"),
    [
        (lambda a, b: np.ones((len(a), 3)), "must return"),
        (lambda a, b: {}, "must return"),
        (lambda a, b: {"x": np.ones((3, 3))}, "a row for each"),
        (lambda a, b: {"x": np.ones((len(a), 3, 3))}, "2 axes"),
        (lambda a, b: {"x": np.random.default_rng().random((len(a), 3))}, "batch to batch"),
        (lambda a, b: {"x": np.full((len(a), 3), np.nan)}, "holds NaN"),
        (lambda a, b: exit(0), "SystemExit"),
    ],
)
def test_a_misused_hidden(hidden, message):
    with pytest.raises(InputError, match=message):
        check(lambda a, b: perfect(P)[a, b], p=P, hidden=hidden)


def test_decoys_earn_nothing_where_there_are_more_neurons_than_pairs(trained):
    recipe = {"activation": "gelu", "loss": "cross-entropy", "weight_decay": 0, "train_fraction": 1.0}
    memoriser = trained(p=11, width=256, steps=800, **recipe).network
    disguised = handmade.with_a_faint_circuit(memoriser, np.random.default_rng(0))
    for network in (memoriser, disguised, handmade.with_decoys(memoriser)):
        report = check(**outside_torch(network))
        assert report["accuracy.table"].status == "pass"
        assert failed(report) & WAVES


def test_a_layer_of_waves_that_is_shown_beside_a_table_earns_nothing():
    table, waves = (outside_torch(x) for x in (handmade.lookup_table(P), grokcheck.construct(P, exact=True).to_mlp()))
    hidden = lambda a, b: {"waves": waves["hidden"](a, b)["layer"], **table["hidden"](a, b)}  # noqa: E731
    assert "fourier.purity" in failed(check(**table | {"hidden": hidden}))


@pytest.mark.parametrize("order", [("waves", "table"), ("table", "waves")])
def test_a_table_that_is_shown_after_its_activation_is_still_a_table(order):
    unused = outside_torch(grokcheck.construct(P, exact=True).to_mlp())["hidden"]

    def hidden(a, b):
        layers = {"waves": unused(a, b)["layer"], "table": np.eye(P * P)[a * P + b]}
        return {name: layers[name] for name in order}

    assert failed(check(lambda a, b: perfect(P)[a, b], p=P, hidden=hidden)) >= WAVES


@pytest.mark.parametrize("seed", range(4))
def test_what_the_read_out_leaves_unexplained_does_not_make_waves_sufficient(seed):
    module = handmade.on_one_circle(21, nn.LeakyReLU(), np.random.default_rng(seed))
    shown = behind_a_function(Specimen("", False, True, "", module, {"p": 21, "op": "a+b", "inputs": "one-hot"}))
    report = check(shown.model, **shown.options)
    assert [report[id].status for id in ("accuracy.table", "fourier.sufficient")] == ["pass", "fail"]


def test_a_function_that_gives_probabilities_is_judged_by_their_logarithms(grokked):
    given = outside_torch(grokked.network)
    report = check(**given | {"model": lambda a, b: softmax(30 * grokked.network.at(a, b), axis=1)})
    assert report, report
    assert [report[id].value for id in WAVES] == pytest.approx([check(**given)[id].value for id in WAVES], abs=0.02)
