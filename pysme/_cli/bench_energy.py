"""``pysme bench --energy``: the power of each backend and thread count, and of an idle CPU."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pysme
from pysme._bench.cases import DType, operations, random_array
from pysme._cli.output import progress, show
from pysme._cli.settings import configured


def _watts(seconds: float) -> float:
    with pysme.energy.measure() as used:
        time.sleep(seconds)
    return used.watts


def _under_load(call: Callable[[], object], seconds: float) -> tuple[float, float]:
    """Watts, and calls a second. The load outlasts the measurement, however slow the counter is."""
    stop = threading.Event()

    def load() -> float:
        calls, start = 0, time.perf_counter()
        while not stop.is_set() or not calls:
            call()
            calls += 1
        return calls / (time.perf_counter() - start)

    with ThreadPoolExecutor(1) as pool:
        rate = pool.submit(load)
        try:
            watts = _watts(seconds)
        finally:
            stop.set()
        return watts, rate.result()


def measure(
    shape: tuple[int, int, int], dtype: DType, thread_counts: list[int], seconds: float
) -> dict[str, Any]:
    idle_watts = _watts(seconds)
    m, n, k = shape
    a, b = random_array((m, k), dtype), random_array((k, n), dtype)
    out, rows = pysme.matmul(a, b), []
    runs = [(name, threads) for name in pysme.info()["backends"] for threads in thread_counts]
    for backend, threads in progress(runs, "Measuring energy"):
        with configured(PYSME_BACKEND=backend):
            watts, rate = _under_load(partial(pysme.matmul, a, b, out, threads=threads), seconds)
        gflops = rate * operations(a, out) / 1e9
        found = {"gflops": gflops, "watts": watts, "gflops_per_watt": gflops / watts}
        rows.append({"backend": backend, "threads": threads, **found})
    return {"shape": shape, "dtype": dtype.name, "idle_watts": idle_watts, "rows": rows}


def print_table(found: dict[str, Any]) -> None:
    print("\nEnergy of the whole CPU, {} x {} x {} in".format(*found["shape"]), found["dtype"])
    numbers = ("gflops", "watts", "gflops_per_watt")
    rows = [
        [x["backend"], x["threads"], *(f"{x[name]:.1f}" for name in numbers)] for x in found["rows"]
    ]
    show(["backend", "threads", "GFLOPS", "watts", "GFLOPS per watt"], rows)
    print(f"Idle: {found['idle_watts']:.1f} W, which the figures above include.")
