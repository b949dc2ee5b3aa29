"""Tables on standard output, and progress on standard error."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

from pysme._tables import table

T = TypeVar("T")


def progress(items: Iterable[T], description: str) -> Iterable[T]:
    """Redrawn only between items, so that it never runs beside a timing."""
    console = Console(stderr=True)
    quiet = not console.is_terminal
    return track(
        items, description, console=console, transient=True, auto_refresh=False, disable=quiet
    )


def show(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, words: int = 1, stderr: bool = False
) -> None:
    """The first ``words`` columns hold text, and the rest numbers."""
    console = Console(markup=False, stderr=stderr)
    if not console.is_terminal:
        console.width = 200
    console.print(table(header, rows, words))
