"""Files that are whole are read, or refused for what they are; none is called damaged."""

import bz2
import collections
import gzip
import json
import lzma
import pickle
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

from grokcheck import InputError
from grokcheck.readers import containers
from grokcheck.readers.checkpoints import read_checkpoint
from grokcheck.readers.containers import open_container

ARRAYS = {"fc1.weight": np.arange(12.0).reshape(3, 4), "fc2.weight": np.arange(6.0).reshape(2, 3)}
TENSORS = {name: torch.tensor(x) for name, x in ARRAYS.items()}
Pair = collections.namedtuple("Pair", "first second")


class Settings(dict):
    pass


class Losses(list):
    pass


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def assert_read(file):
    np.testing.assert_equal(read_checkpoint(file).state, ARRAYS)


BESIDE = {
    "empty": np.array([]),
    "deque": collections.deque([0.1, 0.2], maxlen=5),
    "settings": Settings(p=23),
    "losses": Losses([1.0]),
    "names": np.array(["x", "yz"]),
    "ragged": np.array([[1], [2, 3]], object),
    "others": [Pair(1, 2), range(3), {1}, frozenset([2]), b"", np.random.default_rng(0), np.random.get_state()],  # noqa: NPY002
}


@pytest.mark.parametrize("zipped", [True, False])
def test_ordinary_objects_beside_the_weights(zipped):
    torch.save({"model": TENSORS, **BESIDE}, "m.pt", _use_new_zipfile_serialization=zipped)
    assert_read("m.pt")
    content = open_container("m.pt")
    assert [content[name] for name in ("deque", "settings", "losses")] == [[0.1, 0.2], {"p": 23}, [1.0]]
    assert (content["empty"].shape, content["names"].tolist()) == ((0,), ["x", "yz"])


def test_a_callers_safe_globals_neither_matter_nor_change():
    torch.save({"model": ARRAYS, "extra": Settings(a=np.float32(1))}, "m.pt")
    with torch.serialization.safe_globals([np.dtype, np.ndarray, Settings]):
        before = set(torch.serialization.get_safe_globals())
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(assert_read, ["m.pt"] * 40))
        assert set(torch.serialization.get_safe_globals()) == before


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("weights", [ARRAYS, TENSORS], ids=["arrays", "tensors"])
def test_plain_pickles_are_read_and_run_nothing(protocol, weights):
    content = {"model": collections.OrderedDict(weights), "call": Touch(), **BESIDE}
    Path("m.pkl").write_bytes(pickle.dumps(content, protocol))
    assert_read("m.pkl")
    assert not Path("ran").exists()


def test_a_dict_saved_by_numpy():
    np.save("m.npy", ARRAYS)
    np.savez("m.npz", model=ARRAYS, call=Touch())
    assert_read("m.npy")
    assert_read("m.npz")
    assert not Path("ran").exists()


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files(module, monkeypatch):
    torch.save(TENSORS, "m.pt")
    Path("m.pt.z").write_bytes(module.compress(Path("m.pt").read_bytes()))
    assert_read("m.pt.z")
    Path("cut.z").write_bytes(Path("m.pt.z").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"^cut\.z: truncated"):
        open_container("cut.z")
    monkeypatch.setattr(containers, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        open_container("m.pt.z")


def test_shards_are_read_together():
    shards = [f"model-0000{index}-of-00002.safetensors" for index in (1, 2)]
    for shard, (name, array) in zip(shards, ARRAYS.items(), strict=True):
        safetensors.numpy.save_file({name: array}, shard)
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": dict(zip(ARRAYS, shards, strict=True))}))
    for file in (*shards, "model.safetensors.index.json"):
        assert_read(file)
    Path(shards[1]).unlink()
    with pytest.raises(InputError, match=f"sharded, and {shards[1]} is missing"):
        read_checkpoint(shards[0])


@pytest.mark.filterwarnings("ignore")
def test_the_real_cause_is_given():
    torch.save({"fc1.weight": torch.quantize_per_tensor(torch.ones(3, 4), 0.1, 0, torch.qint8)}, "q.pt")
    np.savez("q.npz", **{"fc1.weight": np.ones((3, 4), np.int8), "fc1.scale": np.ones((3, 1))})
    with zipfile.ZipFile("all.zip", "w") as archive, tarfile.open("all.tar.gz", "w:gz") as tar:
        archive.write("q.pt")
        tar.add("q.pt")
    Path("m.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    causes = {"q.pt": "quantised", "q.npz": "quantised", "all.zip": "archive", "all.tar.gz": "archive", "m.h5": "HDF5"}
    for file, cause in causes.items():
        with pytest.raises(InputError, match=f"^{file}: .*{cause}"):
            read_checkpoint(file)


def test_a_lone_weight_is_not_a_table_of_logits():
    cube = nn.Bilinear(5, 5, 5, bias=False).state_dict()["weight"]
    for name, is_table in {"weight": False, "layer.W": False, "W": False, "net.core": False, "logits": True}.items():
        torch.save({name: cube}, "m.pt")
        assert (read_checkpoint("m.pt").table is not None) == is_table
