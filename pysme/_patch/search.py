"""The doors of SciPy's distances, and of scikit-learn's neighbours by brute force."""

import contextlib
import dataclasses
import sys
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysme import _core
from pysme._machine import get_reproducible
from pysme._patch.doors import Attempt, left_alone, replacing, tallied
from pysme._patch.imports import when_imported
from pysme._search import cdist, nearest

#: With fewer rows on either side, or fewer differences in all, SciPy is as fast.
_LEAST_ROWS, _LEAST_DIFFERENCES = 6, 2**17
#: pdist goes by blocks of rows with about this many distances, and in at least this many blocks.
_BLOCK_DISTANCES, _LEAST_BLOCKS = 2**21, 8
#: So many queries are tried first, to see whether most have ties.
_PROBED_QUERIES = 32


def _are_plain(*arrays: Any) -> bool:
    if not all(type(x) is np.ndarray and x.ndim == 2 and x.size for x in arrays):
        return False
    return all(
        x.dtype.char in "?bBhHiIlLqQefd" and x.shape[1] == arrays[0].shape[1] for x in arrays
    )


def _pdist(x: NDArray[Any], metric: Any, out: NDArray[Any]) -> None:
    step = max(min(_BLOCK_DISTANCES // len(x), len(x) // _LEAST_BLOCKS), 16)
    for first in range(0, len(x) - 1, step):
        rows = [y[i:] for i, y in enumerate(cdist(x[first : first + step], x[first + 1 :], metric))]
        part, out = np.split(out, [sum(map(len, rows))])
        np.concatenate(rows, out=part)


def _distances(metric: Any, *arrays: Any, out: Any = None, **options: Any) -> Attempt:
    """cdist has two arrays, and pdist one."""
    if options or not _are_plain(*arrays):
        return None
    (m, width), n = arrays[0].shape, len(arrays[-1])
    shape = (m, n) if len(arrays) == 2 else (n * (n - 1) // 2,)
    # pdist has half of the work, and more to do in Python.
    differences = m * n * (width + 4) if len(arrays) == 2 else n * (n - 160) * (width - 4) // 16
    is_worthwhile = min(m, n) >= _LEAST_ROWS and differences >= _LEAST_DIFFERENCES
    if not (get_reproducible() or (is_worthwhile and (len(arrays) == 2 or width > 4))):
        return None
    if out is not None:
        is_usual = type(out) is np.ndarray and out.dtype == np.float64 and out.flags.carray
        if not is_usual or out.shape != shape or any(np.may_share_memory(out, x) for x in arrays):
            return None
    result = np.empty(shape) if out is None else out
    find: Any = cdist if len(arrays) == 2 else _pdist
    work = partial(find, *arrays, metric, out=result)
    tallied(find.__name__.lstrip("_"), np.dtype(np.float64), (1, m, n, width), work)
    # SciPy has its own answer for a length that overflows or underflows.
    return result, metric != "cosine" or get_reproducible() or _core.is_finite(result)


@contextlib.contextmanager
def _scipy(module: types.ModuleType) -> Iterator[None]:
    known = dict(getattr(module, "_METRIC_ALIAS", {}))
    metrics = ("euclidean", "sqeuclidean", "cosine")
    if not all(hasattr(known.get(x), "cdist_func") for x in metrics):
        left_alone["scipy.spatial.distance"] = "it lacks the table that pysme knows"
        yield
        return
    for metric in metrics:
        theirs, ours = known[metric], partial(_distances, metric)
        functions = {x: getattr(theirs, x) for x in ("cdist_func", "pdist_func")}
        stand_ins = {x: _core.stand_in(y, ours, 256) for x, y in functions.items()}
        known |= dict.fromkeys(theirs.aka, dataclasses.replace(theirs, **stand_ins))
    with replacing(module, "_METRIC_ALIAS", known):
        yield


def _neighbours(
    x: Any, y: Any, k: Any, metric: Any, original: Callable[[NDArray[Any]], Any]
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """scikit-learn breaks ties in its own way, so the queries that have any go to ``original``."""
    if not (_are_plain(x, y) and isinstance(k, int | np.integer) and 1 <= k <= len(y)):
        return None

    def search(queries: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        work = partial(nearest, queries, y, min(int(k) + 1, len(y)), metric=metric)
        distances, indices = tallied(
            "nearest", x.dtype, (1, len(queries), len(y), y.shape[1]), work
        )
        has_tie = (distances[:, 1:] == distances[:, :-1]).any(1) & (not get_reproducible())
        return distances[:, :k].copy(), indices[:, :k].copy(), has_tie

    try:
        if len(x) > 16 * _PROBED_QUERIES and search(x[:_PROBED_QUERIES])[2].mean() > 0.5:
            return None
        distances, indices, has_tie = search(x)
    except ValueError:
        return None
    if has_tie.any():
        distances[has_tie], indices[has_tie] = original(x[has_tie])
    return distances, indices


def _strategy(queries: int, points: int, given: str | None) -> str:
    """The one that scikit-learn would choose for all the queries, since ties depend on it."""
    if given not in (None, "auto"):
        return given
    chunk = sys.modules["sklearn"].get_config()["pairwise_dist_chunk_size"]
    threads = sys.modules["sklearn.utils._openmp_helpers"]._openmp_effective_n_threads()
    return "parallel_on_X" if queries > min(points, 4 * chunk * threads) else "parallel_on_Y"


def _least_k(original: Callable[..., Any], *arguments: Any, **given: Any) -> Attempt:
    x, y, metric, strategy = map(given.get, ("X", "Y", "metric", "strategy"))
    is_usual = not arguments and not given.get("metric_kwargs") and not given.get("chunk_size")
    is_usual &= strategy in (None, "auto", "parallel_on_X", "parallel_on_Y")
    if not (is_usual and metric in ("euclidean", "sqeuclidean")):
        return None
    if not all(isinstance(z, np.ndarray) and z.flags.c_contiguous for z in (x, y)):
        return None

    def theirs(some: NDArray[Any]) -> Any:
        chosen = _strategy(len(given["X"]), len(given["Y"]), strategy)
        return original(**given | {"X": some, "strategy": chosen, "return_distance": True})

    found = _neighbours(x, y, given.get("k"), metric, theirs)
    return found and (found if given.get("return_distance") else found[1], True)


def _by_chunks(original: Callable[..., Any], *arrays: Any, **given: Any) -> Attempt:
    """This is how neighbours are found under the cosine."""
    reduce: Any = given.get("reduce_func")
    is_search = getattr(getattr(reduce, "func", None), "__name__", "") == "_kneighbors_reduce_func"
    is_usual = len(arrays) == 2 and given.keys() <= {"reduce_func", "metric", "n_jobs"}
    if not (is_search and is_usual and given.get("metric") == "cosine" and _are_plain(*arrays)):
        return None

    def theirs(some: NDArray[Any]) -> Any:
        chunks = original(
            some, arrays[1], **given | {"reduce_func": partial(reduce, return_distance=True)}
        )
        return map(np.vstack, zip(*chunks, strict=True))

    x, y = arrays
    if (found := _neighbours(x, y, reduce.keywords.get("n_neighbors"), "cosine", theirs)) is None:
        return None
    distances = found[0].astype(np.float32) if x.dtype == y.dtype == np.float32 else found[0]
    return [(distances, found[1]) if reduce.keywords.get("return_distance") else found[1]], True


def _standing_in(original: Callable[..., Any], ours: Callable[..., Attempt]) -> Any:
    return _core.stand_in(original, partial(ours, original), 0)


@contextlib.contextmanager
def _scikit_learn(module: types.ModuleType) -> Iterator[None]:
    is_dispatcher = module.__name__.endswith("_dispatcher")
    with contextlib.ExitStack() as undo:
        for name in (
            ("ArgKmin32", "ArgKmin64") if is_dispatcher else ("pairwise_distances_chunked",)
        ):
            if (theirs := getattr(module, name, None)) is None:
                left_alone["scikit-learn's neighbours"] = f"it has no {name} where pysme looks"
            elif is_dispatcher:
                ours = types.SimpleNamespace(compute=_standing_in(theirs.compute, _least_k))
                undo.enter_context(replacing(module, name, ours))
            else:
                undo.enter_context(replacing(module, name, _standing_in(theirs, _by_chunks)))
        yield


door = partial(
    when_imported,
    {
        "scipy.spatial.distance": _scipy,
        "sklearn.metrics._pairwise_distances_reduction._dispatcher": _scikit_learn,
        "sklearn.neighbors._base": _scikit_learn,
    },
)
