"""Eigenvalues and singular values under the patch, where a vector's sign is free."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from support import BLAS_DTYPES, configured, is_taken, normal, run_python

import pysme


def samples(mean, cov):
    """Each way to draw them, by any name."""
    rng, state = np.random.default_rng(1), np.random.RandomState(2)
    draw = state.multivariate_normal
    np.random.seed(3)
    return [
        *(rng.multivariate_normal(mean, cov, 4, method=x) for x in ("svd", "eigh", "cholesky")),
        draw(mean, cov, 4),
        np.random.multivariate_normal(mean, cov, 4),
        scipy.stats.multivariate_normal(mean, cov).rvs(4, random_state=4),
    ]


@pytest.mark.parametrize("order", [3, 80])
def test_seeded_samples_are_those_of_the_unpatched_program(rng, order):
    factor = normal(rng, (order, order), "d")
    mean, cov = np.zeros(order), factor @ factor.T + np.eye(order)
    expected = samples(mean, cov)
    with pysme.patch_numpy():
        np.testing.assert_allclose(samples(mean, cov), expected, atol=1e-10)
        assert order < 80 or is_taken(lambda: np.linalg.svd(cov))


def test_reproducible_samples_are_the_same_on_every_backend(rng):
    factor = normal(rng, (30, 30), "d")
    cov, found = factor @ factor.T, set()
    for name in pysme.info()["backends"]:
        with configured(PYSME_BACKEND=name, PYSME_REPRODUCIBLE="1"), pysme.patch_numpy():
            found.add(np.random.default_rng(1).multivariate_normal(cov[0], cov, 4).tobytes())
            left, values, _ = pysme.linalg.svd(cov)
    drawn = np.random.default_rng(1).standard_normal((4, 30)) @ (left * np.sqrt(values)).T
    assert len(found) == 1
    np.testing.assert_allclose(np.frombuffer(found.pop()).reshape(4, 30), cov[0] + drawn, atol=1e-9)


SUBSETS = [{}, {"subset_by_index": [3, 11]}, {"subset_by_value": [-2.5, 3]}]
EIGH_OPTIONS = [
    *({"driver": x} for x in ("ev", "evd", "gv", "gvd")),
    *({"driver": x, **some} for x in ("evr", "evx", "gvx") for some in SUBSETS),
    *({"driver": x, "type": kind} for x in ("gvd", "gvx") for kind in (2, 3)),
    {"driver": "evr", "subset_by_value": [900, 901]},
]


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("options", EIGH_OPTIONS, ids=lambda x: "-".join(map(str, x.values())))
def test_each_of_scipys_eigenvalue_drivers(blocks, rng, dtype, options):
    a, b = (normal(rng, (70, 70), dtype) for _ in "ab")
    a, b = a + a.conj().T, b @ b.conj().T / 70 + np.eye(70, dtype=dtype)
    operands, found = (a, b)[: 1 + (options["driver"][0] == "g")], []
    options = {**options, "lower": rng.random() < 0.5}
    values, vectors = scipy.linalg.eigh(*operands, **options)
    with pysme.patch_numpy():
        assert is_taken(lambda: found.extend(scipy.linalg.eigh(*operands, **options)))
        found.append(scipy.linalg.eigvalsh(*operands, **options))
    tolerance = 70 * np.finfo(dtype).eps
    for x in (found[0], found[2]):
        np.testing.assert_allclose(x, values, rtol=0, atol=tolerance * abs(values).max(initial=20))
    turns = (vectors.conj() * found[1]).sum(0)
    np.testing.assert_allclose(found[1], vectors * turns / abs(turns), atol=200 * tolerance)


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("driver", ["gesdd", "gesvd"])
@pytest.mark.parametrize("shape", [(50, 50), (90, 40), (40, 90)])
@pytest.mark.parametrize("is_full", [False, True])
def test_each_of_scipys_singular_value_drivers(rng, dtype, driver, shape, is_full):
    a, found = normal(rng, shape, dtype), []
    expected = scipy.linalg.svd(a, is_full, lapack_driver=driver)
    with pysme.patch_numpy():
        assert is_taken(lambda: found.extend(scipy.linalg.svd(a, is_full, lapack_driver=driver)))
    assert [(x.shape, x.strides) for x in found] == [(x.shape, x.strides) for x in expected]
    left, values, right = found
    product = left[:, : len(values)] * values @ right[: len(values)]
    np.testing.assert_allclose(product, a, atol=200 * np.finfo(dtype).eps)


def test_an_infinity_does_not_reach_the_svd_that_would_never_end():
    run_python("""
        import numpy as np, pysme
        a = np.random.default_rng(0).random((40, 40))
        a[-1, 0] = np.inf
        with pysme.patch_numpy():
            try:
                assert all(np.isnan(x).all() for x in np.linalg.svd(a))
            except np.linalg.LinAlgError:
                assert np.lib.NumpyVersion(np.__version__) >= "2.5.4"
    """)
