"""The doors of NumPy's products: the loops of its ufuncs, ``dot`` and ``correlate``."""

import contextlib
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy._core import multiarray
from numpy.typing import NDArray

from pysme import _core
from pysme._arrays import converted
from pysme._loops import is_numpy_kernel_type, keeping_real, type_code
from pysme._machine import get_reproducible
from pysme._matmul import matmul
from pysme._patch.doors import Attempt, left_alone, redirecting, replacing, tallied
from pysme._patch.originals import NUMPY_CORE

#: In the order of the native module's forms.
_UFUNCS = {
    "vecdot": "(n),(n)->()",
    "matvec": "(m,n),(n)->(m)",
    "vecmat": "(n),(n,m)->(m)",
    "matmul": "(n?,k),(k,m?)->(n?,m?)",
}
#: Any other class has a say in the result.
_PLAIN_CLASSES = (np.ndarray, np.memmap, list, tuple)
#: From this release on, NumPy has a warning for a dot of a matrix or a stack with a stack.
_DOT_OF_STACKS_WARNS = np.lib.NumpyVersion(np.__version__) >= "2.6.0.dev0"


@contextlib.contextmanager
def loops() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for form, (name, signature) in enumerate(_UFUNCS.items()):
            ufunc = getattr(NUMPY_CORE, name, None)
            if isinstance(ufunc, np.ufunc) and ufunc.signature == signature:
                _core.set_loops(ufunc, form, True)
                undo.callback(_core.set_loops, ufunc, form, False)
            elif hasattr(np, name):
                left_alone[f"numpy.{name}"] = "it is not the ufunc that pysme knows"
        yield


def _multiply_all_pairs(a: NDArray[Any], b: NDArray[Any], result: NDArray[Any]) -> None:
    """Each row of ``a`` meets each matrix of ``b``. All three are used where they lie."""
    if a.ndim > 1 and b.ndim > 2:
        result = np.moveaxis(result, a.ndim - 2, -2)
        a = np.expand_dims(a, tuple(range(-b.ndim, -2)))
    matmul(a, b, result)


def _general_dot(a: Any, b: Any, has_out: bool, is_inner: bool) -> Attempt:
    """For stacks, lists, and operands that need converting, which NumPy would convert as well."""
    is_usual = type(a) in _PLAIN_CLASSES and type(b) in _PLAIN_CLASSES and not has_out
    if not (is_usual or get_reproducible()):
        return None
    left, right = np.asarray(a), np.asarray(b)
    if not all(is_numpy_kernel_type(x.dtype) and x.size > 1 for x in (left, right)):
        return None
    right = right.mT if is_inner and right.ndim > 1 else right
    dtype, k = np.promote_types(left.dtype, right.dtype), left.shape[-1]
    m, n = left.size // k, right.size // k
    if k != right.shape[-2:][0] or (dtype.kind == "b" and min(m, n) < _core.LEAST_BOOL_SIDE):
        return None
    is_lone = max(left.ndim, right.ndim) <= 2
    if is_lone and not _core.beats_numpys_blas(type_code(dtype), m, n, k):
        return None
    is_usual &= is_inner or left.ndim < 2 or right.ndim < 3 or not _DOT_OF_STACKS_WARNS
    is_usual &= dtype.kind not in "fc" or np.geterr()["under"] == "ignore"
    if not (is_usual or get_reproducible()):
        return None

    shape = left.shape[:-1] + right.shape[:-2] + right.shape[1:][-1:]
    result = np.ndarray.__new__(
        np.memmap if type(a) is type(b) is np.memmap else np.ndarray, shape, dtype
    )
    loop = keeping_real(left.dtype, right.dtype, dtype) if dtype.kind == "c" else (dtype,) * 3
    with np.errstate(all="ignore"):
        operands = converted(left, loop[0]), converted(right, loop[1]), np.asarray(result)
    tallied(
        "inner" if is_inner else "dot", dtype, (1, m, n, k), lambda: _multiply_all_pairs(*operands)
    )
    is_sure = is_usual and (dtype.kind not in "fc" or _core.is_finite(result))
    return result if shape else result[()], is_sure


def _dot_warns() -> bool:
    huge, met = np.full(2, 1e300), []
    with np.errstate(all="call", call=lambda kind, _: met.append(kind)):
        huge.dot(huge)
    return bool(met)


@contextlib.contextmanager
def dot() -> Iterator[None]:
    functions = {
        "numpy.dot": getattr(NUMPY_CORE, "dot", None),
        "ndarray.dot": np.ndarray.dot,
        "numpy.inner": getattr(NUMPY_CORE, "inner", None),
    }
    pairs = _core.dot_stand_ins(*functions.values(), _general_dot, _dot_warns())
    with contextlib.ExitStack() as undo:
        for name, pair in zip(functions, pairs, strict=True):
            if pair:
                undo.enter_context(redirecting(name, pair[0], dict([pair])))
            else:
                left_alone[name] = "it is not the C function that pysme knows"
        yield


def _correlate(conjugates: bool, a: Any, v: Any, mode: Any = "valid") -> Attempt:
    """NumPy sums a short filter in loops of its own, which some compilers fuse."""
    if not get_reproducible() or not isinstance(mode, str) or mode not in ("valid", "same", "full"):
        return None
    signal, taps = np.asarray(a), np.asarray(v)
    if not all(x.ndim == 1 and x.size and is_numpy_kernel_type(x.dtype) for x in (signal, taps)):
        return None
    if (dtype := np.promote_types(signal.dtype, taps.dtype)).kind not in "fc":
        return None
    signal, taps = signal.astype(dtype), (taps.conj() if conjugates else taps).astype(dtype)
    long, short = sorted((signal, taps), key=len, reverse=True)
    # The zeros of the padding must not meet an infinity.
    if not _core.is_finite(short):
        return None
    ends = {"valid": (0, 0), "same": (len(short) // 2, (len(short) - 1) // 2)}
    padded = np.pad(long, ends.get(mode, len(short) - 1))
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(short))
    result = tallied(
        "correlate", dtype, (1, len(windows), 1, len(short)), lambda: matmul(windows, short)
    )
    return result[::-1].copy() if long is taps else result, True


@contextlib.contextmanager
def correlate() -> Iterator[None]:
    """The first serves ``convolve``. They are taken only in reproducible mode."""
    with contextlib.ExitStack() as undo:
        for name in ("correlate", "correlate2"):
            ours = partial(_correlate, name == "correlate2")
            stand_in = _core.stand_in(getattr(multiarray, name), ours, sys.maxsize)
            undo.enter_context(replacing(multiarray, name, stand_in))
        yield
