"""Exact distances and nearest neighbours."""

import operator
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pysme import _core, _loops
from pysme._arrays import Prepacked, as_array, as_weights, converted, may_overlap
from pysme._core import METRICS
from pysme._machine import thread_ceiling

Distance: TypeAlias = Literal["euclidean", "sqeuclidean", "cosine"]
#: The cause of a bad distance is looked for in blocks of this many elements.
_BLOCK_ELEMENTS = 2**20


class _Search(NamedTuple):
    """As the native module takes it."""

    queries: NDArray[Any]
    #: For a packed matrix, only a stand-in for its transpose.
    points: NDArray[Any]
    panels: _core.Panels | None
    metric: int


def _vectors(name: str, given: Any) -> NDArray[Any]:
    if isinstance(given, Prepacked):
        raise TypeError(f"only the points may be packed, and not {name}")
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has masked elements, which have no distance: fill or drop them")
    x = as_weights(given)
    if x.dtype == bool:
        x = x.view(np.uint8)
    if _loops.is_real_float(x.dtype) or _loops.is_byte(x.dtype):
        return converted(x, _loops.native(x.dtype))
    if x.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be real numbers, not {x.dtype}")
    return converted(x, np.dtype(np.float64))


def _search(
    names: tuple[str, str], queries: NDArray[Any], points: Any, metric: str, known: tuple[str, ...]
) -> _Search:
    lowered = metric.lower() if isinstance(metric, str) else metric
    if lowered not in known:
        raise ValueError(f"metric must be one of {', '.join(known)}, not {metric!r}")
    is_packed = isinstance(points, Prepacked)
    rows = points._stand_in.T if is_packed else _vectors(names[1], points)
    if is_packed and not (_loops.is_real_float(rows.dtype) or _loops.is_byte(rows.dtype)):
        raise TypeError(f"packed points must be real floats or bytes, not {rows.dtype}")
    for name, x in zip(names, (queries, rows), strict=True):
        if x.ndim != 2:
            raise ValueError(f"{name} must have a vector in each row, but has shape {x.shape}")
    if queries.shape[1] != rows.shape[1]:
        hint = ". A packed matrix has a point in each column, so pack points.T" * is_packed
        raise ValueError(
            f"the widths differ: {queries.shape[1]} in {names[0]}, "
            f"and {rows.shape[1]} in {names[1]}{hint}"
        )
    return _Search(queries, rows, points._panels if is_packed else None, METRICS.index(lowered))


def _why_not_finite(search: _Search) -> str:
    is_cosine = METRICS[search.metric] == "cosine"
    plain = {"query": search.queries} | ({} if search.panels else {"point": search.points})
    for name, x in plain.items():
        step = max(_BLOCK_ELEMENTS // max(x.shape[1], 1), 1)
        for first in range(0, len(x), step):
            block = x[first : first + step].astype(np.float64)
            if len(bad := np.flatnonzero(~np.isfinite(block).all(1))):
                return f"{name} {first + bad[0]} holds a NaN or an infinity"
            if is_cosine and len(bad := np.flatnonzero(~block.any(1))):
                return f"{name} {first + bad[0]} is all zeros, and so has no cosine"
    packed = "a packed point holds a NaN or an infinity, " + "or is all zeros, " * is_cosine
    return (f"{packed}or " if search.panels else "") + "a distance is beyond the range of float64"


def nearest(
    queries: ArrayLike,
    points: ArrayLike | Prepacked,
    k: SupportsIndex = 1,
    *,
    metric: Distance | Literal["dot"] = "euclidean",
    threads: int | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the distances and indices of the ``k`` points that are nearest to each query.

    They are exactly those of ``cdist``, with the best first and ties going to the lower index. For
    the metric "dot" they are the largest products. Both operands have a vector in each row, except
    that a ``PackedMatrix`` has a point in each column. A single query may be a vector.

    >>> nearest([0, 0], [[3, 4], [1, 0], [0, 1]], k=2)
    (array([1., 1.]), array([1, 2]))
    """
    given = _vectors("queries", queries)
    rows = given[None] if given.ndim == 1 else given
    search = _search(("queries", "points"), rows, points, metric, METRICS)
    if not 1 <= (count := operator.index(k)) <= len(search.points):
        raise ValueError(f"k must be from 1 to the {len(search.points)} points, not {count}")
    ceiling = 0 if threads is None else thread_ceiling(threads)
    distances, indices = np.empty((len(rows), count)), np.empty((len(rows), count), np.int64)
    try:
        _core.nearest(*search, distances, indices, ceiling)
    except ValueError:
        raise ValueError(_why_not_finite(search)) from None
    return (distances[0], indices[0]) if given.ndim == 1 else (distances, indices)


def cdist(
    a: ArrayLike,
    b: ArrayLike | Prepacked,
    metric: Distance = "euclidean",
    *,
    out: Any = None,
    threads: int | None = None,
) -> NDArray[np.float64]:
    """Return the float64 distance from each row of ``a`` to each row of ``b``, as SciPy does.

    The bits are the same on every machine. ``a`` and ``b`` are as ``nearest`` takes them.

    >>> cdist([[0, 0], [3, 4]], [[3, 4]])
    array([[5.],
           [0.]])
    """
    given = _vectors("a", a)
    rows = given[None] if given.ndim == 1 else given
    search = _search(("a", "b"), rows, b, metric, METRICS[: METRICS.index("dot")])
    ceiling = 0 if threads is None else thread_ceiling(threads)
    shape = (*given.shape[:-1], len(search.points))
    if out is None:
        out = np.empty(shape)
    elif isinstance(out, list | tuple):
        raise TypeError(f"out must be an array, not a {type(out).__name__}")
    to = as_array(out, is_written=True)
    if to.dtype.type is not np.float64 or to.shape != shape or not to.flags.writeable:
        raise ValueError(
            f"out must be a writable float64 array of shape {shape}, not {to.dtype} of {to.shape}"
        )
    is_direct = to.flags.carray and to.dtype.isnative
    is_direct = is_direct and not (may_overlap(to, rows) or may_overlap(to, search.points))
    result = to if is_direct else np.empty(shape)
    _core.cdist(*search, result, ceiling)
    if not is_direct:
        to[...] = result
    return out  # type: ignore[no-any-return]
