"""`derive` for a user's own neuron: its input, its networks and its report."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from flint import ctx

import grokcheck
from grokcheck import MLP, InputError, certify, check, check_construction, construct, derive, save_report
from grokcheck.networks.activations import ACTIVATIONS, activation_of
from grokcheck.neurons.formula import parse, z
from grokcheck.support.backends import NUMPY
from properties import referee


@pytest.mark.parametrize(
    ("options", "status", "shown"),
    [
        ([], 0, "Pitfalls"),
        (["--op", "a/b", "--activation", "gelu", "--p", 5, "--width", 5], 0, "11.43710694"),
        (["--op", "a+b-c", "--activation", "(z + 1)^4"], 0, "Doshi"),
        (["--power", 5], 1, "the neuron has no signal"),
    ],
    ids=["square", "gelu", "three operands", "odd"],
)
def test_a_derivation(cli, typeset, options, status, shown):
    assert cli("derive", "--out", "d.tex", *options).status == status
    text = " ".join(typeset("d.tex").split())
    assert ("FAILS" in text, "This step fails" in text) == (bool(status),) * 2
    assert all(part in text for part in (shown, "Theorem 2", "Proof.", "Gromov (2023)"))
    assert (text.count("How each result was checked"), "Verified" in text) == (1, False)


@pytest.mark.parametrize(
    "design",
    [{"lock": (1, -1)}, {"drop": (1, 1, -1)}, {"activation": "sin(z)^2 + cos(z)^2  # 100% \\bad{"}],
    ids=["lock", "drop", "undecided"],
)
def test_a_failed_derivation_says_so_on_its_first_page(typeset, design):
    first, *_ = typeset(save_report(derive(**design), "d.tex")).split("\f")
    assert "This derivation FAILS" in first


def test_the_template_holds_no_result():
    right, wrong = (save_report(derive(read_out=x), "d.tex", format="fragment").read_text() for x in (2, 6))
    assert ("4 + q/4" in right, "36 + 9 q/4" in right) == (True, False)
    assert ("4 + q/4" in wrong, "36 + 9 q/4" in wrong) == (False, True)


@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_fragments_take_their_numbers_from_the_paper(typeset, layout):
    save_report(derive(activation="relu"), "relu.tex", format="fragment")
    save_report(derive(activation="abs", op="a-b"), "abs.tex", format="fragment")
    Path("paper.tex").write_text(
        rf"\documentclass[{layout}]{{article}}\usepackage[margin=15mm]{{geometry}}\usepackage{{amsmath,amssymb,amsthm,booktabs}}"
        r"\newtheorem{theorem}{Theorem}[section]\sloppy\begin{document}\setcounter{section}{6}\section{Theory}"
        r"\begin{theorem}Ours.\end{theorem}See \ref{grok:relu:signal}.\input{relu}\input{abs}\end{document}"
    )
    text = " ".join(typeset("paper.tex").split())
    assert "See 7.2." in text
    assert len(re.findall(r"Theorem 7.\d+ \(The loss law\)", text)) == 2
    assert "multiply defined" not in Path("paper.log").read_text(errors="replace")


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        (" z^2 + z**4 ", z**2 + z**4),
        ("-z^2", -(z**2)),
        ("0.1 * (z + 1e-3)^2", (z + parse("1/1000")) ** 2 / 10),
        ("ReLU", parse("max(z, 0)")),
        ("gelu-tanh", parse("gelu_tanh(z)")),
        ("min(z, 1)", z - parse("relu(z - 1)")),
    ],
)
def test_an_expression_is_read_exactly(text, formula):
    assert parse(text) == formula


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('made', 'w')", "unknown activation or variable 'open'"),
        ("z.real", "cannot read"),
        ("(lambda: z)()", "cannot read"),
        ("[z][0]", "cannot read"),
        ("2z", "cannot read"),
        ("", "cannot read"),
        ("z^0.5", "whole exponent"),
        ("2^z", "whole exponent"),
        ("z^True", "cannot read"),
        ("x^2", "unknown activation or variable 'x'"),
        ("relu(z, 1)", "cannot read"),
        ("rleu", "did you mean 'relu'"),
        ("z^25", "over the limit"),
        ("((9^9)^9)^9", "over the limit"),
        ("gelu(" * 7 + "z" + ")" * 7, "over the limit"),
        ("1e999 * z", "a number in an activation"),
        ("z/0", "not a real function"),
        ("sqrt(-1) * z", "not a real function"),
        ("log(z)", "real and bounded"),
        ("1/z^2", "real and bounded"),
        ("exp(exp(exp(9))) * z^2", "real and bounded"),
        ("abs(z^2 - 2)", "cannot place the kink"),
        ("tanh(1000*z + 1)", "cannot enclose"),
        ("z+" * 100 + "z", "at most 200 characters"),
        (np.square, "a name or an expression"),
    ],
    ids=lambda x: str(x)[:24],
)
def test_a_bad_activation_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        derive(activation=text)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: derive(activation="relu", power=2), "not both"),
        (lambda: derive(operands=7), "operands must be"),
        (lambda: derive(operands=3, op="a*b"), "does not fit"),
        (lambda: derive(op="a*b*c"), "does not fit"),
        (lambda: derive(lock=(1, 1, 1)), "lock must have 2"),
        (lambda: derive(drop=(5, 5, 1)), "drop must name a term"),
        (lambda: derive(read_out="two"), "rational number"),
        (lambda: construct(5), "width must be"),
        (lambda: construct(5, 30, exact=True), "leave them out"),
        (lambda: construct(5, exact=True, activation="relu"), "needs a polynomial"),
        (lambda: construct(5, 5, activation="tanh"), "has no signal"),
        (lambda: construct(5, 1, operands=3, phases=[[0], [0]]), r"shape \(3, 1\)"),
        (lambda: construct(5, 5, operands=3)(1, 2), "takes 3 operands"),
        (lambda: construct(257, 5, operands=6).mse(), "over the limit"),
        (lambda: grokcheck.expected_mse(5, 5, activation="relu", operands=3), "has no signal"),
        (lambda: check_construction(np.zeros, activation="z^3"), "has no signal"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("text", ["gelu(gelu(gelu(z)))", "(z^2 + z + pi + sqrt(2) + exp(1))^12"])
def test_what_would_expand_hugely_is_enclosed_instead(text):
    assert construct(5, 5, activation=text).neuron.signal == pytest.approx(float(_signal_on_a_grid(text)), rel=1e-9)


def _signal_on_a_grid(text):
    first, second = np.meshgrid(*[np.arange(64) * np.pi / 32] * 2)
    return np.mean(activation_of(text)(np, np.cos(first) + np.cos(second)) * np.cos(first + second))


def test_a_derivation_leaves_flints_precision_alone():
    before = ctx.prec
    assert construct(5, 5, activation="silu(z + 1/7)").neuron.variance > 0
    assert ctx.prec == before


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_kernel_is_the_formula_that_is_derived(name):
    points, written = np.linspace(-6, 6, 48), activation_of(f"2 * {name.replace('-', '_')}(z)")
    assert activation_of(f"{name.replace('-', '_')}(z)") is ACTIVATIONS[name]
    np.testing.assert_allclose(written.slope(np, points), 2 * ACTIVATIONS[name].slope(np, points), atol=1e-13)
    np.testing.assert_allclose(written(np, points), 2 * ACTIVATIONS[name](np, points.copy()), atol=1e-13)


def test_the_exact_network():
    network = construct(13, exact=True)
    assert (network.width, network.mse() < 1e-28) == (42, True)
    assert certify(network, method="fourier").margin == pytest.approx(1, abs=1e-9)
    assert certify(construct(100_003, exact=True)).margin > 0.99


@pytest.mark.parametrize("activation", ["relu", "abs", "gelu", "gelu-tanh", "silu", "z^2 + z^4", "tanh(z + 1)"])
def test_other_activations_are_certified_by_search(activation):
    wide, narrow = (construct(7, width, activation=activation) for width in (7000, 3))
    found = certify(wide)
    assert (found.status, found.method) == ("proved", "exhaustive")
    assert 0 < found.budget["rounding"] < 1e-9
    assert (certify(narrow).status, certify(wide, method="fourier").status) == ("refuted", "undecided")
    assert check(wide, select=["accuracy.table"]).passed


def test_an_expression_whose_rounding_has_no_bound_proves_nothing():
    network = construct(3, 300).to_mlp()
    found = certify(MLP(network.w_in, network.w_out, activation="z^2 + 1e-12 / z"))
    assert (found.status, found.reason) == ("undecided", "the rounding error has no finite bound")


@pytest.mark.parametrize("operands", [3, 4])
def test_more_operands_in_small_blocks(operands):
    network = construct(3, 7, operands=operands)
    expected = referee.dense_design(3, network.frequencies, network.phases, f"z^{operands}", network.neuron.signal)
    np.testing.assert_allclose(network.logits(device=replace(NUMPY, block=50)), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("design", "written", "signal", "failures"),
    [
        ({"activation": "relu"}, "relu", 4 / (3 * np.pi**2), set()),
        ({"activation": "relu"}, "relu", 0.5, {"read-out", "logits"}),
        ({"activation": "relu"}, "abs", 8 / (3 * np.pi**2), {"phase-lock", "logits", "read-out"}),
        ({"operands": 3}, "z^3", 0.75, set()),
    ],
)
def test_conformance_follows_the_activation(design, written, signal, failures):
    report = check_construction(lambda *x: referee.dense_design(*x, written, signal), examples=20, **design)
    assert {result.id.removeprefix("construction.") for result in report.failures} == failures
    assert report["construction.argmax"].status == "pass"


@pytest.mark.parametrize("activation", ["relu", "gelu", "z^4"])
def test_check_certifies_any_activation(activation):
    good, bad = (construct(5, width, activation=activation).to_mlp() for width in (2000, 2))
    found = check(good, select="certificate")["certificate.margin"]
    assert (found.status, found.value) == ("pass", pytest.approx(certify(good).margin))
    assert check(bad, select="certificate")["certificate.margin"].status == "fail"


def test_a_decimal_keeps_every_digit():
    assert parse("(0.10000000000000000001 - 0.1) * z") == z / 10**20
    with pytest.raises(InputError, match="must be 0, or from"):
        parse("1e-400 * z^2")


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"activation": "x^2"}, "the variable is z"),
        ({"activation": "relu(z - 1.997)"}, "cannot find the variance to within 2%"),
        ({"op": "a+b+c", "operands": 2}, "it has 3 operands, not 2"),
    ],
    ids=str,
)
def test_a_refusal_names_its_cause(design, message):
    with pytest.raises(InputError, match=message):
        derive(**design)


def test_the_summary_prints_only_the_digits_that_are_proved():
    report = derive(activation="relu(z - 1/2)", p=5, width=5).report
    assert report["theory.signal"].message.endswith("S = (0.1066130 +/- 1e-7)")
    assert "(8.3091 +/- 1e-4)" in report["theory.loss-law"].message


def test_long_formulas_fit_a_column_and_share_the_papers_own_counter(typeset):
    save_report(derive(), "square.tex", format="fragment")
    save_report(derive(activation="relu(z)^3 - z^2", p=5, width=5), "long.tex", format="fragment")
    Path("paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage[margin=15mm]{geometry}\usepackage{amsmath,amssymb,amsthm,booktabs}"
        r"\newtheorem{thm}{Theorem}\begin{document}\begin{thm}Ours.\end{thm}\input{square}\input{long}\end{document}"
    )
    assert "Theorem 2 (Signal and energy)" in " ".join(typeset("paper.tex").split())
    assert re.findall(r"Overfull \\hbox.*", Path("paper.log").read_text(errors="replace")) == []
