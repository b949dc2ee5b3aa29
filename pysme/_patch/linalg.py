"""The doors of ``numpy.linalg``: the loops of its gufuncs, and the gufunc of ``lstsq`` itself."""

import contextlib
import types
from collections.abc import Iterator

import numpy as np
from numpy.linalg import LinAlgError, _linalg

from pysme import _core, linalg
from pysme._loops import type_code
from pysme._machine import get_reproducible
from pysme._patch.doors import Attempt, left_alone, replacing, tallied
from pysme.linalg._system import Array

#: With fewer elements, NumPy is done before pysme's Python is.
_LEAST_LSTSQ_ELEMENTS = 2**15
#: In a squarer problem the singular values are most of the work, and LAPACK finds those either way.
_LEAST_LSTSQ_ASPECT = 4
#: Two libraries' singular values may differ by this share of the largest.
_SINGULAR_VALUE_ERROR = 2.0**-46


def _is_worthwhile(a: Array, dtype: np.dtype[np.generic]) -> bool:
    short, long = sorted(a.shape)
    return get_reproducible() or (
        a.size >= _LEAST_LSTSQ_ELEMENTS
        and long >= _LEAST_LSTSQ_ASPECT * short
        and _core.beats_numpys_blas(type_code(dtype), long, short, short, True)
    )


def _lstsq(a: Array, b: Array, rcond: object, *, signature: str) -> Attempt:
    dtype, cutoff = np.dtype(signature[0]), np.asarray(rcond)
    is_usual = a.ndim == b.ndim == 2 and a.size and cutoff.ndim == 0 and cutoff.dtype.kind in "fiu"
    if not (is_usual and _is_worthwhile(a, dtype)):
        return None
    try:
        found = tallied(
            "linalg.lstsq",
            dtype,
            (1, a.shape[0], a.shape[1], 0),
            lambda: linalg.lstsq(np.asarray(a, dtype), np.asarray(b, dtype), float(cutoff)),
        )
    except LinAlgError:
        return None
    x, residuals, _, values = found
    # Another library could put a singular value near the cutoff on its other side.
    gaps = abs(values / (values[0] or 1) - (cutoff if 0 < cutoff < 1 else 0))
    is_finite = all(_core.is_finite(y) for y in (x, residuals, values))
    return found, bool(is_finite and gaps.min() > _SINGULAR_VALUE_ERROR)


@contextlib.contextmanager
def door() -> Iterator[None]:
    gufuncs = dict(getattr(getattr(_linalg, "_umath_linalg", None), "__dict__", {}))
    found = set()
    with contextlib.ExitStack() as undo:
        for number, (name, signature) in enumerate(_core.linalg_gufuncs()):
            gufunc = gufuncs.get(name)
            if isinstance(gufunc, np.ufunc) and str(gufunc.signature).replace(" ", "") == signature:
                _core.set_linalg_loops(gufunc, number, True)
                undo.callback(_core.set_linalg_loops, gufunc, number, False)
                found.add(name.split("_")[0])
        # NumPy 2.0 has one for each of the two ways round.
        for name in gufuncs.keys() & {"lstsq", "lstsq_m", "lstsq_n"}:
            gufuncs[name] = _core.stand_in(gufuncs[name], _lstsq, _LEAST_LSTSQ_ELEMENTS)
            found.add("lstsq")
        if "lstsq" in found:
            undo.enter_context(
                replacing(_linalg, "_umath_linalg", types.SimpleNamespace(**gufuncs))
            )
        for name in sorted({"solve", "inv", "cholesky", "det", "slogdet", "qr", "lstsq"} - found):
            left_alone[f"numpy.linalg.{name}"] = "it does not call the gufuncs that pysme knows"
        yield
