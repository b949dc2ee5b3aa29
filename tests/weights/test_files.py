"""save and load, looking up columns, and what would widen a packed matrix."""

import json
import pickle
import sys

import numpy as np
import pytest
import safetensors.numpy
from support import KERNEL_DTYPES, ROOT, assert_equal, bfloat16, normal, run_python

import pysme


def contents(rng):
    w, codes = normal(rng, (70, 21), "f"), rng.integers(0, 16, (70, 21))
    scales, shifts = normal(rng, (2, 3, 21), "f")
    return {
        **{x: pysme.pack(w, storage=x) for x in ("float16", "bfloat16", "int8", "int4")},
        "rounding": pysme.pack(w, storage="int4", activations="int8"),
        "offsets": pysme.pack(codes, storage="int4", scales=scales, offsets=shifts),
        "zero points": pysme.pack(codes, dtype="d", storage="int4", scales=0.1, zero_points=shifts),
        "half": pysme.pack(w, dtype=bfloat16, storage="int8", group_size=5),
        "empty": pysme.pack(w[:0], storage="int4"),
        **{f"plain {x}": pysme.pack((9 * w).astype(x)) for x in "feDb"},
        "größe": w.T[::2],
        "big-endian": w.astype(">f8"),
        **{f"array {x}": (w > 0).astype(x) for x in ("?", "Q", "F", bfloat16)},
        "number": 2j,
        "list": [1, 2],
    }


def assert_same(found, expected):
    assert list(found) == list(expected)
    for x, y in zip(found.values(), expected.values(), strict=True):
        assert isinstance(x, pysme.PackedMatrix) == isinstance(y, pysme.PackedMatrix)
        assert np.asarray(x).dtype.name == np.asarray(y).dtype.name
        np.testing.assert_array_equal(np.asarray(x, "D"), np.asarray(y, "D"), strict=True)
        if isinstance(x, pysme.PackedMatrix):
            assert (repr(x), x.group_size, x.nbytes) == (repr(y), y.group_size, y.nbytes)
            rows = np.resize(np.arange(11) / 3, (9, x.shape[0])).astype(x.dtype)
            assert_equal(rows @ x, rows @ y)


@pytest.mark.brief
def test_everything_comes_back(backend, rng, tmp_path):
    pysme.save(tmp_path / "x", given := contents(rng))
    found = pysme.load(str(tmp_path / "x"))
    # Saving over a mapped file leaves its readers as they were.
    pysme.save(tmp_path / "x", {"other": found["int4"]})
    assert_same(found, given)
    assert_same(pickle.loads(pickle.dumps(found)), given)
    assert not found["größe"].flags.writeable and [x.name for x in tmp_path.iterdir()] == ["x"]
    assert all(found[x]._panels.narrow_bytes()[1].ctypes.data % 64 == 0 for x in ("int8", "half"))


@pytest.mark.brief
@pytest.mark.parametrize("name", ["weights-1.safetensors", "packed-3.pickle"])
def test_the_stored_samples_open(backend, name):
    path, values = ROOT / "tests/data" / name, pysme.load(ROOT / "tests/data/values.safetensors")
    found = pickle.loads(path.read_bytes()) if name.endswith("pickle") else pysme.load(path)
    assert len(found) >= 9 and found["rounding"].activations == "int8"
    for key, x in found.items():
        np.testing.assert_array_equal(np.asarray(x, "D"), np.asarray(values[key], "D"))
    assert_equal(values["rounding"].T @ found["rounding"], values["product"])


def test_it_is_an_ordinary_safetensors_file(tmp_path):
    pysme.save(tmp_path / "ours", {"w": pysme.pack(np.eye(3), storage="int8"), "a": np.arange(3)})
    assert safetensors.numpy.load_file(tmp_path / "ours")["a"].tolist() == [0, 1, 2]
    safetensors.numpy.save_file({"a": np.eye(2, dtype="e")}, tmp_path / "theirs")
    assert_equal(pysme.load(tmp_path / "theirs")["a"], np.eye(2, dtype="e"))


def test_a_damaged_file_gets_a_clear_error(rng, tmp_path):
    pysme.save(path := tmp_path / "x", contents(rng))
    whole = path.read_bytes()
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cannot load .*cut"):
            pysme.load(tmp_path / "cut")
    with safetensors.safe_open(path, "numpy") as file:
        own = json.loads(file.metadata()["pysme"])
        entry, tensors = own["entries"]["offsets"], {"offsets": file.get_tensor("offsets")}

    def load(version=1, **entries):
        text = json.dumps({"version": version, "entries": entries})
        safetensors.numpy.save_file(tensors, tmp_path / "edited", {"pysme": text})
        return pysme.load(tmp_path / "edited")

    with pytest.raises(ValueError, match="needs a later pysme"):
        load(2, offsets=entry)
    for entries in ({}, {"offsets": 1}, {"offsets": {"kind": "plain"}}, {"offsets": {"kind": "?"}}):
        with pytest.raises(ValueError, match=r"damaged|not those"):
            load(**entries)
    for field in entry["layout"]:
        for value in (-1, 2**40, 2**70, "int64", 0.5, None):
            with pytest.raises(ValueError, match="damaged"):
                load(offsets=entry | {"layout": entry["layout"] | {field: value}})


@pytest.mark.host
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_FSIZE and /proc")
def test_a_failed_save_keeps_the_old_file_and_a_load_reads_nothing(tmp_path):
    run_python(f"""
        import os, resource, numpy as np, pysme, pytest
        os.chdir({str(tmp_path)!r})
        large = pysme.pack(np.ones((4096, 4096), "b"), storage="int8", scales=1)
        pysme.save("real", {{"w": large, "plain": pysme.pack(np.ones((2048, 2048), "f"))}})
        os.symlink("real", "link"), os.chmod("real", 0o640)
        def private():
            return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
        before, found = private(), pysme.load("link")
        assert (np.ones(4096, "f") @ found["w"] == 4096).all() and private() - before < 6000
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, -1))
        for value, error in ((large, OSError), (["text"], TypeError)):
            with pytest.raises(error):
                pysme.save("link", {{"v": value}})
        assert list(pysme.load("link")) == ["w", "plain"] and len(os.listdir()) == 2
        pysme.save("link", {{}})
        assert os.path.islink("link") and os.stat("real").st_mode & 0o777 == 0o640
    """)


@pytest.mark.brief
def test_columns_can_be_looked_up(backend, rng):
    plain = [
        pysme.pack((9 * normal(rng, (37, 150), "f")).astype("b").astype(x)) for x in KERNEL_DTYPES
    ]
    for packed in [*plain, *contents(rng).values()]:
        if isinstance(packed, pysme.PackedMatrix):
            values, mask = np.asarray(packed), rng.random(packed.shape[1]) < 0.3
            for columns in (3, -1, [20, 0, 20], [], slice(2, None, 7), np.uint8([[1], [17]]), mask):
                np.testing.assert_array_equal(packed[:, columns], values[:, columns], strict=True)
    for columns in (150, [-151], 1.0, [True]):
        with pytest.raises(IndexError):
            plain[0][:, columns]
    with pytest.raises(TypeError, match="only whole columns"):
        plain[0][3]


def test_nothing_widens_it_unasked(tmp_path):
    packed = pysme.pack(np.eye(4, dtype="f"), storage="int4")
    for save in (np.save, np.savez, np.savez_compressed):
        with pytest.raises(TypeError, match=r"pysme\.save"):
            save(tmp_path / "x", packed)
    for widen in (np.sum, np.transpose, pysme.linalg.inv, lambda x: pysme.blas.sgemm(1, x, x)):
        with pytest.raises(TypeError, match=r"np\.asarray"):
            widen(packed)
    assert np.shape(packed) == (4, 4) and not list(tmp_path.iterdir())
    assert_equal(np.dot(np.ones(4, "f"), packed), np.ones(4, "f"))
