"""Under QEMU, performs each run that arrives on standard input, between the plugin's markers."""

import ctypes
import itertools
import json
import sys
import warnings
from collections.abc import Callable
from ctypes import c_bool, c_size_t, c_uint8, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy_openblas32
from numpy.typing import NDArray

import pysme
from bench.profiler import chips, stand_ins
from bench.profiler.run import Plan, Run
from pysme._bench.cblas import Cblas
from pysme._cli.settings import configured, held_to
from pysme._loops import dtype_named

WATCH, CLEAR_CACHE, START, STOP = range(4)
COLUMN_MAJOR = 102
LIBC = ctypes.CDLL(None)
RUNGS, LIBRARY = (
    ctypes.CDLL(str(Path(__file__).parents[2] / f"build/arm64/lib/lib{name}.so"))
    for name in ("rungs", "pysme")
)
STEP = ctypes.CFUNCTYPE(c_bool, c_void_p, c_size_t, c_size_t, c_uint8)
STAND_IN = ctypes.CFUNCTYPE(None, STEP, c_void_p, c_size_t, c_size_t, c_bool)
OPENBLAS_PATH = next(Path(scipy_openblas32.get_lib_dir()).glob("libscipy_openblas*.so"))
OPENBLAS = Cblas("OpenBLAS", ctypes.CDLL(str(OPENBLAS_PATH)), "scipy_cblas_{}")


def tell_plugin(*arguments: int) -> None:
    LIBC.syscall(*map(ctypes.c_long, (57, -77, *arguments)))


def watch_libraries() -> dict[Path, int]:
    """Returns where each begins."""
    bases: dict[Path, int] = {}
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, *_, name = line.split()
        if Path(name).name in ("libpysme.so", "librungs.so", OPENBLAS_PATH.name):
            start, end = (int(x, 16) for x in span.split("-"))
            bases.setdefault(Path(name), start)
            if "x" in permissions:
                tell_plugin(WATCH, start, end)
    return bases


def zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Aligned to a cache line. Counts do not depend on values, and zeros emulate fastest."""
    memory = np.zeros(np.prod(shape) * dtype.itemsize + 128, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 128)


def bind_rung(name: str, a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]) -> Callable[[], object]:
    (m, k), n = a.shape, b.shape[1]
    scratch = zeros((m + 256, k + 1), a.dtype)
    strides = [x.strides[0] // x.itemsize for x in (a, b, c)]
    fields = [m, n, k, *(x.ctypes.data for x in (a, b, c)), *strides, scratch.ctypes.data]
    rung, product = RUNGS[f"{name}_f{8 * a.itemsize}"], (ctypes.c_int64 * 10)(*fields)
    # The arrays must outlive their addresses.
    return lambda: (rung(product), a, b, c, scratch)


def bind_openblas(
    a: NDArray[Any], b: NDArray[Any], c: NDArray[Any], packs: bool
) -> Callable[[], object]:
    """Only a row-major call may skip packing. A column-major one computes the same as B' A'."""
    call = OPENBLAS.bind(a, b, c)
    assert isinstance(call, partial)
    _, a_order, b_order, m, n, k, alpha, *operands = call.args
    swapped = (b_order, a_order, n, m, k, alpha, *operands[2:4], *operands[:2], *operands[4:])
    return partial(call.func, COLUMN_MAJOR, *swapped) if packs else call


def bind(run: Run) -> tuple[Callable[[], object], Plan]:
    """The call to trace, and pysme's plan for the whole product."""
    dtype = dtype_named(run.dtype)
    stack = (run.batch,) if run.batch > 1 else ()

    def operand(rows: int, columns: int, transposed: bool) -> NDArray[Any]:
        if transposed:
            return zeros((*stack, columns, rows), dtype).swapaxes(-1, -2)
        return zeros((*stack, rows, columns), dtype)

    (m, n, k), (slab_m, slab_n, slab_k) = run.shape, run.slab or run.shape
    a, b = operand(m, k, "a" in run.transposed), operand(k, n, "b" in run.transposed)
    c = zeros((*stack, m, n), dtype_named(run.result or run.dtype))
    options: dict[str, Any] = {"threads": run.threads}
    if run.result or run.accumulate:
        options |= {"dtype": c.dtype, "accumulate": run.accumulate}
    if run.storage:
        group_size = 32 if run.storage.startswith("int") else None
        names: Any = {"storage": run.storage, "activations": run.activations}
        packed = pysme.pack(b, group_size=group_size, **names)
        found = pysme.explain(a, packed, c, **options)
        call = partial(pysme.matmul, a, packed, c, **options)
        return call, Plan(found.blocks, found.threads, found.backend)
    found = pysme.explain(a, b, c, **options)
    plan = Plan(found.blocks, found.threads, found.backend)
    a, b, c = a[..., :slab_m, :slab_k], b[..., :slab_k, :slab_n], c[..., :slab_m, :slab_n]

    if run.target == "openblas":
        return bind_openblas(a, b, c, run.packs), plan
    if not run.is_ours:
        return bind_rung(run.target, a, b, c), plan
    if run.routine in ("cholesky", "lu_factor"):
        # Values decide which rows are swapped, and whether Cholesky gets to its end.
        a[...] = np.random.default_rng(0).random(a.shape, np.float32) - 0.5
        a[np.diag_indices(n)] += n * n * (run.routine == "cholesky")
        routine = getattr(pysme.linalg, run.routine.replace("cholesky", "cho_factor"))
        return partial(routine, a, overwrite_a=True, check_finite=False, threads=run.threads), plan
    if run.routine in ("eigh", "eigvalsh", "svd"):
        a[...] = np.random.default_rng(0).random(a.shape, np.float32) - 0.5
        return partial(getattr(pysme.linalg, run.routine), a, threads=run.threads), plan
    if run.routine == "nearest":
        queries, points = np.split(np.random.default_rng(0).random((m + n, k), np.float32), [m])
        return partial(pysme.nearest, queries, points, 10, threads=run.threads), plan
    if run.routine == "syrk":
        return partial(pysme.blas.syrk, 1, a, c=c, overwrite_c=1, threads=run.threads), plan
    if run.routine != "matmul":
        return partial(
            getattr(pysme.blas, run.routine), 1, a, b, overwrite_b=1, threads=run.threads
        ), plan
    if slab_k < k and not run.reproducible:
        # Most chunks of a long k add to C.
        return partial(pysme.blas.gemm, 1, a, b, 1, c, overwrite_c=1, threads=1), plan
    return partial(pysme.matmul, a, b, c, **options), plan


def answer(message: object) -> None:
    print(json.dumps(message), flush=True)


def follow_the_host(home: int, step: Any, job: int, *demand: int) -> None:
    """Runs a shared job's tasks as the host's timeline asks for them."""
    tell_plugin(STOP)
    answer({"job": demand})
    while turn := json.loads(input()):
        task, worker, place, cluster = turn
        tell_plugin(START, cluster)
        goes_on = step(job, task, worker, place)
        tell_plugin(STOP)
        answer(goes_on)
    tell_plugin(START, home)


def warm_up(places: str, step: Any, job: int, workers: int, tasks: int, offers_units: bool) -> None:
    """Runs a shared job's tasks in turn, which leaves about the right data in each cluster."""
    present = min(workers, len(set(places))) if offers_units else workers
    for task, worker in zip(range(tasks), itertools.cycle(range(present))):
        tell_plugin(START, int(places[worker]))
        if not step(job, task, worker, 2):
            break
    tell_plugin(START, int(places[0]))


def perform(run: Run) -> Plan:
    pysme.set_reproducible(run.reproducible)
    call, plan = bind(run)
    calls = [bind(run)[0] if run.is_cold else call for _ in range(run.passes)]
    places = run.placement or chips.spread(run.chip)
    tell_plugin(CLEAR_CACHE)
    for later, call in zip(reversed(range(run.passes)), calls, strict=True):
        how = partial(warm_up, places) if later else partial(follow_the_host, int(places[0]))
        LIBRARY._pysme_stand_in_for_threads(stand_in := STAND_IN(how))
        tell_plugin(START, int(places[0]))
        call()
        tell_plugin(STOP)
        del stand_in
    return plan


def main() -> None:
    # Without its outer products, a factorisation meets nonsense.
    warnings.simplefilter("ignore")
    bases, has_stand_ins = watch_libraries(), False
    while line := sys.stdin.readline():
        run = Run(**json.loads(line))
        if has_stand_ins == (run.routine == "nearest"):
            has_stand_ins = not has_stand_ins
            for library, base in bases.items():
                stand_ins.install(library, base, has_stand_ins)
        with configured(_PYSME_SYSCTL=chips.sysctl(run.chip)), held_to(run.target):
            plan = perform(run)
        answer({"plan": plan})


if __name__ == "__main__":
    main()
