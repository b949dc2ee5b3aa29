"""In reproducible mode a whole analysis has the same bits anywhere, or says where it does not."""

import importlib.util
import linecache
import platform
import threading
import warnings

import numpy as np
import pytest
import scipy.linalg
from scipy.linalg import blas
from support import BLAS_DTYPES, assert_equal, configured, is_taken, normal, run_python

import pysme


@pytest.fixture
def reproducing():
    with configured(PYSME_REPRODUCIBLE="1"), pysme.patch_numpy():
        yield


#: SciPy's wrappers, by the names of the real and the complex routine.
VECTOR_CALLS = {
    "dot dotu": lambda f, a, x, y: f(x, y, n=20, incx=2, incy=-1),
    "dot dotc": lambda f, a, x, y: f(x, y),
    "nrm2 nrm2": lambda f, a, x, y: [
        f(x * s) / s for s in (1, *np.finfo(x.dtype).max ** np.array([0.9, -0.9], x.real.dtype))
    ],
    "asum asum": lambda f, a, x, y: f(x),
    "axpy axpy": lambda f, a, x, y: f(x, y.copy(), a=0.3),
    "gemv gemv": lambda f, a, x, y: f(2, a[:, :30], x, 0.5, y[:30], trans=2),
    "symv hemv": lambda f, a, x, y: f(2, a, x, 0.5, y, lower=1),
    "trmv trmv": lambda f, a, x, y: f(a, x, trans=1),
    "trsv trsv": lambda f, a, x, y: f(a, x, lower=1, diag=1),
    "ger geru": lambda f, a, x, y: f(2, x, y[:30], a=a[:, :30]),
    "syr her": lambda f, a, x, y: f(2, x, a=a),
    "syr2 her2": lambda f, a, x, y: f(2, x, y, lower=1, a=a),
}


@pytest.mark.brief
@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("names", VECTOR_CALLS)
def test_the_routines_of_levels_1_and_2_that_sum(rng, dtype, names):
    operands = normal(rng, (50, 50), dtype) / 8, *normal(rng, (2, 50), dtype) / 8
    name, letter = (
        names.split()[np.dtype(dtype).kind == "c"],
        blas.find_best_blas_type(dtype=dtype)[0],
    )
    routine = getattr(blas, letter + name, None) or getattr(
        blas, {"c": "sc", "z": "dz"}[letter] + name
    )
    expected, found = VECTOR_CALLS[names](routine, *operands), []
    for name in pysme.info()["backends"]:
        with configured(PYSME_REPRODUCIBLE="1", PYSME_BACKEND=name), pysme.patch_numpy():
            assert is_taken(lambda: found.append(VECTOR_CALLS[names](routine, *operands)))
        assert_equal(np.asarray(found[-1]), np.asarray(found[0]))
    np.testing.assert_allclose(found[0], expected, rtol=0, atol=30 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_vdot_is_the_reproducible_sum(reproducing, rng, dtype):
    x, y = normal(rng, (2, 9000), dtype)
    assert np.vdot(x, y) == pysme.matmul(x.conj(), y)


@pytest.mark.parametrize("dtype", ["f", "D"])
@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("function", [np.correlate, np.convolve])
@pytest.mark.parametrize(
    "lengths", [(30, 4), (30, 5), (4, 30), (5, 31), (6, 6), (300, 100), (1, 1)]
)
def test_correlations(rng, dtype, mode, function, lengths):
    x, y = (np.round(8 * normal(rng, (n,), dtype)) for n in lengths)
    expected, found = function(x, y, mode), []
    with configured(PYSME_REPRODUCIBLE="1"), pysme.patch_numpy():
        assert is_taken(lambda: found.append(function(x, y, mode)))
    assert_equal(found[0], expected)


@pytest.mark.parametrize(
    ("find", "name"), [(np.linalg.eigvals, "dgeev"), (scipy.linalg.schur, "dgees")]
)
def test_any_other_routine_gets_one_warning_with_its_line(rng, find, name):
    a = normal(rng, (20, 20), "d")
    with configured(), pysme.patch_numpy(), warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        find(a)
        pysme.set_reproducible(True)
        for _ in range(3):
            find(a)
    (warning,) = said
    assert warning.category is pysme.ReproducibilityWarning and warning.filename == __file__
    assert str(warning.message).startswith(f"{name}, called from {__file__}:{warning.lineno},")
    assert linecache.getline(__file__, warning.lineno).strip() == "find(a)"


@pytest.mark.parametrize("is_on_a_thread", [False, True])
def test_that_warning_can_be_an_error(reproducing, is_on_a_thread):
    raised = []

    def work():
        with pytest.raises(pysme.ReproducibilityWarning) as caught:
            np.linalg.eigvals(np.eye(5))
        raised.append(caught)

    thread = threading.Thread(target=work)
    (thread.start(), thread.join()) if is_on_a_thread else work()
    assert raised


def test_a_call_that_the_original_repeats_for_its_errors_gets_no_warning(reproducing):
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.inv(np.ones((30, 30)))
    with pytest.warns(RuntimeWarning, match="overflow"):
        np.full((30, 30), 1e300) @ np.full((30, 30), 1e300)


ANALYSES = f"""
    import hashlib, warnings, numpy as np, pysme
    from sklearn import decomposition, linear_model
    has_statsmodels = {bool(importlib.util.find_spec("statsmodels"))}
    if has_statsmodels:
        import statsmodels.api as sm
    warnings.simplefilter("error", pysme.ReproducibilityWarning)
    pysme.patch_numpy()
    rng = np.random.default_rng(0)
    x = rng.random((700, 30)) @ rng.random((30, 60)) + rng.random((700, 60))
    y = x @ rng.random(60) + rng.random(700)
    found = [rng.multivariate_normal(x[0], np.cov(x.T), 9)]
    for own in (x, x.astype("f")):
        solvers = ("full", "randomized", "covariance_eigh")
        models = [decomposition.PCA(5, svd_solver=name, random_state=0) for name in solvers]
        models.append(decomposition.TruncatedSVD(5, random_state=0))
        found += [model.fit_transform(own) for model in models]
        found.append(linear_model.LinearRegression().fit(own, y).coef_)
        logistic = linear_model.LogisticRegression(max_iter=900)
        found.append(logistic.fit(own - own.mean(0), y > y.mean()).coef_)
    if has_statsmodels:
        fit = sm.OLS(y, sm.add_constant(x)).fit()
        found += [fit.params, fit.bse, fit.rsquared, fit.condition_number]
    print([hashlib.sha256(np.asarray(each).tobytes()).hexdigest()[:8] for each in found])
"""


@pytest.mark.host
def test_whole_analyses_have_the_same_bytes_on_other_kernels_backends_and_threads():
    kernels = (
        ["Nehalem", "Sandybridge"] if platform.machine() == "x86_64" else ["ARMV8", "CORTEXA53"]
    )
    backends = pysme.info()["backends"]
    found = {
        run_python(
            ANALYSES,
            PYSME_REPRODUCIBLE="1",
            OPENBLAS_CORETYPE=kernel,
            PYSME_BACKEND=backend,
            OMP_NUM_THREADS=threads,
        ).stdout
        for kernel, backend, threads in zip(
            [*kernels, ""], [backends[-1], backends[1], backends[0]], "123", strict=True
        )
    }
    assert len(found) == 1, found
