"""Measures on an SME machine what the profiler's model assumes, and gives each beside its figure.

predictions.csv holds the modelled times. `make profile ARGS="--report predictions"` retakes them.
"""

import csv
import math
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pysme
from pysme._cli.settings import held_to

#: The most multiply-adds of a probe in a quick check.
QUICK_SIZE = 300_000


class Probe(NamedTuple):
    #: What its time mostly consists of. Probes that share a subject look for a crossover.
    subject: str
    engine: str
    dtype: str
    shape: tuple[int, int, int]
    modelled_ns: float

    def operands(self) -> tuple[np.ndarray, ...]:
        m, n, k = self.shape
        return tuple(np.ones(x, self.dtype) for x in ((m, k), (k, n), (m, n)))


def probes() -> list[Probe]:
    lines = Path(__file__).with_name("predictions.csv").read_text().splitlines()
    return [
        Probe(subject, engine, dtype, (int(m), int(n), int(k)), float(ns))
        for subject, engine, dtype, m, n, k, ns in csv.reader(lines[1:])
    ]


def _call_ns(operands: tuple[np.ndarray, ...], seconds: float) -> float:
    timer = timeit.Timer(partial(pysme.matmul, *operands, threads=1))
    calls = math.ceil(seconds / 10 / min(timer.repeat(2, 1)))
    return 1e9 * min(timer.repeat(5, calls)) / calls


def measured_ns(probe: Probe, seconds: float) -> float:
    """Less the time of an empty product, which is Python's share."""
    empty = probe._replace(shape=(0, 0, 0))
    with held_to(probe.engine):
        return _call_ns(probe.operands(), seconds) - _call_ns(empty.operands(), seconds)


def assumption(probe: Probe, seconds: float) -> str:
    return f"measured {measured_ns(probe, seconds):,.0f} ns; modelled {probe.modelled_ns:,.0f}"


def crossover(family: list[Probe], seconds: float) -> str:
    """The family holds each shape on both engines, from the smallest up."""

    def first(wins: Callable[[Probe, Probe], bool]) -> str:
        pairs = zip(*([x for x in family if x.engine == y] for y in ("unit", "neon")), strict=True)
        shapes = (" x ".join(map(str, unit.shape)) for unit, neon in pairs if wins(unit, neon))
        return next(shapes, "none of these")

    measured = first(lambda unit, neon: measured_ns(unit, seconds) < measured_ns(neon, seconds))
    modelled = first(lambda unit, neon: unit.modelled_ns < neon.modelled_ns)
    planned = first(lambda unit, _: pysme.explain(*unit.operands()).backend == "sme2")
    return f"the unit wins from {measured}; modelled {modelled}; pysme uses it from {planned}"


def steps(quick: bool) -> Iterator[tuple[str, Callable[[], str]]]:
    families: dict[str, list[Probe]] = {}
    for probe in probes():
        if not quick or math.prod(probe.shape) <= QUICK_SIZE:
            families.setdefault(probe.subject, []).append(probe)
    seconds = 0.002 if quick else 0.1
    for subject, family in families.items():
        if len(family) == 1:
            yield f"model: {subject}", partial(assumption, family[0], seconds)
        else:
            yield f"crossover: {subject}", partial(crossover, family, seconds)
