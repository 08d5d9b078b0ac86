"""Held-out pairs earn the lower limits of the mechanism checks, but only where the model bears its split out."""

import numpy as np
import pytest

from benchmarks.zoo import handmade
from grokcheck import check
from grokcheck.algebra.task import Task
from grokcheck.views.unseen import Unseen
from tests.helpers import WAVES, failed, perfect

P = 23
RECIPE = {"width": 256, "activation": "relu", "loss": "cross-entropy", "weight_decay": 0, "steps": 2000}


def random_split(seed, share=0.8):
    return np.random.default_rng(seed).random((P, P)) < share


def unseen(margins, train, op="a+b"):
    subject = check(perfect(P, op) * margins[..., None], op=op, train=train).sources[""]
    return Unseen.of(subject.table, subject.split, subject.frame)


def test_a_sound_network_that_misses_the_usual_limit_passes_with_its_split(trained):
    run = trained(width=276, train_fraction=0.8, steps=1500, weight_decay=0)
    noise = {"embedding": np.random.default_rng(0).random((P, 8))}  # which closes the other grounds
    without = check(run.network, **noise)
    assert failed(without) == {"fourier.purity"}
    assert "give train=" in without["fourier.purity"].message
    report = check(run.network, train=run.train_pairs, **noise)
    assert report, report
    assert "so the lower limit applies" in report["fourier.purity"].message


@pytest.mark.parametrize("share", [0.3, 0.6, 0.8])
def test_a_memoriser_gains_nothing_from_a_split_that_it_did_not_keep_to(trained, share):
    report = check(trained(train_fraction=1.0, **RECIPE).network, train=random_split(1, share))
    assert "fourier.purity" in failed(report)
    assert "to rule out a leak" in report["fourier.purity"].message


def test_a_table_that_is_less_sure_of_held_out_pairs_still_fails():
    train, table = random_split(1), handmade.lookup_table(P)
    doubting = type(table)(table.w_in, table.w_out * np.where(train, 1, 0.5).ravel(), table.b_in, activation="relu")
    assert failed(check(doubting, train=train)) >= WAVES - {"fourier.necessary"}


@pytest.mark.parametrize("spread", [0, 0.1])
def test_the_lag_of_a_false_split_is_a_standard_normal(spread):
    margins = 1 + spread * np.random.default_rng(0).random((P, P))
    lags = [unseen(margins, random_split(seed + 1)).lag for seed in range(100)]
    assert abs(np.mean(lags)) < 0.35
    assert 0.75 < np.std(lags) < 1.25


@pytest.mark.parametrize("form", [lambda a, b: a, lambda a, b: b, lambda a, b: (a + b) % P, lambda a, b: (a - b) % P])
def test_margins_that_only_follow_the_pattern_of_a_split_do_not_lag(form):
    train = form(*np.indices((P, P))) > 4
    margins = np.where(train, 2, 1) + 0.1 * np.random.default_rng(0).random((P, P))
    assert abs(unseen(margins, train).lag) < 1e-6


@pytest.mark.parametrize(("op", "count"), [("a+b", 0), ("a-b", P * (P - 1) // 2)])
def test_a_pair_is_not_unseen_if_a_trained_twin_has_its_answer(op, count):
    train = np.tri(P, dtype=bool)
    assert unseen(np.where(train, 2.0, 1.0), train, op).count == count


def test_zeros_of_a_product_do_not_count_as_unseen():
    train = Task(P, "a*b").table != 0
    assert unseen(np.where(train, 2.0, 1.0), train, "a*b").count == 0
