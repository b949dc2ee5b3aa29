"""Huge sizes, scarce memory, small stacks, leaks, and faults that other libraries have had."""

import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import (
    EMULATED,
    KERNEL_DTYPES,
    assert_equal,
    bfloat16,
    configured,
    exact,
    normal,
    run_python,
    small,
    tuning,
    untouched_zeros,
    whole_numbers,
)

import pysme

native_linux = pytest.mark.skipif(EMULATED or sys.platform != "linux", reason="needs native Linux")


@pytest.mark.brief
def test_edge_tiles_times_the_identity(backend):
    a = np.arange(1485, dtype=np.float32).reshape(45, 33)
    assert_equal(pysme.matmul(a, np.eye(33, dtype=np.float32)), a)


@pytest.mark.parametrize("size", [15, 784])
def test_no_false_warnings(size):
    eye = np.eye(size, dtype=np.float32)
    with np.errstate(all="raise"), pysme.patch_numpy():
        assert_equal(pysme.matmul(eye, eye), eye)
        assert_equal(eye @ eye, eye)


@pytest.mark.brief
@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize(("alpha", "k"), [(1, 5), (0, 5), (1, 50), (2, 50)])
def test_beta_zero_never_reads_c(backend, dtype, alpha, k):
    c = np.full((17, 33), np.nan, dtype)
    pysme.blas.gemm(alpha, np.ones((17, k), dtype), np.ones((k, 33), dtype), 0, c, overwrite_c=1)
    assert (c == alpha * k).all()


def test_bits_of_a_wide_product_do_not_depend_on_threads(backend, rng):
    a, b = normal(rng, (80, 80), np.float64), normal(rng, (80, 3500), np.float64)
    assert len({pysme.matmul(a, b, threads=threads).tobytes() for threads in (1, 2, 10)}) == 1


def test_half_precision_sums_past_2048(backend):
    ones = np.ones(4096, np.float16)
    assert pysme.matmul(ones, ones) == 4096


def test_a_stack_of_small_matrices(backend, rng):
    a, b = whole_numbers(rng, (2, 10000, 9, 9), np.float32)
    assert_equal(pysme.matmul(a, b), exact(a, b))


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
@pytest.mark.parametrize("sign", [1, -1])
def test_strides_past_two_to_the_31(backend, rng, dtype, sign):
    size = np.dtype(dtype).itemsize
    memory = untouched_zeros(3 * 2**31 + 2000, dtype)
    a, b, out = (
        as_strided(memory[600 * i :], (4, 600), (2**31 * size, size))[::sign] for i in range(3)
    )
    a[...], b[...] = whole_numbers(rng, (2, 4, 600), dtype)
    assert_equal(pysme.matmul(a, b.T), exact(a, b.T))
    assert_equal(pysme.matmul(a[:, :70].T, b), exact(a[:, :70].T, b))
    left, right = a[:, :9].copy(), whole_numbers(rng, (9, 600), dtype)
    far = as_strided(untouched_zeros(len(memory), dtype), out.shape, np.abs(out.strides))[::sign]
    assert_equal(pysme.matmul(left, right, far, dtype=dtype), exact(left, right, dtype))


@pytest.mark.host
def test_counts_past_two_to_the_31():
    a = untouched_zeros(16385 * 131072, np.int8).reshape(16385, 131072)
    a[-1] = 1
    result = pysme.matmul(a, np.ones(131072, np.int8), dtype=np.int32)
    assert result[-1] == 131072 and not result[:-1].any()
    assert pysme.matmul(a.ravel(), a.ravel(), dtype=np.int32) == 131072
    tall = pysme.matmul(a.reshape(-1, 1), np.full(1, 3, np.int8))
    assert (tall[-131072:] == 3).all() and np.count_nonzero(tall) == 131072


@pytest.mark.parametrize("side", [2**24, 2**40])
def test_a_result_too_large_is_refused_at_once(side):
    column = np.broadcast_to(1.0, (side, 1))
    for call in (pysme.matmul, lambda a, b: pysme.blas.dgemm(1, a, b)):
        with pytest.raises((MemoryError, ValueError)):
            call(column, column.T)


CAPPED = """
    import resource, numpy as np, pysme
    a, out = np.ones((700, 700)), np.full((700, 700), 7.0)
    eye = np.eye(700)
    def cap(spare):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + spare if spare else -1, -1))
"""


@native_linux
@pytest.mark.parametrize(
    "call",
    [
        "pysme.matmul(a, a, out)",
        "pysme.blas.dsyr2k(1, a, a, 2, out, overwrite_c=1)",
        "pysme.blas.dtrsm(2, eye, out, overwrite_b=1)",
    ],
)
def test_no_scratch_memory_is_a_memory_error(call):
    run_python(f"""{CAPPED}
    cap(1 << 20)
    try:
        {call}
    except MemoryError:
        cap(0)
    else:
        raise AssertionError("it found memory")
    assert (out == 7).all()
    {call}
    assert out[0, 0] != 7
    """)


@native_linux
def test_a_thread_that_cannot_start_means_fewer_threads():
    code = f"""{CAPPED}
    import os
    count = lambda: len(os.listdir("/proc/self/task"))
    before = count()
    pysme.matmul(a, a, out, threads=1)
    cap(100 << 10)
    pysme.matmul(a, eye, out)
    cap(0)
    assert (out == 1).all() and count() == before
    assert (pysme.matmul(a, a) == 700).all() and count() == before + 3
    """
    run_python(code, **small(4))


@pytest.mark.skipif(EMULATED, reason="takes minutes; the next test has the same cause")
@pytest.mark.parametrize(
    "shapes",
    [
        ((2, 1, -1), (2, -1, 2)),
        ((1, -1), (-1, 2)),
        ((2, 3, -1), (2, -1, 3)),
        ((2, 1, -1), (2, -1, 1)),
    ],
    ids=str,
)
def test_a_long_sum_does_not_saturate(backend, shapes):
    ones = np.ones(150_000_000, np.float32)
    shapes = [[25_000_000 if size < 0 else size for size in shape] for shape in shapes]
    a, b = (ones[: np.prod(shape)].reshape(shape) for shape in shapes)
    assert (pysme.matmul(a, b) == 25_000_000).all()


@pytest.mark.brief
@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize("form", ["stack", "packed", "wide", "by rows", "by dots"])
def test_a_large_sum_still_takes_in_small_terms(backend, dtype, form):
    """A chain that has reached 2^24 loses every further 1. Only its first block may."""
    m, n = {"wide": (17, 300), "by rows": (1, 17), "by dots": (1, 17)}.get(form, (17, 17))
    # A matrix unit takes a k of up to one run as one chain. Packed 16-bit weights use the
    # reproducible sum, whose first block is always a whole run.
    k, block = 5000, 4096 if form == "packed" and dtype != np.float32 else 32
    batch = () if form in ("packed", "wide") else (2,)
    a, b = np.ones((*batch, m, k), dtype), np.ones((*batch, k, n), dtype)
    b = np.ones((*batch, n, k), dtype).swapaxes(-1, -2) if form == "by dots" else b
    a[..., 0] = b[..., 0, :] = 4096
    with configured(_PYSME_TUNING=tuning(chain_depth=64, most_depth=32, pieces_bytes=0)):
        b = pysme.pack(b) if form == "packed" else b
        found = pysme.matmul(a, b, dtype=np.float32)
        engines = {pysme.explain(a, b, dtype=np.float32, threads=x).backend for x in (1, None)}
    if len(engines) > 1:
        # A product that may run on a unit or on the cores takes the reproducible sum on both.
        assert (found == 2**24 + k - 4096).all()
    else:
        assert (found >= 2**24 + k - block).all()


@native_linux
def test_many_small_packed_matrices_use_up_no_mappings():
    run_python("""
        import threading, numpy as np, pysme
        count = lambda: len(open("/proc/self/maps").readlines())
        before, eye = count(), np.eye(2)
        packed = [pysme.pack(eye) for _ in range(150_000)]
        del packed[::2]
        assert count() < before + 1000
        threading.Thread(target=int).start()
        assert (eye @ packed[-1] == eye).all()
    """)


@native_linux
@pytest.mark.slow
def test_a_million_calls_leak_nothing_and_keep_their_bits():
    code = """
        import gc, os, sys, threading, numpy as np, pysme
        from concurrent.futures import ThreadPoolExecutor
        rng = np.random.default_rng(0)
        a, b = rng.random((2, 5, 5))
        big, half, packed = rng.random((40, 40)), a.astype("e"), pysme.pack(b)
        def failing():
            try:
                pysme.blas.dgemm(1, a, big)
            except ValueError:
                return a
        calls = [
            lambda: pysme.matmul(a, b), lambda: pysme.matmul(a[0], b[0]),
            lambda: pysme.matmul(half, half),
            lambda: pysme.matmul(a, b, np.empty_like(a), threads=2),
            lambda: pysme.matmul(a, b, dtype="f"),
            lambda: a @ packed, lambda: pysme.blas.dtrsm(2, a, b),
            lambda: pysme.blas.zher2k(1j, a, b),
            lambda: pysme.matmul(big, big.T), failing,
        ]
        serial = [call().tobytes() for call in calls]
        together = threading.Barrier(4)
        def work(rounds):
            together.wait()
            for round in range(rounds):
                assert [call().tobytes() for call in calls] == serial
                if round % 100 == 0:
                    pysme.explain(big, pysme.pack(big))
        def state():
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            counts = [sys.getrefcount(x) for x in (a, b, big, packed, a.dtype, half.dtype)]
            return pages * os.sysconf("SC_PAGESIZE"), counts, len(os.listdir("/proc/self/task"))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, [1000] * 4))
            before = state()
            list(pool.map(work, [25000] * 4))
            after = state()
        assert after[1:] == before[1:], (before, after)
        # Four idle arenas may have been touched since; a leak of 16 bytes a call would exceed them.
        assert after[0] - before[0] < 12 << 20, (before, after)
    """
    run_python(code, **small(2))


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_a_small_stepped_matrix_times_a_vector(backend, rng, dtype):
    """Its copy must be in the kernel's order, whichever way the planner turns the product."""
    for m in (2, 5, 9, 19, 33, 70):
        for k in (1, 2, 3, 4, 7):
            a, x = whole_numbers(rng, (m, 3 * k), dtype)[:, ::3], whole_numbers(rng, (k,), dtype)
            assert_equal(pysme.matmul(a, x), exact(a, x), f"{m} x {k}")
            assert_equal(pysme.matmul(x, a.T), exact(x, a.T), f"{m} x {k}")
