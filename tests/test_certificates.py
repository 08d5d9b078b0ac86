import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from benchmarks.two_layer import noisy_network
from benchmarks.zoo import handmade as zoo
from grokcheck import MLP, InputError, certify, check, construct, expected_mse
from grokcheck.algebra.task import Task
from grokcheck.certificates import certificate
from grokcheck.certificates.budget import Budget
from grokcheck.certificates.trained import tables as neuron_tables
from grokcheck.networks.activations import ACTIVATIONS
from grokcheck.networks.construction import failure_probability
from grokcheck.networks.evaluation import Tally, evaluate
from grokcheck.support.backends import NUMPY
from tests.helpers import perfect


def test_the_fourier_route_never_enumerates(monkeypatch, grokked, memoriser):
    monkeypatch.setattr(certificate, "search", None)
    for network in (grokked, construct(97, 4000)):
        found = certify(network)
        assert (found.status, found.method, found.witness) == ("proved", "fourier", None)
        signal, *costs = found.budget.values()
        assert found.margin == signal - sum(costs)
        assert 0.9 < signal <= 1
        assert min(costs) > 0
    assert list(certify(grokked).budget) == ["signal", "interference", "residual", "rounding"]
    assert certify(memoriser, method="fourier").status == "undecided"
    assert not certify(construct(5003, 10))


def test_the_bounds_are_tight(trained):
    for network in (trained(steps=2000), construct(97, 4000)):
        assert certify(network).margin > 0.7 * certify(network, method="exhaustive").margin


def test_auto_falls_back_to_a_proof_or_a_witness(grokked):
    rng = np.random.default_rng(0)
    found = certify(zoo.random_features(7, rng))
    assert (found.status, found.method, found.margin) == ("proved", "exhaustive", pytest.approx(1))
    spoilt = zoo.one_wrong_pair(grokked.network, rng)
    found = certify(spoilt)
    assert found.status == "refuted"
    assert spoilt.logits()[found.witness].argmax() != sum(found.witness) % 23


@pytest.mark.parametrize(
    ("bias", "status"),
    [(1e-9, "refuted"), (1e-15, "undecided"), (0, "undecided"), (-1e-15, "undecided"), (-1e-9, "proved")],
)
def test_a_margin_within_rounding_is_undecided(bias, status):
    # (a - b)^2 is the logit of class 1, and class 0 has only its bias.
    network = MLP([[0, 1, 0, -1]], [[0], [1]], None, [-bias, 0], activation="square")
    assert certify(network).status == status
    expected = {"proved": "pass", "refuted": "fail"}.get(status, status)
    assert check(network)["certificate.margin"].status == expected
    assert check(network, select=["accuracy.margin"]).passed == check(network).passed == (status == "proved")


def test_a_pass_by_rounding_error_alone_is_no_pass():
    """In float64, 1e16 + 1 - 1e16 loses the neuron that makes class 1 win everywhere."""
    network = MLP(
        [[0, 1, 0, -1], *[[1, 1, 0, 0]] * 3], [[0, 0, 0, 0], [1, 1e16, 1, -1e16]], None, [0.5, 0], activation="square"
    )
    assert certify(network).status != "proved"
    assert not check(network)


def test_damaged_and_overflowing_weights(grokked):
    w_in, w_out = grokked.network.w_in, grokked.network.w_out
    damaged, huge = (certify(MLP(w_in * x, w_out, activation="square")) for x in (np.nan, 1e200))
    assert (damaged.status, huge.status, huge.margin) == ("refuted", "undecided", -np.inf)
    for scale in (1e-30, 1e30):
        found = certify(MLP(w_in * scale, w_out * scale, activation="square"), method="fourier")
        assert found.margin == pytest.approx(certify(grokked).margin * scale**3, rel=1e-6, abs=0)


def test_other_tasks_and_extra_classes(trained, grokked):
    assert certify(trained(op="a-b", steps=1500), method="fourier").status == "proved"
    product = trained(op="a*b", steps=1500)
    assert (certify(product, method="fourier").status, certify(product).status) == ("undecided", "proved")
    assert certify(grokked, op="a-b").status == certify(construct(7, 700), op="a-b").status == "refuted"
    w_out = np.vstack([grokked.network.w_out, np.ones(128)])
    assert certify(MLP(grokked.network.w_in, w_out, activation="square", p=23)).status == "refuted"


def test_a_printed_bound_is_rounded_down():
    for bound in (1.44599, 0.99999, -1.00001, 1e-7):
        assert bound - 1e-3 * abs(bound) <= Fraction(certificate.rounded_down(bound)) <= bound


@pytest.mark.parametrize("job", [lambda x: certify(x, method="exhaustive"), check], ids=["search", "check"])
def test_no_p_cubed_table_is_held(job):
    network = noisy_network(401, 16)
    tracemalloc.start()
    job(network)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 401**3 / 5


def test_the_tail_bound():
    assert failure_probability(23, 10) == failure_probability(23, 128) == 1
    assert failure_probability(7, 1400) == pytest.approx(294 * np.exp(-1400 / (2 * (17 + 14 / 3))), rel=1e-9, abs=0)
    assert failure_probability(7, 1403) > failure_probability(7, 1400)


@pytest.mark.parametrize(
    "call",
    [
        lambda: certify(perfect(5)),
        lambda: certify(construct(5, 5), method="fast"),
        lambda: certify(construct(5003, 5), method="exhaustive"),
        lambda: construct(1, 5),
        lambda: construct(5, 0),
        lambda: construct(2, 5, frequencies="half"),
        lambda: construct(5, 2, frequencies=[1]),
        lambda: construct(5, 1, frequencies=[1.5]),
        lambda: construct(5, 1, phases=[[np.nan], [0]]),
        lambda: construct(1009, 5).logits(),
        lambda: construct(10**6, 10**3).to_mlp(),
        lambda: expected_mse(5, 5, frequencies="all"),
        lambda: MLP(np.ones((3, 9)), np.ones((5, 3)), activation="square"),
        lambda: MLP(np.ones((3, 10)), np.ones((5, 3)), np.ones(4), activation="square"),
        lambda: MLP(np.ones((3, 10)), np.ones((5, 3)), activation="cube"),
    ],
)
def test_misuse(call):
    with pytest.raises(InputError):
        call()


def test_neurons_taken_in_groups_give_the_same_bound(monkeypatch, grokked):
    whole = certify(grokked).budget
    monkeypatch.setattr("grokcheck.certificates.trained.NEURONS_AT_ONCE", 50)
    assert certify(grokked).budget == pytest.approx(whole)


def test_no_bound_is_not_an_infinite_margin(trained):
    for network, op in ((trained(op="a*b", steps=1500), "a*b"), (construct(7, 700), "a-b")):
        assert certify(network, op=op, method="fourier").margin == -np.inf
    assert not check(construct(7, 700), op="a-b", select=["certificate"])


@pytest.mark.parametrize(("method", "factor", "extra"), [("fourier", 1024, 256), ("exhaustive", 4, 16)])
def test_the_rounding_terms_are_those_that_the_docs_argue_for(method, factor, extra):
    network = MLP([[1, -2, 3, 0]], [[4], [-5]], [-1], [7, 0], activation="square")
    expected = factor * (1 + extra) * 2.0**-53 * ((2 + 3 + 1) ** 2 * 5 + 7)
    assert certify(network, method=method).budget["rounding"] == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("method", ["fourier", "exhaustive"])
def test_a_margin_of_exactly_zero_proves_nothing(monkeypatch, grokked, method):
    monkeypatch.setattr(Budget, "margin", 0.0)
    assert certify(grokked, method=method).status == "undecided"
    assert check(grokked)["certificate.margin"].status == "undecided"


def test_the_bound_ignores_what_all_classes_share(grokked):
    shifted = MLP(grokked.network.w_in, grokked.network.w_out + 3, activation="square")
    assert certify(shifted, method="fourier").margin == pytest.approx(certify(grokked).margin, abs=1e-5)


def test_the_slack_is_the_products_of_the_residuals():
    x = 2 * np.pi * np.arange(7)[:, None] / 7
    ra, rb, ru = 0.1 * np.cos(2 * x), 0.2 * np.sin(3 * x), 0.3 * np.cos(3 * x)
    u = 4 * np.cos(x) + ru
    tables = neuron_tables(2 * np.cos(x) + ra, 3 * np.sin(x) + rb, u, on=NUMPY)
    for name, size, first, second in (("a", 3, ra, ru), ("b", 2, rb, ru), ("ab", np.ptp(u), ra, rb)):
        np.testing.assert_allclose(tables[f"slack {name}"], 2 * size * np.abs(first * second.T), atol=1e-12)


def test_pure_waves_have_no_residual_and_the_analytic_bound_is_its_definition():
    network = construct(23, 460, frequencies="half")
    assert certify(network.to_mlp(), method="fourier").budget["residual"] == pytest.approx(0, abs=1e-12)
    t, x = dict(network.tables), np.arange(23)
    del t[1, 1, -1]
    together = [t[0, 0, 1] + t[1, 1, 1][2 * x % 23], t[2, 0, -1] + t[0, 2, -1][-x]]
    apart = [t[form] for form in ((1, -1, 1), (1, -1, -1), (2, 0, 1), (0, 2, 1))]
    interference = sum(map(max, t.values())) - sum(map(min, together + apart))
    assert certify(network, method="fourier").budget["interference"] == pytest.approx(interference)


@pytest.mark.parametrize("activation", sorted(set(ACTIVATIONS) - {"square"}))
def test_the_fourier_bound_refuses_other_activations(grokked, activation):
    network = MLP(grokked.network.w_in, grokked.network.w_out, activation=activation)
    found = certificate.by_fourier(network, Task(23), NUMPY)
    assert (found.status, found.margin, activation in found.reason) == ("undecided", -np.inf, True)
    assert certify(network).method == "exhaustive"


def test_no_bound_speaks_of_another_modulus(grokked):
    for network in (grokked.network, construct(23, 4600)):
        for task in (Task(7), Task(29)):
            assert certificate.by_fourier(network, task, NUMPY).margin == -np.inf
        with pytest.raises(InputError, match="p = 7"):
            certificate.by_search(network, evaluate(construct(7, 700).blocks(), Task(7), rounding=0))


def test_the_search_refuses_another_networks_table(grokked, memoriser):
    with pytest.raises(InputError, match="this network"):
        certificate.by_search(memoriser.network, evaluate(grokked.network.blocks(), Task(23), rounding=0))


def test_the_search_takes_its_rounding_term_from_the_network():
    network = MLP([[0, 1, 0, -1]], [[0], [1]], None, [1e-15, 0], activation="square")
    assert certificate.by_search(network, evaluate(network.blocks(), Task(2), rounding=0)).status == "undecided"


def test_a_margin_does_not_depend_on_the_order_of_its_costs():
    for costs in ({"x": 4.0, "y": 0.5}, {"y": 0.5, "x": 4.0}):
        assert Budget(costs=costs, lead=1.0, source="signal").margin == -3.5


def test_the_search_takes_any_table_and_domain():
    rng = np.random.default_rng(0)
    network = MLP(rng.standard_normal((9, 10)), rng.standard_normal((5, 9)), activation="gelu")
    table = network.logits().argmax(axis=2)
    assert certify(network, op=table).status == "proved"
    table[0, 3] = (table[0, 3] + 1) % 5
    assert (certify(network, op=table).witness, certify(network, op=table, domain="nonzero").status) == (
        (0, 3),
        "proved",
    )


def test_a_table_that_is_nearly_addition_is_not_proved(grokked):
    table = Task(23).table.copy()
    assert certify(grokked, op=table, method="fourier").status == "proved"
    table[22, 21] = 5
    for network in (grokked, construct(23, exact=True)):
        assert (certify(network, op=table).witness, certify(network, op=table, method="fourier").margin) == (
            (22, 21),
            -np.inf,
        )


def test_more_operands():
    network = construct(5, exact=True, operands=3)
    for form in (network, network.to_mlp()):
        assert certify(form).margin == pytest.approx(1)
        assert (certify(form, method="fourier").status, certify(form, op="a+b-c").status) == ("undecided", "refuted")
    for given, op in ((network, "a+b"), (construct(5, 5), "a+b+c")):
        with pytest.raises(InputError, match="operands"):
            certify(given, op=op)


def test_a_sample_of_inputs_proves_nothing():
    network, listed = construct(5, exact=True), np.array([[1, 2]])
    tally = Tally(Task(5), listed=listed)
    tally.add(slice(0, 1), network(*listed.T))
    with pytest.raises(InputError, match="only some"):
        certificate.by_search(network, tally.table(network.rounding()))
