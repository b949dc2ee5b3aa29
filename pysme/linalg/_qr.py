"""``qr``, in NumPy's modes."""

import warnings
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from pysme._arrays import as_array
from pysme.linalg._reflections import factor, in_slabs, is_tall
from pysme.linalg._system import Array, check_stack, result_dtype, settings, wrapped

_DEPRECATED_MODES = {"f": "reduced", "full": "reduced", "e": "economic", "economic": "economic"}


class QRResult(NamedTuple):
    Q: Array
    R: Array


@overload
def qr(
    a: ArrayLike,
    mode: Literal["reduced", "complete"] = ...,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> QRResult: ...
@overload
def qr(
    a: ArrayLike,
    mode: Literal["r"],
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Array: ...
@overload
def qr(
    a: ArrayLike,
    mode: Literal["raw"],
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> tuple[Array, Array]: ...
def qr(
    a: ArrayLike,
    mode: str = "reduced",
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Any:
    """``a = Q R``, with orthonormal columns in Q and an upper triangular R.

    For m x n matrices and k = min(m, n), "reduced" gives m x k and k x n, "complete" gives m x m
    and m x n, "r" gives R alone, and "raw" gives LAPACK's reflections, transposed, and their taus.

    >>> qr([[3], [4]], "r")
    array([[-5.]])
    """
    how = settings(threads, reproducible)
    wanted = mode.lower() if isinstance(mode, str) else mode
    if wanted in _DEPRECATED_MODES:
        warnings.warn(f"The {mode!r} option is deprecated.", DeprecationWarning, stacklevel=2)
        wanted = _DEPRECATED_MODES[wanted]
    elif wanted not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"Unrecognized mode {mode!r}: use 'reduced', 'complete', 'r' or 'raw'")
    given = as_array(a)
    check_stack(given)
    dtype, rows, count = result_dtype(given), given.shape[-2], min(given.shape[-2:])

    if wanted == "r" or (wanted == "reduced" and is_tall(given.shape, dtype)):
        found = [wrapped(a, x) for x in in_slabs(given, dtype, wanted != "r", how)]
        return found[0] if wanted == "r" else QRResult(*found)
    factors = np.empty(given.shape, dtype)
    if wanted in ("reduced", "complete"):
        sides = rows if wanted == "complete" else count
        q = np.empty((*given.shape[:-1], sides), dtype)
        factor(given, factors, count, how, q)
        r = factors if sides == rows else factors[..., :sides, :].copy()
        return QRResult(wrapped(a, q), wrapped(a, r))
    taus = factor(given, factors, count, how)
    return wrapped(a, factors) if wanted == "economic" else (wrapped(a, factors.mT), taus)
