"""What pysme found on this machine, and the settings of the process."""

import json
import operator
import os
import threading
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
import threadpoolctl

from pysme import _core, _tuned
from pysme._startup import is_starting_the_command

_MOST_THREADS = 2**31 - 1


def info() -> dict[str, Any]:
    """Describe this machine and the backend in use.

    ``backends`` are those that can run here, fastest first, and ``unavailable`` gives the CPU
    features that each of the others lacks (under Rosetta, an arm64 Python).
    ``svl_bits`` and ``sme_units`` are 0 without SME. ``tuning_file`` is the file of ``pysme tune``
    that is in use, or None. ``library_dir`` and ``include_dir`` hold the C libraries and headers.

    >>> info()["backend"] in info()["backends"]
    True
    """
    found = json.loads(_core.describe())
    if "rosetta" in found["features"]:
        found["missing"] |= {name: ["an arm64 Python"] for name in ("sme2", "neon")}
    backends = [name for name, missing in found["missing"].items() if not missing]
    return {
        "version": _core.version(),
        "backend": found["backend"],
        "backends": backends,
        "unavailable": {name: missing for name, missing in found["missing"].items() if missing},
        "features": found["features"],
        "svl_bits": 8 * found["svl_bytes"],
        "sme_units": found["units"] if "sme2" in backends else 0,
        "threads": get_num_threads(),
        "cpus": found["cpus"],
        "caches": {name: found["caches"][name] for name in ("l1", "l2", "last")},
        "tuning_file": _tuning_file and str(_tuning_file),
        "library_dir": (folder := os.path.dirname(_core.__file__)),
        "include_dir": os.path.join(folder, "include"),
    }


def thread_ceiling(count: SupportsIndex, name: str = "threads") -> int:
    try:
        number = operator.index(count)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(count).__name__}") from None
    if number < 1:
        raise ValueError(f"{name} must be at least 1, not {number}")
    return min(number, _MOST_THREADS)


def get_num_threads() -> int:
    """Return the most threads that a call without ``threads=`` may use."""
    return _core.get_num_threads()


def set_num_threads(n: SupportsIndex) -> None:
    """Set the most threads that a call without ``threads=`` may use, for the whole process.

    >>> before = get_num_threads()
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(before)
    """
    _core.set_num_threads(thread_ceiling(n, "the number of threads"))


def as_flag(value: object, name: str) -> bool:
    """A string such as "false" would be true, so only booleans, 0 and 1 are taken."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


#: Each is called whenever the process's mode has been set.
mode_listeners: list[Callable[[], None]] = []


def get_reproducible() -> bool:
    """Return whether a call without ``reproducible=`` runs in reproducible mode."""
    return _core.get_reproducible()


def set_reproducible(flag: bool) -> None:
    """Turn reproducible mode on or off for the whole process, patched NumPy and ``blas`` included.

    In that mode a result has the same bits on every machine, in every layout and in every batch.

    >>> before = get_reproducible()
    >>> set_reproducible(True)
    >>> get_reproducible()
    True
    >>> set_reproducible(before)
    """
    _core.set_reproducible(as_flag(flag, "the flag"))
    for listener in mode_listeners:
        listener()


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "blas"
    internal_api = "pysme"
    filename_prefixes = ("libpysme.",)
    check_symbols = ("pysme_get_num_threads",)

    def get_num_threads(self) -> int:
        return int(self.dynlib.pysme_get_num_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.pysme_set_num_threads(min(num_threads, _MOST_THREADS))

    def get_version(self) -> str:
        return _core.version()

    def set_additional_attributes(self) -> None:
        self.architecture = info()["backend"]


def _note_main_thread() -> None:
    _core.set_main_thread(threading.main_thread().ident or 0)


def environment_problem() -> str:
    return _core.environment_error().decode(errors="replace").strip()


# The command reports it as bad usage, and could not catch it here.
if environment_problem() and not is_starting_the_command():
    raise ValueError(environment_problem())
_tuning_file, tuning_status = _tuned.load()
threadpoolctl.register(_Controller)
_note_main_thread()
os.register_at_fork(after_in_child=_note_main_thread)
