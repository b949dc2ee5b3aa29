"""Thin products, which the planner may turn any way round."""

import numpy as np
import pytest
from support import (
    BLAS_DTYPES,
    KERNEL_DTYPES,
    Placed,
    assert_equal,
    exact,
    normal,
    whole_numbers,
)

import pysme


def thin_products(rng, count):
    """Two sides are short, or one is and the product is a stack of tiny ones."""
    for _ in range(count):
        sides = [rng.integers(1, 10), rng.integers(1, rng.choice([5, 40])), rng.integers(1, 1500)]
        m, n, k = rng.permutation(sides)
        stack = ()
        if rng.random() < 0.25:
            stack, (m, n, k) = (rng.integers(2, 300),), rng.integers(1, rng.choice([5, 18]), 3)
        layouts = rng.choice(["C", "F", "padded", "stepped"], 3, p=[0.45, 0.35, 0.1, 0.1])
        yield [(*stack, *x) for x in ((m, k), (k, n), (m, n))], layouts


@pytest.mark.brief
def test_they_are_exact_and_contained(backend, blocks, rng, cases):
    for shapes, layouts in thin_products(rng, 2 * cases):
        dtype = KERNEL_DTYPES[
            rng.integers(rng.choice([2, len(KERNEL_DTYPES)])) % len(KERNEL_DTYPES)
        ]
        a, b = (whole_numbers(rng, x, dtype) for x in shapes[:2])
        expected = exact(a, b)
        left, right, out = map(Placed, (a, b, np.ones_like(expected)), layouts)
        pysme.matmul(left.array, right.array, out.array)
        assert_equal(out.array, expected, f"{dtype} {shapes} {layouts}")
        assert out.gaps_are_untouched()


def test_threads_and_alignment_change_no_bit(backend, blocks, rng, cases):
    for shapes, layouts in thin_products(rng, cases):
        values, results = [normal(rng, x, np.float32) for x in shapes], set()
        for threads in (1, 2, 5):
            a, b, out = (
                Placed(x, y, threads > 1).array for x, y in zip(values, layouts, strict=True)
            )
            results.add(pysme.matmul(a, b, out, threads=threads).tobytes())
        assert len(results) == 1, f"{shapes} {layouts}"


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_a_gram_product_is_exactly_symmetric(backend, blocks, rng, dtype):
    for shape in [(2, 900), (5, 7), (9, 300), (21, 3000), (37, 300), (150, 70)]:
        for a in (normal(rng, shape, dtype), normal(rng, shape[::-1], dtype).T):
            gram = pysme.matmul(a, a.T)
            assert_equal(gram, gram.T, str(shape))


@pytest.mark.brief
@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_short_rows_that_run_on_are_exact_and_contained(backend, blocks, rng, dtype):
    """Tall products, and stacks of single rows or tiny items, whose results are one long run."""
    for shapes in [
        ((1501, 3), (3, 3)),
        ((1501, 2), (2, 1)),
        ((301, 1, 3), (301, 3, 5)),
        ((301, 3, 3), (301, 3, 3)),
        ((41, 4), (4, 139)),
        ((37, 75, 2), (37, 2, 1)),
    ]:
        a, b = (whole_numbers(rng, x, dtype) for x in shapes)
        expected = exact(a, b)
        for layout in ("C", "padded", "F", "reversed"):
            out = Placed(np.ones_like(expected), layout)
            pysme.matmul(Placed(a).array, Placed(b).array, out.array)
            assert_equal(out.array, expected, f"{shapes} {layout}")
            assert out.gaps_are_untouched()
