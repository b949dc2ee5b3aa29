"""``lstsq``: QR, and then the singular values of the triangle that is left."""

from typing import Any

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

#: Rounding leaves singular values of a few eps where the true ones are zero.
_ROUNDING_IN_EPS = 16
#: With no more elements in a and b, double precision costs nothing, and so is always used.
_TINY_ELEMENTS = 256


def _cutoff(rcond: float | None, dtype: DType, longest: int) -> float:
    eps = float(np.finfo(dtype).eps)
    if rcond is not None:
        # As in LAPACK, a cutoff outside this range stands for the unit roundoff.
        return float(rcond) if 0 < rcond < 1 else eps / 2
    # NumPy's is always that of float64, in which it computes.
    usual = float(np.finfo(np.float64).eps) * longest
    return usual if dtype.char in "dD" else max(usual, _ROUNDING_IN_EPS * eps)


def _solve_triangle(
    r: Array, lower: bool, b: Array, cutoff: float, threads: int | None
) -> tuple[Array, int, Array]:
    """The shortest solution, the rank, and the singular values."""
    if not _core.is_finite(r):
        raise LinAlgError(
            "SVD did not converge in Linear Least Squares: a, or its norm, is inf or NaN"
        )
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
    return x.astype(r.dtype, copy=False), rank, values


def _column_squares(pieces: Array, threads: int | None) -> Array:
    """For a stack of pieces of the same columns."""
    columns = pieces.transpose(2, 0, 1)[:, :, None, :]
    squares = matmul(columns.conj(), columns.mT, threads=threads)[:, :, 0, 0].real
    return np.asarray(matmul(squares, np.ones(len(pieces), squares.dtype), threads=threads))


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None, *, threads: int | None = None
) -> tuple[Array, Array, Any, Array]:
    """The shortest x that makes ``a @ x - b`` least, then residuals, rank and singular values.

    Singular values up to ``rcond`` times the largest count as zero. The residuals are the sum of
    squares for each column of ``b``, or empty unless ``a`` is tall and of full rank.

    >>> lstsq([[1], [1], [1], [1]], [1, 2, 4, 5])[:2]
    (array([3.]), array([10.]))
    """
    ceiling = 0 if threads is None else thread_ceiling(threads)
    left, given = as_array(a), as_array(b)
    right = given[:, None] if given.ndim == 1 else given
    for x in (left, right):
        if x.ndim != 2:
            raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be two-dimensional")
    if len(left) != len(right):
        raise LinAlgError(f"Incompatible dimensions: a is {left.shape} and b is {given.shape}")
    (rows, columns), result = left.shape, result_dtype(left, right)
    dtype = np.promote_types(result, "d") if left.size + right.size <= _TINY_ELEMENTS else result
    cutoff, residuals = _cutoff(rcond, result, max(rows, columns)), np.empty(0)

    if rows >= columns:
        both = np.concatenate(
            [left, right], 1, out=np.empty((rows, columns + right.shape[1]), dtype)
        )
        reflections = Reflections(both, dtype, columns, ceiling, overwrite=True)
        r = reflections.r()
        x, rank, values = _solve_triangle(r[:, :columns], False, r[:, columns:], cutoff, threads)
        if rank == columns < rows:
            residuals = np.asarray(
                sum(_column_squares(y, threads) for y in reflections.leftovers())
            )
    else:
        adjoint = copy_as(left.T, dtype)
        np.conjugate(adjoint, out=adjoint)
        reflections = Reflections(adjoint, dtype, rows, ceiling, overwrite=True)
        lower = reflections.r().conj().T
        y, rank, values = _solve_triangle(lower, True, copy_as(right, dtype), cutoff, threads)
        x = reflections.times(y, y.shape[1])
    x = (x[:, 0] if given.ndim == 1 else x).astype(result, copy=False)
    residuals, values = (y.astype(result.char.lower(), copy=False) for y in (residuals, values))
    return wrapped(b, x), wrapped(b, residuals), np.int32(rank), values
