"""Splits and datasets in the forms that people save them."""

import gzip
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import Subset, TensorDataset

from grokcheck import InputError, audit_data, check
from grokcheck.readers.rows import read_training
from tests.helpers import dataset, failed, perfect

P = 11
TRAIN, TEST = dataset(P)
ALL = np.r_[TRAIN, TEST]
SPLIT = ["train"] * len(TRAIN) + ["test"] * len(TEST)
PAIRS, LABELS, INDICES = TRAIN[:, :2], TRAIN[:, 2], TRAIN[:, :2] @ (P, 1)
MASK = np.isin(np.arange(P * P), INDICES)
EQUALS = np.full(len(TRAIN), P)


def lines(form, rows=TRAIN):
    return "".join(form.format(*row) + "\n" for row in rows)


def save(content):
    if isinstance(content, str):
        Path("data").write_text(content)
    else:
        torch.save(content, "data")
    return "data"


LABELLED = {
    "three decimals": "a,b,label,note\n" + lines("{:.3f},{:.3f},{:.3f},x"),
    "three decimal commas": "a;b;label\n" + lines("{:.3f};{:.3f};{:.3f}").replace(".", ","),
    "split column": "a,b,c,split\n" + lines("{},{},{},{}", np.c_[ALL, SPLIT]),
    "a split column by its values": "a,b,c,fold\n" + lines("{},{},{},{}", np.c_[ALL, SPLIT]),
    "a split array by its values": {"inputs": ALL[:, :2], "labels": ALL[:, 2], "role": SPLIT},
    "flag column": "x,y,target,is_train\n" + lines("{},{},{},True") + lines("{},{},{},False", TEST),
    "pandas with its index": ",0,1,2\n" + lines("7,{},{},{}"),
    "records": json.dumps([dict(zip(("a", "b", "label"), row, strict=True)) for row in TRAIN.tolist()]),
    "json lines": lines('{{"input": [{}, {}, 11], "target": {}, "split": "train"}}'),
    "text records": lines('{{"text": "{} + {} = {}"}}'),
    "prompts": lines('{{"prompt": "{}+{}=", "completion": "{}"}}'),
    "json splits": json.dumps({"p": P, "train": TRAIN.tolist(), "test": TEST.tolist()}),
    "equations": lines("{} + {} = {}"),
    "tight equations": "# addition\n" + lines("{}+{}={}"),
    "with a modulus": lines("({} + {}) mod 11 = {}"),
    "between tokens": lines("<|eos|> {} + {} = {} <|eos|>"),
    "token rows": np.c_[PAIRS[:, 0], EQUALS, PAIRS[:, 1], EQUALS + 1, LABELS],
    "tokens and labels": (torch.tensor(np.c_[PAIRS, EQUALS]), torch.tensor(LABELS)),
    "one-hots": {"X_train": np.eye(P)[PAIRS].reshape(-1, 2 * P), "y_train": np.eye(P)[LABELS]},
    "list of examples": [((a, b), c) for a, b, c in TRAIN.tolist()],
    "indices into the data": {"inputs": ALL[:, :2], "labels": ALL[:, 2], "train_idx": np.arange(len(TRAIN))},
    "subset": {
        "train_set": Subset(TensorDataset(torch.tensor(ALL[:, :2]), torch.tensor(ALL[:, 2])), range(len(TRAIN)))
    },
}
UNLABELLED = {
    "indices": torch.tensor(INDICES),
    "indices as text": lines("{}", INDICES[:, None]),
    "indices as json": json.dumps(INDICES.tolist()),
    "mask": MASK.reshape(P, P),
    "flat mask": {"train_mask": MASK},
    "mask of ones": MASK.reshape(P, P) * 1.0,
    "tokens": np.c_[PAIRS, EQUALS],
    "split column": "a,b,split\n" + lines("{},{},{}", np.c_[ALL[:, :2], SPLIT]),
    "checkpoint": {"model": {"w": torch.ones(2, 2)}, "train_losses": [1.0], "split": {"train_indices": INDICES}},
    "prompts alone": lines("{} + {} ="),
}


@pytest.mark.parametrize("name", LABELLED)
def test_labelled_forms(name):
    np.testing.assert_array_equal(read_training(save(LABELLED[name]), P).array, TRAIN)
    assert audit_data("data", p=P)


@pytest.mark.parametrize("name", UNLABELLED)
def test_forms_of_a_split(name):
    rows = read_training(save(UNLABELLED[name]), P)
    assert (sorted(rows.inputs.tolist()), rows.labels) == (sorted(PAIRS.tolist()), None)
    assert str(len(TEST)) in check(perfect(P), train="data")["accuracy.held-out"].message


def test_a_file_with_both_splits_is_audited_as_two():
    Path("d.gz").write_bytes(gzip.compress((LABELLED["split column"] + lines("{},{},{},val", TRAIN[:1])).encode()))
    assert failed(audit_data("d.gz", p=P)) == failed(audit_data("d.gz", "d.gz", p=P)) == {"data.overlap"}
    report = audit_data({"train_indices": INDICES, "test_indices": [*TEST[:, :2] @ (P, 1), INDICES[0]]}, p=P)
    assert (failed(report), report["data.labels"].status) == ({"data.overlap"}, "skip")


def test_pandas_header_of_numbers():
    assert audit_data(save("0,1,2\n" + lines("{},{},{}", ALL)), p=P)["data.duplicates"].value == 0
    assert len(read_training(save(lines("{},{},{}", [(0, b, b + 1) for b in range(1, 9)])), P)) == 8
    with pytest.raises(InputError, match="may be a header or a row"):
        read_training(save("0,1,2\n" + lines("{},{},{}", ALL[ALL[:, 0] > 0])), P)


TRIPLES = np.array([(*x, sum(x) % 5) for x in itertools.product(range(5), repeat=3)])[::-1].copy()


@pytest.mark.parametrize(
    "content",
    [
        "a,b,c,label\n" + lines("{},{},{},{}", TRIPLES),
        "a,b,c,d\n" + lines("{},{},{},{}", TRIPLES),
        "x1,x2,x3,y\n" + lines("{},{},{},{}", TRIPLES),
        lines("{} {} {} {}", TRIPLES),
        lines("{} + {} + {} = {}", TRIPLES),
        dict(zip(("a", "b", "c", "label"), TRIPLES.T, strict=True)),
        (TRIPLES[:, :3], TRIPLES[:, 3]),
    ],
    ids=range(7),
)
def test_a_third_operand_is_read_or_refused(content):
    np.testing.assert_array_equal(read_training(save(content), 5, operands=3).array, TRIPLES)
    with pytest.raises(InputError, match="operands"):
        read_training("data", 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.random.default_rng(0).permutation(100)[:60], "smaller table"),
        (np.array([3, 121]), "outside the 11 x 11"),
        (np.ones((7, 7), bool), "is p right"),
        ("a,b,split\n1,2,0\n", "not train, test or val"),
        ("a,b,fold\n1,2,train\n1,3,spare\n", "'spare' in column 'fold'"),
        ("a,b,f1,f2\n1,2,train,test\n1,3,test,train\n", "split the rows differently"),
        ("a,b,split\n1,2,test\n", "no training rows"),
        ({"inputs": PAIRS, "y": {"left": 1}}, "expected an array"),
        ({"test_indices": INDICES}, "no training rows"),
        ({"seed0": {"train_idx": INDICES}, "seed1": {"train_idx": INDICES}}, "several sets"),
        ({"model": {"w": torch.ones(2, 2)}, "epoch": 3}, "such as train_indices"),
        (lines("{} + {} = {}") + "3 + = 4\n", f"line {len(TRAIN) + 1} is not an equation"),
    ],
)
def test_refusals(content, message):
    with pytest.raises(InputError, match=message):
        read_training(save(content), P)


def test_floor_division_is_named():
    rows = [(a, b, a // b) for a in range(23) for b in range(1, 23)]
    assert "fit floor division, a//b, on 100.0%" in audit_data(rows, p=23, op="a/b")["data.labels"].message
    assert "floor" not in audit_data([(a, b, 0) for a, b, _ in rows], p=23, op="a/b")["data.labels"].message


@pytest.mark.parametrize(
    ("keep", "patterns"),
    [
        (lambda a, b: b <= a, ["all with b > a"]),
        (lambda a, b: a != b, ["all with b = a"]),
        (lambda a, b: a * b > 0, ["all with a = 0", "all with b = 0"]),
        (lambda a, b: a < 7, ["all with a from 7 to 10"]),
        (lambda a, b: (b <= a) & (a + b != 5), ["all with b > a", "3 others"]),
        (lambda a, b: np.arange(len(a)) % 3 > 0, ["they follow no simple pattern"]),
        (lambda a, b: a >= 0, None),
    ],
)
def test_what_is_in_neither_split(keep, patterns):
    rows = ALL[keep(ALL[:, 0], ALL[:, 1])]
    result = audit_data(rows[::2], rows[1::2], p=P)["data.coverage"]
    assert (result.status, result.value, result.witness) == ("pass", len(rows) / P**2, patterns)
    assert ("neither split" in result.message) == bool(patterns)
    assert audit_data(rows[::2], rows[1::2], p=P, limits={"data.coverage": 1}).passed == (not patterns)
    assert audit_data(*dataset(P, "a/b"), p=P, op="a/b")["data.coverage"].value == 1


def test_the_row_of_an_infinite_cell_is_named():
    with pytest.raises(InputError, match="row 2 has an infinite cell"):
        read_training([[1, 2, 3], [np.inf, 0, 0]], 7)
