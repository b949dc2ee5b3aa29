"""What eigh, svd and their relatives promise beyond accuracy: bits, phases, failures and memory."""

import sys

import numpy as np
import pytest
from linalg_support import assert_same_results
from support import (
    BLAS_DTYPES,
    EMULATED,
    LAYOUTS,
    Placed,
    assert_equal,
    configured,
    normal,
    run_python,
    small,
    small_blocks,
)

import pysme
from pysme import linalg
from pysme.linalg import LinAlgError

each_dtype = pytest.mark.parametrize("dtype", BLAS_DTYPES)


def every_result(a, place=np.asarray, **options):
    side = min(a.shape[-2:])
    square, found = a[..., :side, :side], {}
    calls = {
        "eigh": lambda: linalg.eigh(place(square), **options),
        "upper": lambda: linalg.eigh(place(square), "u", **options),
        "eigvalsh": lambda: [linalg.eigvalsh(place(square), **options)],
        "svd": lambda: linalg.svd(place(a), False, **options),
        "full": lambda: linalg.svd(place(a.mT), **options),
        "hermitian": lambda: linalg.svd(place(square), hermitian=True, **options),
        "svdvals": lambda: [linalg.svdvals(place(a), **options)],
        "pinv": lambda: [linalg.pinv(place(a), **options)],
    }
    for name, call in calls.items():
        found |= {f"{name} {i}": x for i, x in enumerate(call())}
    return found


def of_every_kind(rng, shape, dtype):
    """A stack whose items converge after different numbers of sweeps, some with repeated values."""
    a = normal(rng, shape, dtype)
    a[::3] = np.round(a[::3] / 2)
    a[1::5] = 1 + np.eye(*shape[-2:])
    return a


@each_dtype
@pytest.mark.parametrize("shape", [(70, 3, 3), (19, 20, 9), (11, 19, 19), (2, 100, 83)])
def test_bits_depend_on_neither_threads_nor_neighbours(backend, rng, dtype, shape):
    a = of_every_kind(rng, shape, dtype)
    with small_blocks():
        whole = every_result(a, threads=1)
        assert_same_results(every_result(a, threads=5), whole)
        for some in (0, -1, slice(1, None)):
            part = every_result(a[some])
            assert_same_results(part, {name: x[some] for name, x in whole.items()})


@pytest.mark.skipif(EMULATED, reason="too slow")
@pytest.mark.parametrize("dtype", BLAS_DTYPES[::3])
@pytest.mark.parametrize("width", [8, 32])
def test_threads_that_follow_each_other_down_a_band_change_no_bit(rng, dtype, width):
    a = normal(rng, (600, 600), dtype)
    with configured(_PYSME_CPUS="8", _PYSME_TUNING=f"band_columns={width}"):
        for find in (linalg.eigh, linalg.svd):
            one, *many = (dict(enumerate(find(a, threads=x))) for x in (1, 2, 8))
            for found in many:
                assert_same_results(found, one)


@pytest.mark.brief
@each_dtype
@pytest.mark.parametrize("shape", [(19, 3, 3), (2, 40, 16), (2, 37, 34)])
def test_reproducible_bits_on_every_backend_and_layout(backend, rng, dtype, shape):
    a, placed = of_every_kind(rng, shape, dtype), []

    def place(x):
        placed.append(Placed(x, rng.choice(LAYOUTS)))
        return placed[-1].array

    with configured(PYSME_BACKEND="neon" if EMULATED else "portable", PYSME_REPRODUCIBLE="1"):
        expected = every_result(a)
    with small_blocks():
        assert_same_results(every_result(a, place, reproducible=True), expected)
    assert all(x.gaps_are_untouched() for x in placed)


@pytest.mark.skipif(EMULATED, reason="the digests cover two stages")
@pytest.mark.parametrize(("find", "order"), [(linalg.eigh, 900), (linalg.svd, 650)])
def test_reproducible_bits_in_two_stages(rng, find, order):
    a, found = normal(rng, (order, order), "f"), []
    for name in set(pysme.info()["backends"]) - {"portable"}:
        for variables in ({}, small(3)):
            with configured(PYSME_BACKEND=name, **variables):
                found.append(dict(enumerate(find(a.copy("FC"[not variables]), reproducible=True))))
    for other in found[1:]:
        assert_same_results(other, found[0])


@pytest.mark.parametrize("name", sorted(set(linalg.__all__) - {"LinAlgError"}))
def test_every_function_takes_the_mode(rng, name):
    a, b = (
        normal(rng, (150, 150), "f") / 20 + 3 * np.eye(150, dtype="f"),
        normal(rng, (150, 9), "f"),
    )
    first = {"cho_solve": (a, True), "lu_solve": (a, np.arange(150))}.get(name, a)
    operands = [first, b] if "solve" in name or name == "lstsq" else [first]

    def results(**options):
        found = getattr(linalg, name)(*operands, **options)
        return dict(enumerate(map(np.asarray, found if isinstance(found, tuple) else [found])))

    with small_blocks():
        by_argument = [results(reproducible=x) for x in (False, True)]
        for mode in (False, True):
            pysme.set_reproducible(mode)
            assert_same_results(results(), by_argument[mode])
            assert_same_results(results(reproducible=not mode), by_argument[not mode])
    with pytest.raises(TypeError, match="reproducible must be True or False"):
        results(reproducible="no")


def assert_phases(rows):
    sizes = abs(rows.astype(complex))
    first = np.argmax(sizes >= 0.999 * sizes.max(-1, keepdims=True), -1)
    leaders = np.take_along_axis(rows, first[..., None], -1)
    assert (leaders.real > 0).all() and not leaders.imag.any()


@each_dtype
@pytest.mark.parametrize("mode", [False, True])
@pytest.mark.parametrize("shape", [(9, 2, 2), (9, 7, 4), (9, 4, 7), (30, 30), (150, 5), (20, 70)])
def test_each_vector_has_the_stated_phase(backend, rng, dtype, mode, shape):
    a, side = normal(rng, shape, dtype), min(shape[-2:])
    left, _, right = linalg.svd(a, reproducible=mode)
    assert_phases(right)
    assert_phases(left.mT[..., side:, :])
    square = a[..., :side, :side] + a[..., :side, :side].conj().mT
    # Each vector of this has two elements of the largest size.
    mirrored = square + square[..., ::-1, ::-1]
    for x in (square, mirrored):
        assert_phases(linalg.eigh(x, reproducible=mode).eigenvectors.mT)
        assert_phases(linalg.svd(x, hermitian=True, reproducible=mode).Vh)


@each_dtype
@pytest.mark.parametrize("order", [4, 40])
def test_only_one_triangle_is_read(backend, rng, dtype, order):
    a = normal(rng, (order, order), dtype)
    a, spoilt = a + a.conj().T, np.full_like(a, np.nan)
    lower = np.where(np.tri(order, dtype=bool), a, spoilt)
    if a.dtype.kind == "c":
        lower.imag[np.diag_indices(order)] = np.nan
    expected = linalg.eigh(a)
    for found in (linalg.eigh(lower), linalg.eigh(lower.conj().T, "U")):
        assert_same_results(dict(enumerate(found)), dict(enumerate(expected)))


@pytest.mark.parametrize("order", [4, 40])
def test_input_as_people_bring_it(rng, order):
    a = rng.integers(-9, 9, (order, order)).astype(float)
    expected = every_result(a)
    for place in (
        lambda x: x.tolist(),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.int8),
        lambda x: Placed(x, misalign=1).array,
    ):
        assert_same_results(every_result(a, place), expected)
    assert isinstance(linalg.svd(a.view(np.matrix)).U, np.matrix)
    assert_equal(linalg.svdvals(np.broadcast_to(a, (2, 3, *a.shape)))[1, 2], expected["svdvals 0"])


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (0, 4, 4), (2, 0, 20)])
def test_empty_matrices(shape):
    a = np.zeros(shape, "f")
    for name, options in [("svd", {}), ("svd", {"full_matrices": False}), ("pinv", {})]:
        found, expected = (getattr(x, name)(a, **options) for x in (linalg, np.linalg))
        for x, y in zip(*(z if name == "svd" else [z] for z in (found, expected)), strict=True):
            assert_equal(x, y)
    assert not np.any(linalg.matrix_rank(a))


@each_dtype
@pytest.mark.parametrize("order", [1, 2, 5, 20, 40])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_what_is_not_finite_gets_numpys_outcome(backend, rng, dtype, order, bad):
    a = normal(rng, (21, order, order), dtype)
    clean, others = a.copy(), np.arange(21) != 17
    a[17, -1, 0] = bad
    is_refused = np.isnan(bad) or np.lib.NumpyVersion(np.__version__) >= "2.5.4"
    has_iterations = order > 2
    for find, raises in [
        (linalg.svd, is_refused),
        (lambda x: [linalg.svdvals(x)], is_refused),
        (linalg.eigh, has_iterations and order <= 25),
        (lambda x: [linalg.eigvalsh(x)], has_iterations),
    ]:
        if raises:
            with pytest.raises(LinAlgError, match="did not converge: the matrix at index 17 of"):
                find(a)
            continue
        assert not all(np.isfinite(x[17]).all() for x in find(a))
        for found, expected in zip(find(a), find(clean), strict=True):
            assert_equal(found[others], expected[others])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.eigh(np.ones((2, 3))), LinAlgError, "must be square"),
        (lambda: linalg.eigvalsh(np.eye(2), "both"), ValueError, "'L' or 'U', not 'both'"),
        (lambda: linalg.svd([1, 2]), LinAlgError, "at least two-dimensional"),
        (lambda: linalg.svd(np.eye(2, dtype="e")), TypeError, "float16 is unsupported"),
        (lambda: linalg.svdvals(np.eye(2), threads=0), ValueError, "at least 1"),
        (lambda: linalg.pinv(np.eye(2), 0.1, rtol=0.1), ValueError, "both set"),
        (lambda: linalg.matrix_rank(np.eye(2), 0.1, rtol=0.1), ValueError, "both set"),
        (lambda: linalg.svdvals(np.broadcast_to(1.0, (2**26, 2**26))), MemoryError, "memory"),
    ],
)
def test_bad_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


@each_dtype
@pytest.mark.parametrize("shape", [(30, 3, 3), (4, 9, 6), (50, 70)])
def test_rank_and_inverse_of_deficient_matrices_are_numpys(backend, rng, dtype, shape):
    *batch, rows, columns = shape
    factors = [np.round(2 * normal(rng, (*batch, x, 2), dtype)) for x in (rows, columns)]
    a = factors[0] @ factors[1].mT
    assert_equal(np.asarray(linalg.matrix_rank(a)), np.asarray(np.linalg.matrix_rank(a)))
    found, expected = (x.pinv(a, 1e-13) for x in (linalg, np.linalg))
    assert found.dtype == expected.dtype
    assert abs(found - expected).max() < 1000 * np.finfo(dtype).eps * abs(expected).max()


@pytest.mark.skipif(EMULATED or sys.platform != "linux", reason="needs Linux's own counts")
@pytest.mark.parametrize(
    ("call", "shape", "lapack"),
    [
        # The results, LAPACK's copy of the matrix unless they take its place, and its work.
        ("eigh(a)", (2500, 2500), 1 + 2),
        ("eigvalsh(a)", (2500, 2500), 1),
        ("svd(a)", (2000, 2000), 2 + 1 + 3),
        ("svd(a, False)", (100_000, 60), 1 + 1),
    ],
)
def test_memory_is_at_most_lapacks(call, shape, lapack):
    run_python(
        f"""
        import resource, numpy as np
        from pysme import linalg
        a = np.random.default_rng(0).random({shape}, "f")
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        before = peak()
        linalg.{call}
        # LAPACK's own products have scratch memory too.
        assert peak() - before < {lapack} * a.nbytes + (12 << 20), (peak() - before) / a.nbytes
        """,
        PYSME_NUM_THREADS="2",
    )
