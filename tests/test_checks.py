"""Each check of a model accepts one model and rejects another."""

import itertools

import numpy as np
import pytest
import torch

import grokcheck
from benchmarks.zoo import handmade as zoo
from grokcheck import MLP, InputError, check, construct
from grokcheck.checks.of_models import MODEL_CHECKS
from tests.helpers import circles, failed, perfect, state_of

RNG = np.random.default_rng


def test_a_grokked_network_passes_every_check(grokked):
    report = check(grokked, embedding=circles(23))
    assert {result.id: result.status for result in report} == {x.id: "pass" for x in MODEL_CHECKS}
    assert report.passed
    assert report.exit_status == 0
    report.raise_for_failures()


def test_a_memoriser_fails(memoriser):
    report = check(memoriser)
    assert {"accuracy.table", "accuracy.margin", "accuracy.held-out", "accuracy.twin-free"} <= failed(report)
    assert {"fourier.purity", "certificate.margin"} <= failed(report)
    assert report["accuracy.train"].status == "pass"
    assert report["fourier.phase-lock"].status == "undecided"
    assert (bool(report), report.exit_status) == (False, 1)
    with pytest.raises(AssertionError, match=r"(?s)accuracy\.table.*fourier\.purity"):
        report.raise_for_failures()


def test_one_wrong_pair_is_named():
    logits = perfect(7)
    logits[2, 3, 0] = 1.5
    report = check(logits, train=[(2, 3), (1, 1)])
    assert failed(report) == {"accuracy.table", "accuracy.margin", "accuracy.train"}
    table, margin = report["accuracy.table"], report["accuracy.margin"]
    assert (table.value, table.limit, table.witness, table.evidence) == (48 / 49, 1, [[2, 3]], "exhaustive")
    assert table.message == "48 of 49 pairs right (limit: all)\nwrong: 2+3; worst margin -0.5"
    assert (margin.value, margin.witness) == (-0.5, (2, 3))
    assert (report["accuracy.train"].value, report["accuracy.held-out"].value) == (0.5, 1)


@pytest.mark.parametrize(("c", "value"), [(0, 1), (6, 1), (0, np.nan), (5, np.nan), (7, np.nan), (7, 2), (0, np.inf)])
def test_a_tie_a_nan_or_a_winning_extra_class_is_wrong(device, c, value):
    logits = perfect(7, classes=8)
    logits[2, 3, c] = value
    report = check(logits, device=device)
    assert failed(report) == {"accuracy.table", "accuracy.margin"}
    assert report["accuracy.table"].witness == [[2, 3]]


def test_a_masked_extra_class_is_harmless():
    logits = perfect(7, classes=8)
    logits[..., 7] = -np.inf
    assert check(logits)["accuracy.margin"].value == 1


@pytest.mark.parametrize(("op", "answer"), [("a+b", "not examined"), ("a^2+a*b+b^2", "not examined"), ("a-b", "shown")])
def test_held_out_twins_of_trained_pairs_do_not_show_that_a_table_generalised(op, answer):
    report = check(perfect(11, op), op=op, train=np.tri(11, dtype=bool))
    assert f"Did it generalise? {answer.capitalize()}" in str(report)
    assert failed(report) == (set() if answer == "shown" else {"accuracy.held-out"})


def test_held_out_twins_are_skipped_where_the_mechanism_can_be_examined(grokked, memoriser):
    train = np.tri(23, dtype=bool)
    report = check(grokked.network, train=train)
    assert (report.passed, report["accuracy.held-out"].status) == (True, "skip")
    assert check(memoriser.network, train=train)["accuracy.held-out"].status == "fail"


def test_twins_count_only_in_the_operands_that_commute():
    a, b, c = np.indices((5, 5, 5))
    logits = np.eye(5)[(a + b - c) % 5]
    assert failed(check(logits, op="a+b-c", train=a <= b)) == {"accuracy.held-out"}
    assert check(logits, op="a+b-c", train=a <= c)


def test_a_twin_outside_the_domain_is_still_a_twin():
    lower = np.tri(11, dtype=bool)
    report = check(perfect(11), train=lower, domain=lower.T)
    assert failed(report) == {"accuracy.held-out"}
    assert report["accuracy.twin-free"].status == "skip"
    assert report["accuracy.train"].message.startswith("11 of 11")


def test_twins_do_not_show_that_a_sampled_model_generalised():
    p = 41
    train = np.array(list(itertools.combinations_with_replacement(range(p), 4)))
    report = check(lambda a, b, c, d: np.eye(p)[(a + b + c + d) % p], p=p, op="a+b+c+d", train=train)
    assert report["accuracy.table"].evidence == "sampled"
    assert failed(report) == {"accuracy.held-out"}


@pytest.mark.parametrize("op", ["a*b", "a-b"])
def test_held_out_pairs_that_all_have_one_answer_show_nothing(op):
    logits = perfect(11, op)
    report = check(logits, op=op, train=logits.argmax(axis=2) != 0)
    assert failed(report) == {"accuracy.held-out"}
    assert "Did it generalise? Not examined: the held-out pairs" in str(report)


def test_look_up_of_twins_is_exposed():
    seen = RNG(0).random((11, 11)) < 0.6
    report = check(zoo.lookup_table(11, seen | seen.T), train=seen)
    assert report["accuracy.held-out"].value > 0.5
    assert report["accuracy.twin-free"].value == 0


@pytest.mark.parametrize("p", [5, 8, 23])
@pytest.mark.parametrize(
    "make",
    [
        zoo.lookup_table,
        lambda p: zoo.with_decoys(zoo.lookup_table(p)),
        lambda p: zoo.random_features(p, RNG(0)),
        lambda p: zoo.random_features(p, RNG(0), "relu", 4000 / p**2),
    ],
    ids=["lookup", "decoys", "features", "wide features"],
)
def test_a_right_network_without_fourier_neurons_fails_purity(p, make):
    report = check(make(p))
    assert report["accuracy.table"].status == "pass"
    assert "fourier.purity" in failed(report)


def test_broken_phases_fail_the_lock(grokked):
    report = check(zoo.broken_phases(grokked.network, RNG(0)), select=["fourier"])
    assert failed(report) == {"fourier.phase-lock", "fourier.sufficient"}


def test_mismatched_layers_fail_the_frequency_match(grokked):
    network = grokked.network
    assert "fourier.frequency-match" in failed(check(MLP(network.w_in, network.w_out[:, ::-1], activation="square")))


@pytest.mark.parametrize("layer", ["w_in", "w_out", "b_in", "b_out"])
@pytest.mark.parametrize("activation", ["square", "relu"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_weight_fails_and_does_not_crash(grokked, layer, activation, bad):
    weights = {name: array.copy() for name, array in grokked.network.weights.items()}
    weights[layer].flat[0] = bad
    report = check(MLP(**weights, activation=activation))
    assert {"weights.finite", "accuracy.table"} <= failed(report)
    assert report.exit_status == 1


def test_a_nan_that_no_pair_reaches_still_fails(trained):
    network = trained(op="a/b").network
    network.w_in[0, 23] = np.nan  # b = 0
    assert not check(network, op="a/b")


def test_an_embedding_is_judged_against_shuffled_tokens():
    shuffled, wrong = RNG(0).permutation(circles(23)), perfect(23, "a*b")
    assert check(perfect(23), embedding=circles(23))["fourier.embedding"].status == "pass"
    assert check(wrong, embedding=shuffled)["fourier.embedding"].status == "fail"
    assert check(perfect(23), embedding=circles(23) * np.nan)["fourier.embedding"].status == "fail"
    for unclear in (shuffled, np.eye(23), np.zeros((23, 2))):
        report = check(perfect(23), embedding=unclear)
        assert (failed(report), report.exit_status) == ({"fourier.embedding"}, 1)


def test_structure_that_shuffles_also_reach_is_no_evidence():
    result = check(perfect(5), embedding=circles(5, [1]))["fourier.embedding"]
    assert (result.value, result.status) == (pytest.approx(1), "fail")


@pytest.mark.parametrize("op", ["a-b", "a*b", "a/b"])
def test_other_tasks_are_judged_in_their_own_basis(trained, op):
    report = check(trained(op=op, steps=1500))
    assert report.passed
    assert report["fourier.purity"].value > 0.9
    assert report["fourier.phase-lock"].value > 0.99
    assert f"it fits {op} on 100.0%" in check(trained(op=op, steps=1500).network)["accuracy.table"].message


@pytest.mark.parametrize(
    ("model", "op", "reason"),
    [(construct(3, 600), "a+b", "only one frequency"), (construct(7, 7), "a^2+b^2", "no Fourier basis")],
)
def test_fourier_checks_skip_with_the_reason(model, op, reason):
    result = check(model, op=op)["fourier.purity"]
    assert result.status == "skip"
    assert reason in result.message


@pytest.mark.parametrize("p", [2, 4, 6, 9, 23])
@pytest.mark.parametrize("frequencies", ["cycle", "random"])
def test_the_construction_passes(p, frequencies):
    assert check(construct(p, 2000, frequencies=frequencies), strict=True)


@pytest.mark.parametrize("id", ["accuracy.margin", "certificate.margin", "fourier.purity", "fourier.phase-lock"])
def test_a_limit_is_applied(grokked, id):
    value = check(grokked)["accuracy.margin" if "margin" in id else id].value
    assert check(grokked, limits={id: value - 1e-4})[id].status == "pass"
    assert failed(check(grokked, limits={id: value + 1e-4})) == {id}


def test_a_lower_accuracy_limit_is_met_exactly():
    logits = perfect(10)
    logits[0, 0] = 0
    assert check(logits, select=["accuracy.table"], limits={"accuracy.table": 0.99})
    assert not check(logits, select=["accuracy.table"], limits={"accuracy.table": 0.991})


def test_nothing_checked_is_no_pass():
    for select in (["fourier"], []):
        report = check(perfect(7), select=select)
        assert (report.passed, report.exit_status) == (False, 2)
        with pytest.raises(AssertionError, match="NOTHING CHECKED"):
            report.raise_for_failures()


def test_selection_by_id_or_prefix(grokked):
    assert [x.id for x in check(grokked, select=["accuracy.t", "certificate.", "fourier.purity"])] == [
        *("accuracy.table", "accuracy.train", "accuracy.twin-free", "certificate.margin", "fourier.purity")
    ]


def test_waivers_need_a_reason_and_a_use(grokked):
    report = check(zoo.lookup_table(7), waive={"fourier": "a baseline"})
    assert report.passed
    assert report["fourier.purity"].status == "waived"
    assert "a baseline" in report["fourier.purity"].message
    assert "waivers.unused" not in report
    assert not check(zoo.lookup_table(7), waive={"fourier.phase-lock": "another check"})
    assert check(grokked, waive={"fourier.purity": "old"})["waivers.unused"].witness == ["fourier.purity"]
    assert not check(grokked, waive={"fourier.purity": "old"}, strict=True)


@pytest.mark.parametrize(
    ("judge", "status"),
    [
        (lambda subject, limit: grokcheck.Finding(subject.task.p < limit), "pass"),
        (lambda subject, limit: grokcheck.Finding(np.False_), "fail"),
        (lambda subject, limit: 1 / 0, "error"),
        (lambda subject, limit: True, "error"),
        (lambda subject, limit: grokcheck.Finding(0.3), "error"),
        (lambda subject, limit: grokcheck.Finding("fine"), "error"),
    ],
)
def test_a_users_own_check(judge, status):
    extra = [grokcheck.Check("own.check", judge, limit=8)]
    report = check(perfect(7), extra=extra)
    assert (report["own.check"].status, report.exit_status) == (status, ["pass", "fail", "error"].index(status))
    assert check(perfect(7), extra=extra, waive={"own": "why not"}).passed == (status != "error")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": ["acuracy"]}, "did you mean 'accuracy'"),
        ({"select": [""]}, "unknown check"),
        ({"limits": {"accuracy.tabel": 1}}, "did you mean 'accuracy.table'"),
        ({"limits": {"weights.finite": 1}}, "unknown check with a limit"),
        ({"limits": {"accuracy.table": np.nan}}, "finite"),
        ({"waive": {"accuracy": " "}}, "reason"),
        ({"waive": {"a": "too broad"}}, "unknown check"),
        ({"waive": {"*": "too broad"}}, "unknown check"),
        ({"extra": [len]}, "Check objects"),
        ({"extra": [grokcheck.Check("accuracy.table", len)]}, "id of its own"),
        ({"p": 8}, "shapes say p = 7"),
        ({"embedding": np.ones((8, 3))}, r"\(7, d\)"),
        ({"inputs": "a b"}, "torch module"),
        ({"activation": "relu"}, "for files"),
        ({"device": "cuda:99"}, "not available"),
    ],
)
def test_misuse(options, message):
    with pytest.raises(InputError, match=message):
        check(perfect(7), **options)


@pytest.mark.parametrize("model", [None, 3, {}, np.ones((7, 7)), np.ones((7, 6, 7)), np.ones((7, 7, 6)), [[1], [1, 2]]])
def test_what_is_no_model(model):
    with pytest.raises(InputError):
        check(model)


def test_a_report_shows_itself(memoriser):
    report = check(memoriser)
    assert str(report).startswith("FAIL      accuracy.table")
    assert report._repr_html_().count("<tr>") == len(MODEL_CHECKS)
    with pytest.raises(KeyError, match=r"accuracy\.table"):
        report["accuracy"]


@pytest.mark.parametrize("id", ["fourier.purity", "fourier.frequency-match", "fourier.phase-lock", "fourier.embedding"])
def test_a_fourier_value_at_its_limit_passes(grokked, id):
    options = {"embedding": circles(23), "select": [id]}
    assert check(grokked, **options, limits={id: check(grokked, **options)[id].value})


def test_an_embeddings_offset_and_scale_do_not_matter():
    for rows in (circles(23) + 5, circles(23) * 1e-200, circles(23) * 1e200):
        result = check(perfect(23), embedding=rows, metrics=False)["fourier.embedding"]
        assert (result.status, result.value) == ("pass", pytest.approx(1))


def test_a_full_id_selects_only_itself_and_a_family_may_end_in_a_dot():
    extra = [grokcheck.Check("accuracy.table-too", lambda subject, limit: grokcheck.Finding(False))]
    assert check(perfect(7), select=["accuracy.table"], extra=extra)
    assert check(perfect(7), waive={"accuracy.": "known"}, extra=extra)
    assert not check(perfect(7), waive={"accuracy.table": "not the other one"}, extra=extra)


def test_a_file_a_factory_and_a_snapshot_reach_the_loader(grokked, memoriser):
    states = [state_of(run.network) for run in (grokked, memoriser)]
    torch.save(states, "m.pt")
    assert [check("m.pt", activation="square", snapshot=x).passed for x in (0, 1, None)] == [True, False, False]
    with pytest.raises(InputError, match="for files"):
        check(grokked, factory="torch.nn:Identity")
