"""After SciPy's tutorial on scattered data: radial basis functions interpolate onto a grid."""

import numpy as np
from scipy.interpolate import RBFInterpolator

points = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
heights = points.sum(1) * np.exp(-6 * (points**2).sum(1))
grid = np.mgrid[-1:1:70j, -1:1:70j].reshape(2, -1).T


def main() -> list[float]:
    return [RBFInterpolator(points, heights, smoothing=x)(grid).std() for x in (1e-6, 0.01)]
