"""The choice between SME's units and the cores, and the products that use both."""

import numpy as np
import pytest
from support import SMALL_TUNING, assert_equal, configured, exact, normal, tuning, whole_numbers

import pysme
from bench.profiler import chips
from pysme._cli import model_check

pytestmark = [
    pytest.mark.brief,
    pytest.mark.skipif(pysme.info()["backend"] != "sme2", reason="needs SME2"),
]
at_512_bits = pytest.mark.skipif(pysme.info()["svl_bits"] != 512, reason="needs an M4's vectors")


def plan(shape, dtype="f", batch=(), **options):
    m, n, k = shape
    return pysme.explain(
        np.empty((*batch, m, k), dtype), np.empty((*batch, k, n), dtype), **options
    )


def machine(chip, **fields):
    return configured(_PYSME_SYSCTL=chips.sysctl(chip), _PYSME_TUNING=tuning(**fields))


@pytest.mark.parametrize(
    ("chip", "cpus", "units"), [("m4", 10, 1), ("m4pro", 14, 2), ("m4max", 16, 2), ("m5max", 18, 3)]
)
def test_the_chips_have_their_real_counts(chip, cpus, units):
    with machine(chip):
        assert (pysme.info()["cpus"], pysme.info()["sme_units"]) == (cpus, units)


@at_512_bits
@pytest.mark.parametrize("chip", chips.CHIPS)
def test_one_thread_gets_the_faster_engine(chip):
    on_the_unit = [((192,) * 3, "d"), ((2000,) * 3, "d"), ((10000, 50, 50), "d"), ((150,) * 3, "D")]
    on_the_unit += [
        (x, "f") for x in [(32, 32, 32), (16, 16, 4096), (1, 4096, 4096), (4096, 4, 4096)]
    ]
    with machine(chip):
        for shape, dtype in on_the_unit:
            assert plan(shape, dtype, threads=1).backend == "sme2", (shape, dtype)
        for shape in [(16, 16, 16), (4096, 1, 16)]:
            assert plan(shape, threads=1).backend == "neon", shape


@at_512_bits
@pytest.mark.parametrize("chip", chips.CHIPS)
def test_cores_help_with_a_large_product_unless_there_are_no_more_threads_than_units(chip):
    with machine(chip):
        units = pysme.info()["sme_units"]
        for dtype in "fdFD":
            found = plan((3000, 3000, 1000), dtype)
            assert found.cores_help and found.threads == chips.fast_cores(chip)
            found = plan((3000, 3000, 1000), dtype, threads=units)
            assert (found.backend, found.threads, found.cores_help) == ("sme2", units, False)
        assert not plan((200, 200, 200)).cores_help and not plan((3000,) * 3, "e").cores_help


#: Starting and sharing work cost nothing, so that small products go the ways of large ones.
RIVALS = {**SMALL_TUNING, "unit_time_percent": 100, "unit_call_ns": 0, "sharing_ns": 0}
RIVALS |= {"unit_direct_side": 0, "cut_outputs": 0, "worker_ns": 30, "least_task_ns": 30}


def awkward(rng, shape, dtype):
    """With NaNs of many payloads, infinities, and zeros of both signs."""
    x = normal(rng, shape, dtype)
    x[..., 3, :] = -0.0
    x[..., 5, 1], x[..., 6, 2] = np.inf, -np.nan
    x.view(f"u{x.real.itemsize}")[..., 7, 2] = -3 % 2 ** (8 * x.real.itemsize)
    return x


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("shape", [(90, 130, 70), (21, 70, 4200), (300, 9, 40)])
def test_bits_never_follow_the_engine(rng, dtype, shape):
    m, n, k = shape
    a, b, c = (awkward(rng, x, dtype) for x in ((m, k), (k, n), (m, n)))
    lower = np.tril(normal(rng, (m, m), dtype)) + m * np.eye(m, dtype=dtype)
    calls = [
        lambda **x: pysme.matmul(a, b, **x),
        lambda **x: pysme.matmul(a, b, order="F", **x),
        lambda **x: pysme.matmul(a, a.T, **x),
        lambda **x: pysme.blas.gemm(-1, a, b, 1, c, **x),
        lambda **x: pysme.blas.gemm(0.3, a, b, -2, c, **x),
        lambda **x: pysme.blas.trsm(1, lower, c, lower=1, **x),
        lambda **x: pysme.blas.trmm(1, lower.T, c, **x),
    ]
    with machine("m4pro", **RIVALS):
        for call in calls[: 7 if k < 100 else 2]:
            assert len({call(threads=x).tobytes() for x in (1, 2, 10, 10)}) == 1


@at_512_bits
@pytest.mark.parametrize("dtype", "fdFD")
def test_those_products_do_meet_both_engines(dtype):
    with machine("m4pro", **RIVALS):
        assert plan((90, 130, 70), dtype, threads=1).backend == "sme2"
        assert plan((90, 130, 70), dtype).cores_help and plan((21, 70, 4200), dtype).threads > 2


@pytest.mark.parametrize("dtype", "dF")
def test_a_factorisation_on_both_engines_has_one_result(rng, dtype):
    a = normal(rng, (150, 150), dtype)
    definite = a @ a.conj().T + np.eye(150, dtype=dtype)
    with machine("m4pro", **RIVALS | {"strip_step_columns": 12}):
        for call, x in ((pysme.linalg.inv, a), (pysme.linalg.cholesky, definite)):
            assert len({call(x, threads=threads).tobytes() for threads in (1, 3, 10)}) == 1
        np.testing.assert_allclose(pysme.linalg.inv(a) @ a, np.eye(150), atol=2e-3)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float32, np.complex128])
def test_units_and_cores_share_one_stack(rng, dtype):
    a, b = whole_numbers(rng, (2, 150, 70), dtype), whole_numbers(rng, (2, 70, 300), dtype)
    result = np.int32 if a.itemsize == 1 else dtype
    with machine("m4pro", **RIVALS):
        assert pysme.explain(a, b, dtype=result).cores_help or pysme.info()["svl_bits"] != 512
        for _ in range(3):
            assert_equal(pysme.matmul(a, b, dtype=result), exact(a, b, result))


def test_units_and_cores_share_one_layer_of_narrow_weights(rng):
    x, w, bias = (normal(rng, x, np.float32) for x in ((150, 70), (70, 300), 300))
    packed = pysme.pack(w, storage="int4")
    with machine("m4pro", **RIVALS):
        assert pysme.explain(x, packed).threads > 2
        alone = pysme.linear(x, packed, bias, activation="gelu", threads=1)
        assert_equal(pysme.linear(x, packed, bias, activation="gelu"), alone)


def test_the_check_gives_each_measurement_beside_its_prediction():
    found = {name: step() for name, step in model_check.steps(quick=True)}
    assert "ns; modelled" in found["model: a call on the unit"]
    assert "modelled 28 x 28 x 28; pysme uses it from" in found["crossover: squares"]
