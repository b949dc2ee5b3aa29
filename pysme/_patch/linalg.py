"""The doors of ``numpy.linalg``: the loops of some gufuncs, and other gufuncs themselves."""

import contextlib
import math
import types
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.linalg import LinAlgError, _linalg

from pysme import _core, linalg
from pysme._arrays import converted
from pysme._loops import type_code
from pysme._machine import get_reproducible
from pysme._patch.doors import Attempt, left_alone, replacing, tallied
from pysme.linalg._spectra import find_eigenvalues, find_singular_values, refused_by_svd, spoil
from pysme.linalg._system import AS_SET, Array

#: With fewer elements, NumPy is done before pysme's Python is.
_LEAST_ELEMENTS, _LEAST_LSTSQ_ELEMENTS = 2**9, 2**12
#: Two libraries' singular values may differ by this share of the largest.
_SINGULAR_VALUE_ERROR = 2.0**-46


def _decompose(
    function: str, flag: bool, has_vectors: bool, a: Array, *, signature: str
) -> Attempt:
    """The flag asks for the upper triangle, or for full matrices."""
    dtype, (*batch, rows, columns) = np.dtype(signature[0]), a.shape
    sizes = (math.prod(batch), rows, columns)
    if not (a.size and _core.takes_decomposition(type_code(dtype), *sizes)):
        return None
    if not get_reproducible():
        # NumPy would lay out the results as the stack is laid out.
        if sorted(steps := [abs(x) for x in a.strides[:-2]], reverse=True) != steps:
            return None
        # The samples of a seeded multivariate_normal follow the signs of the vectors.
        if has_vectors and not batch and rows == columns and _core.is_drawing_samples():
            return None
    find = find_singular_values if function == "svd" else find_eigenvalues
    work = partial(find, converted(a, dtype), flag, has_vectors, AS_SET)
    results, failed = tallied(f"linalg.{function}", dtype, (*sizes, 0), work)
    if failed is not None:
        spoil(results, a, None if function == "svd" else flag)
    # Before NumPy 2.5.4, the SVD of an infinity gives NaNs or never ends.
    is_sure = failed is None or (function == "svd" and not refused_by_svd(a).any())
    return tuple(results) if has_vectors else results[0], is_sure


def _lstsq(a: Array, b: Array, rcond: object, *, signature: str) -> Attempt:
    dtype, cutoff = np.dtype(signature[0]), np.asarray(rcond)
    is_usual = a.ndim == b.ndim == 2 and a.size and cutoff.ndim == 0 and cutoff.dtype.kind in "fiu"
    if not (is_usual and _core.takes_decomposition(type_code(dtype), 1, *a.shape)):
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


#: NumPy 2.0 has a gufunc for each of the two ways round, with `_m` or `_n` in its name.
_STAND_INS: dict[str, Callable[..., Attempt]] = {
    **{f"eigh_{x}": partial(_decompose, "eigh", x == "up", True) for x in ("lo", "up")},
    **{f"eigvalsh_{x}": partial(_decompose, "eigvalsh", x == "up", False) for x in ("lo", "up")},
    **{
        f"svd{way}{kind}": partial(_decompose, "svd", kind == "_f", bool(kind))
        for way in ("", "_m", "_n")
        for kind in ("", "_s", "_f")
    },
    **dict.fromkeys(("lstsq", "lstsq_m", "lstsq_n"), _lstsq),
}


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
        for name in (replaced := gufuncs.keys() & _STAND_INS):
            least = _LEAST_LSTSQ_ELEMENTS if _STAND_INS[name] is _lstsq else _LEAST_ELEMENTS
            gufuncs[name] = _core.stand_in(gufuncs[name], _STAND_INS[name], least)
            found.add(name.split("_")[0])
        if replaced:
            undo.enter_context(
                replacing(_linalg, "_umath_linalg", types.SimpleNamespace(**gufuncs))
            )
        known = [*(name for name, _ in _core.linalg_gufuncs()), *_STAND_INS]
        for name in sorted({x.split("_")[0] for x in known} - found):
            left_alone[f"numpy.linalg.{name}"] = "it does not call the gufuncs that pysme knows"
        yield
