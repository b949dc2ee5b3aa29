"""Exact counts of what the SME2 kernels execute, so that a compiler cannot quietly undo them."""

import math
import statistics
from dataclasses import replace

import pytest
from support import emulation_is_available

from bench.profiler import calibration, engines, model
from bench.profiler.profiler import Profiler
from bench.profiler.reports import COUNTED, CUBE, PLACEMENTS, TYPES
from bench.profiler.run import Run
from pysme._cli import model_check

pytestmark = [pytest.mark.host, pytest.mark.slow]


@pytest.fixture(scope="module")
def profiler():
    if not emulation_is_available():
        pytest.skip("needs QEMU")
    with Profiler() as profiler:
        yield profiler


@pytest.fixture
def profile(profiler):
    return profiler.profile


def test_openblas_counts_as_it_did_for_others(profile):
    for (dtype, shape), (_, overhead) in COUNTED.items():
        assert profile(Run("openblas", dtype, shape)).overhead == pytest.approx(overhead, rel=0.02)


def test_overhead_is_at_most_mpgemms(profile):
    for (dtype, shape), (mpgemm, _) in COUNTED.items():
        found = profile(Run("pysme", dtype, shape))
        assert found.overhead <= (mpgemm or 0.5) and found.use >= 0.99
        assert found.totals["core stores in loops"] == found.totals["waits for the unit"] == 0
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
    assert profile(Run("unit", dtype, (32, 32, 32), batch=50)).totals["mode entries"] == 1
    for transposed, vector_reloads in (("", 0.02), ("b", 0.26)):
        totals = profile(Run("unit", dtype, (1, 512, 400), transposed=transposed)).totals
        assert totals["outer products"] == 0
        assert 1 <= totals["bytes loaded by four"] / (512 * 400 * size) <= 1 + vector_reloads
        assert totals["bytes loaded"] <= 1.01 * totals["bytes loaded by four"]


@pytest.mark.parametrize("routine", ["syrk", "trmm", "trsm"])
def test_triangles_cost_little_over_half(profile, routine):
    totals = profile(Run("pysme", "float32", CUBE, routine=routine)).totals
    assert totals["outer products"] <= 0.6 * 512**3 / 256
    assert totals["slow multiply-adds"] == totals["core stores in loops"] == 0


def test_the_model_rewards_independent_tiles(profile):
    speeds = [profile(Run(x, "float32", (64, 256, 1024))).gflops() for x in ("V03", "V04", "V05")]
    assert speeds == sorted(speeds)
    assert all(
        0.5 < speed / peak <= 1 for speed, peak in zip(speeds, (501, 1003, 2008), strict=True)
    )


def test_the_model_meets_published_speeds(profile):
    quick = [
        x
        for x in calibration.published()
        if x.run.outer_products_needed < 2e6 and math.prod(x.run.shape[1:]) < 2e7
    ]
    errors = [abs(x.error(profile(x.run), model.FITTED)) for x in quick]
    assert len(errors) > 30 and statistics.median(errors) < 0.15 and max(errors) < 0.5


def test_only_a_stride_of_whole_pages_crowds_the_simulated_cache(profile):
    """Published: 313 GFLOPS and 132. An L2 that went by virtual addresses gave 129 and 86."""
    near, at = (profile(Run("V05", "float64", (4096, n, 4096))).gflops() for n in (4095, 4096))
    assert near == pytest.approx(313, rel=0.2) and at == pytest.approx(132, rel=0.2)


def test_the_simulated_cache_loses_what_a_real_one_does(profile):
    """The shares follow from MTGEMM-A's bandwidths, and nothing was fitted to them."""
    for megabytes, share in ((4, 0), (8, 0.03), (12, 0.2)):
        lost = profile(Run("unit", "float32", (1, 1024, 256 * megabytes))).totals[
            "bytes from memory"
        ]
        assert lost / (megabytes << 20) == pytest.approx(share, abs=0.08)


def test_the_smallest_call_on_the_unit(profile):
    totals = profile(Run("pysme", "float32", (32, 32, 32))).totals
    assert totals["core instructions"] < 500 and totals["system calls"] == 2


def test_a_small_result_keeps_four_tiles_busy(profile):
    spread = Run("pysme", "float32", (16, 16, 4096))
    chained = profile(replace(spread, reproducible=True))
    assert profile(spread).gflops() > 437 > chained.gflops()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_reproducible_mode_costs_the_unit_little(profile, dtype):
    for shape in (CUBE, (64, 2112, 1024), (80, 80, 4096), (48, 48, 48)):
        default, chained = (
            profile(Run("unit", dtype, shape, reproducible=x)) for x in (False, True)
        )
        assert chained.overhead <= 1.05 * default.overhead, shape


def test_a_solves_updates_subtract_and_do_not_scale(profile):
    solve = profile(Run("pysme", "float32", CUBE, routine="trsm"))
    assert not solve.parts[0][1].stretches[0]["vectors summed in ZA"].any()


def test_two_threads_on_one_unit_pack_no_more_than_one(profile):
    for run in (Run("unit", "float32", CUBE), Run("unit", "float32", (80, 80, 12800))):
        alone, shared = (profile(replace(run, threads=x, placement="00")) for x in (1, 2))
        assert len(shared.parts[0][1].stretches) > 2
        assert shared.totals["bytes stored"] == alone.totals["bytes stored"]
        assert shared.nanoseconds() <= 1.02 * alone.nanoseconds()


@pytest.mark.parametrize("chip", ["m4", "m4pro"])
def test_the_engine_is_about_the_better_one(profiler, chip):
    runs = [replace(x, chip=chip) for x in engines.NAMED[:6] + engines.drawn(30, seed=3)]
    alone, shared = zip(*(engines.of_the_better(profiler, x) for x in runs), strict=True)
    assert min(alone[:6]) > 0.8 and min(shared[:6]) > 0.8
    assert statistics.geometric_mean(alone) > 0.95 and statistics.geometric_mean(shared) > 0.9


@pytest.mark.parametrize("placement", PLACEMENTS.values())
def test_cores_that_help_never_hold_up_the_units(profile, placement):
    for run in (Run("pysme", "float32", (1024,) * 3), Run("pysme", "float64", CUBE)):
        alone, together = (profile(replace(run, threads=x, placement=placement)) for x in (2, 10))
        assert together.nanoseconds() < alone.nanoseconds()


def test_look_ahead_keeps_the_unit_busy(profile):
    run = Run("pysme", "float32", (1536,) * 3, routine="lu_factor", chip="m4")
    assert profile(replace(run, threads=4)).gflops() > 1.3 * profile(run).gflops()


def test_the_predictions_that_pysme_check_prints_are_the_models(profile):
    for x in model_check.probes():
        if math.prod(x.shape) < 1e7:
            now = profile(Run(x.engine, x.dtype, x.shape)).nanoseconds()
            assert x.modelled_ns == pytest.approx(now, rel=0.1), x
