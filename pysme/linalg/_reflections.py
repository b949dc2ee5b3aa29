"""Householder's QR of one working copy, which is cut into slabs of rows if it is tall.

The slabs are a stack, so each is factored on one thread while it is in the cache. Their triangles
then take their place, below the matrix's first rows. Reflections do not depend on any rotation of
the rows below those, so Q and R are what LAPACK would give, signs included.
"""

import numpy as np

from pysme import _core
from pysme._arrays import is_ready
from pysme.linalg._system import CLEARS, GENERAL, IS_FACTORED, QR, Array, DType, Shape

#: A slab fits any L2. It decides the bits of a result, and so is the same on every machine.
_SLAB_BYTES = 1 << 18
#: A slab has at least this many rows for each of its triangle's, or stacking those would not pay.
_SLAB_SHRINKAGE = 8
#: With fewer, the whole matrix is near enough to the caches.
_LEAST_SLABS = 4


def _slabs(shape: Shape, dtype: DType, count: int) -> tuple[int, int]:
    """How many there are, or 0, and their rows."""
    rows = max(_SLAB_BYTES // (max(shape[-1], 1) * dtype.itemsize), _SLAB_SHRINKAGE * count, 1)
    slabs = (shape[-2] - count) // rows
    return slabs if count and slabs >= _LEAST_SLABS else 0, rows


def is_tall(shape: Shape, dtype: DType) -> bool:
    return _slabs(shape, dtype, shape[-1])[0] > 0


def factor(a: Array, to: Array, count: int, ceiling: int, q: Array | None = None) -> Array:
    """Makes ``count`` reflections, and returns their taus. With a ``q`` to fill, R is clean."""
    if not is_ready(a, to.dtype):
        to[...] = a
        a = to
    taus = np.empty((*a.shape[:-2], count), to.dtype)
    _core.solve(QR, GENERAL, 0 if q is None else CLEARS, a, to, taus, None, q, None, ceiling)
    return taus


def form_q(factors: Array, taus: Array, sides: int) -> Array:
    """The first columns of Q, from what ``factor`` has left."""
    q = np.empty((*factors.shape[:-1], sides), factors.dtype)
    _core.solve(
        QR, GENERAL, IS_FACTORED, factors[..., : taus.shape[-1]], None, taus, None, q, None, 0
    )
    return q


class Reflections:
    """Of the first ``count`` columns of a matrix or a stack. Later columns undergo them too."""

    def __init__(
        self, a: Array, dtype: DType, count: int, ceiling: int, *, overwrite: bool
    ) -> None:
        (*batch, rows, columns), self._count, self._ceiling = a.shape, count, ceiling
        self._factors = a if overwrite else np.empty(a.shape, dtype)
        self._slabs, self._slab_rows = _slabs(a.shape, dtype, count)
        self._rest: Reflections | None = None
        if not self._slabs:
            self._taus = factor(a, self._factors, count, ceiling)
            return
        slabs = self._in_slabs(self._factors)
        self._taus = factor(self._in_slabs(a), slabs, count, ceiling)
        self._head = rows - self._slabs * self._slab_rows
        triangles = np.triu(slabs[..., :count, :]).reshape(*batch, self._slabs * count, columns)
        stacked = np.concatenate([a[..., : self._head, :], triangles], -2, dtype=dtype)
        self._rest = Reflections(stacked, dtype, count, ceiling, overwrite=True)

    def _in_slabs(self, x: Array) -> Array:
        rows = x[..., x.shape[-2] - self._slabs * self._slab_rows :, :]
        return rows.reshape(*x.shape[:-2], self._slabs, self._slab_rows, x.shape[-1])

    def r(self) -> Array:
        return self._rest.r() if self._rest else np.triu(self._factors[..., : self._count, :])

    def leftovers(self) -> list[Array]:
        """What the later columns have beyond the rows of R, as stacks of pieces."""
        count = self._count
        if self._rest is None:
            return [self._factors[..., None, count:, count:]]
        return [self._in_slabs(self._factors)[..., count:, count:], *self._rest.leftovers()]

    def times(self, b: Array | None, sides: int) -> Array:
        """Q b, for a b of ``count`` rows. Without one, the first ``sides`` columns of Q."""
        factors, count = self._factors[..., : self._count], self._count
        result = x = np.empty((*factors.shape[:-1], sides), factors.dtype)
        if self._rest:
            stacked = self._rest.times(b, sides)
            result[..., : self._head, :] = stacked[..., : self._head, :]
            b = stacked[..., self._head :, :].reshape(*x.shape[:-2], self._slabs, count, sides)
            factors, x = self._in_slabs(factors), self._in_slabs(result)
        _core.solve(QR, GENERAL, IS_FACTORED, factors, None, self._taus, b, x, None, self._ceiling)
        return result
