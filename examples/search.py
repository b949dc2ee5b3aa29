"""Finds the nearest of 200,000 vectors to a float32 query, with the table kept in fewer bits.

Recall is the share of the true ten nearest that each table finds. The vectors are random.

python examples/search.py
"""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import pysme

Array: TypeAlias = NDArray[Any]
ROWS, WIDTH, NEAREST, QUERIES = 200_000, 384, 10, 20


def nearest(score: Callable[[Array], Array], query: Array) -> Array:
    scores = score(query)
    best = np.argpartition(scores, -NEAREST)[-NEAREST:]
    return best[np.argsort(-scores[best])]


def main() -> None:
    rng = np.random.default_rng(0)
    table = rng.standard_normal((ROWS, WIDTH), np.float32)
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    queries = table[:QUERIES] + rng.standard_normal((QUERIES, WIDTH), np.float32) / 20
    truth = [nearest(table.dot, query) for query in queries]

    def report(name: str, held: Array | pysme.PackedMatrix, multiply: Callable[..., Any]) -> None:
        search = partial(nearest, lambda query: multiply(query, held))
        recall = np.mean([np.isin(x, search(q)) for q, x in zip(queries, truth, strict=True)])
        seconds = min(timeit.repeat(partial(search, queries[0]), number=1, repeat=20))
        print(f"{name:<16} {held.nbytes / 1e6:5.0f} {1e3 * seconds:13.1f} {recall:7.2f}")

    print("table               MB  milliseconds  recall")
    report("float32, NumPy", table.T, np.matmul)
    report("float16", table.astype(np.float16).T, pysme.matmul)
    for storage in ("float16", "int8", "int4"):
        report(f"{storage}, packed", pysme.pack(table.T, storage=storage), pysme.matmul)


if __name__ == "__main__":
    main()
