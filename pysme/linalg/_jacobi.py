"""Singular values for reproducible mode, where NumPy's would differ from machine to machine.

The library rotates pairs of columns until all are orthogonal, in zsrc/ops/linalg/jacobi.zig.
"""

import numpy as np
from numpy.linalg import LinAlgError

from pysme import _core
from pysme._machine import thread_ceiling
from pysme._matmul import matmul
from pysme.linalg._system import Array


def divided(x: Array, reals: Array) -> Array:
    """Part by part, since NumPy's complex arithmetic is fused on some machines."""
    return np.asarray(np.ascontiguousarray(x).view(reals.dtype) / reals).view(x.dtype)


def svd(r: Array, threads: int | None) -> tuple[Array, Array, Array]:
    """As ``numpy.linalg.svd``, in double precision. A singular value of 0 gets no left vector."""
    order = len(r)
    even = order + order % 2
    # Each row holds a column of r, scaled so that its squares are in range, and its rotations.
    rows = np.zeros((even, 2 * order), np.promote_types(r.dtype, np.float64))
    rows[:order, :order] = r.T
    parts = rows.view(np.float64)
    exponent = np.frexp(np.abs(parts).max(initial=0))[1]
    np.ldexp(parts, -exponent, out=parts)
    rows[:order, order:] = np.eye(order)
    if not _core.orthogonalise(rows, order, 0 if threads is None else thread_ceiling(threads)):
        raise LinAlgError("SVD did not converge in Linear Least Squares")

    with np.errstate(under="ignore"):
        columns = rows[:order, None, :order]
        values = np.sqrt(matmul(columns, columns.conj().mT, threads=threads)[:, 0, 0].real)
        left = divided(rows[:order, :order], np.where(values > 0, values, 1)[:, None])
        falling = np.argsort(-values, kind="stable")
        return left[falling].T, np.ldexp(values[falling], exponent), rows[falling, order:].conj()
