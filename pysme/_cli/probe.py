"""The checks and timings of ``pysme check``, on whichever backend this process has.

Each step is announced before it runs, so that the parent can name the one that crashed.
"""

import itertools
import json
import signal
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import pysme
from pysme import blas
from pysme._bench import cblas, suite, timing
from pysme._bench.cases import Array, Case, DType, random_array
from pysme._cli import digests, model_check
from pysme._core import TYPE_NAMES
from pysme._loops import dtype_named

SHAPES = [(3, 4, 5), (45, 33, 33), (17, 130, 67), (1, 300, 70), (300, 1, 70), (80, 80, 129)]
LARGE_SHAPES = [(700, 600, 1900), (20, 20, 9000), (16, 2100, 1024)]
SIGNALS, SIGNAL_SECONDS = 200, 0.0005
#: A few cases of each group of the benchmark suite, by their labels.
TIMED = {
    "square": ("256 x 256 x 256", "1024 x 1024 x 1024"),
    "model": ("64 x 2112 x 7168", "4096 x 256 x 4096"),
    "thin": ("1 x 4096 x 4096", "16 x 4096 x 4096", "4096 x 16 x 4096", "16 x 16 x 4096"),
    "small": ("16 x 16 x 16", "64 x 64 x 64"),
    "stack": ("10000 pairs of 4", "10000 pairs of 32"),
    "layout": ("b transposed", "a @ a.T"),
}


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def whole_numbers(shape: tuple[int, ...], dtype: DType) -> Array:
    if dtype.kind == "b":
        return random_array(shape, dtype)
    parts = np.random.default_rng(shape).integers(-3, 4, (2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def exact(a: Array, b: Array) -> Array:
    wide = (
        np.complex128 if a.dtype.kind == "c" else np.int64 if a.dtype.kind in "iu" else np.float64
    )
    return np.asarray(np.matmul(a.astype(wide), b.astype(wide)))


def products(dtype: DType, shapes: list[tuple[int, int, int]]) -> str:
    kernels = set()
    for (m, n, k), orders in itertools.product(shapes, ("CC", "CF", "FC", "FF")):
        a, b = whole_numbers((m, k), dtype), whole_numbers((k, n), dtype)
        a, b = (
            np.asfortranarray(x) if o == "F" else x for x, o in zip((a, b), orders, strict=True)
        )
        expected = exact(a, b)
        packed = b if dtype.kind == "b" else pysme.pack(b)
        for left, right in ((a, b), (a, packed), (np.stack([a, a]), np.stack([b, b]))):
            got = pysme.matmul(left, right)
            require(
                (got == expected.astype(got.dtype)).all(),
                f"wrong at {m} x {n} x {k}, {orders}",
            )
        kernels.add(str(pysme.explain(a, b).kernel))
    return ", ".join(sorted(kernels))


def half_sums() -> str:
    a = np.sign(whole_numbers((70, 90), np.dtype(np.float16)))
    require((pysme.matmul(a, a.T, accumulate=np.float16) == exact(a, a.T)).all(), "wrong")
    return str(pysme.explain(a, a.T, accumulate=np.float16).kernel)


def level3(n: int) -> str:
    for name, lower in itertools.product(TYPE_NAMES[:4], (0, 1)):
        a, b = (whole_numbers((n, n + i), np.dtype(name)) for i in (0, 7))
        part = np.tril if lower else np.triu
        strict = part(a, -1 if lower else 1)
        product = blas.trmm(1, a, b, lower=lower, diag=1)
        require((product == exact(strict, b) + b).all(), f"trmm is wrong in {name}")
        require(
            (blas.trsm(1, a, product, lower=lower, diag=1) == b).all(), f"trsm is wrong in {name}"
        )
        require(
            (blas.herk(2, b, lower=lower) == part(2 * exact(b, b.conj().T))).all(),
            f"herk is wrong in {name}",
        )
        require(
            (blas.symm(1, a, b, lower=lower) == exact(part(a) + strict.T, b)).all(),
            f"symm is wrong in {name}",
        )
    return ""


def same_bits(n: int) -> str:
    a, b = random_array((n, n + 1), np.dtype("f")), random_array((n + 1, n), np.dtype("f"))
    results = {pysme.matmul(a, b, threads=threads).tobytes() for threads in (1, 2, 3, 64)}
    require(len(results) == 1, "the bits depend on the thread count")
    return f"up to {pysme.explain(a, b, threads=64).threads} threads"


def no_false_warnings() -> str:
    with np.errstate(all="raise"), pysme.patch_numpy():
        require((np.eye(100, dtype="f") @ np.eye(100, dtype="f") == np.eye(100)).all(), "wrong")
    return ""


def cross_check(n: int) -> str:
    if (peer := cblas.platform_blas()) is None:
        return "skipped: NumPy has no OpenBLAS here"
    for name in TYPE_NAMES[:4]:
        a, b = (
            random_array((n, n + 3), np.dtype(name)),
            random_array((n + 3, n + 1), np.dtype(name)),
        )
        ours = pysme.matmul(a, b)
        theirs = np.empty_like(ours)
        peer.bind(a, b, theirs)()
        require(
            np.abs(ours - theirs).max() <= n * np.finfo(name).eps,
            f"{name} differs from {peer.name}",
        )
    return peer.name


def speed(case: Case, seconds: float) -> str:
    contest = case.prepare()
    arrays = [contest.names[x] for x in ("a", "b", "out")]
    # Only MKL has a routine for stacks.
    if arrays[0].ndim == 2 and (system := cblas.platform_blas()) and system.routines(*arrays):
        contest.names["system"] = system.bind(*arrays)
        contest.statements[system.name] = "(system(), out)[1]"
    found = timing.measure(case, contest, 1, seconds)
    return "GFLOPS: " + "; ".join(f"{name} {found.gflops(name):.1f}" for name in found.seconds)


def same_bits_as_everywhere() -> str:
    found = digests.computed()
    wrong = [name for name, x in found.items() if x != digests.EXPECTED[name]]
    require(not wrong, f"other bits in {', '.join(wrong)}")
    return f"{len(found)} digests"


def under_signals(n: int) -> str:
    """On macOS, a handler that ran in the middle of an SME kernel would corrupt its registers."""
    a, b = random_array((n, n), np.dtype("f")), random_array((1, n, n), np.dtype("f"))[0]
    calls: list[Callable[[], Array]] = [
        lambda: pysme.matmul(a, b),
        lambda: pysme.matmul(a, b, threads=1),
        lambda: pysme.matmul(a[0], b),
        lambda: a[:40] @ pysme.pack(b),
        lambda: blas.trmm(1, a, b),
    ]
    quiet = [call().tobytes() for call in calls]
    handled: list[None] = []
    before = signal.signal(signal.SIGALRM, lambda *_: handled.append(None))
    signal.setitimer(signal.ITIMER_REAL, SIGNAL_SECONDS, SIGNAL_SECONDS)
    try:
        while len(handled) < SIGNALS:
            require([call().tobytes() for call in calls] == quiet, "a signal changed a result")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    return f"{len(handled)} handled"


def steps(quick: bool) -> Iterator[tuple[str, Callable[[], str]]]:
    # The slower backends get less work, and are timed only to show that they are slower.
    is_fastest = pysme.info()["backend"] == pysme.info()["backends"][0]
    names = [x for x in TYPE_NAMES if x != "bfloat16" or find_spec("ml_dtypes")]
    for name in names:
        is_large = not quick and (
            name.startswith(("float", "bfloat", "complex")) if is_fastest else name == "float32"
        )
        yield (
            f"{name} is exact",
            partial(products, dtype_named(name), SHAPES + LARGE_SHAPES * is_large),
        )
    yield "16-bit sums are exact", half_sums
    yield "level 3 is exact", partial(level3, 70 if quick else 300)
    yield "same bits on any threads", partial(same_bits, 200 if quick else 1100)
    yield "same bits under signals", partial(under_signals, 100 if quick else 700)
    yield "reproducible mode has the known bits", same_bits_as_everywhere
    yield "no false warnings", no_false_warnings
    yield "agrees with the system BLAS", partial(cross_check, 70 if quick else 500)
    cube = (64, 64, 64) if quick else (1024, 1024, 1024) if is_fastest else (512, 512, 512)
    names = ["float32"] * quick + ["float64", "complex64", "float16", "int8"]
    timed = [suite.product("types", dtype_named(name), cube) for name in names]
    if not quick and is_fastest:
        for group, labels in TIMED.items():
            timed += [x for x in suite.GROUPS[group][0](np.dtype("f")) if x.label in labels]
    for case in timed:
        label = f"{case.group}: {case.dtype} {case.label}, one thread"
        yield label, partial(speed, case, 0.01 if quick else 0.1)
    if pysme.info()["backend"] == "sme2":
        yield from model_check.steps(quick)


def main() -> None:
    for name, step in steps("--quick" in sys.argv):
        print(json.dumps({"check": name}), flush=True)
        print(f"  {name}", file=sys.stderr, flush=True)
        try:
            outcome = {"ok": True, "detail": step()}
        except (AssertionError, ArithmeticError, RuntimeError, ValueError) as error:
            outcome = {"ok": False, "detail": str(error)}
        print(json.dumps({"check": name, **outcome}), flush=True)


if __name__ == "__main__":
    main()
