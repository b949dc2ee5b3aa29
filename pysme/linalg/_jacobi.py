"""Singular values for reproducible mode, where NumPy's would differ from machine to machine.

This is Hestenes' method, which rotates pairs of columns until all are orthogonal. It is slow, but
uses only our own products and real operations that IEEE 754 defines exactly.
"""

import numpy as np
from numpy.linalg import LinAlgError

from pysme._matmul import matmul
from pysme.linalg._system import Array

#: It converges quadratically, and takes about ten.
_MOST_SWEEPS = 60


def divided(x: Array, reals: Array) -> Array:
    """Part by part, since NumPy's complex arithmetic is fused on some machines."""
    return np.asarray(np.ascontiguousarray(x).view(reals.dtype) / reals).view(x.dtype)


def _rotations(gram: Array, tolerance: float) -> Array | None:
    """For each 2 x 2 Gram matrix of two rows, the rotation that makes them orthogonal."""
    first, second, overlap = gram[:, 0, 0].real, gram[:, 1, 1].real, gram[:, 0, 1]
    size = np.sqrt(np.square(overlap.real) + np.square(overlap.imag))
    turns = size > tolerance * np.sqrt(first) * np.sqrt(second)
    if not turns.any():
        return None
    size, gap = np.where(turns, size, 1), (second - first) / 2
    tangent = np.copysign(turns * size, gap) / (np.abs(gap) + np.sqrt(gap * gap + size * size))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    sine = divided(overlap[:, None], size[:, None]).view(np.float64) * (cosine * tangent)[:, None]
    sine = sine.view(gram.dtype)[:, 0]
    return np.stack([cosine, -sine, sine.conj(), cosine], 1).reshape(-1, 2, 2)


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
    # As in a tournament, the first row stays and the others move round it.
    circle = np.concatenate([np.arange(2, even, 2), np.arange(even - 1, 0, -2)])
    moves = np.arange(even)
    moves[circle] = np.roll(circle, 1)
    tolerance = 4 * float(np.finfo(np.float64).eps) * np.sqrt(order)

    with np.errstate(under="ignore"):
        for _ in range(_MOST_SWEEPS):
            has_turned = False
            for _ in range(even - 1):
                pairs = rows.reshape(-1, 2, 2 * order)
                columns = pairs[..., :order]
                turn = _rotations(matmul(columns, columns.conj().mT, threads=threads), tolerance)
                if turn is not None:
                    has_turned, pairs = True, matmul(turn, pairs, threads=threads)
                rows = pairs.reshape(even, -1)[moves]
            if not has_turned:
                break
        else:
            raise LinAlgError("SVD did not converge in Linear Least Squares")
        columns = rows[:order, None, :order]
        values = np.sqrt(matmul(columns, columns.conj().mT, threads=threads)[:, 0, 0].real)
        left = divided(rows[:order, :order], np.where(values > 0, values, 1)[:, None])
        falling = np.argsort(-values, kind="stable")
        return left[falling].T, np.ldexp(values[falling], exponent), rows[falling, order:].conj()
