"""Routing NumPy's own ``@`` through pysme."""

import os
import threading
from contextlib import AbstractContextManager

import numpy as np

from pysme import _core

_NUMPY_MATMUL = np._core.multiarray.matmul  # type: ignore[attr-defined]
_lock = threading.RLock()
_depth = 0
# A child would otherwise inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class _Patch(AbstractContextManager[None]):
    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        unpatch_numpy()


def patch_numpy() -> AbstractContextManager[None]:
    """Route ``@`` and ``np.matmul`` through pysme, in all threads, from now on.

    Calls nest: NumPy is restored when each has been matched by ``unpatch_numpy`` or by the end of
    its ``with`` block.

    >>> with patch_numpy():
    ...     np.float16([1, 2]) @ np.float16([3, 4])
    np.float16(11.0)
    """
    global _depth
    with _lock:
        if _depth == 0:
            _core.set_patched(_NUMPY_MATMUL, True)
        _depth += 1
    return _Patch()


def unpatch_numpy() -> None:
    """Undo one ``patch_numpy``. Does nothing if NumPy is not patched."""
    global _depth
    with _lock:
        if _depth == 1:
            _core.set_patched(_NUMPY_MATMUL, False)
        _depth = max(_depth - 1, 0)
