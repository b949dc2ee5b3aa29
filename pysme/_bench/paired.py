"""Timing the same calls under several settings, in turn, so that noise falls on all alike."""

import math
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pysme._bench.draws import Draw, draws

T = TypeVar("T")
Call = Callable[[], object]
#: A trial on several threads is longer, since the workers of the last one spin on for a while.
_TRIAL_SECONDS, _THREADED_TRIAL_SECONDS = 0.0003, 0.0015
_ROUNDS = 3


def quick_draws(seed: int, most_macs: int, most_elements: int) -> Iterator[Draw]:
    for draw in draws(seed):
        elements = draw.m * draw.n + (draw.m + draw.n) * draw.k
        macs = draw.m * draw.n * draw.k
        if draw.items * macs <= most_macs and draw.items * elements <= most_elements:
            yield draw


def within(seconds: float, items: Iterable[T], least: int = 3) -> Iterator[T]:
    """As many as there is time for."""
    deadline = time.monotonic() + seconds
    for count, item in enumerate(items):
        if count >= least and time.monotonic() > deadline:
            return
        yield item


def seconds_under(
    settings: Sequence[Call], call: Call, is_threaded: bool = False
) -> NDArray[np.float64]:
    """The best time of the call after each of the functions that change a setting."""
    settings[0]()
    trial = _THREADED_TRIAL_SECONDS if is_threaded else _TRIAL_SECONDS
    calls = math.ceil(trial / min(timeit.repeat(call, number=1, repeat=2)))
    best = np.full(len(settings), np.inf)
    # The first place in a round is no better than any other, on average.
    order = np.random.default_rng().permutation(len(settings))
    for index in [*order] * _ROUNDS:
        settings[index]()
        if calls > 1:
            call()
        best[index] = min(best[index], timeit.timeit(call, number=calls) / calls)
    return best


def is_gain(speeds: NDArray[np.float64], least: float) -> bool:
    """Whether the mean of these ratios is above ``least``, and above 1 by more than chance."""
    logarithms = np.log(speeds)
    noise = logarithms.std() / math.sqrt(len(speeds))
    return bool(logarithms.mean() > max(math.log(least), 2 * noise))


def mean(speeds: NDArray[np.float64]) -> float:
    return float(np.exp(np.log(speeds).mean()))
