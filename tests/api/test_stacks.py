"""A stack with any batch axes is one native call, planned and threaded as a whole."""

import sys

import numpy as np
import pytest
from support import (
    BLAS_DTYPES,
    EMULATED,
    KERNEL_DTYPES,
    assert_equal,
    configured,
    exact,
    normal,
    whole_numbers,
)

import pysme
from pysme import _core


def attention(dtype=np.float32):
    q, k = np.ones((2, 32, 16, 12, 64), dtype)
    return q.swapaxes(1, 2), k.transpose(0, 2, 3, 1)


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_no_python_runs_and_the_library_is_called_once(dtype):
    (q, k), frames, calls = attention(dtype), [], _core.calls()
    sys.setprofile(lambda frame, event, _: frames.append(frame) if event == "call" else None)
    try:
        result = pysme.matmul(q[:2], k[:1], threads=2)
    finally:
        sys.setprofile(None)
    assert (result == 64).all() and not frames and _core.calls() == calls + 1


def test_attention_uses_every_core(backend):
    with configured(_PYSME_CPUS="8", PYSME_SME_UNITS="2"):
        plan = pysme.explain(*attention())
        assert plan.threads == (2 if backend == "sme2" else 8)


@pytest.mark.parametrize(
    ("a", "b", "rows_and_columns"),
    [
        (np.empty((4, 96, 96)), np.empty((300, 4, 96, 1)), {96, 300}),
        (np.empty((5, 6, 7, 96)), np.empty((96, 96)), {96, 210}),
        (np.empty((5, 6, 7, 96)).swapaxes(0, 1), np.empty((1, 96, 96)), {96, 210}),
        (np.empty((200, 4, 128))[:, :3], np.empty((128, 128)), {128, 200}),
    ],
)
def test_a_shared_operand_meets_large_products(a, b, rows_and_columns):
    with configured(_PYSME_TUNING="direct_side=1000,unit_direct_side=1000"):
        assert set(pysme.explain(a, b).blocks[:2]) == rows_and_columns


def scrambled(rng, shape, dtype):
    """With its axes in any order in memory, and some of them stepped or reversed."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    whole = whole_numbers(rng, [shape[i] * abs(steps[i]) for i in order], dtype)
    return whole.transpose(np.argsort(order))[tuple(slice(None, None, x) for x in steps)]


@pytest.mark.brief
def test_any_axes_broadcast_or_swapped(backend, blocks, rng, cases):
    for _ in range(cases // 2):
        dtype, batch = (
            rng.choice(BLAS_DTYPES[:1] + KERNEL_DTYPES),
            rng.integers(1, 5, rng.integers(1, 5)),
        )
        m, n, k = rng.choice([1, 1, 2, 3, 9, 20] if EMULATED else [1, 1, 2, 3, 9, 40], 3)
        a, b = (
            scrambled(rng, (*np.where(rng.random(len(batch)) < 0.4, 1, batch), *core), dtype)
            for core in ((m, k), (k, n))
        )
        expected = np.broadcast_to(exact(a, b), (*batch, m, n))
        out = scrambled(rng, expected.shape, expected.dtype)
        right = pysme.pack(b.reshape(k, n)) if b.size == k * n and rng.random() < 0.5 else b
        assert_equal(
            pysme.matmul(a, right, out), expected, f"{a.shape} {a.strides} {b.shape} {b.strides}"
        )


def test_the_most_dimensions():
    a = np.ones((1,) * 60 + (2, 3, 4, 4))
    assert (pysme.matmul(a, a.swapaxes(60, 0)) == 4).all()


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("shape", [(2, 12, 12), (3, 2, 5, 70), (2, 90, 41)])
def test_a_stack_of_gram_products_is_symmetric_bit_for_bit(backend, blocks, rng, dtype, shape):
    s = normal(rng, shape, dtype)
    for product in (pysme.matmul(s, s.mT), pysme.matmul(s.mT, s)):
        assert_equal(product, product.mT)
