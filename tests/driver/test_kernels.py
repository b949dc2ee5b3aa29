"""Every backend, element by element, on both sides of every tile, block and route boundary."""

import itertools
import subprocess

import numpy as np
import pytest
from support import (
    BLAS_DTYPES,
    EMULATED,
    KERNEL_DTYPES,
    Placed,
    assert_equal,
    exact,
    native_program,
    normal,
    small_blocks,
    tile_of,
    whole_numbers,
)

import pysme
from pysme._bench import cblas


def around(*boundaries):
    return sorted({size for x in boundaries for size in (x - 1, x, x + 1) if size > 0})


def check(rng, dtype, shapes):
    """The layouts take turns. Every array lies flush against an unmapped page."""
    turns = itertools.cycle(itertools.product(("C", "F"), ("C", "padded", "F"), (True, False)))
    for (m, n, k), (a_layout, b_layout, at_end) in zip(shapes, turns, strict=False):
        a = Placed(whole_numbers(rng, (m, k), dtype), a_layout, at_end).array
        b = Placed(whole_numbers(rng, (k, n), dtype), b_layout, at_end).array
        expected = exact(a, b)
        out = Placed(np.ones_like(expected), "padded", at_end)
        assert_equal(pysme.matmul(a, b, out.array), expected, f"{m} {n} {k} {a_layout} {b_layout}")
        assert out.gaps_are_untouched()


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_tile_boundaries(variant, rng, dtype):
    mr, nr = tile_of(dtype)
    rows = around(2, mr, 2 * mr, 3 * mr, 4 * mr) if mr > 8 else range(1, 2 * mr + 2)
    columns = around(*(nr * part // 12 for part in (3, 4, 6, 8, 9, 12, 24)))
    depths = itertools.cycle([31, 1, 16, 17, 2, 35, 64])
    check(rng, dtype, [(m, n, next(depths)) for m in rows for n in columns])


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_every_length_of_a_partial_vector(variant, rng, dtype):
    for length, layout in itertools.product(range(1, 66), "CF"):
        for m, n, k in [(length, 35, 9), (35, length, 9), (35, 9, length)][:: 1 + EMULATED]:
            a = Placed(whole_numbers(rng, (m, k), dtype), layout).array
            b = Placed(whole_numbers(rng, (k, n), dtype), layout).array
            expected = exact(a, b)
            out = Placed(np.ones_like(expected), layout).array
            assert_equal(pysme.matmul(a, b, out), expected, f"{m} {n} {k} {layout}")


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_small_block_boundaries(variant, rng, dtype):
    mr, nr = tile_of(dtype)
    with small_blocks():
        check(rng, dtype, itertools.product(around(5 * mr), around(2 * nr), [*around(32), 67]))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.int8])
def test_real_block_boundaries(backend, rng, dtype):
    large = np.zeros((6000, 6000), dtype)
    mc, nc, kc = pysme.explain(large, large).blocks
    shapes = [(m, 40, 35) for m in around(mc)] + [(40, n, 35) for n in around(nc)]
    check(rng, dtype, shapes + [(34, 300, k) for k in around(kc)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_route_boundaries(backend, rng, dtype):
    shapes = [(n, n, n) for n in around(4, 16, 20, 64, 128)]
    shapes += [(few, 257, 300) for few in around(1, 32)] + [
        (257, few, 300) for few in around(1, 32)
    ]
    shapes += [(9, 5, k) for k in around(1024)] + [(1, 3, k) for k in around(32768)]
    check(rng, dtype, [*shapes, (3, 1100, 600), (1100, 3, 600), (1, 20000, 9), (40, 1024, 40)])


@pytest.mark.brief
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_long_stacks_of_tiny_matrices(backend, rng, dtype):
    layouts = itertools.cycle(["C", "C", "F", "C", "padded", "C", "flipped"])
    for m, n, k in itertools.product([1, 2, 3, 4, 6], [1, 2, 3, 4, 5], [1, 2, 3, 4, 8, 9]):
        count = int(rng.integers(63, 100))
        a = Placed(whole_numbers(rng, (count, m, k), dtype), next(layouts)).array
        b = Placed(whole_numbers(rng, (count, k, n), dtype), next(layouts)).array
        out = Placed(np.ones((count, m, n), dtype), next(layouts))
        assert_equal(pysme.matmul(a, b, out.array), exact(a, b), f"{m} {n} {k}")
        assert out.gaps_are_untouched()


@pytest.mark.parametrize(
    ("count", "m", "n", "k"), [(2600, 7, 5, 6), (90, 13, 70, 9), (24, 40, 38, 41)]
)
def test_stacks_long_enough_to_be_prefetched(backend, rng, count, m, n, k):
    a = Placed(whole_numbers(rng, (3 * count, m, k), np.float64), "C").array
    b = Placed(whole_numbers(rng, (3 * count, k, n), np.float64), "C").array
    assert_equal(pysme.matmul(a, b, threads=1), exact(a, b))
    assert_equal(pysme.matmul(a[::-1], b[::-1], threads=1), exact(a, b)[::-1])


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_tiny_matrix_has_the_same_bits_anywhere_in_a_stack(backend, rng, dtype, size):
    a, b = normal(rng, (2, 101, size, size), dtype)
    a[7, 0, 0], b[11, 1, 1] = np.inf, np.nan
    np.testing.assert_array_equal(pysme.matmul(a, b), list(map(pysme.matmul, a, b)))


@pytest.mark.parametrize("dtype", [*BLAS_DTYPES, np.float16])
@pytest.mark.parametrize("layout", ["stepped", "stepped F", "reversed", "sparse", "sparse F"])
def test_a_vector_times_a_matrix_with_no_unit_stride(backend, rng, dtype, layout):
    for shape, at_end in itertools.product([(1, 80), (7, 33), (32, 64), (70, 9)], (True, False)):
        matrix = Placed(whole_numbers(rng, shape, dtype), layout, at_end).array
        left, right = (whole_numbers(rng, size, dtype) for size in shape)
        assert_equal(pysme.matmul(left, matrix), exact(left, matrix))
        assert_equal(pysme.matmul(matrix, right), exact(matrix, right))


@pytest.mark.brief
@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("shape", [(37, 45, 51), (1, 70, 300), (70, 1, 300), (5, 7, 3000)], ids=str)
def test_rounding_is_within_the_classical_bound(backend, blocks, rng, dtype, shape):
    m, n, k = shape
    a, b = normal(rng, (m, k), dtype), normal(rng, (k, n), dtype)
    wide = np.result_type(dtype, np.float64 if np.finfo(dtype).bits == 32 else np.longdouble)
    reference = np.einsum("ik,kj", a.astype(wide), b.astype(wide))
    bound = (k + 2) * np.finfo(dtype).eps * np.einsum("ik,kj", abs(a), abs(b))
    assert (abs(pysme.matmul(a, b) - reference) <= bound).all()


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_against_the_platforms_blas(backend, rng, dtype, orders):
    peer = cblas.platform_blas()
    a = np.require(normal(rng, (67, 45), dtype), None, orders[0])
    b = np.require(normal(rng, (45, 131), dtype), None, orders[1])
    theirs = np.empty((67, 131), dtype)
    peer.bind(a, b, theirs)()
    bound = 2 * 47 * np.finfo(dtype).eps * np.einsum("ik,kj", abs(a), abs(b))
    assert (abs(pysme.matmul(a, b) - theirs) <= bound).all()


@pytest.mark.brief
@pytest.mark.skipif(not EMULATED, reason="`zig build test` runs them natively")
def test_the_zig_tests():
    done = subprocess.run(native_program("test"), capture_output=True, text=True)
    assert done.returncode == 0 and "tests passed" in done.stderr, done.stderr
