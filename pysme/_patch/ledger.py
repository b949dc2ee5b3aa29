"""Where the doors keep their totals while a report is open: a mapped file for each process."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pysme import _core

#: In the order of tally.h. The first stands for a call that was taken.
REASONS = (
    "",
    "it was singular, not finite or unusual",
    "there was no memory",
    "no gain at this size or in this form",
    "Accelerate is as fast",
    "it runs at the speed of memory",
    "pysme lacks it",
    "the library's conventions are unknown",
)
_RECORD = np.dtype([("calls", "i8"), ("seconds", "f8"), ("text", "S240")])
_MOST_RECORDS = 2**15

#: That of the outermost open report, in this process or in the one that started it.
folder: str | None = None
_records: np.ndarray | None = None


class Kind(NamedTuple):
    routine: str
    dtype: str
    shape: str
    reason: str
    line: str
    file: str


def join(place: str | None, *, is_forked: bool = False) -> None:
    """Begins this process's own file in a folder, or with None ends it."""
    global folder, _records
    records = None
    # The report may be over before a worker has started.
    with contextlib.suppress(OSError):
        if place:
            with tempfile.NamedTemporaryFile(dir=place, delete=False) as file:
                records = np.memmap(file, _RECORD, "w+", shape=_MOST_RECORDS)
    memory = (0, 0) if records is None else (records.ctypes.data, records.nbytes)
    _core.keep_tallies_in(*memory, is_forked)
    folder, _records = None if records is None else place, records


os.register_at_fork(after_in_child=lambda: join(folder, is_forked=True))


@contextlib.contextmanager
def kept() -> Iterator[None]:
    if folder:
        yield
        return
    process, place = os.getpid(), tempfile.mkdtemp(prefix="pysme-")
    join(place)
    try:
        yield
    finally:
        # A forked child may leave the block too.
        if os.getpid() == process:
            join(None)
            shutil.rmtree(place, ignore_errors=True)


def read() -> dict[Kind, tuple[int, float]]:
    """The calls and seconds so far, of every process."""
    totals = {}
    for path in Path(folder).iterdir() if folder else ():
        records = np.fromfile(path, _RECORD)
        for calls, seconds, text in records[records["calls"] > 0].tolist():
            routine, code, items, *sides, reason, line = text.decode(errors="replace").split(
                "\t", 7
            )
            shape = f"{items} of " * (int(items) > 1) + " x ".join(x for x in sides if x != "0")
            dtype = _core.TYPE_NAMES[int(code)]
            totals[Kind(routine, dtype, shape, REASONS[int(reason)], line, path.name)] = (
                calls,
                seconds,
            )
    return totals
