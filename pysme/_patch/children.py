"""The door of worker processes.

multiprocessing copies a table of settings to each process that it starts, also for joblib and Dask.
One more entry patches the child as it is unpickled. A forked child is patched already.
"""

import contextlib
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from pysme._machine import get_num_threads, get_reproducible, set_num_threads, set_reproducible
from pysme._patch import ledger
from pysme._patch.doors import left_alone


def _settings() -> dict[str, object]:
    return getattr(multiprocessing.current_process(), "_config", {})


def _pool_size() -> int:
    """The standard library's pools tell a child nothing of its siblings, but are on the stack.

    joblib and Dask set OMP_NUM_THREADS for their own.
    """
    for frame, _ in traceback.walk_stack(None):
        place = frame.f_globals.get("__name__"), frame.f_code.co_name
        if place == ("multiprocessing.process", "_bootstrap"):
            # What lies beyond has forked this process, and is not starting another.
            break
        if place == ("multiprocessing.pool", "_repopulate_pool_static"):
            return int(frame.f_locals.get("processes", 1))
        if place == ("concurrent.futures.process", "_spawn_process"):
            return int(getattr(frame.f_locals.get("self"), "_max_workers", 1))
    return 1


def _share_of_threads() -> int:
    return max(get_num_threads() // _pool_size(), 1)


def _begin(
    patch: Callable[[], object], threads: int, reproducible: bool, report: str | None
) -> "_Inheritance":
    ledger.join(report)
    patch()
    set_num_threads(min(threads, get_num_threads()))
    set_reproducible(reproducible)
    return _Inheritance(patch)


class _Inheritance:
    def __init__(self, patch: Callable[[], object]) -> None:
        self._patch = patch

    def __reduce__(self) -> tuple[Any, ...]:
        return _begin, (self._patch, _share_of_threads(), get_reproducible(), ledger.folder)


def _after_fork() -> None:
    if "pysme" in _settings():
        set_num_threads(_share_of_threads())


os.register_at_fork(after_in_child=_after_fork)


def renew_joblibs_workers() -> None:
    """It keeps them for the next call, unless that has other arguments than those that it noted."""
    if getattr(executor := sys.modules.get("joblib.executor"), "_executor_args", None):
        vars(executor)["_executor_args"] = {}


@contextlib.contextmanager
def door(patch: Callable[[], object]) -> Iterator[None]:
    if not _settings():
        left_alone["worker processes"] = "multiprocessing lacks the table that pysme knows"
    _settings()["pysme"] = _Inheritance(patch)
    renew_joblibs_workers()
    try:
        yield
    finally:
        renew_joblibs_workers()
        _settings().pop("pysme", None)
