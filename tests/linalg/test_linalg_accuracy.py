"""pysme.linalg against LAPACK's test ratios, and against NumPy's and SciPy's results."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from linalg_support import (
    KINDS,
    THRESHOLD,
    definite,
    factor_ratio,
    hard_matrix,
    lu_product,
    norm,
    solve_ratio,
    unit_roundoff,
    wide,
)
from support import BLAS_DTYPES, EMULATED, assert_equal, is_taken, normal

import pysme
from pysme import linalg

each_dtype = pytest.mark.parametrize("dtype", BLAS_DTYPES)
each_kind = pytest.mark.parametrize("kind", KINDS)
#: Stacks of one and of several vectors' lanes, one panel, and halves.
SHAPES = [(1, 1), (19, 3, 3), (2, 16, 16), (2, 17, 17), (70, 70), *[(301, 301)] * (not EMULATED)]


@pytest.fixture(params=["default", "reproducible"])
def mode(request, backend):
    pysme.set_reproducible(request.param == "reproducible")
    yield
    pysme.set_reproducible(False)


@each_dtype
@each_kind
def test_cholesky(backend, blocks, rng, dtype, kind):
    for shape, upper in zip(SHAPES * 2, [False] * len(SHAPES) + [True] * len(SHAPES), strict=True):
        a = hard_matrix(rng, kind, shape, dtype, definite=True)
        # The other triangle is not read.
        given = np.where(np.tri(shape[-1], dtype=bool).T if upper else np.tri(shape[-1]), a, np.nan)
        factor = linalg.cholesky(given, upper=upper)
        lower = wide(factor.conj().mT if upper else factor)
        assert factor.dtype == dtype and not np.triu(lower, 1).any()
        assert factor_ratio(a, lower @ lower.conj().mT) < THRESHOLD, shape
        b = (wide(a) @ normal(rng, (shape[-1], 2 + 18 * upper), dtype)).astype(dtype)
        assert solve_ratio(a, linalg.cho_solve((factor, not upper), b), b) < THRESHOLD, shape


@each_dtype
@each_kind
def test_solve_and_inv(backend, blocks, rng, dtype, kind):
    for shape in SHAPES:
        a, order = hard_matrix(rng, kind, shape, dtype), shape[-1]
        for sides in (1, 5, 21):
            b = (wide(a) @ normal(rng, (order, sides), dtype)).astype(dtype)
            assert solve_ratio(a, linalg.solve(a, b), b) < THRESHOLD, (shape, sides)
        x = wide(linalg.inv(a))
        ratio = norm(np.eye(order) - a @ x) / (order * norm(wide(a)) * norm(x) * unit_roundoff(a))
        assert np.max(ratio) < THRESHOLD, shape


@each_dtype
@each_kind
@pytest.mark.filterwarnings("ignore:Nearly singular matrix")
def test_lu_and_qr_of_any_shape(backend, blocks, rng, dtype, kind):
    for shape in [(1, 40), (40, 1), (9, 9), (33, 90), (90, 33), *[(290, 270)] * (not EMULATED)]:
        a = hard_matrix(rng, kind, shape, dtype)
        factors, pivots = linalg.lu_factor(a)
        assert factor_ratio(a, lu_product(factors, pivots)) < THRESHOLD, shape
        assert np.abs(np.tril(factors, -1)).max() <= (1.42 if a.dtype.kind == "c" else 1)
        for how in ("reduced", "complete"):
            q, r = map(wide, linalg.qr(a, how))
            assert factor_ratio(a, q @ r) < THRESHOLD and not np.tril(r, -1).any(), shape
            skew = norm(np.eye(len(r)) - q.conj().T @ q)
            assert skew / (len(q) * unit_roundoff(a)) < THRESHOLD, shape


def assert_close(found, expected, order):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    allowed = 10 * order * np.finfo(found.dtype).eps * np.linalg.norm(np.ravel(expected))
    assert np.linalg.norm(np.ravel(found - expected)) <= allowed


@pytest.mark.brief
@each_dtype
@pytest.mark.parametrize("shape", [(3, 5, 5), (41, 41)])
def test_results_are_numpys_and_scipys(backend, blocks, rng, dtype, shape):
    a, order = hard_matrix(rng, "random", shape, dtype), shape[-1]
    for name in ("slogdet", "qr"):
        for pair in zip(getattr(linalg, name)(a), getattr(np.linalg, name)(a), strict=True):
            assert_close(*pair, order)
    for pair in zip(linalg.qr(a, "raw"), np.linalg.qr(a, "raw"), strict=True):
        assert_close(*pair, order)
    assert_close(linalg.det(3 * a), np.linalg.det(3 * a), order)

    a = a.reshape(-1, order, order)[0]
    lu, triangle = linalg.lu_factor(a), definite(a)
    assert_equal(lu[1], scipy.linalg.lu_factor(a)[1])
    for trans, sides in itertools.product((0, 1, 2), [(), (20,)]):
        b = normal(rng, (order, *sides), dtype)
        assert_close(linalg.lu_solve(lu, b, trans), scipy.linalg.lu_solve(lu, b, trans), order)
        for flags in itertools.product((False, True), repeat=2):
            expected = scipy.linalg.solve_triangular(triangle / order, b, trans, *flags)
            assert_close(
                linalg.solve_triangular(triangle / order, b, trans, *flags), expected, order
            )


@each_dtype
@pytest.mark.parametrize("shape", [(70_001, 5), (2, 40_000, 7), *[(9000, 130)] * (not EMULATED)])
def test_a_tall_qr_has_lapacks_signs(backend, rng, dtype, shape):
    a = normal(rng, shape, dtype)
    assert linalg._reflections.is_tall(shape, a.dtype)
    for pair in zip(linalg.qr(a), np.linalg.qr(a), strict=True):
        assert_close(*pair, shape[-1])


@each_dtype
@pytest.mark.parametrize("shape", [(70_001, 24), (2, 30_011, 40)])
@pytest.mark.skipif(EMULATED, reason="too large to emulate")
def test_slabs_are_rotated_back_into_lapacks_form(backend, rng, dtype, shape):
    a = normal(rng, shape, dtype)
    for pair in zip(linalg.qr(a, "raw"), np.linalg.qr(a, "raw"), strict=True):
        assert_close(*pair, shape[-1])
    expected = np.linalg.qr(a)
    with pysme.patch_numpy():
        assert is_taken(lambda: np.linalg.qr(a, "r"))
        for pair in zip(np.linalg.qr(a), expected, strict=True):
            assert_close(*pair, shape[-1])


@each_dtype
def test_reflections_that_do_nothing(backend, blocks, rng, dtype):
    a = normal(rng, (80, 60), dtype)
    a[:, :25] = np.triu(a[:, :25].real)
    a[:, 40] = 0
    assert np.flatnonzero(linalg.qr(a, "raw")[1] == 0).tolist() == [*range(25), 40]
    for pair in zip(linalg.qr(a), np.linalg.qr(a), strict=True):
        assert_close(*pair, 60)


@each_dtype
@pytest.mark.parametrize("shape", [(1, 1), (24, 24), (50, 21), (21, 50), (60_000, 6), (6, 60_000)])
@pytest.mark.parametrize("repeats", [False, True])
def test_lstsq(mode, rng, dtype, shape, repeats):
    a, b = hard_matrix(rng, "random", shape, dtype), normal(rng, (shape[0], 2), dtype)
    if repeats:
        columns = a if shape[0] >= shape[1] else a.T
        columns[:, -1] = columns[:, 0]
    (x, residuals, rank, values), expected = linalg.lstsq(a, b), np.linalg.lstsq(a, b)
    assert rank == expected[2] == max(min(shape) - repeats, 1)
    for pair in zip((x, residuals, values), (*expected[:2], expected[3]), strict=True):
        assert_close(*pair, min(shape) + max(shape) ** 0.5)


@pytest.mark.parametrize("rows", [300, 200_000])
def test_dummy_variables_that_add_up_to_the_intercept_in_float32(mode, rng, rows):
    groups = np.eye(4, dtype="f")[rng.integers(4, size=rows)]
    a = np.column_stack([np.ones(rows, "f"), groups])
    x, _, rank, _ = linalg.lstsq(a, groups @ np.float32([1, 2, 3, 4]))
    assert rank == 4
    np.testing.assert_allclose(x, [2, -1, 0, 1, 2], atol=1e-4)


@each_dtype
@pytest.mark.parametrize("order", [3, 40])
def test_pivots_at_the_ends_of_the_range(backend, rng, dtype, order):
    limits = np.finfo(dtype)
    lower = np.eye(order) + np.tril(rng.integers(-1, 2, (order, order)), -1) / 2
    for size in (float(limits.smallest_subnormal) * 8, 2.0 ** (limits.maxexp - 2)):
        a = (lower * size).astype(dtype)
        assert_equal(linalg.lu_factor(a)[0], np.where(np.eye(order), size, lower).astype(dtype))
        assert_equal(linalg.solve(a, a[:, :3]), np.eye(order, 3, dtype=dtype))
        np.testing.assert_allclose(
            linalg.slogdet(a), (1, order * np.log(size)), rtol=4 * limits.eps
        )


def test_a_determinant_overflows_only_if_its_value_does():
    assert linalg.det(np.diag([2.0**900] * 9 + [2.0**-900] * 8 + [-(2.0**-899)])) == -2
    assert linalg.det(np.diag(np.float32([2**100, 2**100, 2**-100]))) == 2**100
    assert linalg.det(np.eye(20) * 1e20) == linalg.det(np.eye(2, dtype="f") * 1e30) == np.inf
    assert linalg.slogdet([[1, 2], [2, 4]]) == (0, -np.inf)
    assert not np.signbit(linalg.det([[1, 2], [2, 4]]))


@pytest.mark.host
def test_the_reflections_of_ten_million_rows_are_orthogonal(rng):
    # The raw mode factors the whole columns, as SciPy's routines do.
    a = rng.random((10**7, 3), np.float32)
    factors, taus = linalg.qr(a, "raw")
    q = wide(scipy.linalg.lapack.dorgqr(wide(factors.T), wide(taus))[0])
    assert np.abs(q.T @ q - np.eye(3)).max() < 4 * np.finfo(np.float32).eps


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("order", [2, 20])
def test_no_singular_matrix_passes_in_silence(backend, dtype, order):
    a = np.eye(order, dtype=dtype)
    for entries in itertools.product(range(1, 10), repeat=4):
        if entries[0] * entries[3] == entries[1] * entries[2]:
            a[-2:, -2:] = np.reshape(entries, (2, 2))
            for call in (linalg.inv, lambda x: linalg.solve([x, x], x[0])):
                with pytest.raises(linalg.LinAlgError, match="Singular"):
                    call(a)
            with pytest.warns(scipy.linalg.LinAlgWarning):
                linalg.lu_factor(a)


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("order", [9, 100])
def test_a_pivot_of_rounding_noise_draws_a_warning(backend, blocks, rng, dtype, order):
    noticed = 0
    for _ in range(10):
        features = normal(rng, (3 * order, order), dtype)
        features[:, -3] = 3 * features[:, 2]
        stack = [np.eye(order, dtype=dtype), (wide(features).conj().T @ features).astype(dtype)]
        try:
            linalg.inv(stack)
        except (linalg.LinAlgError, scipy.linalg.LinAlgWarning) as error:
            assert "index 1" in str(error)
            noticed += 1
            continue
        # The noise can reach a pivot whose own terms are small, and then no warning is promised.
        lu = linalg.lu_factor(stack[1])[0]
        sizes = abs(lu.real) + abs(lu.imag)
        largest_terms = np.tril(sizes * sizes.T, -1).max(axis=1)
        assert (sizes.diagonal() >= order * np.finfo(dtype).eps * largest_terms).all()
    assert noticed >= 9
