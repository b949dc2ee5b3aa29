"""nearest and cdist, against plain float64 arithmetic."""

import ctypes
import hashlib
import sys

import ml_dtypes
import numpy as np
import pytest
from c_api import BAD_SIZE, BAD_TYPE, LIBRARY, NULL_POINTER, OK, Matrix
from support import EMULATED, normal, run_python, small_blocks

import pysme

pytestmark = pytest.mark.usefixtures("backend")

DISTANCES = ["euclidean", "sqeuclidean", "cosine"]
METRICS = [*DISTANCES, "dot"]


def by_differences(a, b, metric):
    a, b = np.asarray(a, float)[:, None], np.asarray(b, float)[None]
    total = np.zeros((a.shape[0], b.shape[1]))
    for p in range(a.shape[2]):
        total += -a[..., p] * b[..., p] if metric == "dot" else (a[..., p] - b[..., p]) ** 2
    return np.sqrt(total) if metric == "euclidean" else total


def assert_exact(queries, points, k, metric="euclidean", given=None, **keywords):
    """The cosine is held to cdist's, which has a test of its own."""
    measure = pysme.cdist if metric == "cosine" else by_differences
    all_distances = measure(queries, points, metric)
    order = np.argsort(all_distances, kind="stable")[:, :k]
    given = points if given is None else given
    distances, indices = pysme.nearest(queries, given, k, metric=metric, **keywords)
    np.testing.assert_array_equal(indices, order)
    expected = np.take_along_axis(all_distances, order, 1)
    np.testing.assert_array_equal(distances, -expected if metric == "dot" else expected)


@pytest.mark.brief
@pytest.mark.parametrize("metric", METRICS)
def test_random_searches_are_exact(rng, metric):
    for _ in range(3 if EMULATED else 25):
        m, width = rng.choice([1, 2, 5, 70]), rng.choice([1, 3, 15, 16, 17, 40, 64])
        n = int(rng.choice([1, 50, 300, 2500 if EMULATED else 9000]))
        dtype, k = rng.choice(list("fd")), min(rng.choice([1, 7, 60]), n)
        queries, points = normal(rng, (m, width), dtype), normal(rng, (n, width), dtype)
        assert_exact(queries, points, k, metric)
        with small_blocks():
            assert_exact(queries, points, k, metric, threads=int(rng.integers(1, 6)))


def hard_points(rng, kind, n, width):
    noise = normal(rng, (n, width), "d")
    return {
        "far": lambda: np.float32(noise + 3000),
        "very far": lambda: noise * 1e-4 + 1e9,
        "clusters": lambda: np.float32(noise + 3000 * noise[rng.integers(7, size=n)]),
        "many clusters": lambda: np.float32(noise + 1e5 * noise[rng.integers(150, size=n)]),
        "duplicates": lambda: np.float32(noise[rng.integers(40, size=n)]),
        "all equal": lambda: np.ones((n, width), "f"),
        "grid": lambda: rng.integers(1, 4, (n, width)) / 10,
        "bits": lambda: np.uint8(noise > 1) | np.eye(1, width, dtype="B"),
        "sorted": lambda: np.linspace(9, 1, n)[:, None] + noise * 1e-7,
        "tiny": lambda: np.float32(noise * 1e-40),
        "small": lambda: np.float32(noise * 1e-21),
        "large": lambda: np.float32(noise * 1e18),
        "huge": lambda: noise * 1e140,
        "outliers": lambda: np.float32(noise * 10.0 ** rng.choice([-30, 0, 0, 0, 30], (n, 1))),
    }[kind]()


HARD = ["far", "very far", "clusters", "many clusters", "duplicates", "all equal", "grid", "bits"]
HARD += ["sorted", "tiny", "small", "large", "huge", "outliers"]


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_data_that_defeats_the_screen(rng, kind, metric):
    for m, n, width, k in ((9, 2500 if EMULATED else 21_000, 19, 12), (1, 4500, 4, 3)):
        points = hard_points(rng, kind, n, width)
        assert_exact(points[-m:], points, k, metric)


def test_blocks_of_queries_and_parts_of_points(rng):
    points = np.float32(rng.integers(-9, 9, (17_000, 16)))
    with small_blocks():
        assert_exact(points[:3], points, 2000, threads=4)
        assert_exact(points[:2], points, len(points), threads=4)
        assert_exact(points[:40], points, 5, threads=5)
        assert_exact(points[:2100], points[:400], 5, threads=3)
    assert_exact(normal(rng, (3, 5000), "f"), normal(rng, (300, 5000), "f"), 4)


LAYOUTS = {
    "rows": lambda x: x,
    "columns": np.asfortranarray,
    "stepped": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()) if x.dtype.kind != "V" else x,
}


@pytest.mark.parametrize("dtype", [*"fdebBq?", ml_dtypes.bfloat16])
@pytest.mark.parametrize("width", [5, 37])
def test_any_type_and_layout(rng, dtype, width):
    points = (20 * abs(normal(rng, (700, width), "f")) + 1).astype(dtype)
    points[::3, 0] = 0 if np.dtype(dtype).kind in "ub" else -3
    for layout in LAYOUTS.values():
        for queries in (layout(points[:6]), normal(rng, (1, width), "d")):
            assert_exact(queries, points, 3, rng.choice(METRICS), layout(points))
            found = pysme.cdist(queries, layout(points))
            np.testing.assert_array_equal(found, by_differences(queries, points, "euclidean"))


@pytest.mark.brief
@pytest.mark.parametrize(
    ("dtype", "storage"),
    [
        *((x, None) for x in (*"fdeb", ml_dtypes.bfloat16)),
        *(("f", x) for x in ("float16", "int8", "int4")),
        ("d", "int4"),
        ("e", "int8"),
    ],
)
def test_packed_points(rng, dtype, storage):
    packed = pysme.pack((20 * normal(rng, (45, 333), "f")).astype(dtype), storage=storage)
    points, queries = np.asarray(packed).T, 20 * normal(rng, (5, 45), "f")
    assert_exact(queries, points, 4, "euclidean", packed)
    assert_exact(queries[:1], points, 4, "dot", packed)
    np.testing.assert_array_equal(pysme.cdist(queries, packed), pysme.cdist(queries, points))


@pytest.mark.parametrize("metric", DISTANCES)
def test_cdist_agrees_with_scipy_in_any_batch(rng, metric):
    from scipy.spatial.distance import cdist

    a, b = normal(rng, (530, 33), "d"), normal(rng, (1100, 33), "f")
    whole = pysme.cdist(a, b, metric)
    np.testing.assert_allclose(whole, cdist(a, b, metric), rtol=1e-13)
    with small_blocks():
        np.testing.assert_array_equal(pysme.cdist(b, a, metric.upper(), threads=5).T, whole)
    np.testing.assert_array_equal(pysme.cdist(a[7], b[5:], metric), whole[7, 5:])
    np.testing.assert_array_equal(pysme.cdist(a, b[:5], metric), whole[:, :5])
    assert not pysme.cdist(a + 1e6, a + 1e6, metric).diagonal().any()


def test_a_close_cosine_keeps_its_digits():
    angles = 10.0 ** -np.arange(9)
    found = pysme.cdist([[3, 0]], 7 * np.stack([np.cos(angles), np.sin(angles)], 1), "cosine")
    np.testing.assert_allclose(found[0], 2 * np.sin(angles / 2) ** 2, rtol=1e-12)
    assert pysme.cdist([[1, 0, 0]], [[0, 3, 7], [-5, 0, 0]], "cosine").tolist() == [[1, 2]]


@pytest.mark.brief
def test_the_bits_are_the_same_on_every_machine():
    x = np.random.default_rng(0).random((400, 50)) + np.arange(400)[:, None] % 2 * 40
    results = [y for metric in METRICS for y in pysme.nearest(x[:9], x, 5, metric=metric)]
    results += [pysme.cdist(x[:9], x, metric) for metric in DISTANCES]
    assert (
        hashlib.sha256(b"".join(y.tobytes() for y in results)).hexdigest()[:16]
        == "2a68eb98e00b052a"
    )


def test_out_and_empty_operands(rng):
    a = normal(rng, (6, 6), "d")
    expected = pysme.cdist(a, a)
    for out in (np.empty((6, 6)), np.empty((6, 6), order="F"), np.empty((6, 6), ">f8"), a):
        assert pysme.cdist(a, a, out=out) is out and (out == expected).all()
    for out in (np.empty((6, 5)), np.empty((6, 6), "f"), np.broadcast_to(0.0, (6, 6))):
        with pytest.raises(ValueError, match="writable float64 array of shape"):
            pysme.cdist(a, a, out=out)
    assert pysme.cdist(a[:0], a).shape == (0, 6) and pysme.cdist(a, a[:0]).shape == (6, 0)
    assert not pysme.cdist(a[:, :0], a[:, :0]).any()
    assert pysme.nearest(a[:0], a, 2)[1].shape == (0, 2)
    assert pysme.nearest(np.ones(0), np.ones((500, 0)), 2)[1].tolist() == [0, 1]


@pytest.mark.parametrize("n", [20, 9000])
@pytest.mark.parametrize("m", [1, 30])
def test_bad_input_is_named(rng, m, n):
    queries, points = normal(rng, (m, 20), "f"), normal(rng, (n, 20), "f")
    for message, call in {
        "k must be from 1 to": lambda: pysme.nearest(queries, points, n + 1),
        "points, not 0": lambda: pysme.nearest(queries, points, 0),
        "widths differ": lambda: pysme.nearest(queries[:, 1:], points),
        "pack points.T": lambda: pysme.nearest(queries[:, 1:], pysme.pack(points[:, 1:])),
        "metric must be": lambda: pysme.nearest(queries, points, metric="manhattan"),
        "not 'dot'": lambda: pysme.cdist(queries, points, "dot"),
        "a vector in each row": lambda: pysme.nearest(queries, points[0]),
        "masked": lambda: pysme.nearest(queries, np.ma.masked_less(points, 0)),
        "beyond the range": lambda: pysme.nearest(queries, points * np.float64(1e200)),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="real numbers"):
        pysme.cdist(queries * 1j, points)
    for name, x in (("point", points), ("query", queries)):
        for bad in (np.nan, np.inf, -np.inf):
            x[-1, 3] = bad
            for metric in METRICS:
                with pytest.raises(ValueError, match=f"{name} {len(x) - 1} holds a NaN"):
                    pysme.nearest(queries, points, metric=metric)
        x[-1] = 0
        with pytest.raises(ValueError, match=f"{name} {len(x) - 1} is all zeros"):
            pysme.nearest(queries, points, metric="cosine")
        assert np.isnan(pysme.cdist(queries, points, "cosine")[-1, -1])
        x[-1] = 1


@pytest.mark.host
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_million_mapped_points_need_only_scratch(tmp_path):
    run_python(f"""
        import numpy as np, pysme
        table = np.memmap({str(tmp_path / "table")!r}, "B", "w+", shape=(10**7, 16))
        for seed, part in enumerate(np.split(table, 100)):
            part[:] = np.random.default_rng(seed).integers(256, size=part.shape, dtype="B")
        def private():
            return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
        before, places = private(), [9_999_999, 5, 7_654_321]
        distances, indices = pysme.nearest(table[places], table, 3)
        assert indices[:, 0].tolist() == places and not distances[:, 0].any()
        assert private() - before < 20_000
    """)


@pytest.mark.parametrize("call", ["nearest(x[:3000], x)", "cdist(y, y)"])
def test_ctrl_c(call):
    run_python(f"""
        import os, signal, threading, numpy as np
        from pysme import cdist, nearest
        x = np.broadcast_to(np.float32(np.arange(64)), (10**11, 64))
        y = np.broadcast_to(np.arange(3000.0), (20_000, 3000))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            raise SystemExit(0)
        raise SystemExit(1)
    """)


def test_from_c(rng):
    class Search(ctypes.Structure):
        _fields_ = (
            *((x, ctypes.c_int64) for x in ("m", "n", "width")),
            *((x, Matrix) for x in ("queries", "points")),
            ("packed_points", ctypes.c_void_p),
            ("metric", ctypes.c_uint8),
        )

    a, b = normal(rng, (4, 9), "f"), normal(rng, (300, 9), "d")
    search = Search(
        4,
        300,
        9,
        Matrix(a.ctypes.data, *a.strides),
        Matrix(b.ctypes.data, *b.strides, 0, 1),
        None,
        1,
    )
    distances, indices = np.zeros((4, 300)), np.zeros((4, 300), np.int64)

    def find(k):
        results = (distances.ctypes, indices.ctypes)
        return LIBRARY.pysme_nearest(ctypes.byref(search), ctypes.c_int64(k), *results, None)

    assert (find(0), find(301)) == (BAD_SIZE, BAD_SIZE) and not distances.any()
    assert LIBRARY.pysme_cdist(ctypes.byref(search), None, None) == NULL_POINTER
    assert LIBRARY.pysme_cdist(ctypes.byref(search), distances.ctypes, None) == OK
    order = distances.argsort()
    assert (distances == by_differences(a, b, "sqeuclidean")).all()
    assert find(300) == OK and (indices == order).all()
    search.metric = 4
    assert find(1) == BAD_TYPE
