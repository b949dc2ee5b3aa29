"""pack(activations="int8"), against its definition in docs/inference.md."""

import hashlib
import pickle

import numpy as np
import pytest
from support import EMULATED, Placed, assert_equal, bfloat16, normal

import pysme

HALVES = {"int8": 128, "int4": 8}


def fma(a, b, c):
    """Rounding to odd first makes the second rounding as good as a single one."""
    product, c = np.broadcast_arrays(np.float64(a) * b, np.float64(c))
    total = product + c
    added = total - product
    lost = (product - (total - added)) + (c - added)
    is_even = total.view(np.int64) % 2 == 0
    return np.float32(np.where((lost != 0) & is_even, np.nextafter(total, lost * 1e300), total))


def defined(x, codes, scales, group_size, zero_points=None, offsets=None):
    shifts = offsets if zero_points is None else -zero_points * scales
    total, steps = np.zeros((len(x), codes.shape[1])), 16 if group_size == 16 else 32
    for run in range(0, len(codes), 4096):
        sums = np.zeros(total.shape, "f")
        for p in range(run, min(run + 4096, len(codes)), steps):
            largest = abs(x[:, p // 32 * 32 :][:, :32]).max(1, keepdims=True)
            q = np.rint(x[:, p : p + steps] * (np.float32(127) / largest))
            shift = 0 if shifts is None else q.sum(1, keepdims=True) * shifts[p // group_size]
            term = fma(np.int64(q) @ codes[p : p + steps], scales[p // group_size], shift)
            sums = fma(term, largest / np.float32(127), sums)
        total += sums
    return np.float32(total)


def weights(rng, k, n, storage, group_size, kind):
    half, shape = HALVES[storage], (-(-k // group_size), n)
    codes = rng.integers(0, 2 * half, (k, n)) - half * (kind in ("signed", "signed offsets"))
    parts = {
        "scales": np.float32(normal(rng, shape, rng.choice(["e", "f"]))),
        "group_size": group_size,
    }
    if kind not in ("signed", "unsigned"):
        parts[kind.removeprefix("signed ")] = normal(rng, shape, "f")
    return codes, parts, pysme.pack(codes, storage=storage, activations="int8", **parts)


@pytest.mark.parametrize("storage", HALVES)
@pytest.mark.parametrize("group_size", [16, pytest.param(32, marks=pytest.mark.brief), 96, 1000])
@pytest.mark.parametrize("kind", ["signed", "unsigned", "zero_points", "offsets", "signed offsets"])
def test_every_row_has_the_defined_bits(variant, blocks, rng, storage, group_size, kind):
    k, n = rng.choice([rng.integers(1, 230), 32 * rng.integers(1, 7)]), rng.integers(1, 150)
    codes, parts, packed = weights(rng, k, n, storage, group_size, kind)
    x = normal(rng, (55, k), "f")
    expected = defined(x, codes, **parts)
    for m in (1, 55) if EMULATED else (1, 2, 3, 5, 7, 13, 55):
        assert_equal(x[:m] @ packed, expected[:m], f"{m} rows")
    assert_equal(x @ pickle.loads(pickle.dumps(packed)), expected)


@pytest.mark.parametrize("storage", HALVES)
def test_a_long_sum_goes_by_runs(variant, blocks, rng, storage):
    codes, parts, packed = weights(rng, 8300, 70, storage, 96, "offsets")
    x = normal(rng, (19, 8300), "f")
    expected = defined(x, codes, **parts)
    assert_equal(x @ packed, expected)
    assert_equal(x[3] @ packed, expected[3])


@pytest.mark.parametrize("storage", HALVES)
@pytest.mark.parametrize("sign", [-1, 1])
def test_extreme_codes_never_saturate(variant, storage, sign):
    half = HALVES[storage]
    for code in (-half, half - 1, 2 * half - 1):
        packed = pysme.pack(np.full((64, 20), code), storage=storage, scales=1, activations="int8")
        for m in (1, 20):
            assert (np.full((m, 64), sign * 127, "f") @ packed == sign * 127 * 64 * code).all()


@pytest.mark.brief
@pytest.mark.parametrize("m", [1, 20])
def test_zeros_outliers_and_huge_values(variant, rng, m):
    w = normal(rng, (96, 40), "f") / 100
    packed, plain = (pysme.pack(w, storage="int4", activations=x) for x in ("int8", None))
    for size in (0, 1e-45, 1e-37, 1e-30, 1, 1e30, 3.4e38):
        for x in (np.float32(size * rng.uniform(-1, 1, (m, 96))), np.eye(m, 96, dtype="f") * size):
            error = np.float64(x @ packed) - x @ plain
            assert (
                abs(error) <= (size / 254 + 2.0**-120) * abs(np.asarray(plain, float)).sum(0)
            ).all()
    assert not np.signbit(np.zeros((m, 96), "f") @ packed).any()
    x = normal(rng, (m, 96), "f")
    x[0, 40] = -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal((x @ packed)[0], (x @ plain)[0])
    x[0, 40] = np.nan
    assert ((np.arange(m) == 0) == np.isnan(x @ packed).T).all()


@pytest.mark.parametrize("layout", ["F", "stepped", "reversed"])
def test_layouts_stacks_and_layers(backend, blocks, rng, layout):
    codes, parts, packed = weights(rng, 70, 90, "int4", 32, "signed")
    x, bias = normal(rng, (2, 5, 3, 70), "f"), normal(rng, 90, "f")
    expected = defined(x.reshape(-1, 70), codes, **parts).reshape(2, 5, 3, 90)
    out = Placed(np.zeros_like(expected), layout)
    assert_equal(pysme.matmul(Placed(x, layout).array, packed, out.array), expected)
    assert out.gaps_are_untouched()
    assert_equal(pysme.linear(x, packed, bias, activation="relu"), np.maximum(expected + bias, 0))
    assert pysme.explain(x, packed).kernel.endswith("rounding")


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_16_bit_rows_are_widened_first(backend, rng, dtype):
    codes, parts, _ = weights(rng, 70, 40, "int4", 32, "signed")
    packed = pysme.pack(codes, dtype=dtype, storage="int4", activations="INT8", **parts)
    x = normal(rng, (9, 70), dtype)
    assert_equal(pysme.matmul(x, packed, dtype="f"), defined(np.float32(x), codes, **parts))


@pytest.mark.brief
def test_a_large_layer_has_one_digest_everywhere(backend):
    x, w = (np.random.default_rng(0).random(s, "f") - 0.5 for s in [(100, 320), (320, 600)])
    results = [x @ pysme.pack(w, storage=storage, activations="int8") for storage in HALVES]
    assert hashlib.sha256(np.stack(results)).hexdigest()[:16] == "5145101349b543be"


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1)])
def test_odd_shapes(backend, shape):
    packed = pysme.pack(np.ones(shape, int), storage="int8", scales=1, activations=np.int8)
    assert_equal(
        np.full((2, shape[0]), 127, "f") @ packed, np.full((2, shape[1]), 127 * shape[0], "f")
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"activations": "int4"}, ValueError, "must be None or 'int8'"),
        ({"storage": "float16"}, ValueError, "activations is not for float16"),
        ({"storage": None}, ValueError, "activations need storage="),
        ({"group_size": 24}, ValueError, "16 or a multiple of 32"),
        ({"dtype": "d"}, TypeError, "pass dtype=np.float32"),
        ({}, ValueError, "too large for activations="),
    ],
)
def test_bad_input_gets_a_clear_error(options, error, message):
    with pytest.raises(error, match=message):
        pysme.pack(
            np.full((64, 3), 1e30, "f"), **{"storage": "int4", "activations": "int8", **options}
        )


@pytest.mark.parametrize("factor", ["scales", "zero_points", "offsets"])
def test_given_factors_may_not_be_huge(factor):
    options = {"storage": "int8", "activations": "int8", "scales": 1.0}
    pysme.pack(np.ones((64, 19), "b"), **options | {factor: 2.0**50})
    with pytest.raises(ValueError, match="too large for activations="):
        pysme.pack(np.ones((64, 19), "b"), **options | {factor: np.arange(19) * -(2.0**46)})
