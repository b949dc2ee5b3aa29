"""Products drawn at random, as users bring them, to find the shapes that the suite has missed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pysme._bench import cases
from pysme._bench.cases import Array, Case, Contest, DType, random_array

_LONGEST_SIDE = 8192
_TALLEST_SIDE = 10**6
_LARGEST_ITEM_SIDE = 128
_MOST_ITEMS = 10**5
#: A larger draw is drawn again, so that 500 take minutes. The square and model groups have those.
_MOST_MACS = 2**33
_MOST_ELEMENTS = 2**26

_KINDS = {"plain": 0.65, "tall": 0.1, "stack": 0.15, "gram": 0.1}
_DTYPES = {"float32": 0.45, "float64": 0.45, "complex64": 0.05, "complex128": 0.05}
_ORDERS = {"C": 0.5, "F": 0.4, "sliced": 0.07, "stepped": 0.03}
_RESULT_ORDERS = {"C": 0.8, "F": 0.2}

_ARRANGE: dict[str, Callable[[Array], Array]] = {
    "C": lambda x: x,
    "F": lambda x: np.ascontiguousarray(x.mT).mT,
    "sliced": lambda x: np.concatenate([x, x[..., :3]], axis=-1)[..., : x.shape[-1]],
    "stepped": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
}


@dataclass(frozen=True)
class Draw:
    m: int
    n: int
    k: int
    dtype: DType
    #: Of a, b and the result. A b of "a.T" makes a Gram product.
    orders: tuple[str, str, str]
    items: int = 1

    @property
    def label(self) -> str:
        stack = f"{self.items} of " * (self.items > 1)
        return f"{stack}{self.m} x {self.n} x {self.k} ({', '.join(self.orders)})"

    @property
    def is_affordable(self) -> bool:
        elements = self.m * self.n + (self.m + self.n) * self.k
        macs = self.m * self.n * self.k
        return self.items * macs <= _MOST_MACS and self.items * elements <= _MOST_ELEMENTS

    def operands(self) -> tuple[Array, Array, Array]:
        """a, b and the result."""
        stack = (self.items,) * (self.items > 1)
        a_order, b_order, out_order = self.orders
        a = _ARRANGE[a_order](random_array((*stack, self.m, self.k), self.dtype))
        if b_order == "a.T":
            b = a.T
        else:
            b = _ARRANGE[b_order](random_array((1, *stack, self.k, self.n), self.dtype)[0])
        return a, b, _ARRANGE[out_order](np.empty((*stack, self.m, self.n), self.dtype))

    def prepare(self) -> Contest:
        a, b, out = self.operands()
        contest = cases.matmul_contest(a, b, out=out)
        if self.orders[1] == "a.T" and self.dtype.kind == "c":
            # A peer may sum the squares of each part separately. Those sums are about sqrt(k) times
            # their difference, and so is their error, which takes under a sixteenth of its bound.
            _, *peers = contest.statements
            contest.slack = dict.fromkeys(peers, 1 + math.sqrt(self.k) / 16)
        return contest


def _draw(rng: np.random.Generator, dtypes: Sequence[DType] | None) -> Draw:
    def choose(odds: dict[str, float]) -> str:
        return str(rng.choice(list(odds), p=list(odds.values())))

    def size(most: int, least: int = 1) -> int:
        return int(math.exp(rng.uniform(math.log(least), math.log(most + 1))))

    kind = choose(_KINDS)
    dtype = dtypes[int(rng.integers(len(dtypes)))] if dtypes else np.dtype(choose(_DTYPES))
    orders = choose(_ORDERS), choose(_ORDERS), choose(_RESULT_ORDERS)
    m, n, k = (size(_LARGEST_ITEM_SIDE if kind == "stack" else _LONGEST_SIDE) for _ in range(3))
    if kind == "stack":
        return Draw(m, n, k, dtype, orders, size(_MOST_ITEMS, 2))
    if kind == "gram":
        return Draw(m, m, size(_TALLEST_SIDE), dtype, (orders[0], "a.T", orders[2]))
    if kind == "tall":
        m, n, k = map(int, rng.permutation([size(_TALLEST_SIDE, _LONGEST_SIDE), n, k]))
    return Draw(m, n, k, dtype, orders)


def draws(seed: int, dtypes: Sequence[DType] | None = None) -> Iterator[Draw]:
    rng = np.random.default_rng(seed)
    while True:
        if (draw := _draw(rng, dtypes)).is_affordable:
            yield draw


def case(draw: Draw) -> Case:
    return Case("random", draw.label, draw.dtype, draw.prepare)
