"""When a core packs its operands changes only the speed. These blocks have their real sizes."""

import itertools

import numpy as np
import pytest
from support import (
    BLAS_DTYPES,
    EMULATED,
    assert_equal,
    configured,
    exact,
    normal,
    tuning,
    whole_numbers,
)

import pysme

pytestmark = pytest.mark.skipif(EMULATED, reason="the kernels' conformance test covers small ones")

EARLY = tuning(a_band_bytes=10**9, late_packing_rows=0)
LATE = tuning(a_band_bytes=4096, late_packing_rows=256)
SHAPES = [(701, 301, 45), (131, 701, 200), (45, 333, 70), (31, 2001, 5), (5, 131, 777)]


def layouts(a, b):
    return [(np.asarray(a, order=x), np.asarray(b, order=y)) for x, y in ("CC", "CF", "FC", "FF")]


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_packing_between_tiles_keeps_every_bit(backend, rng, dtype, m, n, k):
    for a, b in layouts(normal(rng, (m, k), dtype), normal(rng, (k, n), dtype)):
        with configured(_PYSME_TUNING=EARLY):
            expected = pysme.matmul(a, b, threads=1)
        with configured(_PYSME_TUNING=LATE):
            for threads in (1, 2):
                assert_equal(pysme.matmul(a, b, threads=threads), expected)


@pytest.mark.parametrize("dtype", [*BLAS_DTYPES, np.int8, np.int64])
@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_packing_between_tiles_is_exact(backend, rng, dtype, m, n, k):
    a, b = whole_numbers(rng, (m, k), dtype), whole_numbers(rng, (k, n), dtype)
    expected = exact(a, b)
    with configured(_PYSME_TUNING=LATE):
        for pair in layouts(a, b):
            assert_equal(pysme.matmul(*pair), expected)


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_products_on_either_side_of_the_direct_route(backend, rng, dtype):
    for m, n, k in itertools.product((1, 2, 7, 70, 299), (1, 3, 17, 65, 399), (1, 9, 128, 129)):
        a, b = whole_numbers(rng, (m, k), dtype), whole_numbers(rng, (k, n), dtype)
        expected = exact(a, b)
        for pair in layouts(a, b):
            assert_equal(pysme.matmul(*pair), expected, f"{m} x {n} x {k}")


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_a_vector_times_a_matrix_has_the_same_bits_at_any_alignment(backend, rng, dtype):
    for n in (*range(1, 140, 3), 256):
        x, b = normal(rng, (150,), dtype), normal(rng, (150, n), dtype)
        room = np.empty(b.size + 16, dtype)
        for shift in (0, 1, 3, 4, 15):
            moved = room[shift : shift + b.size].reshape(b.shape)
            moved[...] = b
            assert_equal(pysme.matmul(x, moved), pysme.matmul(x, b), f"{n} columns")
