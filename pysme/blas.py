"""BLAS level 3, with the signatures, defaults and results of ``scipy.linalg.blas``.

Every routine also takes ``threads=``. The unprefixed ones take their type from the operands. Any
memory order is used without a copy, and ``overwrite_c`` or ``overwrite_b`` works in place on any
writable array of the routine's dtype.

>>> dgemm(2.0, [[1, 2]], [[3], [4]])
array([[22.]])
>>> trsm(1, np.float32([[2, 1], [0, 4]]), np.float32([[5], [4]]))
array([[2.],
       [1.]], dtype=float32)
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pysme import _core
from pysme._arrays import as_array, blas_dtype
from pysme._machine import thread_ceiling

_DTYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
_core.set_tensor_as_array(as_array)


def _type_number(*operands: Any) -> int:
    """The narrowest BLAS type that holds the operands. Python's own numbers count only by kind."""
    given = [x for x in operands if x is not None]
    numbers = [x for x in given if isinstance(x, int | float | complex)]
    arrays = [as_array(x) for x in given if not isinstance(x, int | float | complex)]
    return int(blas_dtype(*arrays, numbers=numbers).num)


class _Routine:
    def __init__(self, name: str) -> None:
        self.__name__ = name
        self._family = name if name[:2] in ("ge", "sy", "he", "tr") else name[1:]
        self._number = 0 if self._family == name else np.dtype(_DTYPES[name[0]]).num
        self._hermitian = self._family.startswith("he")

    def __repr__(self) -> str:
        return f"<pysme.blas.{self.__name__}>"

    def __reduce__(self) -> str:
        return self.__name__


def _weak(factor: Any) -> complex:
    return 0j if np.iscomplexobj(factor) else 0.0


class _Gemm(_Routine):
    """``alpha op(a) op(b) + beta c``. A ``trans`` of 1 transposes, and 2 also conjugates."""

    def __call__(
        self,
        alpha: complex,
        a: ArrayLike,
        b: ArrayLike,
        beta: complex | None = 0.0,
        c: ArrayLike | None = None,
        trans_a: int = 0,
        trans_b: int = 0,
        overwrite_c: int = 0,
        *,
        threads: int | None = None,
    ) -> NDArray[Any]:
        number = self._number or _type_number(_weak(alpha), _weak(beta), a, b, c)
        ceiling = 0 if threads is None else thread_ceiling(threads)
        return _core.gemm(number, alpha, a, b, beta, c, trans_a, trans_b, overwrite_c, ceiling)


class _Symm(_Routine):
    """``alpha a b + beta c``, or with ``side=1`` ``alpha b a + beta c``, from one triangle of a."""

    def __call__(
        self,
        alpha: complex,
        a: ArrayLike,
        b: ArrayLike,
        beta: complex | None = 0.0,
        c: ArrayLike | None = None,
        side: int = 0,
        lower: int = 0,
        overwrite_c: int = 0,
        *,
        threads: int | None = None,
    ) -> NDArray[Any]:
        number = self._number or _type_number(_weak(alpha), _weak(beta), a, b, c)
        ceiling = 0 if threads is None else thread_ceiling(threads)
        return _core.symm(
            number, self._hermitian, alpha, a, b, beta, c, side, lower, overwrite_c, ceiling
        )


class _Syrk(_Routine):
    """One triangle of ``alpha a a' + beta c``, or with ``trans`` of ``alpha a' a + beta c``."""

    def __call__(
        self,
        alpha: complex,
        a: ArrayLike,
        beta: complex | None = 0.0,
        c: ArrayLike | None = None,
        trans: int = 0,
        lower: int = 0,
        overwrite_c: int = 0,
        *,
        threads: int | None = None,
    ) -> NDArray[Any]:
        number = self._number or _type_number(_weak(alpha), _weak(beta), a, c)
        ceiling = 0 if threads is None else thread_ceiling(threads)
        return _core.rank_update(
            number,
            self._hermitian,
            False,
            alpha,
            a,
            None,
            beta,
            c,
            trans,
            lower,
            overwrite_c,
            ceiling,
        )


class _Syr2k(_Routine):
    """One triangle of ``alpha a b' + (alpha a b')' + beta c``; ``trans`` makes that ``a' b``."""

    def __call__(
        self,
        alpha: complex,
        a: ArrayLike,
        b: ArrayLike,
        beta: complex | None = 0.0,
        c: ArrayLike | None = None,
        trans: int = 0,
        lower: int = 0,
        overwrite_c: int = 0,
        *,
        threads: int | None = None,
    ) -> NDArray[Any]:
        number = self._number or _type_number(_weak(alpha), _weak(beta), a, b, c)
        ceiling = 0 if threads is None else thread_ceiling(threads)
        return _core.rank_update(
            number, self._hermitian, True, alpha, a, b, beta, c, trans, lower, overwrite_c, ceiling
        )


class _Triangular(_Routine):
    """``alpha op(a) b`` (trmm), or the x of ``op(a) x = alpha b`` (trsm), for a triangular a.

    ``side=1`` puts a on the right, and ``diag=1`` takes its diagonal as ones.
    """

    def __call__(
        self,
        alpha: complex,
        a: ArrayLike,
        b: ArrayLike,
        side: int = 0,
        lower: int = 0,
        trans_a: int = 0,
        diag: int = 0,
        overwrite_b: int = 0,
        *,
        threads: int | None = None,
    ) -> NDArray[Any]:
        number = self._number or _type_number(_weak(alpha), a, b)
        ceiling = 0 if threads is None else thread_ceiling(threads)
        solve = self._family == "trsm"
        return _core.triangular(
            number, solve, alpha, a, b, side, lower, trans_a, diag, overwrite_b, ceiling
        )


def _names(family: str, prefixes: str = "sdcz") -> list[str]:
    return [family, *(prefix + family for prefix in prefixes)]


gemm, sgemm, dgemm, cgemm, zgemm = map(_Gemm, _names("gemm"))
symm, ssymm, dsymm, csymm, zsymm = map(_Symm, _names("symm"))
hemm, chemm, zhemm = map(_Symm, _names("hemm", "cz"))
syrk, ssyrk, dsyrk, csyrk, zsyrk = map(_Syrk, _names("syrk"))
herk, cherk, zherk = map(_Syrk, _names("herk", "cz"))
syr2k, ssyr2k, dsyr2k, csyr2k, zsyr2k = map(_Syr2k, _names("syr2k"))
her2k, cher2k, zher2k = map(_Syr2k, _names("her2k", "cz"))
trmm, strmm, dtrmm, ctrmm, ztrmm = map(_Triangular, _names("trmm"))
trsm, strsm, dtrsm, ctrsm, ztrsm = map(_Triangular, _names("trsm"))

__all__ = [name for name, value in list(globals().items()) if isinstance(value, _Routine)]
