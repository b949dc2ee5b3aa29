"""Time pysme beside NumPy: one shape, a sweep of sizes, random draws, or groups of the suite."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pysme
from pysme import _loops
from pysme._bench import draws, suite, timing
from pysme._bench.cases import Case, DType
from pysme._bench.timing import Result
from pysme._cli import bench_energy
from pysme._cli.info import ROSETTA, cpu_name
from pysme._cli.output import progress, show
from pysme._loops import dtype_named

#: Shorter waits for idle workers to rest, which are still far longer than the gap between calls.
_BRIEF_SPINS = {"OPENBLAS_THREAD_TIMEOUT": "24", "KMP_BLOCKTIME": "8"}
#: Random draws are many, and so each gets less time. One that loses is timed again, for longer.
_SECONDS, _DRAW_SECONDS, _SECOND_LOOK = 0.3, 0.02, 5
_DRAWS_SHOWN = 20
_MOST_ELEMENTS = 2**48
_SWEEP = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def seed(text: str) -> int:
    return count(str(int(text) + 1)) - 1


def duration(text: str) -> float:
    if not 0 < float(text) < 3600:
        raise ValueError(text)
    return float(text)


def shape(text: str) -> tuple[int, int, int]:
    sizes = [count(size) for size in text.lower().split("x")]
    m, n, k = sizes * 3 if len(sizes) == 1 else sizes
    if max(m * n, m * k, k * n) > _MOST_ELEMENTS:
        raise argparse.ArgumentTypeError(f"no machine has the memory for {text}")
    return m, n, k


def side(text: str) -> int:
    return shape(str(count(text)))[0]


def dtype(text: str) -> DType:
    try:
        named = dtype_named(text.lower())
    except SyntaxError:
        # NumPy reads a name with a comma in it as Python source.
        raise ValueError(text) from None
    except ModuleNotFoundError as error:
        raise argparse.ArgumentTypeError(f"{text} needs {error.name}") from None
    if not _loops.has_kernel(named) or not named.isnative:
        raise argparse.ArgumentTypeError(f"pysme has no kernel for {named}")
    return named


def picture(text: str) -> str:
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf") or not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError("name a .png, .svg or .pdf file in a folder that exists")
    return text


def openblas_kernel(name: str) -> str:
    """OpenBLAS passes over a name that it does not know, and says so only when it is asked to."""
    variables = {**os.environ, "OPENBLAS_CORETYPE": name, "OPENBLAS_VERBOSE": "2"}
    command = [sys.executable, "-c", "import numpy"]
    said = subprocess.run(
        command, env=variables, capture_output=True, text=True, check=False
    ).stderr
    if "Core not found" in said or "Core: " not in said:
        raise argparse.ArgumentTypeError(f"NumPy has no OpenBLAS with a kernel named {name}")
    return name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--shape", type=shape, metavar="MxNxK", help="C is M x N; or one size for all"
    )
    what.add_argument("--sweep", type=side, nargs="*", metavar="N", help="squares (16 to 4096)")
    groups = [*suite.GROUPS, "all"]
    what.add_argument(
        "--group", type=str.lower, nargs="+", choices=groups, metavar="NAME", help=", ".join(groups)
    )
    what.add_argument("--random", type=count, metavar="N", help="draw N products; list the worst")
    parser.add_argument("--seed", type=seed, default=0, help="of those draws (0)")
    parser.add_argument(
        "--dtype", type=dtype, nargs="+", help="(float32 and float64, or the group's own)"
    )
    parser.add_argument("--threads", type=count, nargs="+", metavar="N", help="(1 and all)")
    parser.add_argument(
        "--seconds",
        type=duration,
        help=f"for each contestant and case ({_SECONDS}, or {_DRAW_SECONDS} for a draw)",
    )
    parser.add_argument(
        "--openblas-kernel",
        type=openblas_kernel,
        metavar="NAME",
        help="hold OpenBLAS to one, such as Haswell",
    )
    parser.add_argument(
        "--reproducible", action="store_true", help="time that mode, and the default one beside it"
    )
    parser.add_argument("--plot", type=picture, metavar="FILE", help="draw the results")
    parser.add_argument("--energy", action="store_true", help="add watts, for each backend")


def _cases(options: argparse.Namespace) -> list[Case]:
    dtypes = options.dtype or [dtype("float32"), dtype("float64")]
    if options.random:
        drawn = draws.draws(options.seed, options.dtype)
        return [draws.case(x) for x in itertools.islice(drawn, options.random)]
    if options.shape:
        return [suite.product("shape", x, options.shape) for x in dtypes]
    if options.sweep is not None:
        return [
            suite.product("sweep", x, (n, n, n)) for x in dtypes for n in options.sweep or _SWEEP
        ]
    names = options.group or ["quick"]
    cases: list[Case] = []
    for name in (
        [x for x in suite.GROUPS if x not in ("quick", "tour")] if "all" in names else names
    ):
        make, usual = suite.GROUPS[name]
        for chosen in options.dtype or map(dtype_named, usual):
            cases += make(chosen)
    return cases


def _summaries(results: list[Result]) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for x in results:
        groups[x.group, "any" if x.group == "random" else x.dtype, x.threads].append(x)
    summaries = []
    for (group, dtype_name, threads), members in groups.items():
        worst = min(members, key=lambda x: x.ratio)
        mean = statistics.geometric_mean(x.ratio for x in members)
        found = {"mean": mean, "worst": worst.ratio, "worst_case": worst.label}
        found |= {f"under_{x}": sum(y.ratio < x for y in members) for x in (0.9, 0.97)}
        if shares := [x.of_default for x in members if x.of_default]:
            found |= {
                "of_default": statistics.geometric_mean(shares),
                "worst_of_default": min(shares),
            }
        summaries.append({"group": group, "dtype": dtype_name, "threads": threads, **found})
    return summaries


def _print(report: dict[str, Any], results: list[Result]) -> None:
    peers = dict.fromkeys(
        f"{x['library']} {x['version']}" + (f" ({x['kernel']})" if x["kernel"] else "")
        for x in report["libraries"]
    )
    print(f"{report['cpu']}: {', '.join(peers)}")
    if "rosetta" in pysme.info()["features"]:
        print(ROSETTA)
    of_default = ["of default mode"] * pysme.get_reproducible()
    listed = results
    if results[0].group == "random":
        listed = sorted(results, key=lambda x: x.ratio)[:_DRAWS_SHOWN]
    show(
        [
            "group",
            "m x n x k",
            "dtype",
            "fastest peer",
            "threads",
            "GFLOPS",
            "peer's",
            "ratio",
            *of_default,
        ],
        (
            [
                x.group,
                x.label,
                x.dtype,
                x.peer,
                x.threads,
                f"{x.gflops():.1f}",
                f"{x.gflops(x.peer):.1f}",
                f"{x.ratio:.2f}",
                *(f"{x.of_default:.2f}" for _ in of_default),
            ]
            for x in listed
        ),
        words=4,
    )
    if len(results) > 2 * len(report["groups"]):
        show(
            [
                "group",
                "dtype",
                "worst case",
                "threads",
                "geometric mean",
                "worst",
                "under 0.9",
                "under 0.97",
                *of_default,
            ],
            (
                [
                    x["group"],
                    x["dtype"],
                    x["worst_case"],
                    x["threads"],
                    f"{x['mean']:.2f}",
                    f"{x['worst']:.2f}",
                    x["under_0.9"],
                    x["under_0.97"],
                    *(f"{x['of_default']:.2f}" for _ in of_default),
                ]
                for x in report["groups"]
            ),
            words=3,
        )
    for name, ceiling in report["ceilings"].items():
        print(f"One core's ceiling in {name}: {ceiling:.0f} GFLOPS")
    if "energy" in report:
        bench_energy.print_table(report["energy"])


def _plot(results: list[Result], ceilings: dict[str, float], path: str) -> None:
    from pysme._bench import plot

    panels: plot.Panels = defaultdict(lambda: defaultdict(list))
    limits = {}
    are_squares = all(x.group in ("quick", "sweep", "square", "small") for x in results)
    for x in results:
        title = f"{x.dtype}, threads: {x.threads}"
        if x.dtype in ceilings:
            limits[title] = ceilings[x.dtype] * x.threads
        place = int(x.label.split()[0]) if are_squares else f"{x.group} {x.label}"
        for name in x.seconds:
            panels[title][name].append((place, x.gflops(name)))
    plot.draw(panels, limits, path)


def _restart_unless_peers_suit(options: argparse.Namespace) -> None:
    wanted = timing.fair_environment()
    if options.random:
        wanted = _BRIEF_SPINS | wanted
    if options.openblas_kernel:
        wanted["OPENBLAS_CORETYPE"] = options.openblas_kernel
    timing.restart_unless_set(wanted, "pysme")


def run(options: argparse.Namespace) -> int:
    _restart_unless_peers_suit(options)
    if options.plot:
        # Better to miss it now than after the timings.
        import matplotlib  # noqa: F401

    if options.reproducible:
        pysme.set_reproducible(True)
    cpus = pysme.info()["cpus"]
    wanted = options.threads or [1, pysme.get_num_threads()]
    # Counts beyond the CPUs would all time the same thing, so only the largest is kept.
    ceilings_by_count = {min(threads, cpus): threads for threads in sorted(wanted)}
    thread_counts = list(ceilings_by_count)
    cases = _cases(options)
    seconds = options.seconds or (_DRAW_SECONDS if options.random else _SECONDS)
    report: dict[str, Any] = {"cpu": cpu_name()}
    if options.energy:
        size = options.shape or (2048, 2048, 2048)
        report["energy"] = bench_energy.measure(size, cases[0].dtype, thread_counts, 10 * seconds)

    results = []
    ceilings: dict[str, float] = {}
    for case in progress(cases, "Timing"):
        contest = case.prepare()
        for threads in ceilings_by_count.values():
            result = timing.measure(case, contest, threads, seconds)
            if options.random and result.ratio < 1:
                result = timing.measure(case, contest, threads, _SECOND_LOOK * seconds)
            results.append(result)
        # The clock's speed drifts, so the ceiling keeps its best trial over the whole run too.
        if ceiling := timing.ceiling(case.dtype):
            ceilings[case.dtype.name] = max(ceiling, ceilings.get(case.dtype.name, 0))
    report["ceilings"] = ceilings
    report["libraries"] = timing.peers()
    report["groups"] = _summaries(results)
    report["results"] = [{**asdict(x), "gflops": x.gflops(), "ratio": x.ratio} for x in results]

    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _print(report, results)
    if options.plot:
        _plot(results, ceilings, options.plot)
    return 0
