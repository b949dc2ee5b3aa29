"""``lstsq``: QR, and then the singular values of the triangle that is left."""

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from pysme import _core
from pysme._arrays import as_array
from pysme._machine import get_reproducible, thread_ceiling
from pysme._matmul import matmul
from pysme.linalg import _jacobi
from pysme.linalg._factors import solve_triangular
from pysme.linalg._reflections import Reflections
from pysme.linalg._system import Array, DType, copy_as, result_dtype, wrapped

#: With no more elements in a and b, double precision costs nothing, and so is always used.
_TINY_ELEMENTS = 256
#: Single precision is kept only if the problem magnifies rounding errors no more than this.
_MOST_SINGLE_CONDITION = 256
#: By the bytes of a real number: sizes from 1 over this up to this are safely squared and divided.
_SAFE_SIZE = {4: 2.0**40, 8: 2.0**400}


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


def _solve_triangle(
    r: Array, lower: bool, b: Array, cutoff: float, threads: int | None
) -> _Fit | None:
    """The shortest solution, as yet without residuals. None unless the triangle is finite."""
    if not _core.is_finite(r):
        return None
    vectors = _jacobi.svd(r, threads) if get_reproducible() else None
    values = vectors[1] if vectors else np.linalg.svd(r, compute_uv=False)
    rank = int(np.count_nonzero(values > cutoff * values[:1]))
    if rank == len(r) and r.diagonal().all():
        x = solve_triangular(r, b, lower=lower, check_finite=False, threads=threads)
    else:
        left, _, right = vectors or np.linalg.svd(r)
        shares = matmul(left[:, :rank].conj().T, b.astype(left.dtype), threads=threads)
        shares = _jacobi.divided(shares, values[:rank, None])
        x = matmul(right[:rank].conj().T, shares, threads=threads)
    return _Fit(x.astype(r.dtype, copy=False), np.empty(0), rank, values)


def _fit(a: Array, b: Array, dtype: DType, cutoff: float, threads: int | None) -> _Fit | None:
    (rows, columns), ceiling = a.shape, 0 if threads is None else thread_ceiling(threads)
    if rows < columns:
        adjoint = copy_as(a.T, dtype)
        np.conjugate(adjoint, out=adjoint)
        reflections = Reflections(adjoint, dtype, rows, ceiling, overwrite=True)
        fit = _solve_triangle(reflections.r().conj().T, True, copy_as(b, dtype), cutoff, threads)
        return fit and fit._replace(x=reflections.times(fit.x, b.shape[1]))

    both = np.concatenate([a, b], 1, out=np.empty((rows, columns + b.shape[1]), dtype))
    reflections = Reflections(both, dtype, columns, ceiling, overwrite=True)
    r = reflections.r()
    fit = _solve_triangle(r[:, :columns], False, r[:, columns:], cutoff, threads)
    if fit and fit.rank == columns < rows:
        return fit._replace(residuals=reflections.leftovers)
    return fit


def _largest_parts(x: Array, axis: int | None) -> Array:
    return np.asarray(np.maximum(abs(x.real), abs(x.imag)).max(axis, initial=0), np.float64)


def _stayed_in_range(fit: _Fit) -> bool:
    """Judged by the size of a, and by that of the part of each column of b that it explains."""
    most, norm = _SAFE_SIZE[fit.x.real.itemsize], float(fit.values.max(initial=0))
    sizes = np.append(_largest_parts(fit.x, 0) * norm, norm)
    return bool(((sizes > 1 / most) & (sizes < most)).all())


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


def _times_power_of_two(x: Array, exponents: Array) -> Array:
    result = np.array(x, np.promote_types(x.dtype, np.float64))
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        np.ldexp(part, exponents, out=part)
    return result


def _fit_rescaled(a: Array, b: Array, dtype: DType, cutoff: float, threads: int | None) -> _Fit:
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    of_a, of_b = np.frexp(_largest_parts(a, None))[1], np.frexp(_largest_parts(b, 0))[1]
    fit = _fit(_times_power_of_two(a, -of_a), _times_power_of_two(b, -of_b), dtype, cutoff, threads)
    if fit is None:
        raise LinAlgError("SVD did not converge in Linear Least Squares: a holds inf or NaN")
    residuals = np.ldexp(fit.residuals, 2 * of_b) if len(fit.residuals) else fit.residuals
    return _Fit(
        _times_power_of_two(fit.x, of_b - of_a), residuals, fit.rank, np.ldexp(fit.values, of_a)
    )


def _best_fit(a: Array, b: Array, dtype: DType, cutoff: float, threads: int | None) -> _Fit:
    """In the cheapest arithmetic that gives what float64 with unlimited range would."""
    double = np.promote_types(dtype, np.float64)
    # A square matrix is seldom conditioned well enough to repay the try. Reproducible mode always
    # makes it, since the choice decides the bits.
    is_promising = a.shape[0] != a.shape[1] or get_reproducible()
    if dtype != double and is_promising and a.size + b.size > _TINY_ELEMENTS:
        fit = _fit(a, b, dtype, cutoff, threads)
        if fit and _suits_single(fit, cutoff):
            return fit
    fit = _fit(a, b, double, cutoff, threads)
    return fit if fit and _stayed_in_range(fit) else _fit_rescaled(a, b, double, cutoff, threads)


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None, *, threads: int | None = None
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
    with np.errstate(all="ignore"):
        fit = _best_fit(left, right, dtype, _cutoff(rcond, max(left.shape)), threads)
        x = (fit.x[:, 0] if given.ndim == 1 else fit.x).astype(dtype, copy=False)
        residuals, values = (
            y.astype(dtype.char.lower(), copy=False) for y in (fit.residuals, fit.values)
        )
    return wrapped(b, x), wrapped(b, residuals), np.int32(fit.rank), values
