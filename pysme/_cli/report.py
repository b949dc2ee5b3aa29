"""The table with which ``pysme run --report`` ends."""

import atexit
import contextlib
import os
import sys
import time

from pysme import _core
from pysme._core import TYPE_NAMES
from pysme._patch.doors import left_alone

_ROWS_SHOWN = 20


def begin() -> None:
    """Exit handlers run last first, so the report comes after the program's own."""
    _core.set_tallying(True)
    atexit.register(_print, os.getpid(), time.perf_counter())


def _print(process: int, start: float) -> None:
    if os.getpid() != process:
        return
    whole = time.perf_counter() - start
    # It is slow to import, and most runs want no report.
    from pysme._cli.output import show

    rows = []
    for (function, code, items, *sides), (calls, seconds) in _core.tallies().items():
        shape = f"{items} of " * (items > 1) + " x ".join(str(x) for x in sides if x)
        rows.append((function, TYPE_NAMES[code], shape, calls, seconds))
    rows.sort(key=lambda row: -row[-1])
    total = ("all", "", "", sum(x[3] for x in rows), sum(x[4] for x in rows))
    if rest := rows[_ROWS_SHOWN:]:
        others = f"{len(rest)} more", "", "", sum(x[3] for x in rest), sum(x[4] for x in rest)
        rows[_ROWS_SHOWN:] = [others]
    # The program may have closed it.
    with contextlib.suppress(AttributeError, ValueError, OSError):
        sys.stdout.flush()
    show(
        ["function", "dtype", "m x n x k", "calls", "seconds", "share of the run"],
        ([*x[:4], f"{x[4]:.3f}", f"{x[4] / whole:.1%}"] for x in [*rows, total]),
        words=3,
        stderr=True,
    )
    notes = [
        f"The run took {whole:.2f} s. Threads' times add up, and other processes' are left out."
    ]
    notes += [f"pysme left {door} alone, because {why}." for door, why in left_alone.items()]
    print(*notes, sep="\n", file=sys.stderr)
