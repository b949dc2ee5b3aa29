"""SciPy's distances and scikit-learn's neighbours, patched and unpatched."""

import numpy as np
import pytest
import threadpoolctl
from patch_support import assert_as_unpatched
from scipy.spatial.distance import cdist, pdist
from support import configured, is_taken, normal, run_python

import pysme


@pytest.mark.parametrize("metric", ["euclidean", "SQEuclid", "cos"])
@pytest.mark.parametrize("dtype", "fdi")
def test_distances_are_taken(rng, metric, dtype):
    a, b = (9 * normal(rng, (2, 700, 21), "d")).astype(dtype)
    for call in (
        lambda: cdist(a, b[:200], metric),
        lambda: cdist(a, b[:9].tolist(), metric, out=np.empty((700, 9))),
        lambda: pdist(a.T.copy().T, metric),
    ):
        expected = call()
        with pysme.patch_numpy():
            assert is_taken(call)
            np.testing.assert_allclose(call(), expected, rtol=1e-13, strict=True)
        assert not is_taken(call)


@pytest.mark.parametrize("mode", "01")
def test_unusual_distances_are_as_scipy_has_them(rng, mode):
    a = normal(rng, (400, 30), "d")
    flawed = a * np.resize([1, 0, np.nan, np.inf, 1], (400, 1))
    names = {"cdist": cdist, "pdist": pdist, "a": a, "flawed": flawed, "np": np}
    extremes = ["cdist(a * 1e-170, a, 'cosine')", "cdist(a * 1e200, a, 'cosine')"] * (mode == "0")
    for expression in (
        *(f"{x}, {y!r})" for x in ("cdist(a, flawed", "pdist(flawed") for y in ("cosine", "eu")),
        *("cdist(a, a, w=abs(a[0]))", "cdist(a.astype('g'), a)", "cdist(a, a, 'cityblock')"),
        *("pdist(a[:1])", "pdist(a[:2])", "cdist(a[:0], a)", *extremes),
    ):
        with configured(PYSME_REPRODUCIBLE=mode):
            assert_as_unpatched(expression, names, None, 1e-13)
    with pysme.patch_numpy(), pytest.raises(ValueError, match="shape"):
        cdist(a, a, out=np.empty((400, 399)))


@pytest.mark.host
@pytest.mark.parametrize("metric", ["minkowski", "sqeuclidean", "cosine"])
@pytest.mark.parametrize("dtype", "fd")
def test_neighbours_are_taken(rng, metric, dtype):
    neighbors = pytest.importorskip("sklearn.neighbors")
    points, queries = normal(rng, (2, 900, 20), dtype)
    model = neighbors.KNeighborsClassifier(4, metric=metric, algorithm="brute")
    model.fit(points, points[:, 0] > 0)

    def results():
        graph = model.kneighbors_graph(mode="distance")
        return *model.kneighbors(queries), model.predict(queries), graph.indices, graph.data

    expected = results()
    with pysme.report(show=False) as report:
        found = results()
    assert "nearest" in str(report.taken)
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-5, strict=True)


@pytest.mark.host
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("m", "n"), [(40, 3000), (2500, 3000), (700, 600)])
@pytest.mark.parametrize("top", [3, 40])
def test_ties_stay_as_scikit_learn_breaks_them(rng, m, n, top, threads):
    neighbors = pytest.importorskip("sklearn.neighbors")
    points, queries = (np.float64(rng.integers(top, size=(x, 17))) for x in (n, m))
    points[-n // 20 :] = points[: n // 20]
    model = neighbors.NearestNeighbors(algorithm="brute").fit(points)
    with threadpoolctl.threadpool_limits(threads):
        expected = model.kneighbors(queries)
        with pysme.patch_numpy():
            np.testing.assert_equal(model.kneighbors(queries), expected)


def test_a_module_that_is_imported_later_is_patched_and_put_back():
    run_python("""
        import sys, numpy as np, pysme
        finders, x = list(sys.meta_path), np.eye(300)
        with pysme.patch_numpy():
            assert "scipy" not in sys.modules
            from scipy.spatial import distance
            before = pysme._core.calls()
            distance.cdist(x, x)
            assert pysme._core.calls() == before + 1
        distance.cdist(x, x)
        assert pysme._core.calls() == before + 1 and sys.meta_path == finders
        assert "exec_module" not in vars(distance.__spec__.loader)
    """)
