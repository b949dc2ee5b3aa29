"""What the doors share: two ways to change something and put it back, and notes for the report."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np

from pysme import _core
from pysme._loops import type_code

T = TypeVar("T")
#: Our values, and whether they are sure to be the original's. None for a call that pysme leaves.
Attempt: TypeAlias = tuple[Any, bool] | None

#: The doors that stayed shut, and why.
left_alone: dict[str, str] = {}


@contextlib.contextmanager
def replacing(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def redirecting(door: str | None, inside: int, swaps: dict[int, int]) -> Iterator[None]:
    """Swaps the function pointers in the data of the library that holds the address ``inside``.

    A door with a name is expected to have some.
    """
    if not _core.swap_pointers(inside, swaps, []) and door:
        left_alone[door] = "it does not call the functions that pysme knows"
    try:
        yield
    finally:
        _core.swap_pointers(inside, {ours: own for own, ours in swaps.items()}, [])


def tallied(
    function: str, dtype: np.dtype[Any], sizes: tuple[int, int, int, int], work: Callable[[], T]
) -> T:
    """The sizes are the items of a stack, and m, n and k."""
    start = time.perf_counter()
    result = work()
    _core.tally((function, type_code(dtype), *sizes), time.perf_counter() - start)
    return result
