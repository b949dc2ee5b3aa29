"""``pysme.matmul``: a native short path for plain arrays, in front of the general function."""

import inspect
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from pysme import _core
from pysme._request import Prepacked, Request


def matmul(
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
    None follows ``set_reproducible``. ``algorithm="strassen"`` is faster from sides of about
    2000 on, but rounds worse, and spreads an infinity or a NaN to other rows and columns.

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
matmul = _core.make_matmul(matmul, Prepacked, f"{_SIGNATURE}\n--\n\n{inspect.getdoc(matmul)}")
