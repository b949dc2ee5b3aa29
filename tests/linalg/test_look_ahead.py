"""Large matrices are factored in strips, each while the rest is still being updated."""

import numpy as np
import pytest
import scipy.linalg
from support import EMULATED, configured, normal, small

from pysme import linalg

SHAPES = [(130, 130), (61, 200), (203, 77)]


@pytest.fixture(params=["small", *["real"] * (not EMULATED)])
def scale(request, backend):
    """Nine threads are too many for the last strips to be hidden, so both ways are taken."""
    is_small = request.param == "small"
    with configured(**(small(9) if is_small else {"_PYSME_CPUS": "9"})):
        yield 1 if is_small else 13


def on_any_threads(call):
    first, *others = (call(threads=x) for x in (1, 2, 9))
    for other in others:
        assert all(x.tobytes() == y.tobytes() for x, y in zip(first, other, strict=True))
    return first


@pytest.mark.brief
@pytest.mark.parametrize(("dtype", "order"), ["dC", "dF", "DC", "DF"])
@pytest.mark.parametrize("shape", SHAPES)
def test_lu_is_lapacks(scale, rng, dtype, order, shape):
    rows, columns = (min(scale * x, 800 + x) for x in shape)
    a = normal(rng, (rows, columns), dtype).copy(order)
    factors, pivots = on_any_threads(lambda **x: linalg.lu_factor(a.copy(order), True, **x))
    expected, expected_pivots = scipy.linalg.lu_factor(a)
    np.testing.assert_array_equal(pivots, expected_pivots)
    np.testing.assert_allclose(factors, expected, atol=1e-9)


@pytest.mark.brief
@pytest.mark.parametrize(("dtype", "upper"), [("d", False), ("d", True), ("D", False), ("D", True)])
def test_cholesky_is_lapacks(scale, rng, dtype, upper):
    order = 131 * min(scale, 7)
    a = normal(rng, (order, order), dtype)
    a = a + a.conj().T + order * np.eye(order)
    (factor,) = on_any_threads(lambda **x: [linalg.cholesky(a, upper=upper, **x)])
    np.testing.assert_allclose(factor, np.linalg.cholesky(a, upper=upper), atol=1e-12)


@pytest.mark.parametrize("share", [0, 0.3, 0.6, 0.999])
def test_the_first_failure_is_named_whichever_strip_has_it(scale, rng, share):
    order = 131 * min(scale, 7)
    bad = int(share * order)
    a = normal(rng, (order, order), "d")
    a = a + a.T + order * np.eye(order)
    a[bad, bad] = a[-1, -1] = -1
    with pytest.raises(np.linalg.LinAlgError, match=f"^{bad + 1}-th"):
        linalg.cho_factor(a)
    a[:, bad] = a[:, -1] = 0
    with pytest.warns(scipy.linalg.LinAlgWarning, match=f"number {bad + 1} is"):
        linalg.lu_factor(a)
