"""A Gaussian process through 5,000 points, with its uncertainty at 3,000 more."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

rng = np.random.default_rng(0)
x, queries = rng.random((5_000, 4)), rng.random((3_000, 4))
y = np.sin(4 * x).sum(axis=1) + 0.1 * rng.standard_normal(len(x))

process = GaussianProcessRegressor(RBF(0.4), alpha=0.01, optimizer=None).fit(x, y)
mean, deviation = process.predict(queries, return_std=True)
print(mean.mean(), deviation.mean())
