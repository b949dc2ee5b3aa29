"""The tables of the performance page. Each report yields its header, and then its rows."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from bench.profiler.profiler import Profile, Profiler
from bench.profiler.run import Run, Shape
from pysme._bench import suite

Rows: TypeAlias = Iterator[list[str]]
REAL = ("float32", "float64")
CUBE = (512, 512, 512)

#: Published for one thread of an M4 Pro at about 3000 x 3000 x 4000, in units of 2^30 a second.
LADDER = {"V02": 229, "V03": 398, "V04": 747, "V05": 1315, "V06": 1270}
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
    for run in transposed + TYPES:
        yield [label(run), *_counted(profiler.profile(run)), "", "", "", ""]


def ladder(profiler: Profiler) -> Rows:
    """The model against the ladder's published speeds, and their fall in f64 at n = 4096."""
    yield ["rung", "published GFLOPS", "modelled", "error", "published fall", "modelled fall"]
    for rung, published in LADDER.items():
        speed = published * 2**30 / 1e9
        modelled = profiler.profile(Run(rung, "float32", (3000, 3000, 4000))).modelled_gflops
        row = [rung, f"{speed:.0f}", f"{modelled:.0f}", f"{modelled / speed - 1:+.0%}", "", ""]
        if rung in FALL:
            below, at, above = (
                profiler.profile(Run(rung, "float64", (4096, n, 4096))).modelled_gflops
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
            table.append([profiler.profile(Run(t, d, shape)).modelled_gflops for d, t in columns])
            yield [" x ".join(map(str, shape)), *(f"{speed:.0f}" for speed in table[-1])]
        yield [
            "geometric mean",
            *(f"{statistics.geometric_mean(x):.0f}" for x in zip(*table, strict=True)),
        ]

    return report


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
            speed = large.modelled_gflops / runs["matmul"][1].modelled_gflops
            yield [
                f"{dtype} {routine}",
                f"{issued:.0%}",
                f"{large.modelled_gflops:.0f}",
                f"{speed:.0%}",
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
            profiler.profile(replace(run, threads=count, apart=x)).totals
            for count, x in ((1, False), (2, False), (2, True))
        )
        shares = [
            together["bytes stored"] / alone["bytes stored"],
            *(alone["nanoseconds"] / x["nanoseconds"] for x in (together, apart)),
        ]
        yield [label(run), *(f"{x:.3f}" for x in shares)]


_RIVALS = ("pysme", "V05", "V06", "openblas")
REPORTS: dict[str, Callable[[Profiler], Rows]] = {
    "counts": counts,
    "ladder": ladder,
    "square": _speeds([(n, n, n) for n in suite.SQUARES], _RIVALS),
    "model": _speeds(suite.MODEL, _RIVALS),
    "thin": _speeds(suite.THIN, ("pysme",)),
    "small": _speeds([(n, n, n) for n in suite.SMALL], ("pysme", "openblas")),
    "level3": level3,
    "threads": threads,
}
