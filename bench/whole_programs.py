"""Times the programs of bench/programs from start to exit, plain and under `pysme run`."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import pysme
from pysme._bench.timing import fair_environment
from pysme._cli.output import progress, show

PROGRAMS = {x.stem: x for x in sorted((Path(__file__).parent / "programs").glob("[a-z]*.py"))}
#: k-means in float32 takes another path once a point changes sides by rounding.
TOLERANCE = 1e-3


def _run(words: list[str], threads: int) -> tuple[float, list[float]]:
    variables = {**fair_environment(), "OMP_NUM_THREADS": str(threads)}
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *words], env=variables)
    return time.perf_counter() - start, [float(x) for x in output.split()]


def measure(path: Path, threads: int, rounds: int) -> tuple[float, float]:
    """The two take turns, each keeps its best time, and they must print the same."""
    times = []
    for _ in range(rounds):
        plain, expected = _run([str(path)], threads)
        patched, got = _run(["-m", "pysme", "run", str(path)], threads)
        np.testing.assert_allclose(got, expected, TOLERANCE, err_msg=path.name)
        times.append((plain, patched))
    return min(x for x, _ in times), min(x for _, x in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, pysme.get_num_threads()])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for threads in options.threads:
        rows, ratios = [], []
        for name in progress(options.programs, "Timing"):
            plain, patched = measure(PROGRAMS[name], threads, options.rounds)
            ratios.append(plain / patched)
            rows.append([name, threads, f"{plain:.2f}", f"{patched:.2f}", f"{ratios[-1]:.2f}"])
        rows.append(["geometric mean", threads, "", "", f"{statistics.geometric_mean(ratios):.2f}"])
        show(["program", "threads", "plain, s", "pysme run, s", "ratio"], rows)


if __name__ == "__main__":
    main()
