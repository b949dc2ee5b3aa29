"""Householder's QR of one working copy."""

import numpy as np

from pysme import _core
from pysme._arrays import is_ready
from pysme._core import CLEARS, GENERAL, QR
from pysme._loops import type_code
from pysme.linalg._system import Array, DType, Settings, Shape


def is_tall(shape: Shape, dtype: DType) -> bool:
    """Whether it is factored in slabs of rows, whose records are more than the taus."""
    rows, columns = shape[-2:]
    return _core.slab_records(type_code(dtype), rows, columns, columns) > columns


def _readable(a: Array, to: Array) -> Array:
    if is_ready(a, to.dtype):
        return a
    to[...] = a
    return to


def factor(a: Array, to: Array, count: int, how: Settings, q: Array | None = None) -> Array:
    """In LAPACK's form. Returns the taus of ``count`` reflections. With a ``q``, R is clean."""
    taus, flags = np.empty((*a.shape[:-2], count), to.dtype), 0 if q is None else CLEARS
    _core.solve(QR, GENERAL, flags, _readable(a, to), to, taus, None, q, None, *how)
    return taus


def in_slabs(a: Array, dtype: DType, has_q: bool, how: Settings) -> list[Array]:
    """The thin Q, if it is wanted, and R."""
    *batch, rows, columns = a.shape
    count, factors = min(rows, columns), np.empty(a.shape, dtype)
    records = np.empty((*batch, _core.slab_records(type_code(dtype), rows, columns, count)), dtype)
    _core.reflect(_readable(a, factors), factors, records, None, *how)
    r = np.triu(factors[..., :count, :])
    if not has_q:
        return [r]
    q = np.empty((*batch, rows, count), dtype)
    _core.reflect(factors, None, records, q, *how)
    return [q, r]
