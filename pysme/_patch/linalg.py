"""The door of ``numpy.linalg``, whose functions find their gufuncs in one module at each call.

NumPy still checks the operands, chooses double precision, and converts and wraps the results.
"""

import contextlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.linalg import _linalg

from pysme import linalg
from pysme._machine import get_reproducible
from pysme._patch.doors import left_alone, replacing, tallied
from pysme.linalg import _reflections
from pysme.linalg._system import Array

#: With fewer elements in all of a, and fewer items, NumPy is done before pysme's Python is.
_LEAST_ELEMENTS, _LEAST_ITEMS = 80 * 80, 256
#: These gain nothing from a stack, so each matrix must have this many elements.
_LEAST_MATRIX_ELEMENTS = {"qr": 2**13, "lstsq": 2**15}
#: In a squarer problem the singular values are most of the work, and LAPACK finds those either way.
_LEAST_LSTSQ_ASPECT = 4


class _LeftToNumpyError(ValueError):
    pass


def _finite(values: Any) -> Any:
    """NumPy has warnings of its own for the others."""
    if not np.isfinite(values).all():
        raise _LeftToNumpyError
    return values


def _slogdet(a: Array) -> tuple[Any, Any]:
    sign, size = linalg.slogdet(a)
    return sign, _finite(size)


def _lstsq(a: Array, b: Array, rcond: Array) -> tuple[Any, ...]:
    if rcond.ndim or (max(a.shape) < _LEAST_LSTSQ_ASPECT * min(a.shape) and not get_reproducible()):
        raise _LeftToNumpyError
    x, *others = linalg.lstsq(a, b, float(rcond.real))
    return _finite(x), *others


_GUFUNCS: dict[str, Callable[..., Any]] = {
    "solve": linalg.solve,
    "solve1": linalg.solve,
    "inv": linalg.inv,
    "cholesky_lo": linalg.cholesky,
    "cholesky_up": lambda a: linalg.cholesky(a, upper=True),
    "det": lambda a: _finite(linalg.det(a)),
    "slogdet": _slogdet,
    "lstsq": _lstsq,
    "qr_r_raw": lambda a: _reflections.factor(a, a, min(a.shape[-2:]), 0),
    "qr_reduced": lambda a, taus: _reflections.form_q(a, taus, taus.shape[-1]),
    "qr_complete": lambda a, taus: _reflections.form_q(a, taus, a.shape[-2]),
}


def _stand_in(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    ours, function = _GUFUNCS[name], name.split("_")[0].rstrip("1")
    least_each = _LEAST_MATRIX_ELEMENTS.get(function, 0)

    def gufunc(a: Array, *more: Any, **keywords: Any) -> Any:
        # Each item has an element or more, so this cheap test settles the smallest calls.
        if a.size < _LEAST_ITEMS and not (get_reproducible() and a.size):
            return original(a, *more, **keywords)
        each = a.shape[-2] * a.shape[-1]
        is_small = each < least_each or (a.size < _LEAST_ELEMENTS and a.size < _LEAST_ITEMS * each)
        if is_small and not get_reproducible():
            return original(a, *more, **keywords)
        # With two batch axes, NumPy's result would follow their order in memory.
        if list(keywords) == ["signature"] and all(
            np.ndim(x) <= 3 or x.flags.c_contiguous for x in (a, *more)
        ):
            dtype = np.dtype(keywords["signature"][0])
            sizes = a.size // each, a.shape[-2], a.shape[-1], 0
            # A singular matrix, or any mistake, is for NumPy to report.
            with contextlib.suppress(ValueError):
                operands = (np.asarray(x, dtype) for x in (a, *more))
                return tallied(f"linalg.{function}", dtype, sizes, lambda: ours(*operands))
        return original(a, *more, **keywords)

    return gufunc


@contextlib.contextmanager
def door() -> Iterator[None]:
    if (module := getattr(_linalg, "_umath_linalg", None)) is None:
        left_alone["numpy.linalg"] = "it does not call the gufuncs that pysme knows"
        yield
        return
    gufuncs = dict(vars(module))
    for name in _GUFUNCS:
        if isinstance(gufuncs.get(name), np.ufunc):
            gufuncs[name] = _stand_in(name, gufuncs[name])
        else:
            left_alone[f"numpy.linalg's {name}"] = "this NumPy has no such gufunc"
    with replacing(_linalg, "_umath_linalg", types.SimpleNamespace(**gufuncs)):
        yield
