"""A comparison keeps its promises: few false alarms, intervals that cover, and no lead from how runs were watched."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.comparison import DESIGNS, rates
from grokcheck.statistics import leads
from grokcheck.statistics.times import Time, median, share_finished

TRIALS = 200


def samples(most=6, top=6):
    return st.lists(st.integers(1, top), min_size=1, max_size=most)


def seen(values, budget=math.inf):
    return [Time(x - 1.0, float(x)) if x <= budget else Time(float(budget)) for x in values]


@pytest.mark.parametrize("design", [x for x in DESIGNS if x.seeds < 20], ids=lambda design: design.name)
def test_errors_are_no_more_frequent_than_stated(design):
    """A true rate at the stated one would fail a bound less than once in 10,000 seeds."""
    named, any_two, _, *rest = rates(design, TRIALS)
    for rate, stated in zip([named, any_two, *rest[:2]], [0.05, 0.05, *rest[2:]], strict=True):
        assert round(rate * TRIALS) <= stats.binom.isf(1e-4, TRIALS, stated)


def test_a_real_lead_is_usually_found():
    assert rates(next(x for x in DESIGNS if x.seeds == 20), 40)[2] > 0.8


@given(samples(), samples(), st.integers(1, 7))
def test_the_p_value_counts_every_relabelling(own, rival, budget):
    ranks = stats.rankdata(np.minimum(own + rival, budget + 1))
    sums = [sum(chosen) for chosen in itertools.combinations(ranks, len(own))]
    found = leads.lead_p(seen(own, budget), seen(rival, budget), paired=False, same_steps=True)
    assert found == pytest.approx(np.mean(sums <= ranks[: len(own)].sum()))


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=15), st.integers(1, 7))
def test_pairs_get_the_sign_test(pairs, budget):
    own, rival = np.minimum(pairs, budget + 1).T
    wins, decided = int(sum(own < rival)), int(sum(own != rival))
    found = leads.lead_p(seen(own, budget), seen(rival, budget), paired=True, same_steps=True)
    assert found == pytest.approx(stats.binom.sf(wins - 1, decided, 0.5))


@given(samples(8, 1000), samples(8, 1000), st.integers(1, 300), st.integers(1, 300))
def test_a_coarser_log_never_strengthens_a_lead(own, rival, one, other):
    def p(*intervals):
        times = (
            [Time((x - 1) // every * every, -(-x // every) * every) for x in values]
            for values, every in zip((own, rival), intervals, strict=True)
        )
        return leads.lead_p(*times, paired=False, same_steps=False)

    assert p(one, other) >= p(1, 1) - 1e-12


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=12))
def test_the_curve_is_kaplan_and_meiers(runs):
    steps, shares = share_finished([Time(x - 1, x) if done else Time(x) for x, done in runs])
    values, done = map(np.array, zip(*runs, strict=True))
    assert shares == pytest.approx(stats.ecdf(stats.CensoredData.right_censored(values, ~done)).cdf.evaluate(steps))


@given(samples(30, 1000))
def test_the_median_of_finished_runs_is_the_usual_one(values):
    assert median(seen(values)).value == np.median(values)


def test_shuffles_agree_with_scipy_beyond_the_exact_range():
    values = np.random.default_rng(0).permutation(130) + 1
    own, rival = values[:60] * 2, values[60:] * 2 + 21
    expected = stats.mannwhitneyu(own, rival, alternative="less", method="exact").pvalue
    assert leads.lead_p(seen(own), seen(rival), paired=False, same_steps=True) == pytest.approx(expected, abs=0.012)


def test_holm():
    assert leads.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
