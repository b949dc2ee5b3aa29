"""Searches for the driver's tuning numbers: its habits, its rates and its counts of threads."""

import itertools
import json
import timeit
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import pysme
from pysme import _core
from pysme._bench import paired
from pysme._bench.draws import Draw
from pysme._cli.settings import configured, held_to
from pysme._loops import type_code
from pysme._tuned import HABITS, RANGES, RATES, Tuning

Numbers: TypeAlias = dict[str, int]

_FAMILIES = ("intel", "amd", "apple", "generic")
#: Larger products are bound by arithmetic or by memory, whatever the tuning.
_MOST_MACS, _MOST_ELEMENTS = 2**26, 2**22
#: A change must gain this much on random products. One of the threads must gain more, since other
#: programs may want the cores.
_LEAST_GAIN, _LEAST_THREADS_GAIN = 1.003, 1.03
#: The side of a square product that is large enough for any count of threads, if there is time.
_LARGE_SIDE = 1536


def present() -> Numbers:
    found = json.loads(_core.describe())
    return {**found["tuning"], "units": found["units"], "threads": pysme.get_num_threads()}


def _apply(numbers: Numbers) -> None:
    Tuning(pysme.info()["backend"], numbers).apply()


def _products(seed: int) -> Iterator[Draw]:
    return paired.quick_draws(seed, _MOST_MACS, _MOST_ELEMENTS)


def speeds(
    base: Numbers, changes: Sequence[Numbers], products: Iterable[Draw], threads: int | None
) -> NDArray[np.float64]:
    """For each change, its speed over the base's on each product."""
    backend = pysme.info()["backend"]
    settings = [Tuning(backend, base | change).apply for change in [{}, *changes]]
    calls = (partial(pysme.matmul, *x.operands(), threads=threads) for x in products)
    times = np.array([paired.seconds_under(settings, call, threads != 1) for call in calls]).T
    _apply(base)
    return np.asarray(times[0] / times[1:])


def on_fresh_shapes(numbers: Numbers, threads: int | None, seconds: float) -> NDArray[np.float64]:
    return np.asarray(speeds({}, [numbers], paired.within(seconds, _products(0)), threads)[0])


def _gains(
    base: Numbers,
    changes: Sequence[Numbers],
    products: Iterable[Draw],
    threads: int | None = 1,
    least: float = _LEAST_GAIN,
) -> list[Numbers]:
    """The changes that gain, from the least gain to the greatest."""
    found = speeds(base, changes, products, threads) if changes else np.empty((0, 1))
    order = np.argsort(np.log(found).mean(1))
    return [changes[i] for i in order if paired.is_gain(found[i], least)]


def _profiles(names: Iterable[str]) -> list[Numbers]:
    _apply({})
    found = []
    for family in _FAMILIES:
        with configured(_PYSME_FAMILY=family):
            found.append({name: value for name, value in present().items() if name in names})
    return found


def best_profile(base: Numbers, seconds: float) -> Numbers:
    """Tries whole the habits and rates of each family of CPU."""
    profiles = _profiles((*HABITS, *RATES["cores"], "slot_ps"))
    _apply(base)
    others = [x for x in profiles if not x.items() <= present().items()]
    return base | [{}, *_gains(base, others, paired.within(seconds, _products(1)))][-1]


def best_habits(base: Numbers, seconds: float) -> Numbers:
    """Tries other values one at a time, and then again those that seemed to gain."""
    profiles = _profiles(HABITS)
    _apply(base)
    changes = [
        {name: value}
        for name, own in present().items()
        if name in HABITS
        for value in sorted({own // 2, 2 * own, *(x[name] for x in profiles)} - {own})
        if value in RANGES[name] and (value or not own or any(not x[name] for x in profiles))
    ]
    for seed, share in ((2, 0.7), (3, 0.3)):
        changes = _gains(base, changes, paired.within(share * seconds, _products(seed)))
    return base | {name: value for change in changes for name, value in change.items()}


def _slot_ps() -> int | None:
    """From a loop of nothing but multiply-adds on a core."""
    rounds, code = 50_000, type_code(np.dtype("d"))
    vector_bytes = {"avx512": 64, "avx2": 32}.get(pysme.info()["backend"], 16)
    slots = _core.peak(code, 1) * rounds / (2 * vector_bytes / 8)
    seconds = min(timeit.repeat(partial(_core.peak, code, rounds), number=1, repeat=30))
    return max(round(1e12 * seconds / slots), 1) if slots else None


def _fit(base: Numbers, names: Sequence[str], seconds: float) -> Numbers:
    """Moves one rate at a time while the estimates come closer to the clock."""
    idle = min(timeit.repeat(partial(pysme.matmul, *np.ones((3, 0, 0))), number=100)) / 100
    # The estimates are for operands that are in a cache.
    small = paired.within(seconds / 4, paired.quick_draws(4, _MOST_MACS // 8, _MOST_ELEMENTS // 32))
    timed = []
    for operands in (x.operands() for x in itertools.islice(small, 150)):
        call = partial(pysme.matmul, *operands, threads=1)
        timed.append((operands, 1e9 * paired.seconds_under([call], call)[0]))

    def error(numbers: Numbers) -> float:
        _apply(base | numbers)
        plans = [pysme.explain(*operands, threads=1) for operands, _ in timed]
        call_ns = present()["unit_call_ns"]
        estimates = [1e9 * idle + x._estimated_ns + call_ns * (x.backend == "sme2") for x in plans]
        return float(np.abs(np.log(np.divide(estimates, [ns for _, ns in timed]))).mean())

    best = start = {name: present()[name] for name in names}
    least = error(best)
    steps = itertools.product((1.5, 1.5, 1.2, 1.2), names, (True, False))
    for factor, name, grows in paired.within(seconds * 3 / 4, steps):
        value = int(best[name] * factor) + 1 if grows else int(best[name] / factor)
        trial = best | {name: value}
        # A rate that hardly matters to these products stays as it is.
        is_sound = value in RANGES[name] and value >= start[name] / 4
        if is_sound and (found := error(trial)) < 0.99 * least:
            best, least = trial, found
    return best


def best_rates(base: Numbers, seconds: float) -> Numbers:
    """Fits the cost model of each engine, and keeps that if it then chooses better."""
    backend, fitted = pysme.info()["backend"], dict(base)
    engines = {"neon": "cores", "unit": "units"} if backend == "sme2" else {"": "cores"}
    for engine, kind in engines.items():
        with held_to(engine):
            if kind == "cores" and (slot_ps := _slot_ps()):
                fitted["slot_ps"] = slot_ps
            _apply(fitted)
            fitted |= _fit(fitted, RATES[kind], 0.6 * seconds / len(engines))
    Tuning(backend, base).apply()
    return fitted if _gains(base, [fitted], paired.within(0.4 * seconds, _products(5))) else base


def best_threads(base: Numbers, seconds: float) -> Numbers:
    """How much work repays one more thread, and how many threads a large product can use."""
    _apply(base)
    own, has_units = present(), pysme.info()["backend"] == "sme2"
    if own["threads"] == 1:
        return base
    names = ["worker_ns", *["unit_worker_ns"] * has_units]
    changes = [{name: int(own[name] * x) or 1} for name in names for x in (0.5, 2, 4)]
    middling = (x for x in _products(6) if 2**16 <= x.items * x.m * x.n * x.k <= 2**23)
    gains = _gains(base, changes, paired.within(seconds / 2, middling), None, _LEAST_THREADS_GAIN)
    base = base | {name: value for change in gains for name, value in change.items()}

    fewer = {max(own["threads"] * x // 4, 1) for x in (1, 2, 3)}
    changes = [{"threads": x} for x in sorted(fewer)]
    changes += [{"units": own["units"] + x} for x in (-1, 1) if has_units and own["units"] + x]
    side = min(_LARGE_SIDE, round(1000 * seconds ** (1 / 3)))
    squares = (Draw(side, side, side // 4, np.dtype(x), ("C",) * 3) for x in itertools.cycle("fd"))
    large = paired.within(seconds / 2, squares)
    return base | [{}, *_gains(base, changes, large, None, _LEAST_THREADS_GAIN)][-1]
