"""An ``einsum`` of three or more operands as a series of pairs, where that is far cheaper."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The pairs must need this many times fewer multiply-adds than one loop over every label.
_LEAST_GAIN = 4
#: Each pair costs as much as this many of NumPy's multiply-adds before it has begun.
_STEP_MACS = 2**15
#: What lies between two pairs may be as large as the largest operand or result, or have this many.
_MOST_ELEMENTS = 2**23


class Step(NamedTuple):
    #: Its two places among the operands that are left. Its result goes to their end.
    first: int
    second: int
    subscripts: str


@functools.lru_cache(maxsize=256)
def steps(terms: tuple[str, ...], result: str, shapes: tuple[tuple[int, ...], ...]) -> list[Step]:
    """The cheapest pair each time. Empty if that gains too little, or a label is broadcast."""
    sizes: dict[str, int] = {}
    for label, size in zip("".join(terms), itertools.chain(*shapes), strict=True):
        if sizes.setdefault(label, size) != size:
            return []
    if len(sizes) > 26 or not set(result) <= set(sizes) or len(set(result)) < len(result):
        return []
    letters = str.maketrans({x: chr(ord("a") + i) for i, x in enumerate(sizes)})

    def count(labels: str) -> int:
        return math.prod(sizes[x] for x in set(labels))

    room, left, found, macs = max(_MOST_ELEMENTS, *map(count, (*terms, result))), list(terms), [], 0
    while len(left) > 1:
        choices = []
        for i, j in itertools.combinations(range(len(left)), 2):
            others = result + "".join(x for place, x in enumerate(left) if place not in (i, j))
            kept = "".join(x for x in dict.fromkeys(left[i] + left[j]) if x in others)
            kept = kept if len(left) > 2 else result
            # A pair that shares no label only makes the later ones larger.
            is_outer = not set(left[i]) & set(left[j])
            choices += [(is_outer, count(left[i] + left[j]), i, j, kept)] * (count(kept) <= room)
        if not choices:
            return []
        _, cost, i, j, kept = min(choices)
        found.append(Step(i, j, f"{left[i]},{left[j]}->{kept}".translate(letters)))
        macs += cost + _STEP_MACS
        left = [*(x for place, x in enumerate(left) if place not in (i, j)), kept]
    return found if _LEAST_GAIN * macs <= count("".join(terms)) * (len(terms) - 1) else []


def stay_in_range(arrays: Sequence[NDArray[Any]], dtype: np.dtype[Any]) -> bool:
    """Whether no order of multiplying them could overflow, or lose their largest terms."""
    if dtype.kind not in "fc":
        return True
    with np.errstate(all="ignore"):
        largest = np.array([abs(x).max() for x in arrays], float)
        return bool(abs(np.log2(largest)).sum() < np.finfo(dtype).maxexp / 2)


def contract(arrays: Sequence[NDArray[Any]], dtype: np.dtype[Any], plan: list[Step]) -> Any:
    left = [x.astype(dtype, copy=False) for x in arrays]
    for first, second, subscripts in plan:
        b, a = left.pop(second), left.pop(first)
        left.append(np.asarray(np.einsum(subscripts, a, b)))
    return left[0]
