"""Tables for people to read."""

import io
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table


def table(header: Sequence[str], rows: Iterable[Sequence[object]], words: int) -> Table:
    """The first ``words`` columns hold text, and the rest numbers."""
    columns = [Column(x, justify="left" if i < words else "right") for i, x in enumerate(header)]
    made = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        made.add_row(*map(str, row))
    return made


def as_text(header: Sequence[str], rows: Iterable[Sequence[object]], words: int) -> str:
    text = io.StringIO()
    Console(file=text, markup=False, width=300, force_jupyter=False).print(
        table(header, rows, words)
    )
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
