"""The door of every library that the program has loaded, or goes on to load.

By default only the routines that pysme can make faster get stand-ins. For a report, and in
reproducible mode, all do.
"""

import _imp
import contextlib
import ctypes
import functools
import os
import re
import site
import sys
import sysconfig
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pysme import _core, _machine
from pysme._patch import ledger, originals, routines, torch
from pysme._patch.doors import left_alone, redirecting, replacing


class ReproducibilityWarning(RuntimeWarning):
    """In reproducible mode, the patch has had to leave a routine to another library."""

    __module__ = "pysme"


_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
#: By where each library begins. None while the door is shut.
_opened: dict[int, contextlib.ExitStack] | None = None
_is_watching = False


def _warn(routine: str, file: str, line: int) -> None:
    message = (
        f"{routine}, called from {file}:{line}, ran in another library, since pysme lacks it. "
        "Its bits may differ between machines."
    )
    warnings.warn_explicit(message, ReproducibilityWarning, file, line)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    own = str(Path(__file__).parents[1])
    folders = [
        own,
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    # `pip install --target` puts packages in a folder of any name, perhaps beside the user's code.
    folders += [str(Path(originals.NUMPY_FOLDER).with_name(x)) for x in ("numpy", "scipy")]
    folders += [x for x in sys.path if re.search(r"(site|dist)-packages$", x)]
    return ("<frozen ", *(os.path.join(x, "") for x in folders))


def _open(start: int, path: bytes) -> contextlib.ExitStack:
    undo = contextlib.ExitStack()
    swaps = routines.in_library(start, path, _is_watching, originals.pretended_blas())
    if not all(swaps.values()):
        left_alone[f"part of {os.fsdecode(path)}"] = "there is no room for more stand-ins"
    if swaps:
        undo.enter_context(redirecting(None, start, {x: y for x, y in swaps.items() if y}))
    if b"/libtorch_cpu." in path:
        undo.enter_context(torch.door(start, path))
    return undo


def _close_all() -> None:
    while _opened:
        _opened.popitem()[1].close()


def refresh() -> None:
    """Follows the libraries that have been loaded since, the mode, and whether a report is open."""
    global _is_watching
    with _lock:
        if _is_watching != (
            _opened is not None and bool(ledger.folder or _core.get_reproducible())
        ):
            _close_all()
            _is_watching = not _is_watching
            _core.set_watching(_is_watching, _warn, _library_folders())
        if _opened is not None:
            for start, path in _core.new_libraries(_opened).items():
                _opened[start] = _open(start, path)


_machine.mode_listeners.append(refresh)


def _and_refresh(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def loading(*arguments: Any) -> Any:
        loaded = load(*arguments)
        refresh()
        return loaded

    return loading


@contextlib.contextmanager
def door() -> Iterator[None]:
    global _opened
    with contextlib.ExitStack() as undo:
        # Through these, an import and ctypes load their libraries.
        for owner, name in ((_imp, "create_dynamic"), (ctypes, "_dlopen")):
            undo.enter_context(replacing(owner, name, _and_refresh(getattr(owner, name))))
        _opened = {}
        try:
            refresh()
            yield
        finally:
            with _lock:
                _close_all()
                _opened = None
                refresh()
