"""What pysme.linalg promises beyond accuracy: bits, layouts, memory, and failures."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from linalg_support import assert_same_results, definite, every_result
from support import (
    BLAS_DTYPES,
    EMULATED,
    LAYOUTS,
    ROOT,
    Placed,
    assert_equal,
    configured,
    normal,
    run_python,
    small_blocks,
)

import pysme
from pysme import linalg
from pysme.linalg import LinAlgError

each_dtype = pytest.mark.parametrize("dtype", BLAS_DTYPES)
each_order = pytest.mark.parametrize("order", [4, 40])


def system(rng, dtype, order, batch=()):
    return normal(rng, (*batch, order, order), dtype), normal(rng, (*batch, order, 5), dtype)


@each_dtype
@pytest.mark.parametrize(("batch", "order"), [((150,), 5), ((23,), 19), ((2,), 70)])
def test_bits_depend_on_neither_threads_nor_neighbours(backend, rng, dtype, batch, order):
    a, b = system(rng, dtype, order, batch)
    with small_blocks():
        whole = every_result(a, b, threads=1)
        assert_same_results(every_result(a, b, threads=5), whole)
        for some in (-1, slice(1, None)):
            part = every_result(a[some], b[some])
            assert_same_results(part, {name: x[some] for name, x in whole.items()})


@pytest.mark.brief
@each_dtype
@pytest.mark.parametrize(("batch", "order"), [((19,), 3), ((), 16), ((), 70), ((), 150)])
def test_reproducible_bits_on_every_backend_and_layout(backend, rng, dtype, batch, order):
    if EMULATED and order > 100:
        pytest.skip("the digests cover this size")
    a, b = system(rng, dtype, order, batch)
    placed = []

    def place(x):
        placed.append(Placed(x, rng.choice(LAYOUTS)))
        return placed[-1].array

    def results(place):
        pysme.set_reproducible(True)
        found = every_result(a, b, place)
        for i, shape in enumerate([(order, 7), (7, order)]):
            corner = a.reshape(-1, order)[: shape[0], : shape[1]]
            corner = np.hstack([corner, corner[:, :i]])
            for j, x in enumerate(linalg.lstsq(place(corner), b.reshape(-1, 5)[: len(corner)])):
                found[f"lstsq {i} {j}"] = x
        return found

    with configured(PYSME_BACKEND="neon" if EMULATED else "portable"):
        expected = results(np.asarray)
    with small_blocks():
        assert_same_results(results(place), expected)
    assert all(x.gaps_are_untouched() for x in placed)


@each_dtype
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("batch", "order"), [((), 1), ((18,), 3), ((), 7), ((2,), 37)])
def test_any_layout_is_overwritten_only_on_request(
    backend, blocks, rng, dtype, layout, batch, order
):
    a, b = system(rng, dtype, order, batch)
    a = definite(a)
    x, allowed = linalg.solve(a, b), 100 * np.finfo(dtype).eps
    calls = {
        "lu": lambda a, b, w: linalg.lu_solve(linalg.lu_factor(a, w), b, 0, w),
        "lower": lambda a, b, w: linalg.cho_solve(linalg.cho_factor(a, True, w), b, w),
        "upper": lambda a, b, w: linalg.cho_solve(linalg.cho_factor(a, False, w), b, w),
    }
    for name, call in calls.items():
        left, right = Placed(a, layout), Placed(b, layout, at_end=False)
        assert_equal(linalg.solve(left.array, right.array), x)
        assert np.abs(call(left.array, right.array, False) - x).max() <= allowed * np.abs(x).max()
        assert (left.array == a).all() and (right.array == b).all()
        assert call(left.array, right.array, True) is right.array
        assert np.abs(right.array - x).max() <= allowed * np.abs(x).max()
        assert left.gaps_are_untouched() and right.gaps_are_untouched()
        other = {"lower": lambda y: np.triu(y, 1), "upper": lambda y: np.tril(y, -1)}.get(name)
        assert other is None or ((other(left.array) == other(a)).all() and (left.array != a).any())


@each_order
def test_stacks_are_broadcast(backend, blocks, rng, order):
    a, b = normal(rng, (3, 1, order, order), "d"), normal(rng, (2, 1, 5, order, 2), "d")
    x, (lu, pivots) = linalg.solve(a, b), linalg.lu_factor(a)
    assert x.shape == (2, 3, 5, order, 2)
    for i, j, k in np.ndindex(2, 3, 5):
        assert_equal(x[i, j, k], linalg.solve(a[j, 0], b[i, 0, k]))
    assert_equal(linalg.lu_solve((lu, pivots), b, overwrite_b=True), x)
    assert_equal(linalg.solve(a, b[0, 0, 0, :, 0]), linalg.solve(a, b[0, 0, 0, :, :1])[..., 0])
    assert_equal(linalg.inv(np.broadcast_to(a, (3, 4, order, order)))[:, 3:], linalg.inv(a))


@each_order
def test_input_as_people_bring_it(rng, order):
    a, b = (np.round(9 * x) + 0 for x in system(rng, "d", order, (2,)))
    expected = every_result(a, b)
    forms = [np.int16, lambda x: x.astype(">f8"), lambda x: Placed(x, misalign=1).array]
    for form in [np.int64, *forms[1:]]:
        assert_same_results(every_result(a, b, form), expected)
    assert_equal(linalg.solve(a[0].tolist(), b.tolist()), linalg.solve(a[0], b))
    assert_equal(
        linalg.solve(a.astype("f"), b.astype("F")), linalg.solve(*map(np.complex64, (a, b)))
    )
    assert linalg.lu_factor(forms[0](a))[0].dtype == np.float32
    assert linalg.inv(np.zeros(0, "u1, (3, 3)f8")["f1"]).shape == (0, 3, 3)
    assert_equal(linalg.qr(a, "R"), linalg.qr(a).R)
    assert_equal(linalg.lu_solve(linalg.lu_factor(a), b, "t"), expected["lu_solve T"])


@each_order
def test_only_what_cannot_be_overwritten_safely_is_copied(rng, order):
    a = definite(normal(rng, (order, order), "d"))
    expected, given = linalg.solve_triangular(a, a), a.copy()
    assert_equal(linalg.solve_triangular(given, given, overwrite_b=True), expected)
    both = np.hstack([a, a])
    linalg.solve_triangular(both[:, :order], both[:, order:], overwrite_b=True)
    assert_equal(both[:, order:], expected)
    row = rng.random(2 * order)
    hankel = np.lib.stride_tricks.sliding_window_view(row, order, writeable=True)[:order]
    expected = linalg.lu_factor(hankel.copy())[0]
    assert_equal(linalg.lu_factor(hankel, overwrite_a=True)[0], expected)


@each_dtype
@each_order
def test_a_failure_names_the_first_bad_index(backend, rng, dtype, order):
    a = definite(normal(rng, (40, 5, order, order), dtype))
    for index in [(39, 0), (17, 3), (18, 0)]:
        a[index][2] = a[index][:, 2] = 0
    where = r" at index \(17, 3\) of the stack"
    with small_blocks():
        for call, message in [
            (linalg.inv, "Singular matrix"),
            (lambda a: linalg.solve(a, np.ones((2, 1, 1, order, 1), dtype)), "Singular matrix"),
            (linalg.cholesky, "Matrix is not positive definite"),
            (linalg.cho_factor, "3-th leading minor of the array is not positive definite"),
            (lambda a: linalg.solve_triangular(a, a), "singular matrix: .* at diagonal 2"),
        ]:
            with pytest.raises(LinAlgError, match=f"^{message}{where}$"):
                call(a)
            with pytest.raises(LinAlgError, match=f"^{message}$"):
                call(a[17, 3])
        with pytest.warns(scipy.linalg.LinAlgWarning, match=f"number 3 is exactly zero.*{where}"):
            linalg.lu_factor(a)
        assert np.flatnonzero(linalg.slogdet(a).sign == 0).tolist() == [88, 90, 195]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", [2, 9, 16])
def test_two_equal_rows_are_found_singular(backend, rng, dtype, order):
    a = normal(rng, (500, order, order), dtype)
    a[:, -1] = a[:, 0]
    assert not linalg.det(a).any()


@each_dtype
@pytest.mark.parametrize("order", [1, 3, 40])
@pytest.mark.parametrize("base", ["identity", "random"])
def test_nan_never_passes_for_an_answer(backend, blocks, rng, dtype, order, base):
    clean = definite(normal(rng, (order, order), dtype) * (base == "random"))
    a = np.stack([clean] * 9)
    for item, (i, j) in enumerate([(0, 0), (-1, -1), (-1, 0), *rng.integers(order, size=(5, 2))]):
        a[item, i, j] = np.nan
    for call in (
        linalg.inv,
        linalg.det,
        lambda a: linalg.solve(a, clean[0]),
        lambda a: linalg.slogdet(a)[1],
        lambda a: linalg.qr(a, "r"),
    ):
        found = call(a)
        assert np.isnan(found[:-1].reshape(8, -1)).any(1).all()
        assert_equal(found[-1], call(clean))
    for item in range(3):
        for call in (linalg.cholesky, lambda a: linalg.lstsq(a, clean)):
            with pytest.raises(LinAlgError):
                call(a[item])


@each_dtype
@pytest.mark.parametrize("layout", ["C", "stepped F", "padded"])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_check_finite_looks_everywhere(dtype, layout, bad):
    for i, j in np.ndindex(3, 3):
        a = Placed(np.eye(3, dtype=dtype) * np.finfo(dtype).max, layout).array
        linalg.lu_factor(a)
        (a.imag if a.dtype.kind == "c" and i else a.real)[i, j] = bad
        with pytest.raises(ValueError, match="infs or NaNs, but a does"):
            linalg.lu_factor(a)


EYE = np.eye(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda b: linalg.solve(b[:2], b),
            LinAlgError,
            r"must be square, but its shape is \(2, 3\)",
        ),
        (lambda b: linalg.inv(b[0]), LinAlgError, "1-dimensional"),
        (lambda b: linalg.solve(EYE, b[:2]), ValueError, "incompatible dimensions"),
        (lambda b: linalg.solve(EYE, 1.0), ValueError, "incompatible dimensions"),
        (lambda b: linalg.solve([EYE] * 2, [b] * 3), ValueError, "cannot be broadcast"),
        (lambda b: linalg.inv(b.astype("e")), TypeError, "float16 is unsupported"),
        (lambda b: linalg.det(b.astype(str)), TypeError, "unsupported"),
        (lambda b: linalg.qr(b, "thin"), ValueError, "Unrecognized mode"),
        (lambda b: linalg.lstsq(b, b[:2]), LinAlgError, "Incompatible dimensions"),
        (lambda b: linalg.lu_factor(b, True, threads=0), ValueError, "at least 1"),
        (lambda b: linalg.cho_factor(b[:2], overwrite_a=True), ValueError, "expected square"),
        (lambda b: linalg.lu_solve((EYE, [0, 1, 3]), b, 0, True), ValueError, "from 0 to 2"),
        (lambda b: linalg.lu_solve((EYE, [-1, 1, 2]), b, 0, True), ValueError, "from 0 to 2"),
        (lambda b: linalg.lu_solve((EYE, [0, 1]), b, 0, True), ValueError, "piv"),
        (lambda b: linalg.lu_solve((EYE, [0, 1, 2]), b, 3, True), ValueError, "trans must be"),
        (lambda b: linalg.cho_solve((EYE * np.nan, 1), b, True), ValueError, "NaNs"),
        (lambda b: linalg.cho_solve(([EYE] * 2, [1, 0]), b, True), ValueError, "all lower"),
        (lambda b: linalg.solve_triangular([EYE, 0 * EYE], b, overwrite_b=True), LinAlgError, "1"),
    ],
)
def test_bad_input_gets_a_clear_error_and_writes_nothing(call, error, message):
    b = np.full((3, 3), 7.0)
    with pytest.raises(error, match=message):
        call(b)
    assert (b == 7).all()


def test_numpy_allocates_at_most_one_working_copy(rng):
    a, tall = definite(normal(rng, (200, 200), "d")), normal(rng, (20_000, 20), "d")
    for call, copies in [
        (lambda: linalg.solve(a.view(np.int64), a[0]), a.nbytes),
        (lambda: linalg.qr(a), 2 * a.nbytes),
        (lambda: linalg.qr(tall), 2 * tall.nbytes),
        (lambda: linalg.lstsq(tall, tall[:, 0]), tall.nbytes),
        (lambda: linalg.lstsq(tall.T, tall[0]), tall.nbytes),
        (lambda: linalg.cho_factor(a, overwrite_a=True), a.nbytes / 10),
        (lambda: linalg.lu_factor(a, overwrite_a=True), a.nbytes / 10),
    ]:
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.2 * copies


@pytest.mark.skipif(EMULATED or sys.platform != "linux", reason="needs Linux's own address space")
def test_overwriting_needs_no_copy_and_a_lack_of_memory_loses_nothing():
    run_python(
        """
        import resource, numpy as np, pytest
        from pysme import linalg
        def allow(megabytes):
            pages = int(open("/proc/self/statm").read().split()[0])
            limit = pages * resource.getpagesize() + (megabytes << 20)
            resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
        # A copy would take 61 MB.
        a = np.random.default_rng(0).random((4000, 4000), "f")
        before = a.sum(0)
        allow(3)
        with pytest.raises(MemoryError):
            linalg.lu_factor(a, overwrite_a=True)
        assert (a.sum(0) == before).all()
        allow(44)
        assert linalg.lu_factor(a, overwrite_a=True)[0] is a
        """,
        PYSME_NUM_THREADS="1",
    )


@pytest.mark.host
@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
def test_a_stack_on_64_threads_maps_no_memory_after_its_first_call(tmp_path):
    source, library = ROOT / "tests/native/count_mappings.c", tmp_path / "count_mappings.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    run_python(
        """
        import ctypes, os, numpy as np
        from pysme import linalg
        mappings = ctypes.c_int.in_dll(ctypes.CDLL(os.environ["LD_PRELOAD"]), "mappings")
        for order in (8, 40, 150):
            a = np.broadcast_to(np.eye(order), (3 * 10**6 // order**2 + 256, order, order)).copy()
            calls = [linalg.inv, linalg.cholesky, linalg.qr, lambda a: linalg.solve(a, a)]
            for call in calls:
                call(a)
            before = mappings.value
            for call in 2 * calls:
                call(a)
            assert mappings.value == before > 0
        assert len(os.listdir("/proc/self/task")) >= 64
        """,
        LD_PRELOAD=str(library),
        _PYSME_CPUS="64",
        PYSME_SME_UNITS="64",
    )
