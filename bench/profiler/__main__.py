"""Runs a product on emulated SME2, counts what it executes, and models its time on an M4."""

import argparse

from rich import box
from rich.console import Console
from rich.table import Table

from bench.profiler.calibration import LADDER
from bench.profiler.chips import CHIPS, spread
from bench.profiler.profiler import Profile, Profiler
from bench.profiler.reports import REPORTS, Rows, label
from bench.profiler.run import Run
from pysme._cli.bench import shape
from pysme._cli.output import progress


def details(profile: Profile) -> Rows:
    how = "scaled from slabs" if profile.from_slabs else "counted"
    totals, nanoseconds = profile.totals, profile.nanoseconds()
    yield [f"{profile.run.target}, {label(profile.run)}", "", "how"]
    yield ["outer products needed", f"{profile.run.outer_products_needed:,.0f}", "by definition"]
    for name, count in totals.items():
        yield [name, f"{count:,.0f}", "simulated L2" if name == "bytes from memory" else how]
    if totals["outer products"]:
        yield ["overhead", f"{profile.overhead:.3f}", how]
        yield ["tile use", f"{profile.use:.1%}", how]
    yield ["microseconds", f"{nanoseconds / 1e3:,.1f}", "modelled"]
    yield ["GFLOPS", f"{profile.gflops():,.0f}", "modelled"]


def show(rows: Rows) -> None:
    table = Table(*next(rows), box=box.MARKDOWN)
    for row in progress(rows, "Emulating"):
        table.add_row(*row)
    Console(width=200).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make profile ARGS=...", description=__doc__)
    parser.add_argument(
        "--report", nargs="+", choices=REPORTS, help="tables, instead of one product"
    )
    parser.add_argument(
        "--target", default="pysme", choices=["pysme", "unit", "neon", "openblas", *LADDER]
    )
    parser.add_argument("--shape", type=shape, default="512x512x512", metavar="MxNxK")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--result", metavar="DTYPE", help="as matmul's dtype=")
    parser.add_argument("--accumulate", choices=["float16"])
    parser.add_argument("--transposed", default="", choices=["a", "b", "ab"])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--routine", default="matmul", choices=["matmul", "syrk", "trmm", "trsm"])
    parser.add_argument("--reproducible", action="store_true")
    parser.add_argument("--storage", choices=["float16", "bfloat16", "int8", "int4"])
    parser.add_argument("--activations", choices=["int8"])
    parser.add_argument("--chip", default="m4pro", choices=CHIPS)
    parser.add_argument("--threads", type=int, default=1)
    options = vars(parser.parse_args())
    reports = options.pop("report")
    run = Run(**options)
    if not run.is_ours and (run.routine != "matmul" or run.batch > 1 or run.threads > 1):
        parser.error("--routine, --batch and --threads are for pysme alone")
    if not 1 <= run.threads <= len(spread(run.chip)):
        parser.error(f"an {run.chip} has 1 to {len(spread(run.chip))} threads")
    if run.target in LADDER and (run.transposed or run.dtype not in ("float32", "float64")):
        parser.error("the rungs take row-major float32 or float64")

    with Profiler() as profiler:
        for name in reports or ():
            print(f"{name}: {REPORTS[name].__doc__}")
            show(REPORTS[name](profiler))
        if not reports:
            show(details(profiler.profile(run)))


if __name__ == "__main__":
    main()
