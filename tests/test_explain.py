import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import sympy
import torch
import torch.nn.functional as F
from torch import nn

import grokcheck
from benchmarks.zoo import handmade
from grokcheck import InputError, explain, figures, load_report, save_report
from grokcheck.algebra.task import Task
from grokcheck.reports import illustration
from tests import public_models
from tests.helpers import Function, circles, perfect, waves


@pytest.fixture(scope="module")
def explained(public):
    def run(file):
        module, options, expected = public_models.load(public, file)
        return explain(module, **options), expected

    return run


@pytest.mark.parametrize(
    ("file", "shares", "neurons", "algorithm"),
    [
        ("pizza/model-a.pt", {3: 0.3677, 15: 0.1548, 17: 0.4723}, {3: 149, 15: 190, 17: 173}, "pizza"),
        ("pizza/model-b.pt", {13: 0.7181, 16: 0.2376, 21: 0.0306}, {13: 180, 16: 184, 21: 122}, "clock"),
    ],
)
def test_the_pizza_models(explained, file, shares, neurons, algorithm):
    found, _ = explained(file)
    assert found.key_frequencies == list(shares) == found.report.metrics["key_frequencies"]
    assert {x.frequency: x.share for x in found.components} == pytest.approx(shares, abs=1e-4)
    assert {x.frequency: x.neurons for x in found.components} == neurons
    assert (found.algorithm, found.explained) == (algorithm, pytest.approx(sum(shares.values()), abs=2e-4))


@pytest.mark.parametrize("file", ["s5-mlp.pt", "d59-mlp.pt"])
def test_the_authors_logit_similarities(explained, file):
    found, expected = explained(file)
    ours = {x.name.replace("frequency ", "freq_"): x.similarity for x in found.components}
    assert ours == pytest.approx(expected["authors_logit_similarity"], abs=5e-4)


@pytest.mark.parametrize("op", ["a+b", "a-b", "3*a+b+2", "a*b", "a/b"])
def test_the_formula_gives_the_logits(op):
    frame, p = Task(13, op).frame, 13
    x, y, z = np.indices((frame.group.order,) * 3)
    planted = 5 * np.cos(2 * np.pi * (x + y - z) / frame.group.order) + 2 * np.cos(
        10 * np.pi * (x + y - z) / frame.group.order
    )
    logits = np.zeros((p, p, p))
    logits[np.ix_(*frame.tokens, frame.classes)] = planted
    found = explain(logits, op=op)
    assert (found.key_frequencies, found.explained) == ([1, 5], pytest.approx(1))
    assert [x.share for x in found.components] == pytest.approx([25 / 29, 4 / 29])
    assert found.formula_margin == pytest.approx(7 - np.sort(planted[0, 0])[-2])
    logarithm = {pow(2, n, p): n for n in range(p - 1)}
    function = sympy.lambdify(sympy.symbols("a b c"), found.formula, [{"ind": logarithm.get}, "math"])
    for at in [(1, 1, 1), (2, 7, 5), (12, 3, 9)]:
        assert function(*at) == pytest.approx(logits[at], abs=1e-3)
    assert r"\cos" in found.latex


def test_shares_leave_out_what_depends_on_the_pair_or_the_class_alone():
    rng = np.random.default_rng(0)
    found = explain(waves(11, [2]) + rng.random((11, 11, 1)) + rng.random(11))
    assert (found.key_frequencies, found.explained) == ([2], pytest.approx(1))
    assert found.components[0].similarity < 0.99
    assert found.components[0].accuracy_without < 0.2


def test_the_neurons_of_a_quadratic_network_are_counted_before_the_square():
    found = explain(grokcheck.construct(11, 500, frequencies="half"))
    assert [x.neurons for x in found.components] == [100] * 5
    assert (found.layers[0].clustered_by, found.layers[0].purity) == ("input", pytest.approx(1))


@pytest.mark.parametrize("style", ["softmax", "fused", "layer", "keys first", "written out", "logs", "clamped"])
def test_attention_is_read_however_it_is_computed(style):
    torch.manual_seed(0)
    embed, layer, out = nn.Embedding(8, 12), nn.MultiheadAttention(12, 3, batch_first=True), nn.Linear(12, 7)

    def forward(m, tokens):
        x = m.embed(tokens)
        q, k, v = (y.unflatten(-1, (3, 4)).transpose(1, 2) for y in F.linear(x, m.layer.in_proj_weight).chunk(3, -1))
        mixed = {
            "softmax": lambda: (q @ k.mT / 2).softmax(-1) @ v,
            "written out": lambda: (e := (q @ k.mT / 2).exp()) / e.sum(-1, keepdim=True) @ v,
            "logs": lambda: (q @ k.mT / 2).log_softmax(-1).exp() @ v,
            "clamped": lambda: (q @ k.mT / 2).softmax(-1).clamp(max=0.99999) @ v,
            "fused": lambda: F.scaled_dot_product_attention(q, k, v),
            "layer": lambda: m.layer(x, x, x, need_weights=False)[0].unflatten(-1, (3, 4)).transpose(1, 2),
            "keys first": lambda: torch.softmax(k @ q.mT / 2, dim=2).mT @ v,
        }[style]()
        return m.out(mixed.transpose(1, 2).flatten(2))

    found = explain(Function(forward, embed=embed, layer=layer, out=out), p=7, inputs="a b p")
    x = embed(F.pad(torch.cartesian_prod(torch.arange(7), torch.arange(7)), (0, 1), value=7))
    expected = layer(x, x, x, average_attn_weights=False)[1][:, :, -1].detach()
    np.testing.assert_allclose([list(head.attention.values()) for head in found.heads], expected.mean(0), atol=1e-6)
    assert len(figures.attention(found).axes) == 3 + 1


def test_figures_work_on_a_transformer_and_an_all_right_table_is_left_out(explained):
    found, _ = explained("samar-talwar/thin-margin.pt")
    captions = [caption for _, caption in illustration.of_explanation(found)]
    assert len(captions) == 7
    assert not any("table" in caption for caption in captions)
    dots = figures.phases(found).axes[0].collections[0]
    assert np.average(np.cos(np.subtract(*dots.get_offsets().T)), weights=dots.get_sizes()) > 0.9
    assert found._repr_html_().count("<img") == 7


def test_a_model_that_has_changed_is_not_drawn_from_an_old_report():
    module = nn.Sequential(nn.Linear(14, 9), nn.ReLU(), nn.Linear(9, 7))
    report = grokcheck.check(module, p=7, inputs="one-hot")
    assert figures.neurons(report).axes
    module[0].weight.data += 1
    with pytest.raises(InputError, match="has changed"):
        figures.neurons(report)
    assert figures.neurons(module, p=7, inputs="one-hot").axes


def test_the_command_writes_json_and_a_pdf_and_exits_as_check_does(cli, grokked, memoriser, program):
    grokked.save("good"), memoriser.save("bad")
    done = cli("explain", "good", "--json", "e.json", "--report", "e.pdf")
    assert (done.status, done.out.splitlines()[-2].split(":")[0]) == (0, "Does it use the task's waves? Shown")
    stored = json.loads(Path("e.json").read_text())
    assert stored["key_frequencies"] == stored["metrics"]["key_frequencies"] == list(range(1, 12))
    assert str(sympy.sympify(stored["formula"]).free_symbols.pop()) in "abc"
    assert json.loads(save_report(load_report("e.json"), "again.json").read_text()) == stored
    text = subprocess.check_output([program("pdftotext"), "e.pdf", "-"], text=True)
    assert all(part in text for part in ("Key frequencies", "Formula", "Layers", "Did it generalise?"))
    assert cli("explain", "bad", "--json", "e.json").status == 1


@pytest.mark.parametrize(
    ("model", "op", "said"),
    [
        (perfect(7, "a^2+b^2"), "a^2+b^2", "no Fourier basis"),
        (np.zeros((7, 7, 7)), "a+b", "do not follow the answer"),
        (perfect(7) * np.nan, "a+b", "not finite"),
        (perfect(7), "a+b", "inside cannot be seen"),
    ],
)
def test_what_cannot_be_explained_is_said(model, op, said):
    found = explain(model, op=op)
    assert said in " ".join(found.account().split())
    assert found._repr_html_()


def test_a_model_that_fails_the_waves_is_read_as_neither_clock_nor_pizza():
    fitted = handmade.on_one_circle(17, nn.LeakyReLU(), np.random.default_rng(0))
    circle = circles(17, [1])
    first = np.linalg.lstsq(np.kron(np.eye(2), circle), fitted[0].weight.detach().numpy().T)[0]
    fitted[0].weight.data = torch.tensor(first.T).float()
    module = nn.Sequential(nn.Embedding.from_pretrained(torch.tensor(circle).float()), nn.Flatten(), *fitted)
    assert "Clock or pizza" not in str(grokcheck.explain(module, p=17, inputs="a b"))  # its right logits are all alike
    fitted[-1].bias.data = torch.linspace(0, 0.1, 17)
    text = str(grokcheck.explain(module, p=17, inputs="a b"))
    assert "neither is claimed" in " ".join(text.split())
    assert "reads as" not in text


def test_a_product_is_said_to_leave_out_zero():
    assert "Inputs that hold 0 lie outside" in explain(perfect(11, "a*b"), op="a*b").account()
    assert "Scope" not in explain(perfect(11)).account()
