"""The tables of the performance page. Each report yields its header, and then its rows."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import TypeAlias

from bench.profiler import calibration, engines, model, slabs
from bench.profiler.calibration import LADDER
from bench.profiler.profiler import CORES, UNITS, Profile, Profiler
from bench.profiler.run import Run, Shape
from pysme._bench import suite
from pysme._cli import model_check

Rows: TypeAlias = Iterator[list[str]]
REAL = ("float32", "float64")
CUBE = (512, 512, 512)

#: Published: how many times slower each is in f64 at n = 4096 than at 4095 or 4097.
FALL = {"V03": 2.4, "V04": 2.4, "V05": 2.4, "V06": 1.2}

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


def error(profiler: Profiler) -> Rows:
    """The model against published speeds: those that it was fitted to, and those held out."""
    yield ["half", "runs", "median error", "under 25%", "nine in ten under", "worst"]
    for name, is_held_out in (("fitted", False), ("held out", True)):
        half = [x for x in calibration.published() if x.is_held_out == is_held_out]
        errors = [abs(x.error(profiler.profile(x.run), model.FITTED)) for x in half]
        ninth, near = (
            statistics.quantiles(errors, n=10, method="inclusive")[-1],
            sum(x < 0.25 for x in errors) / len(half),
        )
        yield [
            name,
            str(len(half)),
            *(f"{x:.1%}" for x in (statistics.median(errors), near, ninth, max(errors))),
        ]


def fit(profiler: Profiler) -> Rows:
    """The costs that fit one half of the published speeds best, for model.py."""
    yield ["cost", "fitted now", "in use"]
    half = {x: profiler.profile(x.run) for x in calibration.published() if not x.is_held_out}
    for name, value in asdict(calibration.fit(half)).items():
        yield [name, str(value), str(getattr(model.FITTED, name))]


def ladder(profiler: Profiler) -> Rows:
    """The model against the ladder's published speeds, and their fall in f64 at n = 4096."""
    yield ["rung", "published GFLOPS", "modelled", "error", "published fall", "modelled fall"]
    for rung, published in LADDER.items():
        speed = published * 2**30 / 1e9
        modelled = profiler.profile(Run(rung, "float32", (3000, 3000, 4000))).gflops()
        row = [rung, f"{speed:.0f}", f"{modelled:.0f}", f"{modelled / speed - 1:+.0%}", "", ""]
        if rung in FALL:
            below, at, above = (
                profiler.profile(Run(rung, "float64", (4096, n, 4096))).gflops()
                for n in (4095, 4096, 4097)
            )
            row[4:] = [f"{FALL[rung]}x", f"{(below + above) / 2 / at:.1f}x"]
        yield row


def _speeds(shapes: list[Shape], targets: tuple[str, ...]) -> Callable[[Profiler], Rows]:
    def report(profiler: Profiler) -> Rows:
        """Modelled GFLOPS on one M4 unit."""
        columns = [(dtype, target) for dtype in REAL for target in targets]
        yield ["m x n x k", *(f"{target} f{dtype[-2:]}" for dtype, target in columns)]
        table = []
        for shape in shapes:
            table.append([profiler.profile(Run(t, d, shape)).gflops() for d, t in columns])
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
    """Modelled speed of the engine that pysme chooses, over NEON's: on one thread, and on all."""
    yield ["case", "engine", "one thread", "all"]
    ratios = []
    for run in engines.NAMED + engines.drawn(300, seed=2):
        ratios.append(engines.over_neon(profiler, run))
        if run in engines.NAMED:
            yield [label(run), profiler.plan(run).backend, *(f"{x:.2f}" for x in ratios[-1])]
    summaries: dict[str, Callable[[list[float]], float]] = {
        "geometric mean": statistics.geometric_mean,
        "worst": min,
        "share under 0.97": lambda column: sum(x < 0.97 for x in column) / len(column),
    }
    for name, summary in summaries.items():
        yield [
            f"{len(ratios)} products: {name}",
            "",
            *(f"{summary(list(x)):.2f}" for x in zip(*ratios, strict=True)),
        ]


def helping(profiler: Profiler) -> Rows:
    """Modelled speed of an M4 Pro's units and spare cores on small boxes, over its units' alone."""
    yield ["case", "units alone", "units on boxes", "cores on boxes", "together"]
    for run in (
        Run("unit", "int8", (1024, 2048, 1024), result="int32"),
        Run("unit", "float64", (2896, 2896, 1024), reproducible=True),
        Run("unit", "float32", (2896, 2896, 1024), reproducible=True),
    ):
        # Half the work of the smallest product that is helped lies in boxes larger than this.
        box = replace(run, shape=(256, 256, 1024))
        alone, units = (UNITS * profiler.profile(x).gflops() for x in (run, box))
        cores = (CORES - UNITS) * profiler.profile(replace(box, target="neon")).gflops()
        yield [
            label(run),
            *(f"{x:.0f}" for x in (alone, units, cores)),
            f"{(units + cores) / alone:.2f}",
        ]


def narrow(profiler: Profiler) -> Rows:
    """Weights of 1024 x 1024: overhead (counted), and GFLOPS on a unit or a core (modelled)."""
    yield ["storage", "rows", "engine", "overhead", "on the unit", "on a core"]
    for storage, m in itertools.product((None, "float16", "int8", "int4"), (1, 8, 64, 512)):
        run = Run("unit", "float32", (m, 1024, 1024), storage=storage)
        engine, unit = profiler.plan(replace(run, target="pysme")).backend, profiler.profile(run)
        core = profiler.profile(replace(run, target="neon", shape=(min(m, 64), 256, 1024)))
        speeds = (f"{x.gflops():.0f}" for x in (unit, core))
        yield [storage or "plain float32", str(m), engine, _counted(unit)[0], *speeds]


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
    """In place, in float32 at n = 2048: outer products (counted), and speed (modelled)."""
    yield ["routine", "use", "modelled GFLOPS", "of GEMM's", "time on the core"]
    gemm = Run("pysme", "float32", (2048,) * 3)
    ceiling = profiler.profile(gemm).gflops()
    for routine, order in itertools.product(("cholesky", "lu_factor"), ("", "a")):
        found = profiler.profile(replace(gemm, routine=routine, transposed=order))
        on_core = sum(model.on_core(x, model.FITTED) for x in found.parts[0][1].threads)
        yield [
            f"{routine}, {'column' if order else 'row'}-major",
            f"{found.use:.0%}",
            f"{found.gflops():.0f}",
            f"{found.gflops() / ceiling:.0%}",
            f"{on_core / found.nanoseconds():.0%}",
        ]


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
            profiler.profile(replace(run, target="unit", threads=count, apart=x))
            for count, x in ((1, False), (2, False), (2, True))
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
    "ladder": ladder,
    "square": _speeds([(n, n, n) for n in suite.SQUARES], ("pysme", "V06")),
    "model": _speeds(suite.MODEL, ("pysme",)),
    "thin": thin,
    "small": _speeds([(n, n, n) for n in suite.SMALL], ("pysme", "openblas")),
    "level3": level3,
    "factorisations": factorisations,
    "threads": threads,
    "engines": choice,
    "helping": helping,
    "narrow": narrow,
    "predictions": predictions,
}
