"""pack(storage=...): the values that it keeps, and products with them."""

import pickle

import numpy as np
import pytest
from support import (
    EMULATED,
    REAL_DTYPES,
    ROOT,
    Placed,
    assert_equal,
    bfloat16,
    configured,
    exact,
    normal,
    small_blocks,
    whole_numbers,
)

import pysme
from pysme._packed import _load_version_2

STORAGES = ["float16", "bfloat16", "int8", "int4"]
HALVES = {"int8": 128, "int4": 8}
#: One of each height of tile, several passes of the highest, and enough for panels.
ROWS = [1, 2, 3, 7, 13, 35]


def repeated(factors, group_size, k):
    return np.repeat(factors, group_size, 0)[:k]


def assert_multiplies_by_its_values(rng, packed, rows=ROWS):
    """Bit for bit, so each row is also the same in any batch."""
    x = normal(rng, (max(rows), packed.shape[0]), packed.dtype)
    expected = pysme.matmul(x, np.asarray(packed), reproducible=True)
    for m in rows:
        assert_equal(pysme.matmul(x[:m], packed, reproducible=True), expected[:m], f"{m} rows")
    usual = x @ packed
    assert_equal(x[0] @ packed, usual[0])
    if pysme.info()["backend"] != "portable":
        assert_equal(usual, expected)


@pytest.mark.brief
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_a_product_is_that_of_the_values(backend, blocks, rng, storage, dtype):
    w = normal(rng, (75, 147), dtype)
    if storage not in HALVES and w.itemsize == 2 and w.dtype.name != storage:
        with pytest.raises(TypeError, match="no narrower"):
            pysme.pack(w, storage=storage)
        return
    packed = pysme.pack(w, storage=storage)
    assert (packed.shape, packed.dtype, packed.storage) == (w.shape, w.dtype, storage)
    error = np.asarray(packed, np.float64) - w.astype(np.float64)
    assert error.std() < {"float16": 3e-4, "bfloat16": 2e-3, "int8": 7e-3, "int4": 0.09}[storage]
    assert_multiplies_by_its_values(rng, packed, [1, 7, 35] if EMULATED else ROWS)


@pytest.mark.parametrize("storage", HALVES)
@pytest.mark.parametrize("group_size", [1, 5, 8, 20, 32, 64, 1000])
@pytest.mark.parametrize("kind", ["signed", "unsigned", "centred", "whole", "fractional"])
def test_codes_are_taken_exactly(backend, blocks, rng, storage, group_size, kind):
    k, n, half = 75, 83, HALVES[storage]
    signed = kind == "signed" or (kind in ("whole", "fractional") and group_size % 8)
    codes = rng.integers(0, 2 * half, (k, n)) - (half if signed else 0)
    scales = normal(rng, (-(-k // group_size), n), np.float16 if group_size == 32 else np.float32)
    zero_points = {
        "centred": np.full(scales.shape, half),
        "whole": rng.integers(0, 2 * half, scales.shape, np.uint8),
        "fractional": normal(rng, scales.shape, np.float32),
    }.get(kind)
    options = {"storage": storage, "group_size": group_size, "zero_points": zero_points}
    packed = pysme.pack(codes, scales=scales, **options)
    shifts = 0 if zero_points is None else repeated(zero_points, group_size, k).astype("f")
    expected = (codes.astype("f") - shifts) * repeated(scales, group_size, k)
    assert_equal(np.asarray(packed), expected)
    assert_equal(np.asarray(pickle.loads(pickle.dumps(packed))), expected)
    assert_multiplies_by_its_values(rng, packed, [1, 35] if EMULATED else ROWS)


@pytest.mark.brief
@pytest.mark.parametrize("storage", HALVES)
@pytest.mark.parametrize("group_size", [5, 32])
@pytest.mark.parametrize("signed", [False, True])
def test_offsets_are_added_in_the_same_rounding(backend, rng, storage, group_size, signed):
    codes = rng.integers(0, 2 * HALVES[storage], (75, 83)) - signed * HALVES[storage]
    scales, offsets = normal(rng, (2, -(-75 // group_size), 83), np.float32)
    packed = pysme.pack(
        codes, storage=storage, group_size=group_size, scales=scales, offsets=offsets
    )
    expected = codes * repeated(scales, group_size, 75) + repeated(offsets, group_size, 75)
    assert_equal(np.asarray(packed), np.float32(expected))
    assert_multiplies_by_its_values(rng, packed, [1, 35] if EMULATED else ROWS)


def test_float64_scales_stay_exact_for_float64(backend, rng):
    codes, scales = rng.integers(-8, 8, (40, 21)), rng.random((2, 21))
    packed = pysme.pack(codes, dtype=np.float64, storage="int4", scales=scales, zero_points=0.1)
    assert_equal(np.asarray(packed), (codes - 0.1) * repeated(scales, 32, 40))
    assert_multiplies_by_its_values(rng, packed)


def test_a_huge_scale_on_small_codes_does_not_overflow(backend):
    packed = pysme.pack(np.eye(20, dtype=int), storage="int8", scales=np.full(20, 2.0**127))
    assert_equal(np.ones(20, "f") @ packed, np.full(20, 2.0**127, "f"))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("layout", ["F", "stepped", "reversed", "padded F"])
def test_any_layout_of_x_w_and_out(backend, blocks, rng, storage, layout):
    w = whole_numbers(rng, (41, 70), np.float32)
    w[::32] = -8 if storage == "int4" else -128
    packed = pysme.pack(Placed(w, layout).array, storage=storage)
    assert_equal(np.asarray(packed), w)
    for shape in [(41,), (3, 41), (21, 41), (2, 5, 3, 41)]:
        x = Placed(whole_numbers(rng, shape, np.float32), layout).array
        out = Placed(np.zeros((*shape[:-1], 70), np.float32), layout)
        assert_equal(pysme.matmul(x, packed, out.array), exact(x, w))
        assert out.gaps_are_untouched()


@pytest.mark.parametrize("storage", STORAGES)
def test_a_layer_of_a_model(backend, rng, storage):
    k, n = (200, 300) if EMULATED else (1100, 2100)
    packed = pysme.pack(normal(rng, (k, n), np.float32), storage=storage)
    assert_multiplies_by_its_values(rng, packed, [1, 8, 70])


@pytest.mark.parametrize("storage", STORAGES)
def test_a_row_keeps_its_bits_where_k_is_too_long_for_one_chain(backend, rng, storage):
    x, w = normal(rng, (35, 301), np.float32), normal(rng, (301, 70), np.float32)
    with small_blocks():
        packed = pysme.pack(w, storage=storage)
        whole = x @ packed
        np.testing.assert_allclose(whole, x @ np.asarray(packed, float), atol=1e-4)
        for m in ROWS:
            assert_equal(x[:m] @ packed, whole[:m])


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (2100, 3)])
def test_odd_shapes(backend, storage, shape):
    packed = pickle.loads(pickle.dumps(pysme.pack(np.ones(shape, "f"), storage=storage)))
    assert_equal(np.ones((2, shape[0]), "f") @ packed, np.full((2, shape[1]), shape[0], "f"))


@pytest.mark.brief
@pytest.mark.parametrize(("storage", "dtype"), [("float16", np.float16), ("bfloat16", bfloat16)])
def test_every_16_bit_value_is_kept(backend, storage, dtype):
    with np.errstate(invalid="ignore"):
        w = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float32)[None]
    packed = pysme.pack(w, storage=storage)
    np.testing.assert_array_equal(np.asarray(pickle.loads(pickle.dumps(packed))), w)
    for m in (1, 17):
        np.testing.assert_array_equal((np.ones((m, 1), "f") @ packed)[-1:], w)


@pytest.mark.parametrize("storage", HALVES)
@pytest.mark.parametrize("size", [1e-36, 1e-7, 1, 1e7, 3e38])
def test_weights_of_any_size_are_quantised_as_well(rng, storage, size):
    w = rng.uniform(-1, 1, (64, 40))
    w[:, 3], w[:, 5] = 0, w[:, 5] * 1e-3
    error = np.asarray(pysme.pack((w * size).astype("f"), storage=storage), float) / size - w
    assert (np.abs(error).max(0) <= np.abs(w).max(0) * 1.3 / HALVES[storage]).all()


def test_the_largest_float16_is_quantised_to_a_finite_value():
    w = np.float16([[65504, -65504], [-65504, 60000]])
    assert all(np.isfinite(np.asarray(pysme.pack(w, storage=x))).all() for x in HALVES)


@pytest.mark.parametrize("storage", STORAGES)
def test_it_takes_no_more_room_than_its_codes_and_scales(backend, rng, storage):
    w = normal(rng, (256, 1000), np.float32)
    packed = pysme.pack(w, storage=storage)
    bare = w.size * {"int8": 1 + 2 / 256, "int4": 0.5 + 2 / 32}.get(storage, 2)
    assert bare <= packed.nbytes <= 1.03 * bare
    assert len(pickle.dumps(packed)) <= packed.nbytes + 500


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_packing_never_doubles_16_bit_floats(variant, dtype):
    w = np.ones((512, 512), dtype)
    assert pysme.pack(w).nbytes < 1.1 * w.nbytes


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pickle_opens_to_the_same_values_on_another_backend(rng, storage, dtype):
    w = normal(rng, (75, 19), dtype)
    packed = pysme.pack(w, storage=storage)
    with configured(PYSME_BACKEND=pysme.info()["backends"][-1]):
        for other in (pickle.loads(pickle.dumps(packed)), pysme.pack(w, storage=storage)):
            assert (other.storage, other.group_size) == (storage, packed.group_size)
            assert_equal(np.asarray(other), np.asarray(packed))


def test_pickles_of_version_2_open():
    pairs = pickle.loads((ROOT / "tests/data/packed-2.pickle").read_bytes())
    assert {packed.storage for packed, _ in pairs} == set(STORAGES)
    for packed, values in pairs:
        assert_equal(np.asarray(packed), values)


def test_settings_are_taken_as_people_write_them():
    w = np.eye(4, dtype=">f4")
    for storage in ("INT8", np.int8, np.dtype("f2"), bfloat16, "Int4"):
        assert_equal(np.asarray(pysme.pack(w, storage=storage)), np.eye(4, dtype="f"))
    packed = pysme.pack([[1, 15]], storage="int4", scales=[2, 0.5], zero_points=8)
    assert_equal(np.matmul([1], packed), np.float32([-14, 3.5]))


def test_numpy_matmul_takes_a_packed_matrix_and_other_ufuncs_do_not():
    packed, x = pysme.pack(np.ones((3, 3), "f"), storage="int8"), np.ones((2, 3), "f")
    assert np.matmul(x, packed, out=x) is x and (x == 3).all()
    x @= packed
    assert (x == 9).all()
    with pytest.raises(TypeError):
        np.add(x[:1], packed)


ONES, CODES = np.ones((40, 3), np.float32), np.ones((40, 3), np.int8)
SCALES = np.ones((2, 3))


@pytest.mark.parametrize(
    ("w", "options", "error", "message"),
    [
        (ONES * [1, np.nan, 1], {}, ValueError, r"holds nan at \(0, 1\)"),
        (ONES * np.inf, {"storage": "int8"}, ValueError, "holds inf"),
        (ONES * np.float64(1e300), {}, ValueError, "too large for float32"),
        (ONES * 70000, {"storage": "float16"}, ValueError, "too large for float16"),
        (ONES, {"storage": "int3"}, ValueError, "storage must be one of"),
        (ONES, {"storage": None, "group_size": 8}, ValueError, "need storage="),
        (ONES, {"storage": "float16", "group_size": 8}, ValueError, "not for float16"),
        (ONES, {"group_size": 0}, ValueError, "at least 1"),
        (ONES, {"group_size": 2.5}, TypeError, "integer"),
        (ONES, {"zero_points": 8}, ValueError, "needs scales"),
        (ONES, {"offsets": 8}, ValueError, "offsets needs scales"),
        (CODES, {"scales": 1, "offsets": 1, "zero_points": 1}, ValueError, "not both"),
        (ONES * 1j, {}, TypeError, "real floats"),
        (ONES, {"scales": SCALES}, TypeError, "integer codes"),
        (CODES, {}, TypeError, "scales= if these are codes"),
        (CODES * 16, {"scales": SCALES}, ValueError, "go from 0 to 16"),
        (CODES * [-1, 0, 8], {"scales": SCALES}, ValueError, "go from -1 to 8"),
        (CODES, {"scales": SCALES.T}, ValueError, r"shape \(3, 2\), but needs \(2, 3\)"),
        (CODES * 7, {"scales": 1e4, "dtype": "e"}, ValueError, "no finite float16"),
        (CODES, {"scales": SCALES[0]}, ValueError, "Check group_size"),
        (CODES, {"scales": SCALES * 1e300}, ValueError, "no finite float32"),
        (CODES, {"scales": SCALES, "zero_points": [1, 2]}, ValueError, "zero_points has shape"),
        (CODES, {"scales": SCALES, "zero_points": np.nan}, ValueError, "zero_points holds nan"),
    ],
)
def test_bad_input_gets_a_clear_error(w, options, error, message):
    with pytest.raises(error, match=message):
        pysme.pack(w, **{"storage": "int4", **options})


@pytest.mark.parametrize("storage", ["float16", "bfloat16", "int8", "int4"])
def test_underflow_is_no_error(storage):
    with np.errstate(all="raise"):
        values = np.asarray(pysme.pack([[1e-6, 1e-60]], storage=storage))
    np.testing.assert_allclose(values, [[1e-6, 0]], rtol=0.03)


@pytest.mark.parametrize("storage", ["float16", "int8", "int4"])
@pytest.mark.parametrize("claimed", [32, 49])
def test_a_pickle_with_the_wrong_count_of_rows_is_refused(storage, claimed):
    load, (layout, data) = pysme.pack(np.ones((36, 3)), storage=storage).__reduce__()
    with pytest.raises(ValueError, match="damaged"):
        load(layout | {"rows": claimed}, data)
    with pytest.raises(ValueError, match="damaged"):
        _load_version_2(claimed, np.dtype("f"), storage, {"data": np.ones((36, 3), "B")})


@pytest.mark.parametrize("storage", ["float16", "int8", "int4"])
def test_more_rows_than_one_batch_of_the_quantiser(rng, storage):
    w = rng.integers(-7, 8, (9001, 19)).astype(np.float32)
    w[::32] = -128 if storage == "int8" else -8
    assert (np.asarray(pysme.pack(w, storage=storage)) == w).all()
