"""Seeded random cases. `pytest tests/test_properties.py --cases N --seed S` is the long mode."""

import itertools
from functools import partial

import numpy as np
import pytest
from blas_model import families_of, make_case
from numpy.lib.stride_tricks import as_strided
from support import (
    BLAS_DTYPES,
    EMULATED,
    FLOAT_DTYPES,
    KERNEL_DTYPES,
    LAYOUTS,
    Placed,
    assert_equal,
    bfloat16,
    configured,
    exact,
    normal,
    tuning,
    whole_numbers,
)

import pysme

pytestmark = pytest.mark.brief
LARGEST_VOLUME = 150_000 if EMULATED else 1_500_000


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_sizes(rng, volume=LARGEST_VOLUME):
    while True:
        limits = [pick(rng, [1, 4, 20, 20, 70, 70, 150, 600, 3000]) for _ in range(3)]
        sizes = [0 if rng.random() < 0.005 else int(rng.integers(1, top + 1)) for top in limits]
        if np.prod(np.add(sizes, 3)) <= volume:
            return sizes


def with_any_unused_strides(rng, x):
    """No step is taken along a dimension of 1, so its stride may be anything."""
    choices = [0, x.itemsize, -x.itemsize, 7 * x.itemsize, *x.strides]
    strides = [s if n != 1 else pick(rng, choices) for n, s in zip(x.shape, x.strides, strict=True)]
    return as_strided(x.view(f"V{x.itemsize}"), x.shape, strides).view(x.dtype)


def place(rng, values, *, writable=False):
    """As users bring it: any layout, and now and then misaligned, byte-swapped or broadcast."""
    chance = rng.random()
    if chance < 0.03 and values.dtype != bfloat16:
        values = values.astype(values.dtype.newbyteorder())
    layout = pick(rng, ["C", "C", "F"]) if rng.random() < 0.5 else pick(rng, LAYOUTS)
    placed = Placed(values, layout, rng.random() < 0.5, misalign=int(0.03 < chance < 0.06))
    placed.array = with_any_unused_strides(rng, placed.array)
    if chance > 0.96 and values.size and not writable:
        placed.array = np.broadcast_to(
            placed.array.take([0], rng.integers(values.ndim)), values.shape
        )
    return placed


def random_shapes(rng):
    batch = [int(n) for n in rng.integers(1, 6, pick(rng, [0, 0, 0, 1, 2, 3]))]
    m, n, k = random_sizes(rng, LARGEST_VOLUME // np.prod(batch))
    a_batch, b_batch = ([x if rng.random() < 0.8 else 1 for x in batch] for _ in "ab")
    a_shape = pick(rng, [(*a_batch, m, k)] * 6 + [(m, k), (k,)])
    b_shape = pick(rng, [(*b_batch, k, n)] * 4 + [(k, n), (k, n), (k,)])
    return a_shape, b_shape


def random_dtypes(rng):
    a = pick(rng, BLAS_DTYPES[:2] + KERNEL_DTYPES)
    if a in (np.int8, np.uint8):
        return a, pick(rng, [np.int8, np.uint8]), pick(rng, [None, np.int32])
    if a in (np.float16, bfloat16):
        return a, a, pick(rng, [None, np.float32, a])
    return a, a, None


def describe(*arrays):
    return " ".join(f"{x.dtype}{x.shape}/{x.strides}" for x in arrays)


def test_matmul_is_exact_on_whole_numbers(variant, blocks, rng, cases):
    for _ in range(cases):
        (a_shape, b_shape), (a_type, b_type, dtype) = random_shapes(rng), random_dtypes(rng)
        a = place(rng, whole_numbers(rng, a_shape, a_type)).array
        b = place(rng, whole_numbers(rng, b_shape, b_type)).array
        if a.ndim == 2 and len(a) ** 2 * a.shape[1] < LARGEST_VOLUME and rng.random() < 0.15:
            b = a.T
        expected, note = exact(a, b, dtype), describe(a, b)
        right = pysme.pack(b) if b.ndim == 2 and rng.random() < 0.15 else b
        threads = int(rng.integers(1, 6))
        if expected.ndim == 0 or rng.random() < 0.3:
            assert_equal(pysme.matmul(a, right, dtype=dtype, threads=threads), expected, note)
            continue
        out = place(rng, np.ones_like(expected), writable=True)
        assert pysme.matmul(a, right, out.array, dtype=dtype, threads=threads) is out.array
        assert_equal(out.array.astype(expected.dtype), expected, note + describe(out.array))
        assert out.gaps_are_untouched(), note


@pytest.mark.parametrize("percent", [1, 150, 10**6])
def test_the_ways_that_the_planner_would_pass_over_are_exact_too(backend, rng, cases, percent):
    with configured(_PYSME_TUNING=tuning(other_way_percent=percent, direct_side=1, direct_steps=1)):
        test_matmul_is_exact_on_whole_numbers(backend, None, rng, cases)


def test_bits_do_not_depend_on_threads(backend, blocks, rng, cases):
    for _ in range(cases // 4):
        (a_shape, b_shape), dtype = random_shapes(rng), pick(rng, FLOAT_DTYPES)
        a, b = (place(rng, normal(rng, shape, dtype)).array for shape in (a_shape, b_shape))
        results = {pysme.matmul(a, b, threads=threads).tobytes() for threads in (1, 2, 5)}
        assert len(results) == 1, describe(a, b)


def long_operands(axis, few, k, layout, length, fill):
    m, n = (length, few) if axis == 0 else (few, length)
    return [Placed(fill(shape), layout).array for shape in [(m, k), (k, n)]]


def test_bits_do_not_depend_on_threads_one_past_a_block(backend, blocks, rng):
    """The last block is then one row or column, whose strides no longer tell its layout."""
    dtypes = [x for x in FLOAT_DTYPES if x not in (np.float64, np.complex64)]
    for layout, axis, dtype in itertools.product(LAYOUTS, (0, 1), dtypes):
        options = {"dtype": np.float32} if dtype in (np.float16, bfloat16) else {}
        few, k = pick(rng, [1, 1, 1, 5]), int(rng.integers(100, 170))
        operands = partial(long_operands, axis, few, k, layout)
        longest = LARGEST_VOLUME // k // (15 if EMULATED or blocks == "small-blocks" else 1)
        plan = pysme.explain(*operands(longest, partial(np.zeros, dtype=dtype)), **options)
        block = plan.blocks[1 if plan.entry.startswith("gemv") else axis]
        length = min(block, longest) + 1
        a, b = operands(length, lambda shape, dtype=dtype: rng.random(shape, "f").astype(dtype))
        results = {pysme.matmul(a, b, threads=x, **options).tobytes() for x in (1, 2, 5, 5)}
        assert len(results) == 1, describe(a, b)


def test_out_may_be_an_operand(backend, blocks, rng, cases):
    for _ in range(cases // 8):
        dtype, batch = pick(rng, KERNEL_DTYPES), pick(rng, [(), (), (3,), (2, 2)])
        side = int(rng.integers(1, (LARGEST_VOLUME / 4) ** (1 / 3)))
        shape = pick(rng, [(*batch, side, side), (*batch, side, side), (side,)])
        x = place(rng, whole_numbers(rng, shape, dtype), writable=True).array
        y = whole_numbers(rng, (side, side), dtype)
        views = [x, x[::-1], x.swapaxes(-1, -min(2, x.ndim))]
        a, b = pick(rng, [(x, y), (x, y), (y, x), (x, x if x.ndim > 1 else y)])
        expected, out = exact(a, b, dtype), pick(rng, [x, x, *views])
        right = pysme.pack(b) if b is y and rng.random() < 0.3 else b
        assert pysme.matmul(a, right, out, dtype=dtype) is out
        assert_equal(out.astype(dtype), expected, describe(a, b, out))


def test_a_blas_result_may_be_or_view_an_operand(backend, blocks, rng, cases):
    for _ in range(cases // 2):
        dtype, order = pick(rng, BLAS_DTYPES), pick(rng, [2, 4, 45, 70])
        family, count = pick(rng, families_of(dtype)), pick(rng, [1, 1, 3, order])
        side = int(rng.integers(2))
        m, n = (count, order) if side else (order, count)
        case = make_case(rng, family, dtype, m, n, order, side=side)
        shapes = {name: x.shape for name, x in case.arrays.items()}
        memory = np.require(normal(rng, (order, order), dtype) / order, None, pick(rng, "CF"))
        memory += np.eye(order)
        arrays = {
            name: with_any_unused_strides(rng, pick(rng, [memory, memory.T])[:rows, :columns])
            for name, (rows, columns) in shapes.items()
        }
        expected = case.routine(**{name: x.copy() for name, x in arrays.items()}, **case.scalars)
        result = case.routine(**arrays, **case.scalars, **{f"overwrite_{case.output}": 1})
        assert result is arrays[case.output]
        note = f"{case} {describe(*arrays.values())}"
        assert abs(result - expected).max() <= 8 * order * np.finfo(dtype).eps, note


def test_out_may_overlap_an_operand(backend, blocks, rng, cases):
    for _ in range(cases // 8):
        (m, n, k), dtype = random_sizes(rng), pick(rng, BLAS_DTYPES)
        memory = whole_numbers(rng, m * k + k * n + m * n, dtype)
        start = rng.integers(m * k + k * n + 1)
        a, b = memory[: m * k].reshape(m, k), memory[m * k :][: k * n].reshape(n, k).T
        expected, out = exact(a, b), memory[start : start + m * n].reshape(m, n)[::-1]
        assert_equal(pysme.matmul(a, b, out=out), expected)


def test_blas_is_exact_on_whole_numbers(backend, blocks, rng, cases):
    for _ in range(cases):
        dtype = pick(rng, BLAS_DTYPES)
        while max((sizes := random_sizes(rng))[:2]) ** 2 * max(min(sizes), 8) > LARGEST_VOLUME:
            pass
        case = make_case(rng, pick(rng, families_of(dtype)), dtype, *sizes)
        placed = {name: place(rng, x, writable=True) for name, x in case.arrays.items()}
        arrays = {name: x.array for name, x in placed.items()}
        options = {f"overwrite_{case.output}": 1, "threads": int(rng.integers(1, 6))}
        result = case.routine(**arrays, **case.scalars, **options)
        assert_equal(result, case.expected, f"{case} {describe(*arrays.values())}")
        assert placed[case.output].gaps_are_untouched(), case
