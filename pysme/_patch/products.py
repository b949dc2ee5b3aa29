"""The doors of NumPy's products: the loops of its ufuncs, and the C functions behind ``dot``."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from pysme import _core
from pysme._arrays import converted
from pysme._loops import is_numpy_kernel_type
from pysme._patch.doors import left_alone, redirecting

#: What the public names stand for, whatever else has replaced those.
_NATIVE = np._core._multiarray_umath  # type: ignore[attr-defined]
#: In the order of the native module's forms.
_UFUNCS = {
    "vecdot": "(n),(n)->()",
    "matvec": "(m,n),(n)->(m)",
    "vecmat": "(n),(n,m)->(m)",
    "matmul": "(n?,k),(k,m?)->(n?,m?)",
}
#: Any other class has a say in the result.
_PLAIN_CLASSES = (np.ndarray, np.memmap, list, tuple)


@contextlib.contextmanager
def loops() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for form, (name, signature) in enumerate(_UFUNCS.items()):
            ufunc = getattr(_NATIVE, name, None)
            if isinstance(ufunc, np.ufunc) and ufunc.signature == signature:
                _core.set_loops(ufunc, form, True)
                undo.callback(_core.set_loops, ufunc, form, False)
            elif hasattr(np, name):
                left_alone[f"numpy.{name}"] = "it is not the ufunc that pysme knows"
        yield


def _general_dot(a: Any, b: Any, is_inner: bool) -> Any:
    """Makes plain matrices of one dtype out of the operands, or returns None."""
    if type(a) not in _PLAIN_CLASSES or type(b) not in _PLAIN_CLASSES:
        return None
    left, right = np.asarray(a), np.asarray(b)
    if not all(is_numpy_kernel_type(x.dtype) and x.size > 1 for x in (left, right)):
        return None
    right = np.moveaxis(right, -1 if is_inner else max(right.ndim - 2, 0), 0)
    if left.shape[-1] != len(right):
        return None
    dtype = np.promote_types(left.dtype, right.dtype)
    rows = converted(left, dtype).reshape(-1, len(right))
    kind = np.memmap if type(a) is type(b) is np.memmap else np.ndarray
    result = np.ndarray.__new__(kind, left.shape[:-1] + right.shape[1:], dtype)
    columns = converted(right, dtype).reshape(len(right), -1)
    rows.dot(columns, np.asarray(result).reshape(len(rows), -1))
    return result if result.ndim else result[()]


def _dot_warns() -> bool:
    huge, met = np.full(2, 1e300), []
    with np.errstate(all="call", call=lambda kind, _: met.append(kind)):
        huge.dot(huge)
    return bool(met)


@contextlib.contextmanager
def dot() -> Iterator[None]:
    functions = {
        "numpy.dot": getattr(_NATIVE, "dot", None),
        "ndarray.dot": np.ndarray.dot,
        "numpy.inner": getattr(_NATIVE, "inner", None),
    }
    pairs = _core.dot_stand_ins(*functions.values(), _general_dot, _dot_warns())
    with contextlib.ExitStack() as undo:
        for name, pair in zip(functions, pairs, strict=True):
            if pair:
                undo.enter_context(redirecting(name, pair[0], dict([pair])))
            else:
                left_alone[name] = "it is not the C function that pysme knows"
        yield
