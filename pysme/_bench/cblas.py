"""Another library's CBLAS, as a peer to time and a reference to check against."""

import ctypes
import ctypes.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import threadpoolctl
from numpy.typing import NDArray

_ROW_MAJOR, _NO_TRANSPOSE, _TRANSPOSE, _UPPER = 101, 111, 112, 121
_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}

Array: TypeAlias = NDArray[Any]
Call: TypeAlias = Callable[[], object]


@dataclass(frozen=True)
class Cblas:
    name: str
    library: ctypes.CDLL
    symbol: str = "cblas_{}"
    integer: Any = ctypes.c_int

    def routines(self, a: Array, b: Array, out: Array) -> dict[str, Call]:
        """Each way in which a caller of MKL could compute ``out = a @ b``."""
        same = a.dtype == b.dtype == out.dtype and a.ndim == b.ndim == out.ndim
        if not same or a.dtype.char not in _LETTERS or a.ndim not in (2, 3):
            return {}
        if not all(_by_rows(x) or _by_rows(x.mT) for x in (a, b, out)):
            return {}
        if not _by_rows(out):
            a, b, out = b.mT, a.mT, out.mT
        found = {"gemm": self.bind(a, b, out)}
        if a.ndim == 2 and 1 in out.shape:
            vector, matrix = (a[0], b.T) if len(a) == 1 else (b[:, 0], a)
            found["gemv"] = self._gemv(matrix, vector, out.reshape(-1))
        elif a.ndim == 2 and a.__array_interface__ == b.T.__array_interface__:
            found["syrk"] = self._syrk(a, out)
        return found

    def bind(self, a: Array, b: Array, out: Array) -> Call:
        """A call that computes a row-major ``out = a @ b``, for matrices with a unit stride."""
        sizes = map(self.integer, (*out.shape[-2:], a.shape[-1]))
        one, zero = _factor(1, out.dtype), _factor(0, out.dtype)
        arguments = [_flag(a), _flag(b), *sizes, one, *self._matrix(a), *self._matrix(b)]
        arguments += [zero, *self._matrix(out)]
        if out.ndim == 3:
            return self._call("gemm_batch_strided", out, *arguments, self.integer(len(out)))
        return self._call("gemm", out, *arguments)

    def _gemv(self, a: Array, x: Array, y: Array) -> Call:
        sizes = map(self.integer, a.shape if _by_rows(a) else a.shape[::-1])
        x_step, y_step = (self.integer(max(v.strides[0] // v.itemsize, 1)) for v in (x, y))
        arguments = [_flag(a), *sizes, _factor(1, a.dtype), *self._matrix(a), _address(x), x_step]
        return self._call("gemv", y, *arguments, _factor(0, a.dtype), _address(y), y_step)

    def _syrk(self, a: Array, out: Array) -> Call:
        arguments = [_UPPER, _flag(a), *map(self.integer, a.shape), _factor(1, a.dtype)]
        arguments += [*self._matrix(a), _factor(0, a.dtype), *self._matrix(out)]
        triangle = self._call("syrk", out, *arguments)
        lower = np.tri(len(out), k=-1, dtype=bool)

        def mirrored() -> None:
            triangle()
            np.copyto(out, out.T, where=lower)

        return mirrored

    def _matrix(self, x: Array) -> list[Any]:
        lines = x if _by_rows(x) else x.mT
        leading = max(lines.strides[-2] // x.itemsize, lines.shape[-1])
        between_items = [x.strides[0] // x.itemsize] * (x.ndim == 3)
        return [_address(x), *map(self.integer, [leading, *between_items])]

    def _call(self, routine: str, out: Array, *arguments: Any) -> Call:
        function = self.library[self.symbol.format(_LETTERS[out.dtype.char] + routine)]
        return partial(function, _ROW_MAJOR, *arguments)


def _by_rows(x: Array) -> bool:
    return bool(x.strides[-1] == x.itemsize and x.strides[-2] >= x.shape[-1] * x.itemsize)


def _flag(x: Array) -> int:
    return _NO_TRANSPOSE if _by_rows(x) else _TRANSPOSE


def _address(x: Array) -> ctypes.c_void_p:
    """It keeps the array alive."""
    return x.ctypes.data_as(ctypes.c_void_p)


def _factor(value: float, dtype: np.dtype[Any]) -> Any:
    scalar = np.ctypeslib.as_ctypes_type(np.finfo(dtype).dtype)
    return (scalar * 2)(value, 0) if dtype.kind == "c" else scalar(value)


def platform_blas() -> Cblas | None:
    """Accelerate on macOS. Elsewhere OpenBLAS, if NumPy has loaded one."""
    if sys.platform == "darwin":
        return Cblas("Accelerate", ctypes.CDLL(_ACCELERATE))
    for found in threadpoolctl.threadpool_info():
        if found["internal_api"] != "openblas":
            continue
        library = ctypes.CDLL(found["filepath"])
        # NumPy's wheels rename the symbols, and widen the integers.
        if hasattr(library, "scipy_cblas_sgemm64_"):
            return Cblas("OpenBLAS", library, "scipy_cblas_{}64_", ctypes.c_int64)
        if hasattr(library, "cblas_sgemm"):
            return Cblas("OpenBLAS", library)
    return None


def limit_accelerate(threads: int) -> None:
    """threadpoolctl cannot. From macOS 15, Accelerate offers one thread or as many as it likes."""
    if sys.platform == "darwin" and hasattr(
        accelerate := ctypes.CDLL(_ACCELERATE), "BLASSetThreading"
    ):
        accelerate.BLASSetThreading(int(threads == 1))


@cache
def mkl() -> Cblas | None:
    """From the ``mkl`` package of PyPI or conda, or from the system."""
    path = next(Path(sys.prefix, "lib").glob("libmkl_rt.so*"), ctypes.util.find_library("mkl_rt"))
    return Cblas("MKL", ctypes.CDLL(str(path))) if path else None
