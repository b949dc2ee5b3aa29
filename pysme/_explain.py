"""``pysme.explain``: the plan of a call, from the planner that the call itself uses."""

from dataclasses import dataclass
from typing import Any, Literal, Unpack

from numpy.typing import ArrayLike, DTypeLike

from pysme._keywords import NumpyKeywords
from pysme._loops import TYPE_NAMES
from pysme._machine import info
from pysme._request import Prepacked, Request


@dataclass(frozen=True)
class Explanation:
    """How a product is computed. The names of routes and kernels may change between releases."""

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

    def __str__(self) -> str:
        rows = {"backend": self.backend, "route": self.route}
        if self.reason:
            rows["reason"] = self.reason
        else:
            rows |= {
                "kernel": f"{self.kernel}, tile {self.tile[0]} x {self.tile[1]}",
                "sums in": str(self.accumulate),
                "mode": "reproducible" if self.reproducible else "default",
                "threads": str(self.threads),
                "blocks": "{} rows x {} columns x {} deep".format(*self.blocks),
                "scratch": f"{self.scratch_bytes / 1024:,.0f} KB",
            }
        if self.copies:
            rows["copies"] = f"all of {' and '.join(self.copies)}"
        return "\n".join(f"{name:<8} {value}" for name, value in rows.items())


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
    >>> explain(np.ones((300, 300)), np.ones(300)).route
    'gemv'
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
    backend, kernel, route, workers, blocks, tile, scratch_bytes, sum_type = plan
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
    )
