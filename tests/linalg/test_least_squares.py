"""`lstsq` gives NumPy's rank and solution, in every dtype and at every scale."""

import numpy as np
import pytest
from support import BLAS_DTYPES, configured, normal

from pysme import linalg


@pytest.fixture(autouse=True, params=["default", "reproducible"])
def mode(request):
    with configured(PYSME_REPRODUCIBLE=str(request.param == "reproducible")):
        yield


def assert_as_numpy(a, b, rcond=None, tolerance=1e-4):
    with np.errstate(all="raise"):
        x, residuals, rank, values = linalg.lstsq(a, b, rcond)
    expected = np.linalg.lstsq(a, b, rcond)
    assert (rank, x.dtype, residuals.shape) == (expected[2], expected[0].dtype, expected[1].shape)
    assert (abs(x - expected[0]) <= tolerance * abs(expected[0]).max(0)).all()
    assert (abs(values - expected[3]) <= tolerance * expected[3][0]).all()
    return x, rank


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_a_line_far_from_the_origin_keeps_its_intercept(dtype):
    a = np.stack([np.ones(1000), np.linspace(2000, 2025, 1000)], 1).astype(dtype)
    x, rank = assert_as_numpy(a, (a @ [5, 0.01]).astype(dtype))
    assert rank == 2 and abs(x - [5, 0.01]).max() < 1e-3


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_columns_that_depend_on_others_are_not_counted(rng, dtype):
    x, rank = assert_as_numpy(np.ones((30, 64), dtype), np.arange(30).astype(dtype))
    assert rank == 1 and abs(x - 14.5 / 64).max() < 1e-6
    chosen = rng.random(20_000) < 0.3
    a = np.stack([np.ones(20_000), chosen, ~chosen], 1).astype(dtype)
    assert assert_as_numpy(a, normal(rng, 20_000, dtype))[1] == 2


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("shape", [(400, 12), (12, 400), (40, 40)])
def test_any_condition_residual_and_cutoff(rng, dtype, shape):
    left, right = (np.linalg.qr(normal(rng, (x, min(shape)), dtype))[0] for x in shape)
    for least in (0.5, 1e-2, 1e-4, 1e-7):
        a = ((left * np.geomspace(1, least, min(shape))) @ right.T).astype(dtype)
        for noise, rcond in [(0, None), (1, None), (100, -1), (1, 0.0123)]:
            b = a @ normal(rng, (shape[1], 2), dtype) + noise * normal(rng, (shape[0], 2), dtype)
            assert_as_numpy(a, b, rcond)


def test_the_ends_of_the_range():
    assert linalg.lstsq(np.ones((4, 1)), np.full(4, 1e308))[0] == pytest.approx(1e308, 1e-15)
    tiny = 2.0**-1070
    assert linalg.lstsq(np.full((3, 1), tiny), tiny * np.array([1, 2, 6]))[0] == pytest.approx(3)


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("shape", [(300, 5), (5, 300)])
def test_a_power_of_two_only_scales_the_solution(rng, dtype, shape):
    a, b = (np.round(normal(rng, x, dtype) * 8) for x in (shape, (shape[0], 2)))
    expected, limits = np.linalg.lstsq(a, b)[0], np.finfo(dtype)
    high, low = limits.maxexp - 7, limits.minexp - 20
    for of_a, of_b in [
        (high, [high, high]),
        (low, [low, low]),
        (0, [high, low // 2]),
        (low // 2, [0, -9]),
    ]:
        scales = 2.0 ** np.array(of_b)
        x, _, rank, _ = linalg.lstsq((a * 2.0**of_a).astype(dtype), (b * scales).astype(dtype))
        found = x / 2.0 ** (np.array(of_b) - of_a)
        assert rank == 5 and abs(found - expected).max() < 200 * limits.eps * abs(expected).max()
