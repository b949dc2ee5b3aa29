"""Complex products as three real ones. With the small tuning, that begins at a side of 9."""

import itertools

import numpy as np
import pytest
from support import (
    BLAS_DTYPES,
    Placed,
    assert_equal,
    configured,
    exact,
    normal,
    small_blocks,
    whole_numbers,
)

import pysme

COMPLEX_DTYPES = [x for x in BLAS_DTYPES if np.dtype(x).kind == "c"]


def strassen(a, b, out=None, **more):
    return pysme.matmul(a, b, out, algorithm="strassen", **more)


def route(a, b, **more):
    return pysme.explain(a, b, algorithm="Strassen", **more).route


@pytest.fixture(autouse=True)
def tuned_small(backend):
    with small_blocks():
        yield


@pytest.mark.brief
@pytest.mark.parametrize("dtype", COMPLEX_DTYPES)
@pytest.mark.parametrize("shape", [(9, 11, 10), (17, 19, 403), (151, 270, 147)])
def test_whole_numbers_are_exact_in_any_order_and_at_odd_sizes(rng, dtype, shape):
    m, n, k = shape
    a, b = whole_numbers(rng, (m, k), dtype), whole_numbers(rng, (k, n), dtype)
    expected = exact(a, b)
    for layouts in itertools.product(["C", "padded F"], repeat=3):
        left, right, out = map(Placed, (a, b, np.full((m, n), np.nan, dtype)), layouts)
        assert route(left.array, right.array, out=out.array) == "strassen"
        assert_equal(strassen(left.array, right.array, out.array), expected, str(layouts))
        assert out.gaps_are_untouched()


def test_a_stack_and_a_small_complex_product(rng):
    a, b = whole_numbers(rng, (2, 1, 21, 30), "F"), whole_numbers(rng, (3, 30, 45), "F")
    assert route(a, b) == "strassen" != route(a.real.copy(), b.real.copy())
    assert_equal(strassen(a, b), exact(a, b))


@pytest.mark.parametrize("dtype", COMPLEX_DTYPES)
def test_threads_change_no_bit_and_the_error_is_small_by_norm(rng, dtype):
    a, b = normal(rng, (200, 300), dtype), normal(rng, (300, 530), dtype)
    alone = strassen(a, b, threads=1)
    assert pysme.explain(a, b, algorithm="strassen").threads > 1
    assert all(strassen(a, b, threads=x).tobytes() == alone.tobytes() for x in (2, 3, 5))
    usual = pysme.matmul(a, b)
    assert 0 < np.linalg.norm(alone - usual) < 20 * np.finfo(dtype).eps * np.linalg.norm(usual)


def test_it_falls_back_where_it_would_not_win(rng):
    a = normal(rng, (160, 160), "F")
    pairs = [(a, a.T), (a[:8], a), (a[::2, ::2], a[:80]), (a, pysme.pack(a))]
    for pair in [*pairs, (a.real.copy(), a.imag.copy()), (a.real.copy(), a)]:
        assert route(*pair) != "strassen"
        assert_equal(strassen(*pair), pysme.matmul(*pair))
    assert pysme.explain(a, a).route != route(a, a) == "strassen"
    with configured(_PYSME_TUNING=""):
        assert route(a, a) != "strassen"


def test_an_infinity_spoils_only_its_own_row():
    a, b = np.ones((2, 80, 80), "F")
    a[0, 0] = np.inf
    assert np.isfinite(strassen(a, b)[1:]).all() and not np.isfinite(strassen(a, b)[0]).any()


def test_it_refuses_reproducible_mode_and_other_names():
    a = np.ones((2, 2))
    with pytest.raises(ValueError, match="cannot be reproducible"):
        strassen(a, a, reproducible=True)
    with configured(PYSME_REPRODUCIBLE="1"):
        with pytest.raises(ValueError, match="cannot be reproducible"):
            strassen(a, a)
        assert strassen(a, a, reproducible=False)[0, 0] == 2
    with pytest.raises(ValueError, match="None or 'strassen'"):
        pysme.matmul(a, a, algorithm="winograd")
