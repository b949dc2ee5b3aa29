"""Routing NumPy, PyTorch and whatever calls a BLAS through pysme.

Each way in is a door: a context manager that changes one thing and puts it back. A door that finds
a library other than it expects stays shut, and leaves a note for the report. What a door does
with a call follows the one rule of csrc/python/patch/rule.h.
"""

import os
import threading
from contextlib import AbstractContextManager, ExitStack

from pysme._patch import children, einsum, libraries, linalg, originals, products, search

_lock = threading.RLock()
_depth = 0
_open_doors = ExitStack()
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
    """Route the linear algebra of NumPy, SciPy, PyTorch and others through pysme, from now on.

    That holds in all threads, and in worker processes that are started meanwhile. Calls nest:
    everything is restored when each has been matched by ``unpatch_numpy`` or by the end of its
    ``with`` block.

    >>> import numpy as np
    >>> with patch_numpy():
    ...     np.float16([1, 2]) @ np.float16([3, 4])
    np.float16(11.0)
    """
    global _depth, _open_doors
    with _lock, ExitStack() as doors:
        if _depth == 0:
            originals.survey()
            for door in (
                products.loops,
                products.dot,
                products.correlate,
                einsum.door,
                linalg.door,
                search.door,
                libraries.door,
            ):
                doors.enter_context(door())
            doors.enter_context(children.door(patch_numpy))
            _open_doors = doors.pop_all()
        _depth += 1
    return _Patch()


def unpatch_numpy() -> None:
    """Undo one ``patch_numpy``. Does nothing if NumPy is not patched."""
    global _depth
    with _lock:
        if _depth == 1:
            _open_doors.close()
        _depth = max(_depth - 1, 0)
