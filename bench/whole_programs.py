"""Times the programs of bench/programs, plain and under `pysme run`, without their imports."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

import pysme
from pysme._bench.timing import fair_environment
from pysme._cli.output import progress, show

PROGRAMS = {x.stem: x for x in sorted((Path(__file__).parent / "programs").glob("[a-z]*.py"))}
#: An iteration in float32 takes another path after a rounding. A program may state its own.
TOLERANCE = 1e-3
#: These hold pysme and each peer to AVX2, on a CPU that has more.
AVX2 = {
    "PYSME_BACKEND": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    **dict.fromkeys(("MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA", "FAISS_SIMD_LEVEL"), "AVX2"),
}
_TIMER = """
import json, runpy, sys, timeit
program, found = runpy.run_path(sys.argv[1]), []
times = timeit.repeat(lambda: found.append(program["main"]()), "gc.enable()", number=1,
                      repeat=int(sys.argv[2]), globals={"gc": __import__("gc")})
print(json.dumps([min(times), [float(x) for x in found[0]], program.get("TOLERANCE")]))
"""


def measure(path: Path, variables: dict[str, str], rounds: int) -> tuple[float, float]:
    """Each keeps its best time, and they must find the same numbers."""
    (plain, expected, tolerance), (patched, got, _) = (
        json.loads(
            subprocess.check_output(
                [sys.executable, *words, "-c", _TIMER, path, str(rounds)],
                env=fair_environment() | {"TQDM_DISABLE": "1"} | variables,
            ).splitlines()[-1]
        )
        for words in ([], ["-m", "pysme", "run"])
    )
    np.testing.assert_allclose(got, expected, tolerance or TOLERANCE, err_msg=path.name)
    return plain, patched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, pysme.get_num_threads()])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--avx2", action="store_true", help="hold every library to AVX2")
    options = parser.parse_args()
    for threads in options.threads:
        variables = {"OMP_NUM_THREADS": str(threads)} | (AVX2 if options.avx2 else {})
        rows, ratios = [], []
        for name in progress(options.programs, "Timing"):
            plain, patched = measure(PROGRAMS[name], variables, options.rounds)
            ratios.append(plain / patched)
            rows.append([name, threads, f"{plain:.2f}", f"{patched:.2f}", f"{ratios[-1]:.2f}"])
        for summary in (statistics.geometric_mean, statistics.median):
            rows.append(
                [summary.__name__.replace("_", " "), threads, "", "", f"{summary(ratios):.2f}"]
            )
        show(["program", "threads", "plain, s", "pysme run, s", "ratio"], rows)


if __name__ == "__main__":
    main()
