"""The method: contestants alternate, each keeps its best trial, and results are checked."""

import contextlib
import math
import os
import platform
import sys
import time
import timeit
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import threadpoolctl

import pysme
from pysme import _core
from pysme._bench.cases import Case, Contest, DType
from pysme._bench.cblas import limit_accelerate
from pysme._loops import type_code

_TRIAL_SECONDS = 0.002
#: A peer's idle workers spin for a while, and would slow whatever ran next. The process is looked
#: at this often until they rest, though not for ever: OpenMP's can be told never to.
_GLANCE_SECONDS = 0.004
_MOST_GLANCES = 100
#: The contestant that shows what reproducible mode costs. It is no peer.
DEFAULT_MODE = "pysme, default mode"


def fair_environment() -> dict[str, str]:
    """Without the variables that would hold OpenBLAS back from the kernels that it would choose."""
    handicaps = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    return {name: value for name, value in os.environ.items() if name not in handicaps}


def restart_unless_set(variables: dict[str, str], module: str) -> None:
    """OpenBLAS has already read its variables, so only a new process can change them."""
    if variables != os.environ:
        os.execve(sys.executable, [sys.executable, "-m", module, *sys.argv[1:]], variables)


class WrongResultError(RuntimeError):
    pass


@dataclass(frozen=True)
class Result:
    group: str
    label: str
    dtype: str
    threads: int
    #: For one call, by contestant.
    seconds: dict[str, float]
    operations: float

    def gflops(self, contestant: str = "pysme") -> float:
        return self.operations / self.seconds[contestant] / 1e9

    @property
    def peer(self) -> str:
        """The fastest."""
        return min([x for x in self.seconds if x != DEFAULT_MODE][1:], key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.peer] / self.seconds["pysme"]

    @property
    def of_default(self) -> float | None:
        """The speed of reproducible mode over that of the default one, if both were timed."""
        default = self.seconds.get(DEFAULT_MODE)
        return default and default / self.seconds["pysme"]


def _check(case: Case, contest: Contest, name: str) -> float:
    """Runs a contestant once, and returns how long that took."""
    if "out" in contest.names:
        contest.names["out"][...] = 0
    start = time.perf_counter()
    result = eval(contest.statements[name], contest.names)
    seconds = time.perf_counter() - start
    allowed = contest.slack.get(name, 1)
    if name not in contest.shares and not (error := contest.error(result) / allowed) <= 1:
        raise WrongResultError(
            f"{name} is wrong on {case.dtype} {case.label}: {error:.3g} times the error allowed"
        )
    return seconds


def _wait_for_quiet() -> None:
    for _ in range(_MOST_GLANCES):
        before = time.process_time()
        time.sleep(_GLANCE_SECONDS)
        if time.process_time() - before < _GLANCE_SECONDS / 4:
            return


def measure(case: Case, contest: Contest, threads: int, seconds: float) -> Result:
    """Spends about ``seconds`` on each contestant, but always runs it at least twice.

    pysme takes ``threads`` as a ceiling. Peers get no more threads than there are CPUs.
    """
    contest.names["threads"], threads = threads, min(threads, pysme.info()["cpus"])
    reproducible = pysme.get_reproducible()
    if reproducible:
        contest.statements[DEFAULT_MODE] = contest.statements["pysme"]
    timers = {
        name: timeit.Timer(x, globals=contest.names) for name, x in contest.statements.items()
    }
    # Short turns share a noisy machine most fairly, but on several threads each costs a pause.
    turn_seconds = seconds / 4 if threads > 1 else 0

    @contextlib.contextmanager
    def turn_of(name: str) -> Iterator[None]:
        pysme.set_reproducible(reproducible and name != DEFAULT_MODE)
        try:
            yield
        finally:
            pysme.set_reproducible(reproducible)
        if threads > 1 and not name.startswith("pysme"):
            _wait_for_quiet()

    limit_accelerate(threads)
    with threadpoolctl.threadpool_limits(threads):
        best, spent = {}, dict.fromkeys(timers, 0.0)
        for name in timers:
            with turn_of(name):
                best[name] = _check(case, contest, name)
        while min(spent.values()) < seconds and max(spent.values()) < 4 * seconds:
            for name, timer in timers.items():
                turn_end = spent[name] + turn_seconds
                with turn_of(name):
                    while spent[name] <= turn_end:
                        calls = math.ceil(_TRIAL_SECONDS / best[name])
                        trial = timer.timeit(calls)
                        best[name] = min(best[name], trial / calls)
                        spent[name] += trial
    whole = {name: taken / contest.shares.get(name, 1) for name, taken in best.items()}
    return Result(case.group, case.label, case.dtype.name, threads, whole, contest.operations)


def ceiling(dtype: DType) -> float | None:
    """One core's GFLOPS in a loop of nothing but multiply-adds; None on a matrix unit."""
    code = type_code(dtype)
    rounds = 200_000
    seconds = min(timeit.repeat(lambda: _core.peak(code, rounds), number=1, repeat=20))
    return _core.peak(code, 1) * rounds / seconds / 1e9 or None


def peers() -> list[dict[str, Any]]:
    """The BLAS libraries that are loaded, with the kernel that each chose."""
    found = [
        {"library": x["internal_api"], "version": x["version"], "kernel": x.get("architecture")}
        for x in threadpoolctl.threadpool_info()
        if x["user_api"] == "blas"
    ]
    # threadpoolctl does not see Accelerate, whose version is the system's.
    if np.show_config("dicts")["Build Dependencies"]["blas"]["name"].lower() == "accelerate":
        found.append(
            {
                "library": "Accelerate",
                "version": f"of macOS {platform.mac_ver()[0]}",
                "kernel": None,
            }
        )
    return found
