"""Holds the choice between the units and the cores against the model."""

from dataclasses import replace

import numpy as np

from bench.profiler import chips
from bench.profiler.profiler import Profiler
from bench.profiler.run import Run

#: NEON is slow to trace, so drawn products are no larger than this.
MOST_MULTIPLY_ADDS = 3e7
_TYPES = [
    *[("float32", None)] * 4,
    *[("float64", None)] * 3,
    *[("complex64", None), ("complex128", None), ("float16", None), ("int8", "int32")],
]
NAMED = [
    Run("pysme", "float32", (4096, 1, 16)),
    Run("pysme", "float32", (4, 4, 4096)),
    Run("pysme", "float32", (20, 20, 20), batch=500),
    Run("pysme", "complex128", (150, 150, 150)),
    Run("pysme", "float64", (192, 192, 192)),
    Run("pysme", "float64", (10000, 50, 50)),
    Run("pysme", "float32", (4096, 4, 4096)),
]


def drawn(count: int, seed: int) -> list[Run]:
    """Sides are log-uniform up to 4096. A quarter are stacks; half have a transposed operand."""
    rng, runs = np.random.default_rng(seed), list[Run]()
    while len(runs) < count:
        m, n, k = (int(x) for x in 4096 ** rng.random(3))
        dtype, result = _TYPES[rng.integers(len(_TYPES))]
        batch = int(300 ** rng.random()) if rng.random() < 0.25 else 1
        transposed = str(rng.choice(["", "", "a", "b"]))
        run = Run("pysme", dtype, (m, n, k), None, transposed, batch, result=result)
        if 1e4 < run.multiply_adds < MOST_MULTIPLY_ADDS and batch * max(m * k, k * n, m * n) < 1e6:
            runs.append(run)
    return runs


def nanoseconds(profiler: Profiler, run: Run) -> float:
    """A run on an engine that it is held to is traced only once, if more threads change nothing."""
    is_alone = run.target != "pysme" and profiler.plan(run).threads == 1
    return profiler.profile(replace(run, threads=1) if is_alone else run).nanoseconds()


def of_the_better(profiler: Profiler, run: Run) -> list[float]:
    """pysme's speed over that of the faster engine, on one thread and on all."""
    return [
        min(nanoseconds(profiler, replace(run, target=x, threads=count)) for x in ("unit", "neon"))
        / nanoseconds(profiler, replace(run, threads=count))
        for count in (1, len(chips.spread(run.chip)))
    ]
