"""What is particular to each element type."""

import itertools
import os

import numpy as np
import pytest
from support import (
    BLAS_DTYPES,
    EMULATED,
    PROFILE,
    assert_equal,
    bfloat16,
    configured,
    exact,
    normal,
    run_python,
    whole_numbers,
)

import pysme

pytestmark = pytest.mark.brief
HALVES = [np.float16, bfloat16]
SHAPES = [(1, 70, 67), (70, 1, 67), (3, 3, 3), (21, 70, 67)]


@pytest.mark.parametrize(
    ("a_type", "b_type"), list(itertools.product([np.int8, np.uint8], repeat=2))
)
def test_extreme_bytes_neither_saturate_nor_wrap_early(variant, a_type, b_type):
    extremes = [(np.iinfo(t).min, np.iinfo(t).max) for t in (a_type, b_type)]
    for x, y, k in itertools.product(*extremes, (1, 2, 3, 4, 5, 301)):
        a, b = np.full((20, k), x, a_type), np.full((k, 70), y, b_type)
        assert (pysme.matmul(a, b, dtype=np.int32) == x * y * k).all()
        assert_equal(pysme.matmul(a, b), np.matmul(a, b))


@pytest.mark.parametrize("dtype", list("bBhHiIlLqQ"))
def test_integers_equal_numpys(variant, blocks, rng, dtype):
    for m, n, k in SHAPES:
        a, b = whole_numbers(rng, (m, k), dtype), whole_numbers(rng, (k, n), dtype)
        assert_equal(pysme.matmul(a, b), np.matmul(a, b))


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (9, 17), (300, 3)], ids=str)
def test_halves_round_once_after_all_of_k(variant, blocks, dtype, shape):
    # Rounding after any chunk of k would stop at 2048, or at 256, or lose the last few ones.
    a, b = np.ones((shape[0], 2600), dtype), np.ones((2600, shape[1]), dtype)
    b[0] = 2048
    assert_equal(pysme.matmul(a, b, dtype=dtype), np.full(shape, 4647, np.float32).astype(dtype))
    assert_equal(pysme.matmul(a, b, dtype=np.float32), np.full(shape, 4647, np.float32))


@pytest.mark.parametrize("dtype", HALVES)
def test_narrowing_rounds_to_nearest_even(variant, rng, dtype):
    a, b = normal(rng, (40, 70), dtype), normal(rng, (70, 50), dtype)
    assert_equal(
        pysme.matmul(a, b, dtype=dtype), pysme.matmul(a, b, dtype=np.float32).astype(dtype)
    )


def test_float16_extremes(variant):
    tiny = np.finfo(np.float16).smallest_subnormal
    for size in (3, 40):
        eye = np.eye(size, dtype=np.float16)
        assert_equal(pysme.matmul(eye * tiny, eye), eye * tiny)
        assert (
            pysme.matmul(eye * tiny, eye * tiny, dtype=np.float32) == np.eye(size) * 2.0**-48
        ).all()
        a = np.full((size, 3), [65504, 65504, -65504], np.float16)
        assert (pysme.matmul(a, np.ones((3, 70), np.float16)) == 65504).all()
        assert np.isposinf(pysme.matmul(abs(a), np.ones((3, 70), np.float16))).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16])
def test_subnormals_survive_except_in_bfloat16_dot_products(variant, dtype):
    tiny = np.finfo(np.float32 if dtype == bfloat16 else dtype).smallest_normal / 4
    a, eye = np.full((40, 40), tiny, dtype), np.eye(40, dtype=dtype)
    kernel = pysme.explain(a, eye).kernel
    flushes = kernel.endswith("bf16_bf16") or kernel == "sme2_bf16"
    assert (pysme.matmul(a, eye) == (0 if flushes else tiny)).all()


@pytest.mark.parametrize("dtype", BLAS_DTYPES + HALVES)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_non_finite_values_reach_exactly_their_row_and_column(variant, blocks, rng, dtype, poison):
    for (m, n, k), order in itertools.product(SHAPES, "CF"):
        a, b = np.ones((m, k), dtype, order), np.ones((k, n), dtype, order)
        i, j = rng.integers(m), rng.integers(n)
        reached = np.zeros((m, n), bool)
        if m > 1:
            a[i, k - 1], reached[i] = poison, True
        if n > 1:
            b[k - 1, j], reached[:, j] = poison, True
        result = pysme.matmul(a, b)
        assert (result[~reached] == k).all()
        np.testing.assert_array_equal(result[reached].real, poison)


def test_sixteen_bit_sums_run_where_explain_says(variant, blocks, rng):
    a, b = np.ones((40, 30), np.float16), np.ones((30, 70), np.float16)
    b[0] = 2048
    plan, features = pysme.explain(a, b, accumulate=np.float16), pysme.info()["features"]
    needs = {"sme2": "sme_f16f16", "neon": "fp16"}.get(plan.backend)
    assert plan.accumulate == ("float16" if needs in features else "float32")
    assert (
        pysme.matmul(a, b, accumulate=np.float16) == (2048 if needs in features else 2076)
    ).all()
    assert pysme.explain(a, b).accumulate == "float32"

    for (m, n, k), orders in itertools.product([*SHAPES, (70, 150, 41)], ["CC", "CF", "FC"]):
        a = np.require(whole_numbers(rng, (m, k), np.float16), None, orders[0])
        b = np.require(whole_numbers(rng, (k, n), np.float16), None, orders[1])
        for right in (b, pysme.pack(b, accumulate="float16")):
            assert_equal(pysme.matmul(a, right, accumulate=np.float16), exact(a, b))


@pytest.mark.skipif("sme2" not in pysme.info()["backends"], reason="needs SME2")
@pytest.mark.parametrize(
    ("hidden", "single", "double"), [("sme_f64f64", "sme2", "neon"), ("sme2", "neon", "neon")]
)
def test_sme_features_are_gated(hidden, single, double):
    with configured(_PYSME_HIDE=hidden, PYSME_BACKEND=""):
        for dtype, backend in ((np.float32, single), (np.float64, double), (np.complex128, double)):
            ones = np.ones((64, 64), dtype)
            assert pysme.explain(ones, ones).backend == backend
            assert (pysme.matmul(ones, ones) == 64).all()


@pytest.mark.skipif(not EMULATED or PROFILE == "neon", reason="needs a choice of CPUs with BFDOT")
@pytest.mark.parametrize(("maker", "kernel"), [(0x61, "neon_bf16"), (0x41, "neon_bf16_bf16")])
def test_apples_cores_multiply_bfloat16_without_bfdot(maker, kernel):
    code = """
        import ml_dtypes, numpy as np, pysme
        a = np.ones((40, 40), ml_dtypes.bfloat16)
        print(pysme.explain(a, a).kernel)
    """
    cpu = f"{os.environ['QEMU_CPU']},midr={maker << 24 | 0xF0000}"
    assert (
        run_python(code, QEMU_CPU=cpu, _PYSME_HIDE="", PYSME_BACKEND="neon").stdout.strip()
        == kernel
    )
