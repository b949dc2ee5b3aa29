"""The ten nearest of 50,000 embeddings to each of 8,000 queries."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

rng = np.random.default_rng(0)
embeddings, queries = rng.random((50_000, 256)), rng.random((8_000, 256))
distances, _ = NearestNeighbors(n_neighbors=10).fit(embeddings).kneighbors(queries)
print(distances.mean())
