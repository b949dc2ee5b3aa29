"""What the patch took and what it left, and so why a program was not faster."""

import contextlib
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from pysme._machine import get_reproducible, info
from pysme._patch import children, ledger, libraries, patch_numpy
from pysme._patch.doors import left_alone

#: A row with a smaller share of all the rows' time is folded away, and so are those past this many.
_NEGLIGIBLE, _ROWS_SHOWN = 0.01, 12


@dataclass(frozen=True)
class Row:
    """The calls of one routine from one line."""

    routine: str
    dtype: str
    #: Of those that took longest.
    shape: str
    line: str
    #: Why they were left. Empty if pysme took them.
    reason: str
    calls: int
    #: Those of several threads or processes add up.
    seconds: float
    #: Of the time of the whole run.
    share: float


@dataclass
class Report:
    """It is filled in when its block ends. ``str`` gives its table."""

    backend: str = ""
    mode: str = ""
    seconds: float = 0
    #: How many made any call.
    processes: int = 0
    #: Each list has the longest first.
    taken: list[Row] = field(default_factory=list)
    left: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def json(self) -> str:
        """Every field, with no row folded away."""
        return json.dumps(asdict(self), indent=2)

    def _lines(self, rows: list[Row], total: str) -> Iterator[list[str]]:
        def summed(name: str, some: list[Row]) -> Row:
            sums = (sum(getattr(x, part) for x in some) for part in ("calls", "seconds", "share"))
            return Row(name, "", "", "", "", *sums)

        least = _NEGLIGIBLE * sum(x.seconds for x in self.taken + self.left)
        shown = [x for x in rows[:_ROWS_SHOWN] if x.seconds >= least]
        rest = rows[len(shown) :]
        for x in (*shown, *[summed(f"{len(rest)} more", rest)] * bool(rest), summed(total, rows)):
            line = x.line.removeprefix(os.path.join(os.getcwd(), ""))
            words = [x.routine, x.dtype, x.shape, line, x.reason]
            yield [*words, str(x.calls), f"{x.seconds:.3f}", f"{x.share:.1%}"]

    def __str__(self) -> str:
        # It is slow to import, and most programs want no report.
        from pysme._tables import as_text

        header = ["routine", "dtype", "m x n x k", "line", "why it was left"]
        rows = [*self._lines(self.taken, "all taken"), [], *self._lines(self.left, "all left")]
        rest = max(1 - sum(x.share for x in self.taken + self.left), 0)
        return "\n".join(
            [
                f"pysme ran with {self.backend} in the {self.mode} mode, for {self.seconds:.2f} s.",
                as_text([*header, "calls", "seconds", "share"], rows, words=5),
                f"{rest:.0%} of the run was no dense linear algebra, which pysme cannot speed up.",
                *self.notes,
            ]
        )

    __repr__ = __str__


def _fill(found: Report, before: dict[ledger.Kind, tuple[int, float]]) -> None:
    groups, files = defaultdict(list), set()
    for kind, (calls, seconds) in ledger.read().items():
        earlier = before.get(kind, (0, 0))
        if calls > earlier[0]:
            part = (seconds - earlier[1], calls - earlier[0], kind.shape)
            groups[kind.routine, kind.dtype, kind.line, kind.reason].append(part)
            files.add(kind.file)
    for (routine, dtype, line, reason), parts in groups.items():
        seconds, calls = sum(x[0] for x in parts), sum(x[1] for x in parts)
        row = Row(
            routine, dtype, max(parts)[2], line, reason, calls, seconds, seconds / found.seconds
        )
        (found.left if reason else found.taken).append(row)
    for rows in (found.taken, found.left):
        rows.sort(key=lambda row: -row.seconds)
    found.backend, found.processes = info()["backend"], len(files)
    found.mode = "reproducible" if get_reproducible() else "default"
    found.notes += [f"The times of {len(files)} processes are added up."] * (len(files) > 1)
    found.notes += [f"pysme left {door} alone, because {why}." for door, why in left_alone.items()]


@contextlib.contextmanager
def report(*, show: bool = True) -> Iterator[Report]:
    """Patch for a block, and say which routines pysme took and left, from which lines, and why.

    Worker processes that start within the block are included. With ``show``, the table goes to
    standard error as the block ends.

    >>> import numpy as np
    >>> with report(show=False) as found:
    ...     _ = np.linalg.eigvals(np.ones((200, 200)) @ np.ones((200, 200)))
    >>> found.taken[0].routine, found.left[0].routine, found.left[0].reason
    ('matmul', 'dgeev', 'pysme lacks it')
    """
    found, process = Report(), os.getpid()
    with contextlib.ExitStack() as undo:
        for renew in (libraries.refresh, children.renew_joblibs_workers):
            undo.callback(renew)
        undo.enter_context(ledger.kept())
        undo.enter_context(patch_numpy())
        libraries.refresh()
        children.renew_joblibs_workers()
        before, start = ledger.read(), time.perf_counter()
        try:
            yield found
        finally:
            found.seconds = time.perf_counter() - start
            if os.getpid() == process:
                _fill(found, before)
                if show:
                    # The program may have closed it.
                    with contextlib.suppress(AttributeError, ValueError, OSError):
                        sys.stdout.flush()
                    print(found, file=sys.stderr)
