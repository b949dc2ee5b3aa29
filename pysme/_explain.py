"""``pysme.explain``: the plan of a call, from the planner that the call itself uses."""

from dataclasses import dataclass, field
from typing import Any, Literal, Unpack

from numpy.typing import ArrayLike, DTypeLike

from pysme._arrays import Prepacked
from pysme._core import TYPE_NAMES
from pysme._keywords import NumpyKeywords
from pysme._machine import info
from pysme._request import Request


@dataclass(frozen=True)
class Explanation:
    """How a product is computed. The names in it may change between releases."""

    #: Where the arithmetic runs: a backend, or "numpy".
    backend: str
    route: str
    #: How many threads the work repays, within the ceiling.
    threads: int = 1
    #: The rows, columns and depth of a cache block.
    blocks: tuple[int, int, int] = (0, 0, 0)
    #: The rows and columns of a register tile.
    tile: tuple[int, int] = (0, 0)
    kernel: str | None = None
    #: The dtype in which products are summed.
    accumulate: str | None = None
    scratch_bytes: int = 0
    #: Why no kernel runs, if none does.
    reason: str | None = None
    #: Whether the call runs in reproducible mode.
    reproducible: bool = False
    #: Which of "a", "b" and "out" are first copied whole, for a cast, alignment or an overlap.
    copies: tuple[str, ...] = ()
    #: The function of the kernel that multiplies.
    entry: str | None = None
    #: Where the blocks of a and of b come from, and how they reach the kernel.
    sources: tuple[str, ...] = ()
    #: What becomes of the sums.
    sink: str | None = None
    #: Whether some of the threads multiply on their own cores, beside those on the matrix units.
    cores_help: bool = False
    #: The cost model's time for one thread, which `pysme tune` fits to the clock.
    _estimated_ns: float = field(default=0, repr=False, compare=False)

    def __str__(self) -> str:
        rows = {"backend": self.backend, "route": self.route}
        if self.reason:
            rows["reason"] = self.reason
        else:
            rows |= {
                "kernel": f"{self.kernel}, tile {self.tile[0]} x {self.tile[1]}",
                "entry": self.entry or "none",
                **dict(zip("ab", self.sources, strict=False)),
                "sink": str(self.sink),
                "sums in": str(self.accumulate),
                "mode": "reproducible" if self.reproducible else "default",
                "threads": f"{self.threads}{', on units and cores' * self.cores_help}",
                "blocks": "{} rows x {} columns x {} deep".format(*self.blocks),
                "scratch": f"{self.scratch_bytes / 1024:,.0f} KB",
            }
        if self.copies:
            rows["copies"] = f"all of {' and '.join(self.copies)}"
        return "\n".join(f"{name:<8} {value}" for name, value in rows.items())


def _source(kind: str, is_staged: bool, state: str) -> str:
    ways = {"in_place": "read in place", "to_pack": "packed", "packed": "packed already"}
    return ", ".join([kind, *["staged"] * is_staged, ways[state]])


def explain(
    a: ArrayLike,
    b: ArrayLike | Prepacked,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    threads: int | None = None,
    accumulate: DTypeLike | None = None,
    reproducible: bool | None = None,
    algorithm: Literal["strassen"] | None = None,
    **keywords: Unpack[NumpyKeywords],
) -> Explanation:
    """Say how ``matmul`` would run with these arguments, without multiplying or writing to ``out``.

    >>> import numpy as np
    >>> explain(np.ones((300, 300)), np.ones(300)).entry
    'gemv_by_dots'
    >>> print(explain(np.ones(1, object), [1]))
    backend  numpy
    route    numpy
    reason   no kernel for object @ int64
    """
    request = Request(a, b, out, dtype, threads, accumulate, reproducible, keywords, algorithm)
    if request.why_numpy:
        return Explanation(
            "numpy", "numpy", reason=request.why_numpy, reproducible=request.reproducible
        )
    plan = request.plan()
    if plan is None:
        return Explanation(
            info()["backend"],
            "scale",
            reason="the result is empty",
            reproducible=request.reproducible,
        )
    backend, kernel, route, workers, blocks, tile, scratch_bytes, sum_type, *how = plan
    entry, sources, sink, uses_both_engines, estimated_ns = how
    return Explanation(
        backend,
        route,
        workers,
        blocks,
        tile,
        kernel,
        TYPE_NAMES[sum_type],
        scratch_bytes,
        reproducible=request.reproducible,
        copies=request.copies(),
        entry=entry or None,
        sources=tuple(_source(*x) for x in sources if entry),
        sink=sink,
        cores_help=uses_both_engines,
        _estimated_ns=estimated_ns,
    )
