"""Float32 and the Fourier bound save time, and never change what the float64 pass would say."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, event, given
from hypothesis import strategies as st

from grokcheck import MLP, certify, check, construct, strategies
from grokcheck.algebra.task import Task
from grokcheck.certificates.trained import trained_budget
from grokcheck.networks import quadratic, screening
from grokcheck.networks.screening import Screen, ScreenedTable
from grokcheck.support.backends import NUMPY
from grokcheck.views import logits, screened
from properties.referee import ACTIVATIONS, dense, exact_margins, fewer, precise_margins

ROUTES = ("float32", "bound")
SCALES = [0] * 12 + [3, -3, -6, -9, -12, -15, -20, -23, -40, -160]
OVERFLOWING = [6, 8, 9, 13, 19, 39, 160]


@contextlib.contextmanager
def forced(route):
    """Sends even small and hopeless networks down a route, in blocks of a few pairs. None is the float64 pass."""
    with (
        mock.patch.multiple(screening, LEAST_WORK=0 if route else np.inf, MOST_CLOSE=1, FAINTEST=0),
        mock.patch.multiple(screening, PILOT=2, LEAST_PAIRS=3, CPU_BLOCK=1),
        mock.patch.multiple(screened, BOUNDED_FROM=0 if route == "bound" else np.inf),
        mock.patch.multiple(screened, WIDTH_PER_PAIR=np.inf, LEAST_CLEARED=0),
        mock.patch.multiple(quadratic, TILE=2048, GRAM_ROWS=16),
    ):
        yield


@st.composite
def close_calls(draw, activations=("square", "square", *ACTIVATIONS), largest=13, extreme=True):
    """Networks that are nearly right, with margins that float32 cannot tell from zero or from each other."""
    p, rng = draw(st.integers(3, largest)), np.random.default_rng(draw(strategies.seeds()))
    activation = draw(st.sampled_from(activations))
    start = construct(p, exact=True) if draw(st.booleans()) else construct(p, 8 * p, seed=int(rng.integers(99)))
    weights = [x.copy() for x in start.to_mlp().weights.values()]
    noise = draw(st.sampled_from([0, 1e-9, 1e-7, 1e-3, 0.03, 0.1, 1]))
    w_in, w_out, b_in, b_out = (x + noise * (x.std() or 0.1) * rng.standard_normal(x.shape) for x in weights)
    twist = draw(st.sampled_from(["none", "near tie", "near tie", "twin class", "offset", "cancel", "extra class"]))
    if twist == "near tie":  # lifts one wrong class until it just beats, or just fails to beat, one right one
        table, c = dense(MLP(w_in, w_out, b_in, b_out, activation=activation)), rng.integers(p)
        labels = Task(p).table
        leads = np.take_along_axis(table, labels[..., None], 2)[..., 0] - table[..., c]
        b_out[c] += leads[labels != c].min() + draw(st.sampled_from([-1, 1])) * 10.0 ** draw(st.integers(-11, -5))
    elif twist == "twin class":
        w_out[1], b_out[1] = w_out[0] * (1 + draw(st.sampled_from([0, 1e-9]))), b_out[0]
    elif twist == "offset":
        w_out += 10.0 ** draw(st.integers(0, 8))
    elif twist == "cancel":
        big = 10.0 ** draw(st.integers(0, 8)) * rng.standard_normal(p)
        w_in, w_out, b_in = np.vstack([w_in[0], w_in, w_in[0]]), np.c_[big, w_out, -big], np.r_[0, b_in, 0]
    elif twist == "extra class":
        w_out, b_out = np.vstack([w_out, w_out[0]]), np.r_[b_out, b_out[0] - 1e-8]
    if extreme and draw(st.integers(0, 9)) == 0:
        array = draw(st.sampled_from([w_in, w_out, b_in, b_out]))
        array.flat[rng.integers(array.size)] = draw(st.sampled_from([np.nan, np.inf, -np.inf, 1e39, 1e-46]))
    inner, outer = (10.0 ** draw(st.sampled_from(SCALES + OVERFLOWING * extreme)) for _ in range(2))
    with np.errstate(all="ignore"):
        b_out = np.nan_to_num(b_out * outer * inner ** (1 + (activation == "square" and inner < 1e99)), nan=np.nan)
        return MLP(w_in * inner, w_out * outer, b_in * inner, b_out, activation=activation, p=p)


def subject_of(network, route, **options):
    with forced(route):
        report = check(network, select=["accuracy", "certificate"], **options)
    return report, report.sources[""]


@fewer(3)
@given(close_calls(), st.sampled_from(ROUTES), st.sampled_from([{}, {}, {"op": "a-b"}, {"domain": "nonzero"}]))
def test_every_route_gives_the_plain_verdict(network, route, task):
    report, subject = subject_of(network, route, **task)
    table, counted = subject.table, subject.table.counted
    event(type(table).__name__)
    with np.errstate(all="ignore"):
        plain, hot = dense(network), np.arange(network.classes) == table.labels[..., None]
        margins = np.where(hot, plain, 0).sum(axis=2) - np.where(hot, -np.inf, plain).max(axis=2)
        slack = network.rounding() / 2  # by which two float64 passes may differ
        clear = counted & ~(np.abs(margins - network.rounding()) <= slack)
    assert np.array_equal(table.correct[clear], (margins > network.rounding())[clear])
    assert report["accuracy.table"].value == table.correct.sum() / counted.sum()
    if not np.isfinite(slack):
        assert not report.passed
        return
    pair, smallest = table.worst(counted)
    assert report["accuracy.margin"].value == smallest == pytest.approx(margins[counted].min(), abs=slack, rel=0)
    assert margins[pair] == pytest.approx(smallest, abs=slack, rel=0)
    some = counted & (np.indices(counted.shape).sum(axis=0) % 3 == 0)
    assert table.worst(some)[1] == pytest.approx(margins[some].min(), abs=slack, rel=0)
    answered = np.take_along_axis(plain, table.answers[..., None], 2)[..., 0]
    assert (answered >= plain.max(axis=2) - 3 * network.rounding())[counted].all()
    np.testing.assert_allclose(table.margin[counted], margins[counted], atol=slack, rtol=0)


@given(close_calls(extreme=False), st.sampled_from(ROUTES))
def test_each_interval_holds_its_margin(network, route):
    """Also those of the pairs that decided nothing."""
    table = subject_of(network, route, metrics=False)[1].table
    assume(isinstance(table, ScreenedTable))
    low, high = table._screen.low.copy(), table._screen.high.copy()
    margins, slack = subject_of(network, None, metrics=False)[1].table.margin.ravel(), network.rounding() / 2
    assert (low - slack <= margins).all()
    assert (margins <= high + slack).all()


@fewer(0.4)
@given(close_calls(largest=4, extreme=False))
def test_the_float32_error_is_within_its_bound_in_exact_arithmetic(network):
    with forced("float32"):
        screen = Screen.of(network, Task(network.p))
    assume(screen is not None)
    places = np.arange(network.p**2)
    rough, hot = screen.rough.at(places), np.arange(network.classes) == screen.targets
    assert rough.dtype == np.float32
    found = rough[hot].astype(float) - np.where(hot, -np.inf, rough).max(axis=1)
    true = (exact_margins if network.activation == "square" else precise_margins)(network)
    assert np.abs(found - [float(x) for x in true.values()]).max() <= screen.error / 2


@given(close_calls())
def test_a_search_proves_and_refutes_as_float64_does(network):
    with forced("float32"):
        quick = certify(network, method="exhaustive")
    with forced(None):
        plain = certify(network, method="exhaustive")
    assert quick.margin == pytest.approx(plain.margin, abs=network.rounding() / 2 if plain.margin > -np.inf else 0)
    assume(not abs(abs(plain.budget.get("smallest margin", 0)) - network.rounding()) <= network.rounding() / 2)
    assert quick.status == plain.status


@pytest.mark.parametrize("route", ROUTES)
@fewer(0.3)
@given(p=st.integers(5, 16), seed=strategies.seeds(), op=st.sampled_from(["a+b", "a-b", "b-a+1"]))
def test_the_metrics_are_those_of_the_plain_pass(route, p, seed, op):
    rng = np.random.default_rng(seed)
    network = MLP(*map(rng.standard_normal, [(600, 2 * p), (p, 600), 600, p]), activation="square")
    with mock.patch.object(logits, "KEPT", 2 * p**3 // 3):
        ours, theirs = (subject_of(network, x, op=op)[1] for x in (route, None))
    assert (type(ours.table), type(theirs.table)) == (ScreenedTable, screening.Table)
    exact = {"atol": (1e-12 if route == "bound" else 1e-5) * np.abs(dense(network)).max(), "rtol": 0}
    np.testing.assert_allclose(ours.table.right, theirs.table.right, **exact)
    np.testing.assert_allclose(ours.logits.by_answer, theirs.logits.by_answer, **exact)
    assert ours.logits.power == pytest.approx(theirs.logits.power, rel=1e-11 if route == "bound" else 1e-5)
    assert np.array_equal(ours.logits.kept_inputs, theirs.logits.kept_inputs)
    assert np.array_equal(ours.logits.kept_answers, theirs.logits.kept_answers)
    np.testing.assert_allclose(ours.logits.kept, theirs.logits.kept, atol=1e-5 * np.abs(dense(network)).max())


@given(
    strategies.moduli(max_value=9),
    strategies.seeds(),
    st.integers(1, 3),
    st.lists(st.booleans(), min_size=3, max_size=3),
)
def test_no_wrong_logit_is_above_its_ceiling(p, seed, width, impure):
    """With so few neurons, and residuals in only some layers, each term of the bound has to do its own part."""
    rng, waves = np.random.default_rng(seed), construct(p, width, seed=seed).to_mlp()
    layers = (*np.hsplit(waves.w_in, 2), waves.w_out)
    first, second, w_out = (x + noisy * rng.standard_normal(x.shape) for x, noisy in zip(layers, impure, strict=True))
    network = MLP(np.hstack([first, second]), w_out - w_out.mean(axis=0), activation="square")
    bound = trained_budget(network, Task(p), NUMPY)
    wrong = np.where(np.arange(p) == Task(p).table[..., None], -np.inf, dense(network)).max(axis=2)
    assert (wrong <= bound.ceilings + bound.costs["rounding"]).all()
