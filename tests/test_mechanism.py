"""The sites of any module are found, and only a model that computes with the task's waves passes."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import grokcheck
from benchmarks.zoo import handmade
from grokcheck import InputError, check
from grokcheck.algebra.task import Task
from tests.helpers import WAVES, Function, circles, failed, perfect, waves

P = 13


def sites(module, inputs="a b", kind="neurons"):
    found = check(module, p=P, inputs=inputs, select="accuracy", metrics=False).sources[""].model.sites
    return [(site.name, site.width) for site in found if site.kind == kind]


class Squared(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, slope):
        return 2 * ctx.saved_tensors[0] * slope


def in_place(z):
    z.relu_()
    return z


def flattened(z):
    return z.reshape(-1, 2).relu().reshape(z.shape)


# Each is even in part, so that it multiplies the waves of a and b.
ACTIVATIONS = {
    "leaky": F.leaky_relu,
    "softplus": lambda z: F.softplus(3 * z),
    "cosine": lambda z: -torch.cos(z),
    "where": lambda z: torch.where(z > 0, z, 0),
    "mask": lambda z: z * (z > 0),
    "clamp": lambda z: z.clamp(min=0),
    "written-out GELU": lambda z: 0.5 * z * (1 + torch.tanh(0.8 * (z + 0.044715 * z**3))),
    "written-out SiLU": lambda z: z * torch.sigmoid(z),
    "squared ReLU": lambda z: z.relu() ** 2,
    "two halves": lambda z: z.relu() + (-z).relu(),
    "GLU": lambda z: F.glu(torch.cat([z, z], 1)),
    "in place": in_place,
    "flattened": flattened,
    "own backward": Squared.apply,
    "then LayerNorm": lambda z: F.layer_norm(z.relu(), z.shape[1:]),
    "then written-out RMSNorm": lambda z: z.relu() * torch.rsqrt(z.relu().pow(2).mean(-1, keepdim=True) + 1e-6),
}


def analytic(activation, after=lambda logits: logits):
    network = grokcheck.construct(P, 200 * P, frequencies="half").to_mlp()
    return Function(lambda m, x: after(activation(x @ m.w.T) @ m.u.T), w=network.w_in, u=network.w_out)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_fourier_network_passes_however_its_activation_is_written(name):
    report = check(analytic(ACTIVATIONS[name]), p=P, inputs="one-hot", metrics=False)
    assert report, report
    assert report["fourier.purity"].value == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", sorted({*ACTIVATIONS} - {"cosine", "own backward", "two halves", "flattened"}))
def test_and_a_lookup_table_fails(name):
    table = handmade.lookup_table(P)
    module = Function(lambda m, x: ACTIVATIONS[name](8 * x @ m.w.T - 12) @ m.u.T, w=table.w_in, u=table.w_out)
    report = check(module, p=P, inputs="one-hot", metrics=False)
    assert failed(report) >= WAVES - {"fourier.sufficient"}
    assert report["accuracy.table"].status == "pass"


@pytest.mark.parametrize(
    "after",
    [
        lambda y: (40 * y).softmax(-1),
        lambda y: (40 * y).exp() / (40 * y).exp().sum(-1, keepdim=True),
        lambda y: (40 * y).log_softmax(-1).exp(),
        lambda y: y.log_softmax(-1),
        torch.tanh,
        torch.Tensor.detach,
    ],
)
def test_what_follows_the_logits_changes_nothing(after):
    report = check(analytic(torch.square, after), p=P, inputs="one-hot")
    assert report, report
    assert report["fourier.purity"].witness == "square"
    assert report.metrics["key_frequencies"] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradients_that_are_switched_off_do_not_let_decoys_count(mode):
    network = handmade.with_decoys(handmade.lookup_table(P), scale=100)
    module = Function(lambda m, x: (x @ m.w.T + m.b).relu() @ m.u.T, w=network.w_in, b=network.b_in, u=network.w_out)
    with mode():
        assert check(module, p=P, inputs="one-hot")["fourier.purity"].value < 0.3
    module.forward = torch.no_grad()(module.forward)
    assert check(module, p=P, inputs="one-hot")["fourier.purity"].value < 0.3


def test_sites_have_the_names_of_their_layers_and_only_the_positions_that_matter():
    blocks = [nn.TransformerEncoderLayer(16, 2, 24, activation=x, batch_first=True) for x in ("relu", "gelu")]
    module = nn.Sequential(nn.Embedding(P + 1, 16), *blocks, nn.Linear(16, P))
    assert sites(module, "a b p") == [("1 (relu)", 3 * 24), ("2 (gelu)", 24)]
    assert sites(module, "a b p", "mixing")[0] == ("1.self_attn (attention)", 2 * 16)


def test_a_layer_that_sees_one_operand_is_part_of_the_embedding():
    module = nn.Sequential(
        *(nn.Embedding(P, 8), nn.Linear(8, 8), nn.Tanh(), nn.Flatten(), nn.Linear(16, 9), nn.ReLU(), nn.Linear(9, P))
    )
    assert sites(module) == [("5 (relu)", 9)]


@pytest.mark.parametrize("way", ["neurons", "index", "softmax", "outer product"])
@pytest.mark.parametrize("op", ["a+b", "D7"])
def test_a_lookup_that_feeds_pure_waves_fails(way, op):
    report = check(handmade.feeding_waves(14, way, op), p=14, op=op, inputs="one-hot")
    assert report.sources[""].layers[-1].purity == pytest.approx(1)
    assert "fourier.purity" in failed(report)
    assert "accuracy.table" not in failed(report)


@pytest.mark.parametrize("fourier_first", [True, False])
def test_a_lookup_beside_a_faint_fourier_network_fails(fourier_first):
    report = check(handmade.Beside(P, fourier_first), p=P, inputs="one-hot")
    assert failed(report) == {"fourier.purity", "fourier.necessary"}


@pytest.mark.parametrize("way", ["neurons", "index", "softmax", "outer product"])
def test_a_table_that_cancels_a_layer_of_waves_fails(way):
    report = check(handmade.Cancelling(P, way, np.random.default_rng(0)), p=P, inputs="one-hot")
    assert report["accuracy.table"].status == "pass"
    assert failed(report) & WAVES


@pytest.mark.parametrize("p", [5, 13, 23])
def test_a_table_whose_keys_are_waves_fails(p):
    report = check(handmade.keyed_by_waves(p), p=p, inputs="one-hot")
    assert report["accuracy.table"].status == "pass"
    assert "fourier.purity" in failed(report)


@pytest.mark.parametrize(
    "read",
    [
        lambda m, a, b: m.rows[a, b],
        lambda m, a, b: F.embedding(a * P + b, m.rows.flatten(0, 1)),
        lambda m, a, b: torch.where((a < 5)[:, None], m.rows[a, b], m.w[a] + m.w[P + b]),
    ],
)
def test_a_table_of_pairs_fails_even_if_it_holds_a_fourier_networks_waves(read):
    network = grokcheck.construct(P, exact=True).to_mlp()
    first, second = network.operands()
    weights = {"rows": first[:, None] + second, "w": np.vstack([first, second]), "u": network.w_out}
    report = check(Function(lambda m, x: read(m, *x.T) ** 2 @ m.u.T, **weights), p=P, inputs="a b")
    assert failed(report) == WAVES
    assert "looks the operands up together" in report["fourier.purity"].message
    for honest in (lambda m, x: m.w[x[:, 0]] + m.w[P + x[:, 1]], lambda m, x: F.embedding_bag(shifted(x), m.w) * 2):
        assert check(Function(lambda m, x, f=honest: f(m, x) ** 2 @ m.u.T, **weights), p=P, inputs="a b").passed


def shifted(pairs):
    return pairs + torch.tensor([0, P])


@pytest.mark.parametrize("activation", [F.relu, F.leaky_relu])
def test_low_precision_does_not_hide_an_activation(activation):
    assert sites(analytic(activation).bfloat16(), "one-hot") == sites(analytic(activation), "one-hot") != []


@pytest.mark.parametrize("activation", [nn.LeakyReLU(), nn.ELU()])
def test_pure_neurons_that_are_fitted_to_the_table_fail(activation):
    report = check(handmade.on_one_circle(17, activation, np.random.default_rng(0)), p=17, inputs="one-hot")
    assert failed(report) == {"fourier.sufficient", "fourier.necessary"}
    assert "noise was added" in report["fourier.sufficient"].message


def test_mixing_must_be_brought_the_waves_that_it_gives():
    torch.manual_seed(0)
    parts = {"circle": 30 * circles(P, [1]), "cell": nn.GRU(2, 600, batch_first=True), "out": nn.Identity()}
    module = Function(lambda m, x: m.out(m.cell(m.circle[x])[0][:, -1]), **parts)
    hidden = module(torch.tensor(np.argwhere(Task(P).domain))).detach().double().numpy()
    module.out = handmade.linear(np.linalg.lstsq(hidden, waves(P, [1, 2, 3, 4]).reshape(-1, P), rcond=1e-6)[0].T)
    report = check(module, p=P, inputs="a b")
    assert failed(report) == WAVES
    assert "not among those that its operands bring" in report["fourier.purity"].message


def test_a_layer_whose_work_is_done_by_a_softmax_is_judged():
    def solu(network):
        def forward(m, x):
            before = 0.1 * x @ m.w.T
            return (before * before.softmax(1)) @ m.u.T

        return Function(forward, w=np.vstack([network.w_in, -network.w_in]), u=np.tile(network.w_out, 2))

    assert not failed(check(solu(grokcheck.construct(P, 40 * P).to_mlp()), p=P, inputs="one-hot")) & WAVES
    assert "fourier.purity" in failed(check(solu(handmade.lookup_table(P)), p=P, inputs="one-hot"))


def test_a_class_is_not_a_model():
    with pytest.raises(InputError, match="Linear is a class"):
        check(nn.Linear, p=P, inputs="a b")


def test_a_module_made_in_inference_mode():
    with torch.inference_mode():
        assert check(analytic(F.relu), p=P, inputs="one-hot").passed


def test_a_module_that_splits_its_batch_is_told_so():
    module = analytic(lambda z: torch.cat([part.relu() for part in z.split(64)]))
    with pytest.raises(InputError, match="splits its batch"):
        check(module, p=P, inputs="one-hot")


def test_logits_outside_the_domain_are_not_explained():
    a, b, c = np.ogrid[:P, :P, :P]
    logits, domain = sum(np.cos(2 * np.pi * k * (a + b - c) / P) for k in (2, 3)), (a <= b)[..., 0]
    logits[~domain] = 10 * np.random.default_rng(0).normal(size=((~domain).sum(), P))
    assert sorted(grokcheck.explain(logits, p=P, domain=domain).key_frequencies) == [2, 3]


def test_a_module_that_does_the_arithmetic_in_integers_shows_no_waves():
    module = Function(lambda m, x: F.one_hot(x.sum(1) % P, P).float())
    report = check(module, p=P, inputs="a b")
    assert failed(report) == WAVES
    assert "waive fourier" in str(report).splitlines()[-2]
    assert check(module, p=P, inputs="a b", waive={"fourier": "it is the reference"})


def answers(report):
    return [answer.state for answer in report.answers[""]]


def test_the_three_questions(grokked, memoriser):
    assert answers(check(grokked)) == ["shown"] * 3
    assert answers(check(memoriser)) == ["refuted"] * 3
    assert answers(check(perfect(P))) == ["shown", "not examined", "not examined"]
    assert answers(check(handmade.lookup_table(P), waive={"fourier": "a baseline"})) == [
        "shown",
        "not examined",
        "refuted",
    ]
    assert answers(check(grokked, select="fourier.purity")) == ["not examined"] * 3
    assert str(check(grokked)).splitlines()[-4].startswith("Is it right? Shown: 529 of 529")


def test_a_model_that_saw_every_pair_needs_its_mechanism_examined():
    everything = np.ones((P, P), bool)
    assert failed(check(perfect(P), train=everything)) == {"accuracy.held-out"}
    assert failed(check(handmade.lookup_table(P, op="a^2+b^2"), op="a^2+b^2", train=everything)) == {
        "accuracy.held-out"
    }
    assert check(grokcheck.construct(P, exact=True), train=everything)


def noisy(a, b):
    return perfect(P)[a, b] + 1e-3 * np.random.default_rng().random((len(a), P))


@pytest.mark.parametrize(
    "function",
    [
        noisy,
        lambda a, b: 1e3 + noisy(a, b) * 50,
        lambda a, b: np.c_[noisy(a, b), np.full(len(a), -1e9)],
        lambda a, b: perfect(P)[a, b] - 0.01 * perfect(P)[a, b].mean(axis=0),
        lambda a, b: perfect(P)[a, b] + 0.1 * np.random.default_rng(0).random((len(a), P)),
        lambda a, b: perfect(P)[a, b] * (2 if len(a) > 100 else 1),
        lambda a, b: np.eye(P)[(a + b) % (max(a.max(), b.max()) + 1)],
        lambda a, b: perfect(P)[a, b] * (-1 if len(a) == 1 else 1),
        lambda a, b: 1e6 + noisy(a, b) * 10,
        lambda a, b: np.where(((a == 5) & (b == 7))[:, None], noisy(a, b) * 900, perfect(P)[a, b]),
    ],
    ids=[
        "noise",
        "offset",
        "masked class",
        "batch mean",
        "seeded at each call",
        "large batches",
        "p from the batch",
        "alone",
        "double",
        "one pair",
    ],
)
def test_what_is_random_or_depends_on_its_batch_is_refused(function):
    module = Function(lambda m, x: torch.tensor(function(*x.numpy().T)))
    for options in ({"model": function}, {"model": module, "inputs": "a b"}):
        with pytest.raises(InputError, match="batch to batch"):
            check(**options, p=P)


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (np.zeros((23, 23), bool), "no training rows|holds none"),
        ([(0, 1), (2, 3)], "this run was trained on 370"),
        (np.c_[np.argwhere(Task(19).domain), Task(19).table.ravel()], "labelled modulo 19"),
        (np.c_[np.argwhere(Task(23).domain), Task(23, "a*b").table.ravel()], r"fit a\*b"),
    ],
)
def test_training_pairs_that_contradict_the_model(grokked, train, message):
    with pytest.raises(InputError, match=message):
        check(grokked, train=train)


def test_an_unknown_need_or_option_and_a_check_that_exits():
    with pytest.raises(InputError, match="did you mean 'network'"):
        check(perfect(P), extra=[grokcheck.Check("own.x", lambda subject, limit: None, needs=("netwrok",))])
    with pytest.raises(InputError, match="did you mean 'vocabulary'"):
        check(perfect(P), vocabulry=range(P))
    assert check(perfect(P), extra=[grokcheck.Check("own.x", lambda subject, limit: exit(0))]).exit_status == 2


def test_a_module_is_left_alone_by_the_trials():
    module = analytic(in_place)
    before = copy.deepcopy(module.state_dict())
    grokcheck.explain(module, p=P, inputs="one-hot")
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.w.grad is None


def test_a_model_that_has_collapsed_to_a_constant_fails_and_is_not_called_random():
    def forward(m, x):
        rounding = 1 + 1e-6 * (len(x) % 2)  # as when a batch of another size is summed in another order
        return (m.constant + 0 * x[:, :1]) * rounding

    assert "accuracy.table" in failed(check(Function(forward, constant=np.arange(1.0, P + 1)), p=P, inputs="a b"))
