"""SciPy's BLAS and LAPACK, and what is built on them."""

import numpy as np
import pytest
import scipy.linalg
from linalg_support import definite
from patch_support import assert_as_unpatched
from support import is_taken, normal, run_python

import pysme


@pytest.mark.parametrize("dtype", "fdFD")
def test_each_routine_is_taken_and_agrees(rng, dtype):
    a, b = normal(rng, (130, 130), dtype) / 30, normal(rng, (130, 70), dtype)
    names = {
        "a": a + np.eye(130, dtype=dtype),
        "b": b,
        "p": definite(a) + np.eye(130, dtype=dtype),
        "la": scipy.linalg,
    }
    families = ["gemm", "symm", "syrk", "syr2k", "trmm", "trsm"] + ["hemm", "herk", "her2k"] * (
        dtype in "FD"
    )
    names |= {x: scipy.linalg.get_blas_funcs(x, (a,)) for x in families}
    names |= {
        x: scipy.linalg.get_lapack_funcs(x, (a,))
        for x in ("gesv", "posv", "trtrs", "getri", "potrf")
    }
    tolerance = 2000 * np.finfo(dtype).eps
    level3 = [
        f"{x}(2, {'b' if x.endswith('rk') else 'b, b' if x.endswith('2k') else 'a, b'})"
        for x in families
    ]
    for expression in [
        *(*level3, "gemm(1, b, a, 3, b.T, trans_a=2)", "trsm(1, a, b.T, side=1, lower=1, diag=1)"),
        *("la.solve(a, b)", "la.solve(p, b, assume_a='pos')", "la.inv(a)", "la.det(a)", "la.lu(b)"),
        *(
            "la.cholesky(p)",
            "la.cho_solve(la.cho_factor(p, True), b)",
            "la.lu_solve(la.lu_factor(a), b, 2)",
        ),
        *(
            "la.solve_triangular(a, b, 'C', True)",
            "la.qr(b)",
            "la.qr(b, mode='economic')",
        ),
        *("gesv(a, b)[:3]", "posv(p, b)[:2]", "getri(*la.lu_factor(a[::-1]))[0]", "la.expm(a)"),
    ]:
        assert_as_unpatched(expression, names, tolerance=tolerance)
    assert_as_unpatched("la.qr(b.T)", names, tolerance=tolerance)
    # Libraries differ on such a complex R, so the original itself must compute it.
    assert_as_unpatched("la.qr(b.T, mode='r')", names, tolerance=tolerance * (dtype in "fd"))
    names["a"][[9, 20], [9, 20]] = names["p"][30, 30] = 0
    for expression in (
        "np.array(trtrs(a, b)[1])",
        "np.array(potrf(p)[1])",
        "la.inv(a * 0)",
        "np.array(getri(a, np.arange(130))[1])",
    ):
        assert_as_unpatched(expression, names, taken=None)
    assert not is_taken(lambda: names["gemm"](1, a, a))


def test_tiny_calls_stay_with_scipy():
    with pysme.patch_numpy():
        assert not is_taken(lambda: scipy.linalg.blas.dgemm(1, np.eye(4), np.eye(4)))


@pytest.mark.host
def test_a_later_import_is_reached_and_with_it_scikit_learn():
    run_python("""
        import sys, numpy as np, pysme
        from pysme import _core
        from pysme._patch.doors import left_alone
        x = np.random.default_rng(0).random((1000, 30))
        def fit():
            from sklearn.cluster import KMeans
            return KMeans(20, init=x[:20], max_iter=3).fit(x).inertia_
        with pysme.report() as found:
            assert "scipy" not in sys.modules
            patched = fit()
        assert "gemm" in [x.routine for x in found.taken] and not left_alone, left_alone
        calls = _core.calls()
        assert abs(fit() / patched - 1) < 1e-12 and _core.calls() == calls
    """)
