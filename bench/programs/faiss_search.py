"""After Faiss's getting started: an exact search, and then one through an inverted file."""

import faiss
import numpy as np

rng = np.random.default_rng(1234)
database, queries = rng.random((100_000, 64), np.float32), rng.random((2_500, 64), np.float32)
database[:, 0] += np.arange(len(database)) / 1000
queries[:, 0] += np.arange(len(queries)) / 1000


def main() -> list[float]:
    exact, inverted = faiss.IndexFlatL2(64), faiss.IndexIVFFlat(faiss.IndexFlatL2(64), 64, 100)
    inverted.train(database)
    for index in (exact, inverted):
        index.add(database)
    inverted.nprobe = 3
    return [index.search(queries, 4)[0].mean() for index in (exact, inverted)]
