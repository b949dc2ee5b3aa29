"""The benchmarks of nearest and cdist, against faiss, scikit-learn and SciPy where installed."""

import importlib.util
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pysme
from pysme._bench.cases import Array, Case, Contest, DType, random_array

QUERIES, POINTS = 1000, 50_000
WIDTHS, NEIGHBOURS = (16, 64, 128, 384, 768), (1, 10, 100)
#: Several times any last-level cache.
TABLE_BYTES = 2**29
#: The queries whose results are checked.
_SAMPLE = 3


def _true_distances(queries: Array, points: Array) -> Array:
    blocks = np.array_split(points, -(-points.size // 2**20))
    return np.sqrt(
        [np.hstack([((x - q.astype(float)) ** 2).sum(1) for x in blocks]) for q in queries]
    )


def _nearest_error(distances: Array, k: int, found: Any) -> float:
    """The peers are inexact, so a neighbour need only be nearly as near as the true one."""
    theirs = np.take_along_axis(distances, np.asarray(found[1])[: len(distances)], 1)
    return float(abs(theirs / np.sort(distances)[:, :k] - 1).max() / 1e-4)


def _nearest(group: str, dtype: DType, m: int, n: int, width: int, k: int) -> Contest:
    points, queries = random_array((n, width), dtype), random_array((1, m, width), dtype)[0] / 2
    names = {"q": queries, "x": points, "k": k, "pysme": pysme}
    error = partial(_nearest_error, _true_distances(queries[:_SAMPLE], points), k)
    contest = Contest({"pysme": "pysme.nearest(q, x, k)"}, names, 2 * m * n * width, error)
    if group != "nearest":
        # A product with one row is the fastest way that pysme has to read a table.
        names["c"] = np.empty((m, n), dtype)
        contest.statements["pysme's product"] = "pysme.matmul(q, x.T, c)"
        contest.shares["pysme's product"] = 1
        return contest
    if importlib.util.find_spec("sklearn"):
        from sklearn.neighbors import NearestNeighbors

        names["model"] = NearestNeighbors(algorithm="brute").fit(points)
        contest.statements["scikit-learn"] = "model.kneighbors(q, k)"
    if importlib.util.find_spec("faiss") and dtype == np.float32:
        import faiss

        names["faiss"] = faiss
        contest.statements["faiss"] = "faiss.knn(q, x, k)"
    return contest


def _cdist(dtype: DType, metric: str, width: int) -> Contest:
    from scipy.spatial.distance import cdist

    a, b = random_array((2, 2000, width), dtype)
    expected = cdist(a[:_SAMPLE], b, metric)
    return Contest(
        {"pysme": "pysme.cdist(a, b, metric)", "SciPy": "cdist(a, b, metric)"},
        {"a": a, "b": b, "metric": metric, "pysme": pysme, "cdist": cdist},
        2 * len(a) * b.size,
        lambda found: float(abs(found[:_SAMPLE] / expected - 1).max() / 1e-12),
    )


def cases(dtype: DType) -> Iterator[Case]:
    def nearest(group: str, m: int, n: int, width: int, k: int) -> Case:
        prepare = partial(_nearest, group, dtype, m, n, width, k)
        return Case(group, f"{m} x {n} x {width}, k = {k}", dtype, prepare)

    if importlib.util.find_spec("sklearn"):
        for width, k in itertools.product(WIDTHS, NEIGHBOURS):
            yield nearest("nearest", QUERIES, POINTS, width, k)
    yield from (nearest("against the product", QUERIES, POINTS, x, 10) for x in WIDTHS[1:])
    for width in WIDTHS:
        yield nearest("one query", 1, TABLE_BYTES // (width * dtype.itemsize), width, 10)
    if importlib.util.find_spec("scipy"):
        for metric, width in itertools.product(("euclidean", "cosine"), (32, 128, 768)):
            yield Case("cdist", f"{metric}, {width}", dtype, partial(_cdist, dtype, metric, width))
