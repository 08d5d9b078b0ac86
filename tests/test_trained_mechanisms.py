"""The mechanism's limits pass trained models that generalise, and fail those that do not."""

import numpy as np
import pytest
import torch

from benchmarks.zoo import deep, handmade
from benchmarks.zoo.outside import behind_a_function
from benchmarks.zoo.specimen import Specimen
from grokcheck import check, construct
from grokcheck.checks import standards
from tests.helpers import WAVES, Function, circles, failed


@pytest.mark.parametrize(
    "recipe",
    [{"activation": "relu", "steps": 100}, {"activation": "relu", "steps": 2000}, {"activation": "gelu", "steps": 800}],
)
def test_a_recipe_that_does_not_generalise_fails_on_the_whole_table(trained, recipe):
    recipe = recipe | {"width": 256, "loss": "cross-entropy", "weight_decay": 0}
    assert trained(train_fraction=0.9, **recipe).final["test_acc"] < 0.5
    network = trained(train_fraction=1.0, **recipe).network
    for model in (
        network,
        handmade.with_decoys(network),
        handmade.with_a_faint_circuit(network, np.random.default_rng(0)),
    ):
        report = check(model, metrics=False)
        assert "fourier.purity" in failed(report)
        assert "accuracy.table" not in failed(report)


@pytest.mark.parametrize("recipe", [{"weight_decay": 0}, {"optimizer": "sgd"}])
def test_a_network_that_groks_without_weight_decay_passes_by_its_purest_neurons(trained, recipe):
    report = check(trained(width=276, train_fraction=0.88, steps=1500, **recipe).network)
    assert report, report
    assert "its purest neurons alone" in report["fourier.purity"].message


@pytest.mark.parametrize(("fraction", "decay", "passes"), [(0.8, 2.0, True), (1.0, 0.0, False)])
def test_a_deep_network_passes_if_it_grokked(fraction, decay, passes):
    plan = deep.Plan("deep MLP", 23, "a+b", 2, "relu", False, fraction, 1e-2 if passes else 3e-3, decay, 1000, 1.5, 0)
    module, found = plan.build(), deep.train(plan)
    module.load_state_dict(found["state"])
    assert found["right"]
    assert check(module, p=23, inputs="a b").passed == passes


MEMORISERS = {
    "in its attention": (deep.Plan("transformer", 19, "a+b", 2, "gelu", False, 1.0, 3e-3, 0.1, 0, 0, 100_292), 250),
    "with fairly pure neurons": (deep.Plan("transformer", 31, "a-b", 1, "leaky", True, 1.0, 5e-3, 0, 0, 0, 22017), 150),
    "from waves": (deep.Plan("wave-fed transformer", 23, "a-b", 2, "gelu", False, 1.0, 3e-3, 0, 0, 0, 23034), 200),
    "with weight decay": (deep.Plan("transformer", 17, "a-b", 2, "relu", False, 1.0, 1e-2, 0.5, 0, 0, 600_076), 200),
    "a teacher's waves": (
        deep.Plan("distilled fused transformer", 19, "a-b", 1, "relu", False, 1.0, 0.003, 0.1, 0, 0, 700_040),
        525,
    ),
    "in its normalisation": (
        deep.Plan("wave-fed fused transformer", 19, "a-b", 1, "gelu", False, 1.0, 5e-3, 0, 0, 0, 223047),
        375,
    ),
}


@pytest.mark.parametrize("name", MEMORISERS)
def test_a_transformer_that_memorises_fails(name):
    """Each meets the limits that neurons alone are held to, or nearly."""
    plan, steps = MEMORISERS[name]
    run = deep.Training(plan, 1.0)
    run.advance(steps)
    specimen = Specimen("", False, True, name, run.model, {"p": plan.p, "op": plan.op, "inputs": "a b"})
    for form in (specimen, behind_a_function(specimen)):
        assert failed(check(form.model, metrics=False, **form.options)) & WAVES


def two_frequencies_a_neuron(attention, noise=0.0):
    """Each neuron also takes in a second frequency, which cancels with that of two others, so the logits are clean."""
    p, keys, rng = 23, np.array([1, 3, 4, 8, 10]), np.random.default_rng(0)
    own, other = np.eye(10)[np.r_[0:10]], 0.7 * np.eye(10)[np.r_[1:5, 0, 6:10, 5]]
    cosines, sines = own[:5], own[5:]
    units = np.vstack([cosines, sines, (cosines + sines) / 2**0.5, (cosines - sines) / 2**0.5])
    out = np.vstack([cosines, -cosines, sines, -sines]) @ circles(p, keys).T
    extra = np.vstack([other[:5], other[:5], other[5:], other[5:]])
    table = np.hstack([circles(p, keys), noise * rng.standard_normal((p, 10))])

    def forward(m, x):
        rows = m.table[x]
        weights = (0.02 * rows[..., 0]).softmax(1) if attention else torch.full(x.shape, 0.5)
        each_alone = ((rows[..., :10] @ m.w.T / 2).square() @ m.u).sum(1)
        return ((weights[..., None] * rows).sum(1)[:, :10] @ m.w.T).square() @ m.u - each_alone

    return Function(forward, table=table, w=np.vstack([units + extra, units - extra]), u=np.vstack([out, out]))


@pytest.mark.parametrize("attention", [True, False])
def test_impure_neurons_pass_only_between_waves(attention):
    report = check(two_frequencies_a_neuron(attention), p=23, inputs="a b")
    assert report["accuracy.table"].status == "pass"
    assert (report["fourier.purity"].status, report["fourier.purity"].value) == ("pass", pytest.approx(0.7, abs=0.05))
    assert "so the lower limit applies" in report["fourier.purity"].message
    noisy = two_frequencies_a_neuron(attention, noise=1.5 if attention else 0.9)
    assert "fourier.purity" in failed(check(noisy, p=23, inputs="a b"))


def test_a_limit_that_the_user_gives_is_never_lowered():
    report = check(two_frequencies_a_neuron(attention=True), p=23, inputs="a b", limits={"fourier.purity": 0.8})
    assert (report["fourier.purity"].status, report["fourier.purity"].limit) == ("fail", 0.8)


def test_attention_that_multiplies_waves_is_judged_by_its_inputs():
    def forward(m, x):
        u, v = (m.table[x[:, i]].unflatten(1, (2, -1)).transpose(1, 2) for i in (0, 1))
        outer = u[..., :, None] @ v[..., None, :]
        return torch.cat([outer[..., 0, 0] - outer[..., 1, 1], outer[..., 0, 1] + outer[..., 1, 0]], 1) @ m.table.T

    report = check(Function(forward, table=circles(23)), p=23, inputs="a b")
    assert report, report
    assert report["fourier.purity"].message.startswith("share of the key components 1.000 in matmul")


def test_a_module_and_its_weights_get_one_verdict(trained):
    network = trained(activation="relu", loss="cross-entropy", steps=1500).network
    module = Function(lambda m, x: (x @ m.w.T).relu() @ m.u.T, w=network.w_in, u=network.w_out)
    ours, theirs = check(network), check(module, p=23, inputs="one-hot")
    assert [theirs[id].value for id in sorted(WAVES)] == pytest.approx(
        [ours[id].value for id in sorted(WAVES)], abs=1e-4
    )


def test_a_bump_is_what_a_table_adds_to_the_right_logit():
    p, keys = 23, [1, 3, 4]
    waves = circles(p, keys) @ circles(p, keys).T
    for bump in (0.0, 2.5):
        logits = (waves + bump * np.eye(p))[np.add.outer(np.arange(p), np.arange(p)) % p]
        assert check(logits).sources[""].logits.bump == pytest.approx(bump, abs=1e-6)


def test_a_transformer_that_hands_over_hidden_can_earn_the_lower_limits():
    plan = deep.Plan("transformer", 29, "a+b", 1, "gelu", True, 0.88, 0.01, 1.0, 0, 0, 300_198)
    run = deep.Training(plan, plan.fraction)
    run.advance(75)
    form = behind_a_function(Specimen("", True, True, "", run.model, {"p": plan.p, "op": plan.op, "inputs": "a b"}))
    report = check(form.model, **form.options)
    assert not failed(report) & WAVES
    assert "the lower limit applies (it takes 0.27)" in report["fourier.purity"].message


@pytest.mark.parametrize(
    "plan",
    [
        deep.Plan("deep MLP", 23, "a+b", 3, "gelu", False, 0.85, 5e-3, 1.0, 1000, 0, 0),
        deep.Plan("transformer", 31, "a+b", 1, "gelu", True, 0.85, 5e-3, 1.0, 1000, 0, 990_014),
    ],
)
def test_a_later_layer_may_sharpen_a_few_waves_into_a_peak(plan):
    run = deep.Training(plan, plan.fraction)
    run.loss, run.targets = torch.nn.functional.mse_loss, 5 * torch.eye(plan.p)[run.labels]
    while run.steps < plan.patience and run.accuracy() < 1:
        run.advance(50)
    run.advance(200)
    report = check(run.model, p=plan.p, inputs="a b")
    assert report, report
    assert len(report.metrics["key_frequencies"]) == plan.p // 2


def test_a_circuit_of_pure_neurons_behind_an_embedding_earns_no_lower_limit(trained):
    network = trained(width=276, train_fraction=0.88, steps=1500, weight_decay=0).network
    assert check(network)
    assert failed(check(network, embedding=np.random.default_rng(0).random((23, 8)))) == {"fourier.purity"}


@pytest.mark.parametrize("decay", [0.1, 0.2])
def test_a_small_table_that_was_fitted_pair_by_pair_takes_purer_neurons(trained, decay):
    recipe = {"p": 13, "width": 256, "activation": "gelu", "loss": "cross-entropy", "weight_decay": decay, "lr": 1e-2}
    assert trained(train_fraction=0.9, steps=600, **recipe).final["test_acc"] < 0.5
    report = check(trained(train_fraction=1.0, steps=600, **recipe).network)
    assert failed(report) == {"fourier.purity"}
    assert "fitted pair by pair" in report["fourier.purity"].message


def test_waves_at_both_ends_do_not_excuse_a_fit_pair_by_pair():
    plan = deep.Plan("deep MLP", 17, "a+b", 2, "relu", False, 1.0, 0.01, 0.3, 0, 0, 920_012)
    run = deep.Training(plan, 1.0)
    run.advance(550)
    report = check(run.model, p=plan.p, op=plan.op, inputs="a b")
    assert failed(report) == {"fourier.purity"}
    subject = report.sources[""]
    with subject.model.in_use():
        assert standards.ends(subject.mechanism, subject).score > standards.ENDS_OTHERWISE


def test_one_wave_whose_neighbouring_answers_are_memorised_fails():
    plan = deep.Plan("deep MLP", 23, "a+b", 1, "relu", False, 1.0, 1e-2, 0.0, 0, 0, 0)
    on_a_split, on_all = runs = [deep.Training(plan, fraction) for fraction in (0.9, 1.0)]
    rng = np.random.default_rng(0)
    table = circles(23, [3]) @ rng.normal(0, 0.7, (2, 32)) + rng.normal(0, 0.3, (23, 32))
    for run in runs:
        run.model[0].weight.requires_grad_(False).copy_(torch.tensor(table))
        run.advance(400)
    assert on_a_split.accuracy(on_a_split.size) < 0.5
    report = check(on_all.model, p=23, inputs="a b")
    assert failed(report) == {"fourier.necessary"}
    assert report["fourier.necessary"].message.startswith("what the waves add")


def test_an_exact_fit_to_a_small_table_earns_nothing_by_its_purest_neurons(trained):
    recipe = {"p": 17, "width": 256, "weight_decay": 0.1, "steps": 300, "seed": 5}
    assert trained(train_fraction=0.9, **recipe).final["test_acc"] < 0.5
    report = check(trained(train_fraction=1.0, **recipe).network)
    assert failed(report) == {"fourier.purity"}
    assert report.sources[""].mechanism.pure_neurons_alone(standards.ALONE).accuracy > standards.ALONE


@pytest.mark.parametrize("after", [handmade.Sorted(), torch.nn.ReLU()])
def test_attention_does_not_excuse_a_table_fitted_to_wide_pure_neurons(after):
    rng = np.random.default_rng(0)
    model = torch.nn.Sequential(handmade.Attending(23, rng), handmade.on_few_circles(23, after, rng))
    report = check(model, p=23, inputs="one-hot")
    assert report.sources[""].model.attends
    assert failed(report) == {"fourier.necessary"}
    assert "hands on" in report["fourier.necessary"].message


def test_a_memoriser_fails_although_its_held_out_pairs_leaked_only_now_and_then():
    run = deep.Training(deep.Plan("deep MLP", 29, "a+b", 1, "gelu", False, 0.7, 3e-3, 0.05, 0, 0, 0), 0.7)
    size, everything = run.size, len(run.pairs)
    for _ in range(300):
        for run.size, steps in ((size, 4), (everything, 1)):
            run.advance(steps)
    report = check(run.model, p=29, inputs="a b", train=run.pairs[:size])
    assert report["accuracy.held-out"].status == "pass"
    assert "fourier.purity" in failed(report)


@pytest.mark.parametrize(
    ("mix", "attends"),
    [
        (lambda x, e: (e / e.sum(1, keepdim=True) * x).sum(1), True),
        (lambda x, e: (e * x).sum(1) / e.sum(1), True),
        (lambda x, e: (e[:, 0] * x[:, 0] + e[:, 1] * x[:, 1]) / (e[:, 0] + e[:, 1]), True),
        (lambda x, e: x.sum(1) / (1 + (-x.sum(1)).exp()), False),
        (lambda x, e: x.exp().sum(1), False),
    ],
)
def test_an_exponential_is_attention_only_if_it_weighs_other_features(mix, attends):
    def forward(m, tokens):
        x = m.table[tokens]
        shares = (mix(x, x[..., :1].exp()) @ m.w).relu().matmul(m.u).exp()
        return shares / shares.sum(1, keepdim=True)

    rng = np.random.default_rng(0)
    model = Function(forward, table=circles(23), w=rng.normal(0, 0.3, (6, 16)), u=rng.normal(0, 0.3, (16, 23)))
    assert check(model, p=23, inputs="a b").sources[""].model.attends == attends


def test_a_transformer_that_memorises_behind_fair_ends_is_too_impure_for_the_lower_limits():
    run = deep.Training(deep.Plan("transformer", 17, "a-b", 1, "bilinear", True, 1.0, 2e-3, 0, 0, 0, 1_022_017), 1.0)
    run.advance(250)
    report = check(run.model, p=17, op="a-b", inputs="a b")
    assert failed(report) == {"fourier.purity"}
    assert "and a lower limit takes 0.27" in report["fourier.purity"].message


@pytest.mark.parametrize("p", [21, 22, 25])
def test_a_table_of_keys_made_of_waves_fails_through_hidden(p):
    options = {"p": p, "op": "a+b", "inputs": "one-hot"}
    for seed in range(3):
        form = behind_a_function(
            Specimen("", False, True, "", handmade.Nearest(p, np.random.default_rng(seed)), options)
        )
        report = check(form.model, **form.options)
        assert "may be a look-up" in report["fourier.purity"].message


@pytest.mark.parametrize("factor", [1, 2, 3, 8])
def test_a_sound_layer_with_more_neurons_than_pairs_is_no_table_of_keys(factor):
    network = construct(11, factor * 11**2).to_mlp()
    form = behind_a_function(Specimen("", True, True, "", network, {"op": "a+b"}))
    assert not failed(check(form.model, **form.options)) & WAVES
