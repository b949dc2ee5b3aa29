"""Householder's QR of one working copy, for ``qr`` and ``lstsq``."""

import numpy as np

from pysme import _core
from pysme._arrays import is_ready
from pysme._core import CLEARS, GENERAL, QR
from pysme._loops import type_code
from pysme.linalg._system import Array, DType, Shape


def is_tall(shape: Shape, dtype: DType) -> bool:
    """Whether it is factored in slabs of rows, whose records are more than the taus."""
    rows, columns = shape[-2:]
    return _core.slab_records(type_code(dtype), rows, columns, columns) > columns


def _readable(a: Array, to: Array) -> Array:
    if is_ready(a, to.dtype):
        return a
    to[...] = a
    return to


def factor(a: Array, to: Array, count: int, ceiling: int, q: Array | None = None) -> Array:
    """In LAPACK's form. Returns the taus of ``count`` reflections. With a ``q``, R is clean."""
    taus, flags = np.empty((*a.shape[:-2], count), to.dtype), 0 if q is None else CLEARS
    _core.solve(QR, GENERAL, flags, _readable(a, to), to, taus, None, q, None, ceiling)
    return taus


class Reflections:
    """Of the first ``count`` columns of a matrix or a stack. Later columns undergo them too."""

    def __init__(
        self, a: Array, dtype: DType, count: int, ceiling: int, *, overwrite: bool
    ) -> None:
        (*batch, rows, columns), self._count, self._ceiling = a.shape, count, ceiling
        self._factors = factors = a if overwrite else np.empty(a.shape, dtype)
        length = _core.slab_records(type_code(dtype), rows, columns, count)
        self._records = records = np.empty((*batch, length), dtype)
        #: For each later column, the sum of the squares of what it has below R.
        self.leftovers = np.zeros((*batch, columns - count), dtype.char.lower())
        squares = self.leftovers if count < min(rows, columns) else None
        _core.reflect(_readable(a, factors), factors, records, count, None, None, squares, ceiling)

    def r(self) -> Array:
        return np.triu(self._factors[..., : self._count, :])

    def times(self, b: Array | None, sides: int) -> Array:
        """Q b, for a b of ``count`` rows. Without one, the first ``sides`` columns of Q."""
        x = np.empty((*self._factors.shape[:-1], sides), self._factors.dtype)
        _core.reflect(self._factors, None, self._records, self._count, b, x, None, self._ceiling)
        return x
