"""A Gaussian process learns a function from 3,000 noisy samples, and predicts it at 1,000 points.

NumPy cannot solve with a triangle, so the program that it is compared with also uses SciPy.

pip install scipy && python examples/gaussian_process.py
"""

import timeit
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

import pysme

Array: TypeAlias = NDArray[Any]
SAMPLES, NOISE = 3000, 0.1


def likeness(x: Array, y: Array) -> Array:
    """exp(-|x - y|^2 / 2), for each pair."""
    exponent = x @ y.T
    exponent -= np.vecdot(x, x)[:, None] / 2
    exponent -= np.vecdot(y, y) / 2
    return np.asarray(np.exp(exponent, out=exponent))


def predict(linalg: ModuleType, x: Array, y: Array, points: Array) -> tuple[Array, Array]:
    """The mean and the variance at each point."""
    among, across = likeness(x, x), likeness(points, x)
    among.flat[:: len(x) + 1] += NOISE**2
    # Transposed, these are in the order that lets SciPy overwrite them too.
    factor = linalg.cho_factor(among.T, lower=True, overwrite_a=True)
    mean = across @ linalg.cho_solve(factor, y)
    reach = linalg.solve_triangular(factor[0], across.T, lower=True, overwrite_b=True)
    return mean, 1 - np.vecdot(reach.T, reach.T)


def main(samples: int = SAMPLES) -> None:
    rng = np.random.default_rng(0)
    x, points = rng.uniform(-2, 2, (samples, 4)), rng.uniform(-2, 2, (samples // 3, 4))
    y = np.sin(x).sum(1) + NOISE * rng.standard_normal(samples)

    def report(name: str, linalg: ModuleType) -> None:
        run = partial(predict, linalg, x, y, points)
        mean, variance = run()
        error = np.sqrt(np.mean((mean - np.sin(points).sum(1)) ** 2))
        seconds = min(timeit.repeat(run, number=1, repeat=3))
        print(f"{name:<16} {1e3 * seconds:12.0f} {error:10.6f} {variance.mean():14.6f}")

    print("program          milliseconds  rms error  mean variance")
    report("NumPy and SciPy", scipy.linalg)
    with pysme.patch_numpy():
        report("pysme", pysme.linalg)


if __name__ == "__main__":
    main()
