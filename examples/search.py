"""Finds the ten nearest of 200,000 vectors to a query, also with the table kept in fewer bits.

Recall is the share of the true ten nearest that each table finds. The vectors are random.

python examples/search.py
"""

import timeit
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import pysme

Array: TypeAlias = NDArray[Any]
WIDTH, NEAREST, QUERIES = 384, 10, 100


def main(rows: int = 200_000) -> None:
    rng = np.random.default_rng(0)
    table = rng.standard_normal((rows, WIDTH), np.float32)
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    queries = table[:QUERIES] + rng.standard_normal((QUERIES, WIDTH), np.float32) / 20
    _, truth = pysme.nearest(queries, table, NEAREST)

    def report(name: str, held: Array | pysme.PackedMatrix) -> None:
        search = partial(pysme.nearest, points=held, k=NEAREST)
        recall = np.mean([np.isin(x, y) for x, y in zip(truth, search(queries)[1], strict=True)])
        one, all_at_once = (
            1e3 * min(timeit.repeat(partial(search, x), number=1, repeat=5))
            for x in (queries[0], queries)
        )
        print(f"{name:<14} {held.nbytes / 1e6:4.0f} {one:15.1f} {all_at_once:12.1f} {recall:7.2f}")

    print(f"table            MB  ms for 1 query   ms for {QUERIES}  recall")
    report("float32", table)
    report("float16", table.astype(np.float16))
    for storage in ("int8", "int4"):
        # A packed matrix has a point in each column.
        report(f"{storage}, packed", pysme.pack(table.T, storage=storage))


if __name__ == "__main__":
    main()
