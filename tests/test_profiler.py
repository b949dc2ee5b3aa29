"""Exact counts of what the SME2 kernels execute, so that a compiler cannot quietly undo them."""

import pytest
from support import emulation_is_available

from bench.profiler.profiler import Profiler
from bench.profiler.reports import COUNTED, CUBE, TYPES
from bench.profiler.run import Run

pytestmark = [pytest.mark.host, pytest.mark.slow]


@pytest.fixture(scope="module")
def profile():
    if not emulation_is_available():
        pytest.skip("needs QEMU")
    with Profiler() as profiler:
        yield profiler.profile


def test_openblas_counts_as_it_did_for_others(profile):
    for (dtype, shape), (_, overhead) in COUNTED.items():
        assert profile(Run("openblas", dtype, shape)).overhead == pytest.approx(overhead, rel=0.02)


def test_overhead_is_at_most_mpgemms(profile):
    for (dtype, shape), (mpgemm, _) in COUNTED.items():
        found = profile(Run("pysme", dtype, shape))
        assert found.overhead <= (mpgemm or 0.5) and found.use >= 0.99
        assert found.totals["core stores in loops"] == 0
        assert found.totals["outer products"] >= 1000 * found.totals["mode entries"]
        # The core does no packing: it would take thousands of times as many instructions.
        assert found.totals["core instructions"] < 5000


def test_transposing_costs_one_instruction_a_vector(profile):
    mpgemm, vectors = COUNTED["float32", CUBE][0], 512 * 512 / 16
    for transposed, further in (("a", 0), ("b", vectors), ("ab", vectors)):
        found = profile(Run("pysme", "float32", CUBE, transposed=transposed))
        assert found.overhead <= mpgemm + further / found.totals["outer products"]


def test_the_other_types(profile):
    for run in TYPES:
        found = profile(run)
        assert found.use >= 0.99 and found.totals["core stores in loops"] == 0
        # With 16-bit sums ZA has two tiles, so each step needs more loads.
        assert found.overhead <= (0.62 if run.accumulate else 0.5), run


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_products_vectors_and_stacks(profile, dtype):
    size = int(dtype[-2:]) // 8
    assert profile(Run("pysme", dtype, (8, 8, 8))).totals["mode entries"] == 0
    assert profile(Run("pysme", dtype, (128, 128, 128))).totals["mode entries"] == 1
    assert profile(Run("pysme", dtype, (32, 32, 32), batch=50)).totals["mode entries"] == 1
    for transposed, vector_reloads in (("", 0.02), ("b", 0.26)):
        totals = profile(Run("pysme", dtype, (1, 512, 400), transposed=transposed)).totals
        assert totals["outer products"] == 0
        assert 1 <= totals["bytes loaded by four"] / (512 * 400 * size) <= 1 + vector_reloads
        assert totals["bytes loaded"] <= 1.01 * totals["bytes loaded by four"]


@pytest.mark.parametrize("routine", ["syrk", "trmm", "trsm"])
def test_triangles_cost_little_over_half(profile, routine):
    totals = profile(Run("pysme", "float32", CUBE, routine=routine)).totals
    assert totals["outer products"] <= 0.6 * 512**3 / 256
    assert totals["slow multiply-adds"] == totals["core stores in loops"] == 0


def test_the_model_rewards_independent_tiles(profile):
    speeds = [
        profile(Run(x, "float32", (64, 256, 1024))).modelled_gflops for x in ("V03", "V04", "V05")
    ]
    assert speeds == sorted(speeds)
    assert all(
        0.5 < speed / peak <= 1 for speed, peak in zip(speeds, (501, 1003, 2008), strict=True)
    )
