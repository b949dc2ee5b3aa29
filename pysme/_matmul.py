"""``pysme.matmul``: a native short path for plain arrays, in front of the general function."""

import inspect
from typing import Any, Literal, TypeVar, Unpack, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from pysme import _core
from pysme._arrays import Prepacked
from pysme._keywords import NumpyKeywords
from pysme._request import Request

Out = TypeVar("Out")


class _Keywords(NumpyKeywords, total=False):
    dtype: DTypeLike | None
    threads: int | None
    accumulate: DTypeLike | None
    reproducible: bool | None
    algorithm: Literal["strassen"] | None


@overload
def _general(
    a: ArrayLike, b: ArrayLike | Prepacked, /, out: None = None, **keywords: Unpack[_Keywords]
) -> NDArray[Any]: ...
@overload
def _general(
    a: ArrayLike, b: ArrayLike | Prepacked, /, out: tuple[Out] | Out, **keywords: Unpack[_Keywords]
) -> Out: ...
def _general(
    a: ArrayLike,
    b: ArrayLike | Prepacked,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    threads: int | None = None,
    accumulate: DTypeLike | None = None,
    reproducible: bool | None = None,
    algorithm: str | None = None,
    **keywords: Any,
) -> Any:
    """Multiply matrices as ``numpy.matmul`` does, on pysme's kernels.

    ``out``, ``dtype``, ``casting``, ``order`` and ``axes`` mean what they do in NumPy. ``b`` may
    come from ``pack``. ``threads`` is a ceiling, and never changes the bits of the result.
    ``accumulate=np.float16`` lets a float16 product sum in float16 where that is faster.
    ``reproducible=True`` gives the same bits on every machine, in every layout and in every batch;
    None follows ``set_reproducible``. ``algorithm="strassen"`` makes a large complex product
    from three real ones in place of four, which is faster but rounds worse.

    >>> import numpy as np
    >>> x = np.array([100, 100], np.int8)
    >>> matmul(x, x), matmul(x, x, dtype=np.int32)
    (np.int8(32), np.int32(20000))
    """
    return Request(a, b, out, dtype, threads, accumulate, reproducible, keywords, algorithm).run()


_SIGNATURE = (
    "matmul(a, b, /, out=None, *, dtype=None, threads=None, accumulate=None, reproducible=None,"
    " algorithm=None, **keywords)"
)
# Python names the function in its complaints about arguments.
_general.__qualname__ = "matmul"
matmul = _core.make_matmul(_general, Prepacked, f"{_SIGNATURE}\n--\n\n{inspect.getdoc(_general)}")
