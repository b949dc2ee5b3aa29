"""The tables of the performance page. Each report yields its header, and then its rows."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import TypeAlias

import numpy as np

from bench.profiler import calibration, chips, engines, model, slabs
from bench.profiler.profiler import Profile, Profiler
from bench.profiler.run import Run, Shape
from pysme._bench import suite
from pysme._cli import model_check

Rows: TypeAlias = Iterator[list[str]]
REAL = ("float32", "float64")
CUBE = (512, 512, 512)

#: Published GFLOPS of Accelerate on one thread. The small products are from MTGEMM-A's times on an
#: M4 Pro, the largest from the ladder's article, and the rest from tenferro-benchmark on an M4.
ACCELERATE = {
    **{
        Run("pysme", "float32", (n, n, n)): 2 * n**3 / ns
        for n, ns in {16: 174, 24: 247, 32: 215, 48: 385}.items()
    },
    Run("pysme", "float32", (3000, 3000, 4000)): 1284 * 2**30 / 1e9,
    Run("pysme", "float64", (3000, 3000, 4000)): 365.6 * 2**30 / 1e9,
    Run("pysme", "float64", (4096,) * 3): 359.8 * 2**30 / 1e9,
    Run("pysme", "float64", (1024,) * 3, chip="m4"): 436,
    Run("pysme", "float64", (1536,) * 3, routine="cholesky", chip="m4"): 250,
    Run("pysme", "float64", (1024,) * 3, routine="lu_factor", chip="m4"): 153,
}

#: Overheads counted earlier under QEMU, of MpGEMM and of OpenBLAS 0.3.34.
COUNTED: dict[tuple[str, Shape], tuple[float | None, float]] = {
    ("float32", CUBE): (0.383, 1.094),
    ("float64", CUBE): (0.348, 1.016),
    ("float32", (64, 2112, 1024)): (0.398, 1.031),
    ("float32", (80, 80, 512)): (0.634, 1.309),
    ("complex64", (256, 256, 256)): (None, 1.188),
}

TYPES = [
    *(Run("pysme", dtype, CUBE) for dtype in ("complex64", "complex128", "float16")),
    Run("pysme", "bfloat16", CUBE, result="float32"),
    Run("pysme", "int8", CUBE, result="int32"),
    Run("pysme", "float16", CUBE, accumulate="float16"),
]


def label(run: Run) -> str:
    notes = [run.dtype, " x ".join(map(str, run.shape))]
    notes += [f"{run.batch} items"] * (run.batch > 1) + [run.routine] * (run.routine != "matmul")
    notes += [f"{name} transposed" for name in run.transposed]
    notes += [f"{run.storage} weights"] * bool(run.storage) + ["reproducible"] * run.reproducible
    return ", ".join(notes + ["16-bit sums"] * bool(run.accumulate))


def _counted(profile: Profile) -> list[str]:
    if not profile.totals["outer products"]:
        return ["-", "-", "0"]
    return [
        f"{profile.overhead:.3f}",
        f"{profile.use:.0%}",
        f"{profile.totals['mode entries']:.0f}",
    ]


def counts(profiler: Profiler) -> Rows:
    """Counted under emulation: overhead, tile use and mode entries."""
    yield ["case", "pysme", "use", "entries", "OpenBLAS", "use", "entries", "MpGEMM"]
    for (dtype, shape), (mpgemm, _) in COUNTED.items():
        ours, theirs = (profiler.profile(Run(x, dtype, shape)) for x in ("pysme", "openblas"))
        yield [label(ours.run), *_counted(ours), *_counted(theirs), str(mpgemm or "")]
    transposed = [Run("pysme", "float32", CUBE, transposed=x) for x in ("a", "b", "ab")]
    chained = [Run("pysme", dtype, CUBE, reproducible=True) for dtype in REAL]
    for run in transposed + TYPES + chained:
        yield [label(run), *_counted(profiler.profile(run)), "", "", "", ""]


def _published(profiler: Profiler) -> dict[calibration.Published, Profile]:
    return {x: profiler.profile(x.run) for x in calibration.published()}


def error(profiler: Profiler) -> Rows:
    """The model against the published speeds of each kernel, when fitted to the others alone."""
    yield ["held out", "runs", "median error", "nine in ten under", "worst", "median bias"]
    profiles = _published(profiler)
    errors = calibration.held_out_errors(profiles)
    errors["all of these"] = [x for own in errors.values() for x in own]
    errors["none"] = [x.error(found, model.FITTED) for x, found in profiles.items()]
    for name, own in errors.items():
        sizes = np.quantile(np.abs(own), [0.5, 0.9, 1])
        yield [name, str(len(own)), *(f"{x:.0%}" for x in sizes), f"{np.median(own):+.0%}"]


def fit(profiler: Profiler) -> Rows:
    """The costs that fit the published speeds best, for model.py."""
    yield ["cost", "fitted now", "in use"]
    for name, value in asdict(calibration.fit(_published(profiler))).items():
        yield [name, str(value), str(getattr(model.FITTED, name))]


def peers(profiler: Profiler) -> Rows:
    """pysme's modelled GFLOPS on one unit, beside those published for OpenBLAS and rung V06."""
    yield ["case", "pysme, modelled", "peer", "published"]
    for x in calibration.published():
        if x.run.target == "V06" or (x.run.target == "openblas" and len(set(x.run.shape)) == 1):
            ours = profiler.profile(replace(x.run, target="pysme"))
            yield [label(x.run), f"{ours.gflops():.0f}", x.run.target, f"{x.gflops:.0f}"]


def accelerate(profiler: Profiler) -> Rows:
    """pysme's modelled GFLOPS, beside Accelerate's published ones on one thread."""
    yield ["case", "Accelerate, published", "one thread", "an M4's four fast cores"]
    for run, published in ACCELERATE.items():
        ours = [run, *[replace(run, threads=4)] * (run.chip == "m4")]
        yield [
            label(run),
            *(f"{x:.0f}" for x in (published, *(profiler.profile(x).gflops() for x in ours))),
        ]


def _speeds(shapes: list[Shape]) -> Callable[[Profiler], Rows]:
    def report(profiler: Profiler) -> Rows:
        """Modelled GFLOPS on one M4 unit."""
        yield ["m x n x k", *REAL]
        table = []
        for shape in shapes:
            table.append([profiler.profile(Run("pysme", x, shape)).gflops() for x in REAL])
            yield [" x ".join(map(str, shape)), *(f"{speed:.0f}" for speed in table[-1])]
        yield [
            "geometric mean",
            *(f"{statistics.geometric_mean(x):.0f}" for x in zip(*table, strict=True)),
        ]

    return report


def _bound(shape: Shape) -> float:
    """The float32 GFLOPS that memory and outer products on partly padded tiles allow."""
    m, n, k = shape
    size = 4 * (m * k + k * n + m * n)
    memory_ns = size / (model.MEMORY if size > slabs.L2_BYTES else model.LOAD_FOUR)
    tiles_ns = math.ceil(m / 16) * math.ceil(n / 16) * k / model.UNIT_GHZ if min(m, n) > 1 else 0
    return 2 * m * n * k / max(memory_ns, tiles_ns)


def thin(profiler: Profiler) -> Rows:
    """Modelled float32 GFLOPS on one thread, on the engine that pysme chooses and on the unit."""
    yield ["m x n x k", "engine", "GFLOPS", "on the unit", "bound", "the unit's share of it"]
    for shape in [*suite.THIN, (32, 32, 4096), (4, 4, 4096), (4096, 1, 16)]:
        run = Run("pysme", "float32", shape)
        engine, on_unit = (
            profiler.plan(run).backend,
            profiler.profile(replace(run, target="unit")).gflops(),
        )
        speeds = (
            on_unit if engine == "sme2" else profiler.profile(run).gflops(),
            on_unit,
            _bound(shape),
        )
        yield [
            " x ".join(map(str, shape)),
            engine,
            *(f"{x:.0f}" for x in speeds),
            f"{on_unit / _bound(shape):.0%}",
        ]


def choice(profiler: Profiler) -> Rows:
    """Modelled speed over that of the better engine, on one thread and on all."""
    yield ["chip", "case", "one thread", "all"]
    summaries: dict[str, Callable[[list[float]], float]] = {
        "geometric mean": statistics.geometric_mean,
        "worst": min,
        "share under 0.8": lambda column: sum(x < 0.8 for x in column) / len(column),
    }
    for chip in chips.CHIPS:
        ratios = []
        for run in engines.NAMED + engines.drawn(150, seed=2):
            ratios.append(engines.of_the_better(profiler, replace(run, chip=chip)))
            if run in engines.NAMED:
                yield [chip, label(run), *(f"{x:.2f}" for x in ratios[-1])]
        for name, summary in summaries.items():
            columns = (f"{summary(list(x)):.2f}" for x in zip(*ratios, strict=True))
            yield [chip, f"{len(ratios)} products: {name}", *columns]


#: Where ten threads may land on an M4 Pro: a digit for each, and 2 for the efficiency cluster.
PLACEMENTS = {"spread": "0101010101", "one cluster first": "0000011111", "four slow": "0122220101"}


def helping(profiler: Profiler) -> Rows:
    """Modelled speed of an M4 Pro's units and cores together, over that of its units alone."""
    yield ["case", "threads", "GFLOPS, units alone", "together", "ratio"]
    for run in (
        Run("pysme", "float32", (3000, 3000, 1024)),
        Run("pysme", "float64", (2048, 2048, 1024)),
        *(Run("pysme", dtype, (1024,) * 3) for dtype in REAL),
        Run("pysme", "int8", (2048, 2048, 1024), result="int32"),
    ):
        for name, placement in PLACEMENTS.items():
            alone, together = (
                profiler.profile(replace(run, threads=x, placement=placement)).gflops()
                for x in (2, 10)
            )
            yield [label(run), name, f"{alone:.0f}", f"{together:.0f}", f"{together / alone:.2f}"]


def narrow(profiler: Profiler) -> Rows:
    """Weights of 1024 x 1024: overhead (counted), and GFLOPS on a unit or a core (modelled)."""
    yield ["storage", "rows", "engine", "overhead", "on the unit", "on a core"]
    kinds = [(x, None) for x in (None, "float16", "int8", "int4")]
    kinds_rounded = [("int8", "int8"), ("int4", "int8")]
    for (storage, rounded), m in itertools.product([*kinds, *kinds_rounded], (1, 8, 64, 512)):
        run = Run("unit", "float32", (m, 1024, 1024), storage=storage, activations=rounded)
        engine, unit = profiler.plan(replace(run, target="pysme")).backend, profiler.profile(run)
        core = profiler.profile(replace(run, target="neon", shape=(min(m, 64), 256, 1024)))
        speeds = (f"{x.gflops():.0f}" for x in (unit, core))
        name = (storage or "plain float32") + ", rounded x" * bool(rounded)
        yield [name, str(m), engine, _counted(unit)[0], *speeds]


def predictions(profiler: Profiler) -> Rows:
    """The modelled times of the probes of `pysme check`, for pysme/_cli/predictions.csv."""
    yield ["subject", "engine", "dtype", "m", "n", "k", "modelled ns", "in the file"]
    for x in model_check.probes():
        now = profiler.profile(Run(x.engine, x.dtype, x.shape)).nanoseconds()
        yield [
            x.subject,
            x.engine,
            x.dtype,
            *map(str, x.shape),
            f"{now:.0f}",
            f"{x.modelled_ns:.0f}",
        ]


def level3(profiler: Profiler) -> Rows:
    """Outer products counted at n = 512, and speed modelled at n = 1024, as shares of GEMM's."""
    yield ["routine", "outer products", "modelled GFLOPS", "of GEMM's"]
    for dtype in REAL:
        runs = {
            routine: [
                profiler.profile(Run("pysme", dtype, (n, n, n), routine=routine))
                for n in (512, 1024)
            ]
            for routine in ("matmul", "syrk", "trmm", "trsm")
        }
        for routine, (small, large) in runs.items():
            issued = small.totals["outer products"] / runs["matmul"][0].totals["outer products"]
            speed = large.gflops() / runs["matmul"][1].gflops()
            yield [
                f"{dtype} {routine}",
                f"{issued:.0%}",
                f"{large.gflops():.0f}",
                f"{speed:.0%}",
            ]


def factorisations(profiler: Profiler) -> Rows:
    """In place at n = 2048 on an M4: modelled GFLOPS, and their share of one thread's GEMM."""
    yield ["routine", "one thread", "of GEMM's", "four threads", "of GEMM's"]
    for dtype, routine, order in itertools.product(REAL, ("cholesky", "lu_factor"), ("", "a")):
        gemm = Run("pysme", dtype, (2048,) * 3, chip="m4")
        row = [f"{dtype} {routine}, {'column' if order else 'row'}-major"]
        for count in (1, 4):
            found = profiler.profile(
                replace(gemm, routine=routine, transposed=order, threads=count)
            )
            row += [
                f"{found.gflops():.0f}",
                f"{found.gflops() / profiler.profile(gemm).gflops():.0%}",
            ]
        yield row


def spectra(profiler: Profiler) -> Rows:
    """Modelled float64 decompositions on an M4, in ms, beside Accelerate's published ones."""
    yield ["case", "one thread", "on the unit", "four threads", "on the unit", "Accelerate"]
    for routine, (m, k), published in [
        ("eigvalsh", (512, 512), "12.3"),
        ("eigh", (512, 512), ""),
        ("svd", (768, 384), "19.4"),
        ("svd", (512, 512), ""),
        ("eigvalsh", (2048, 2048), ""),
        ("eigh", (2048, 2048), ""),
    ]:
        run = Run("pysme", "float64", (m, 1, k), routine=routine, chip="m4")
        row = [f"{routine} of {m} x {k}"]
        for count in (1, 4):
            # One thread's trace is not cut into tasks, and for a large matrix outgrows any memory.
            found = profiler.profile(replace(run, threads=count)) if count > 1 or m < 1000 else None
            row += (
                [f"{found.nanoseconds() / 1e6:.1f}", f"{found.unit_share():.0%}"]
                if found
                else ["", ""]
            )
        yield [*row, published]


def search(profiler: Profiler) -> Rows:
    """Ten neighbours in 128 columns, beside the bare product: counted, and then modelled."""
    yield ["routine", "overhead", "core instructions a pair", "GFLOPS", "on the unit"]
    m, n, _ = shape = (512, 25_000, 128)
    for routine in ("matmul", "nearest"):
        found = profiler.profile(Run("pysme", "float32", shape, transposed="b", routine=routine))
        counts = f"{found.overhead:.3f}", f"{found.totals['core instructions'] / (m * n):.2f}"
        yield [routine, *counts, f"{found.gflops():.0f}", f"{found.unit_share():.0%}"]


#: Shapes that reach each way of sharing the work: a team, pieces of k, items and a leaf.
SHARED = [
    *(
        Run("pysme", "float32", x)
        for x in [
            (256,) * 3,
            CUBE,
            (1024,) * 3,
            (64, 2112, 2048),
            (4096, 256, 512),
            (4096, 32, 1024),
            (80, 80, 25600),
            (200, 200, 12800),
        ]
    ),
    Run("pysme", "float64", CUBE),
    Run("pysme", "float32", (64, 64, 64), batch=200),
    Run("pysme", "float32", CUBE, routine="trsm"),
]


def threads(profiler: Profiler) -> Rows:
    """Two threads over one: bytes stored (counted), and speed on one unit and on two (modelled)."""
    yield ["case", "bytes stored", "speed, both on one unit", "speed, one on each"]
    for run in SHARED:
        alone, together, apart = (
            profiler.profile(replace(run, target="unit", threads=count, placement=x))
            for count, x in ((1, ""), (2, "00"), (2, "01"))
        )
        shares = [
            together.totals["bytes stored"] / alone.totals["bytes stored"],
            *(alone.nanoseconds() / x.nanoseconds() for x in (together, apart)),
        ]
        yield [label(run), *(f"{x:.3f}" for x in shares)]


REPORTS: dict[str, Callable[[Profiler], Rows]] = {
    "counts": counts,
    "error": error,
    "fit": fit,
    "accelerate": accelerate,
    "peers": peers,
    "square": _speeds([(n, n, n) for n in suite.SQUARES]),
    "model": _speeds(suite.MODEL),
    "thin": thin,
    "small": _speeds([(n, n, n) for n in suite.SMALL]),
    "level3": level3,
    "factorisations": factorisations,
    "spectra": spectra,
    "search": search,
    "threads": threads,
    "engines": choice,
    "helping": helping,
    "narrow": narrow,
    "predictions": predictions,
}
