"""Finds the normal at each point of a scanned sphere, as the direction of least spread around it.

In reproducible mode the normals, signs included, have the same digest on every machine.

python examples/point_cloud.py
"""

import hashlib
import timeit
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pysme


def scan(side: int) -> NDArray[Any]:
    """The 3 x 3 neighbourhoods of a grid of noisy points on a cap of the unit sphere."""
    x, y = np.meshgrid(*[np.arange(side + 2) / side - 0.5] * 2)
    noise = (np.random.default_rng(0).random(x.shape) - 0.5) / (20 * side)
    points = np.stack([x, y, np.sqrt(1 - x * x - y * y) + noise], -1)
    return np.lib.stride_tricks.sliding_window_view(points, (3, 3), (0, 1)).reshape(-1, 3, 9)


def main(side: int = 400) -> None:
    patches = scan(side)
    centres = patches[..., 4]
    offsets = patches - centres[..., None]
    spreads = pysme.matmul(offsets, offsets.mT, reproducible=True)
    ours = partial(pysme.linalg.eigh, reproducible=True)
    for name, eigh in (("numpy.linalg", partial(np.linalg.eigh)), ("pysme.linalg", ours)):
        start = timeit.default_timer()
        normals = eigh(spreads).eigenvectors[..., 0]
        milliseconds = 1000 * (timeit.default_timer() - start)
        tilt = np.degrees(np.arccos(abs(np.vecdot(normals, centres)).mean()))
        digest = hashlib.sha256(normals.tobytes()).hexdigest()[:16]
        print(f"{name}: {milliseconds:6.1f} ms, {tilt:.2f} degrees from the truth, digest {digest}")


if __name__ == "__main__":
    main()
