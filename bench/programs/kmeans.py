"""k-means: 256 clusters of 100,000 points in 128 dimensions."""

import numpy as np
from sklearn.cluster import KMeans

points = np.random.default_rng(0).random((100_000, 128), np.float32)
print(KMeans(256, init="random", max_iter=50, tol=0, n_init=1, random_state=0).fit(points).inertia_)
