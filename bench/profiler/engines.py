"""Holds the choice between the units and the cores against the model."""

import math
from dataclasses import replace

import numpy as np

from bench.profiler import model
from bench.profiler.profiler import CORES, UNITS, Profiler
from bench.profiler.run import Run

#: For handing work to other threads and waiting for them. Assumed.
SHARING_NS = 1000
#: NEON is slow to trace, so drawn products are no larger than this.
MOST_MULTIPLY_ADDS = 6e6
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


def times(profiler: Profiler, run: Run) -> tuple[float, float]:
    """On one thread, and with the work divided evenly among as many as pysme would use."""
    alone = profiler.profile(run)
    threads = profiler.plan(replace(run, threads=CORES)).threads
    memory = alone.totals["bytes from memory"] / (UNITS * model.MEMORY_PREFETCHED)
    shared = max(alone.nanoseconds() / threads + SHARING_NS, memory) if threads > 1 else math.inf
    return alone.nanoseconds(), min(alone.nanoseconds(), shared)


def over_neon(profiler: Profiler, run: Run) -> tuple[float, float]:
    """The speed of the engine that pysme chooses, on one thread and on all."""
    if profiler.plan(run).backend == "neon":
        return 1, 1
    chosen, neon = times(profiler, run), times(profiler, replace(run, target="neon"))
    return neon[0] / chosen[0], neon[1] / chosen[1]
