"""Finds the size from which pysme beats NumPy's own library, for each kind of call of the patch."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pysme._bench import paired
from pysme._bench.cases import random_array
from pysme._tuned import NEVER, Tuning

#: The multiply-adds, counted as m n k, between which each kind is timed if there is time.
_SIZES = {
    "products": (2**6, 2**28),
    "products with a vector": (2**10, 2**23),
    "factorisations": (2**9, 2**29),
    "QR": (2**12, 2**27),
    "decompositions": (2**15, 2**25),
}
#: Each size is this many times the last.
_STEP = 2.5
#: What a crossover must gain over the default, on average over all those sizes.
_LEAST_GAIN = 1.02


def _draw(name: str, macs: float, rng: np.random.Generator) -> tuple[int, paired.Call]:
    """A call of about this size, and its exact size."""
    numbers, kind = name.split(" ", 1)
    # NumPy factors in double precision, whatever it is given.
    chars = ("fd" if numbers == "real" else "FD")[not kind.startswith("products") :]
    array = partial(random_array, dtype=np.dtype(rng.choice(list(chars))))
    stretch = 2 ** rng.uniform(-1, 1)
    if kind == "products with a vector":
        m, k = round(macs**0.5 * stretch), round(macs**0.5 / stretch)
        a = array((m, k)) if rng.random() < 0.5 else array((k, m)).T
        return m * k, partial(np.matmul, a, array((k,)))
    n = round(macs ** (1 / 3))
    if kind == "products":
        m, k = max(round(n * stretch), 2), max(round(n / stretch), 2)
        return m * n * k, partial(np.matmul, array((m, k)), array((k, n)))
    a = array((n, n))
    if kind == "QR":
        return 2 * n**3, partial(np.linalg.qr, array((2 * n, n)))
    if kind == "decompositions":
        return n**3, partial(np.linalg.eigh if rng.random() < 0.5 else np.linalg.svd, a)
    a = a + a.conj().T + n * np.eye(n)
    calls = [partial(np.linalg.solve, a, a[0]), partial(np.linalg.cholesky, a)]
    return n**3, [*calls, partial(np.linalg.inv, a)][rng.integers(3)]


def _timed(name: str, sizes: list[int], seconds: float, seed: int) -> NDArray[np.float64]:
    """A row for each call: its size, and its time with each of these crossovers."""
    rng, (least, most) = np.random.default_rng(seed), _SIZES[name.split(" ", 1)[1]]
    settings = [Tuning(crossovers={name: size}).apply_crossovers for size in sizes]

    def rows() -> Iterator[list[float]]:
        for start in itertools.count():
            macs = least * _STEP ** (start * 0.618 % 1)
            while macs <= most:
                size, call = _draw(name, macs, rng)
                times = paired.seconds_under(settings, call, is_threaded=True)
                yield [size, *times]
                # Each call is made several times, and the next would take longer still.
                macs = macs * _STEP if times.max() < seconds / 50 else np.inf

    return np.array([*paired.within(seconds, rows())])


def best(name: str, seconds: float) -> tuple[int, float] | None:
    """A crossover and what it gains on fresh shapes, or None if the default is as good.

    NumPy must be patched.
    """
    sizes, taken, left = _timed(name, [1, NEVER], 0.6 * seconds, seed=1).T
    # If pysme loses to the end, nothing is known of larger calls, so they stay with NumPy.
    candidates = [*sorted(set(map(int, sizes))), NEVER]
    found = max(candidates, key=lambda size: np.log(left / taken)[sizes >= size].sum())
    _, usual, tuned = _timed(name, [0, found], 0.4 * seconds, seed=2).T
    gains = usual / tuned
    return (found, paired.mean(gains)) if paired.is_gain(gains, _LEAST_GAIN) else None
