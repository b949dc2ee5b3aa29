"""A Kalman filter follows 10,000 objects in space, from noisy readings of their positions.

The same program runs on NumPy, patched, and with ``pysme.linalg`` called by name.

python examples/kalman.py
"""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import pysme

Array: TypeAlias = NDArray[Any]
TRACKS, STEPS = 10_000, 50
#: A state is a position and a velocity.
MOTION, SENSOR = np.eye(6) + 0.1 * np.eye(6, k=3), np.eye(3, 6)
DRIFT = 1e-4 * np.eye(6)


def follow(solve: Callable[[Array, Array], Array], readings: Array, noise: Array) -> Array:
    state, spread = np.zeros((len(noise), 6, 1)), np.tile(10 * np.eye(6), (len(noise), 1, 1))
    for reading in readings:
        state, spread = MOTION @ state, MOTION @ spread @ MOTION.T + DRIFT
        seen = SENSOR @ spread
        gain = solve(seen @ SENSOR.T + noise, seen).mT
        state += gain @ (reading - SENSOR @ state)
        spread -= gain @ seen
    return state


def main(tracks: int = TRACKS) -> None:
    rng = np.random.default_rng(0)
    start, jitter = rng.standard_normal((tracks, 6, 1)), rng.uniform(0.1, 0.5, (tracks, 1, 1))
    truth = np.stack([np.linalg.matrix_power(MOTION, i + 1) @ start for i in range(STEPS)])
    readings = SENSOR @ truth + jitter * rng.standard_normal((STEPS, tracks, 3, 1))

    def report(name: str, solve: Callable[[Array, Array], Array]) -> None:
        run = partial(follow, solve, readings, jitter**2 * np.eye(3))
        error = np.sqrt(np.mean((run() - truth[-1]) ** 2))
        print(f"{name:<16} {1e3 * min(timeit.repeat(run, number=1, repeat=3)):12.0f} {error:10.6f}")

    print("program          milliseconds  rms error")
    report("NumPy", np.linalg.solve)
    with pysme.patch_numpy():
        report("patched", np.linalg.solve)
        report("and pysme.linalg", pysme.linalg.solve)


if __name__ == "__main__":
    main()
