"""``lstsq``, and the choice of the precision that it needs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from pysme import _core
from pysme._arrays import as_array, converted
from pysme._machine import get_reproducible
from pysme.linalg._system import Array, DType, Settings, result_dtype, settings, wrapped

#: With no more elements in a and b, double precision costs nothing, and so is always used.
_TINY_ELEMENTS = 256
#: Single precision is kept only if the problem magnifies rounding errors no more than this.
_MOST_SINGLE_CONDITION = 256
#: In single precision, sizes from 1 over this up to this are safely squared and divided.
_SAFE_SIZE = 2.0**40


class _Fit(NamedTuple):
    x: Array
    residuals: Array
    rank: int
    values: Array


def _cutoff(rcond: float | None, longest: int) -> float:
    """NumPy's, which is that of float64 whatever the dtype."""
    eps = float(np.finfo(np.float64).eps)
    if rcond is None:
        return eps * longest
    # As in LAPACK, a cutoff outside this range stands for the unit roundoff.
    return float(rcond) if 0 < rcond < 1 else eps / 2


def _fit(a: Array, b: Array, dtype: DType, cutoff: float, how: Settings) -> _Fit:
    (rows, columns), sides, real = a.shape, b.shape[1], dtype.char.lower()
    x, squares = np.zeros((columns, sides), dtype), np.zeros(sides, real)
    values = np.empty(min(rows, columns), real)
    rank = _core.fit(converted(a, dtype), converted(b, dtype), values, x, squares, cutoff, *how)
    if rank is None:
        raise LinAlgError("SVD did not converge in Linear Least Squares: a holds inf or NaN")
    if rows and not columns:
        squares[...] = (abs(b) ** 2).sum(0)
    return _Fit(x, squares if rank == columns < rows else squares[:0], rank, values)


def _stayed_in_range(fit: _Fit) -> bool:
    """Judged by the size of a, and by that of the part of each column of b that it explains."""
    norm = float(fit.values.max(initial=0))
    largest = np.maximum(abs(fit.x.real), abs(fit.x.imag)).max(0, initial=0)
    sizes = np.append(largest.astype(np.float64) * norm, norm)
    return bool(((sizes > 1 / _SAFE_SIZE) & (sizes < _SAFE_SIZE)).all())


def _suits_single(fit: _Fit, cutoff: float) -> bool:
    """By the usual bound on the error of least squares, where a residual counts squared."""
    if not _stayed_in_range(fit) or fit.values[-1] <= 2 * cutoff * fit.values[0]:
        return False
    norm = float(fit.values[0])
    condition = norm / np.float64(fit.values[-1])
    residuals = np.sqrt(fit.residuals) if len(fit.residuals) else 0
    solutions = np.linalg.norm(fit.x.astype(np.complex128), axis=0)
    return bool(
        (
            condition * (1 + condition * residuals / (norm * solutions)) <= _MOST_SINGLE_CONDITION
        ).all()
    )


def _best_fit(a: Array, b: Array, dtype: DType, cutoff: float, how: Settings) -> _Fit:
    """In the cheapest arithmetic that gives what float64 would."""
    double = np.promote_types(dtype, np.float64)
    # A square matrix is seldom conditioned well enough to repay the try. Reproducible mode always
    # makes it, since the choice decides the bits.
    is_promising = a.shape[0] != a.shape[1] or how[1] == _core.REPRODUCIBLE_MODE
    if dtype != double and is_promising and a.size + b.size > _TINY_ELEMENTS:
        fit = _fit(a, b, dtype, cutoff, how)
        if _suits_single(fit, cutoff):
            return fit
    return _fit(a, b, double, cutoff, how)


def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    rcond: float | None = None,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> tuple[Array, Array, Any, Array]:
    """The shortest x that makes ``a @ x - b`` least, then residuals, rank and singular values.

    Singular values up to ``rcond`` times the largest count as zero. The residuals are the sum of
    squares for each column of ``b``, or empty unless ``a`` is tall and of full rank.

    >>> lstsq([[1], [1], [1], [1]], [1, 2, 4, 5])[:2]
    (array([3.]), array([10.]))
    """
    left, given = as_array(a), as_array(b)
    right = given[:, None] if given.ndim == 1 else given
    for x in (left, right):
        if x.ndim != 2:
            raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be two-dimensional")
    if len(left) != len(right):
        raise LinAlgError(f"Incompatible dimensions: a is {left.shape} and b is {given.shape}")
    dtype = result_dtype(left, right)
    how = settings(threads, get_reproducible() if reproducible is None else reproducible)
    with np.errstate(all="ignore"):
        fit = _best_fit(left, right, dtype, _cutoff(rcond, max(left.shape)), how)
        x = (fit.x[:, 0] if given.ndim == 1 else fit.x).astype(dtype, copy=False)
        residuals, values = (
            y.astype(dtype.char.lower(), copy=False) for y in (fit.residuals, fit.values)
        )
    return wrapped(b, x), wrapped(b, residuals), np.int32(fit.rank), values
