"""The ways in which matrix libraries have failed, each on every route.

With the small tuning, every case that can crosses tiles, blocks and threads.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from routes import ROUTES, operands
from support import (
    BLAS_DTYPES,
    EMULATED,
    KERNEL_DTYPES,
    assert_equal,
    configured,
    exact,
    normal,
    run_python,
    small,
    small_blocks,
    untouched_zeros,
)

import pysme

each_route = pytest.mark.parametrize("name", ROUTES)
pytestmark = pytest.mark.brief


@pytest.fixture(autouse=True)
def tuned_small(backend):
    with small_blocks():
        yield


@each_route
def test_the_case_takes_its_route_and_crosses_boundaries(backend, rng, name):
    a, b = operands(name, rng, np.float32)
    plan = pysme.explain(a, b)
    assert plan.route == ROUTES[name].route and plan.kernel.startswith(plan.backend)
    entries = (ROUTES[name].entry or "").split()
    # The portable kernel cannot put several items in a vector.
    if not (backend == "portable" and "tiny" in entries):
        assert plan.entry == (entries[-(plan.backend == "sme2")] if entries else None)
    assert plan.sink == ("mirror" if name == "gram" else "store")
    assert [x.split(",")[0] for x in plan.sources[1:]] == [
        "panels" if name == "packed" else "plain"
    ] * bool(entries)
    assert plan.backend == backend or (backend, plan.backend) == ("sme2", "neon")
    assert (plan.threads > 1) == ROUTES[name].is_threaded
    assert plan.blocks[2] < a.shape[-1] or not ROUTES[name].is_deep
    with threadpoolctl.threadpool_limits(1):
        assert pysme.explain(a, b).threads == 1


@each_route
def test_every_type_is_exact_into_a_result_full_of_nan(rng, name):
    for dtype in KERNEL_DTYPES:
        a, b = operands(name, rng, dtype)
        expected = exact(a, np.asarray(b))
        out = np.full(expected.nbytes, 0xFF, np.uint8).view(expected.dtype).reshape(expected.shape)
        assert_equal(pysme.matmul(a, b, out), expected, str(dtype))


@pytest.mark.parametrize("name", [x for x in ROUTES if ROUTES[x].is_for_blas])
def test_beta_zero_never_reads_c(rng, name):
    for dtype, alpha in zip(BLAS_DTYPES * 3, [0, 1, 2] * 4, strict=False):
        a, b = operands(name, rng, dtype)
        c = np.full((len(a), b.shape[1]), np.nan, dtype)
        assert_equal(pysme.blas.gemm(alpha, a, b, 0, c, overwrite_c=1), alpha * exact(a, b))


@each_route
def test_edge_tiles_keep_every_value(rng, name):
    """Each element of A is told from its neighbours, and B picks them out as an identity would."""
    counts = iter([True, False])

    def fill(_, shape, dtype):
        if next(counts):
            return np.arange(np.prod(shape), dtype=dtype).reshape(shape) % 149
        return np.ones(shape, dtype) * np.eye(*shape[-2:], dtype=dtype)

    a, b = operands(name, rng, np.float32, fill)
    assert_equal(pysme.matmul(a, b), exact(a, np.asarray(b)))


@each_route
def test_no_false_warnings(rng, name):
    a, b = operands(name, rng, np.float32)
    with np.errstate(all="raise"), pysme.patch_numpy():
        assert_equal(pysme.matmul(a, b), a @ np.asarray(b))


@each_route
def test_out_may_overlap_either_operand(rng, name):
    a, b = operands(name, rng, np.float32)
    expected = exact(a, np.asarray(b))
    for side, given in enumerate([a] if name in ("gram", "packed") else [a, b]):
        memory = np.zeros(given.size + expected.size, np.float32)
        moved = memory[: given.size].reshape(given.shape)
        moved[...] = given
        pair = (moved, moved.T if name == "gram" else b) if side == 0 else (a, moved)
        out = memory[: expected.size].reshape(expected.shape)
        assert_equal(pysme.matmul(*pair, out), expected)


@each_route
def test_offsets_past_two_to_the_31(rng, name):
    a, b = operands(name, rng, np.float32)
    apart = 2**32 // max(len(a) - 1, 1) // 4 * 4 + a[0].nbytes
    memory = untouched_zeros((apart * len(a) + a.nbytes) // 4, np.float32)
    far = np.ndarray(a.shape, a.dtype, memory, strides=(apart, *a.copy().strides[1:]))
    far[...] = a
    assert_equal(pysme.matmul(far, far.T if name == "gram" else b), exact(a, np.asarray(b)))


@each_route
def test_bits_depend_on_neither_threads_nor_other_callers(rng, name):
    pairs = [operands(name, rng, np.float32, normal) for _ in range(3 if EMULATED else 12)]
    serial = [{pysme.matmul(*pair, threads=1).tobytes()} for pair in pairs]
    with ThreadPoolExecutor(12) as pool:
        found = pool.map(
            lambda pair: {pysme.matmul(*pair, threads=x).tobytes() for x in (2, 3, 5)}, pairs
        )
        assert list(found) == serial


@each_route
def test_narrow_types_sum_in_wide_ones(rng, name):
    def filled(dtype, value):
        return operands(name, rng, dtype, lambda _, shape, dtype: np.full(shape, value, dtype))

    if np.float16 not in KERNEL_DTYPES or np.int8 not in KERNEL_DTYPES:
        pytest.skip("this build lacks the types")
    k = filled(np.int8, 0)[0].shape[-1]
    assert (pysme.matmul(*filled(np.float16, 9), dtype=np.float32) == 81 * k).all()
    assert (pysme.matmul(*filled(np.int8, 100), dtype=np.int32) == 10000 * k).all()
    assert (pysme.matmul(*filled(np.int8, 100)) == np.int64(10000 * k).astype(np.int8)).all()


@each_route
def test_a_chip_with_sme_but_no_sme2_gets_neon(backend, rng, name):
    if backend != "sme2":
        pytest.skip("needs SME2")
    with configured(_PYSME_HIDE="sme2", PYSME_BACKEND=""):
        a, b = operands(name, rng, np.float32)
        assert pysme.explain(a, b).backend == "neon"
        assert_equal(pysme.matmul(a, b), exact(a, np.asarray(b)))


EVERY_ROUTE = f"""
    import os, sys, threading, time, warnings, numpy as np
    sys.path[:0] = {json.dumps(sys.path)}
    import pysme, routes
    pairs = [routes.operands(x, np.random.default_rng(0), "f") for x in routes.ROUTES]
    def results(threads=None):
        return [pysme.matmul(*pair, threads=threads).tobytes() for pair in pairs]
    expected = results()
"""


def test_the_smallest_stack():
    # arm64 Linux allows no less than 128 KB.
    code = f"""{EVERY_ROUTE}
    side = {100 if EMULATED else 600}
    a, stack, found = np.ones((side, side), "f"), np.ones((2, 2, side, side), "f"), []
    def work():
        found.append(results())
        found.extend([a @ pysme.pack(a), pysme.matmul(stack, stack[0])])
        found.extend([pysme.matmul(a.tolist(), a, dtype="f"), pysme.blas.strmm(1, a, a)[0]])
        found.extend([pysme.blas.ssyr2k(0.5, a, a)[0], pysme.blas.ssymm(1, a, a)])
        eye = np.eye(side, dtype="f")
        found.extend(side * x(eye)[..., 5, 5] for x in (pysme.linalg.inv, pysme.linalg.cholesky))
        found.append(side * pysme.linalg.qr([eye] * 2).Q[:, 5, 5])
        tall = np.tile(eye[:, :9], (400, 1))
        found.extend([side * pysme.linalg.eigh(eye)[0], side * pysme.linalg.svd(eye).S])
        found.append(side * pysme.linalg.svd(tall, False).S.round() / 20)
        found.append(side * pysme.linalg.lstsq(tall, tall.sum(1))[0].round())
        with pysme.patch_numpy():
            found.extend([a @ a, stack @ stack, side * np.linalg.svd(eye[:, 1:]).S])
    for size in (32 << 10, 128 << 10):
        try:
            threading.stack_size(size)
            (thread := threading.Thread(target=work)).start()
            break
        except (ValueError, RuntimeError):
            pass
    thread.join()
    assert found[0] == expected and len(found) == 17 and all((x == side).all() for x in found[1:])
    """
    run_python(code)
    if not EMULATED:
        run_python(code, _PYSME_TUNING="")


@pytest.mark.skipif(EMULATED, reason="QEMU aborts when a threaded process's child starts a thread")
def test_a_forked_child_is_right_and_idle_workers_sleep():
    code = f"""{EVERY_ROUTE}
    warnings.simplefilter("ignore")
    start = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - start < 0.05
    threading.Thread(target=lambda: [results() for _ in iter(int, 1)], daemon=True).start()
    for _ in range(5):
        if (child := os.fork()) == 0:
            os._exit(results() != expected)
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python(code, OPENBLAS_NUM_THREADS="1", **small(4))
