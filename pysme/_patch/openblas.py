"""Keeps OpenBLAS's workers, which still do eigenvalues and the like, out of the way of pysme's.

By default they spin for tens of milliseconds after each call, on the cores that the next product
needs. OpenBLAS reads how long from a variable, whenever it starts them.
"""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

from pysme._patch.doors import left_alone

_VARIABLE = "OPENBLAS_THREAD_TIMEOUT"
#: 2^18 cycles is about as long as pysme's own workers spin, and bridges the calls inside LAPACK.
_BRIEF = "18"
#: NumPy and SciPy each bring an OpenBLAS, which these modules have loaded.
_USERS = ("numpy._core._multiarray_umath", "scipy.linalg._fblas")


def _restart_workers() -> None:
    """As OpenBLAS does around a fork: it starts new ones when it next needs them."""
    for module in filter(None, map(sys.modules.get, _USERS)):
        library = ctypes.PyDLL(module.__file__)
        if not hasattr(library, "openblas_read_env") or not hasattr(
            library, "blas_thread_shutdown_"
        ):
            continue
        if len(sys._current_frames()) > 1:
            left_alone["OpenBLAS's workers"] = "another thread might have been using them"
            return
        library.openblas_read_env()
        library.blas_thread_shutdown_()


@contextlib.contextmanager
def door() -> Iterator[None]:
    if _VARIABLE in os.environ:
        yield
        return
    os.environ[_VARIABLE] = _BRIEF
    _restart_workers()
    try:
        yield
    finally:
        if os.environ.get(_VARIABLE) == _BRIEF:
            del os.environ[_VARIABLE]
        _restart_workers()
