"""The choice between SME's units and the cores, and the products that use both."""

import numpy as np
import pytest
from support import SMALL_TUNING, assert_equal, configured, exact, normal, tuning, whole_numbers

import pysme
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


def machine(cpus, units, **fields):
    return configured(
        _PYSME_CPUS=str(cpus), PYSME_SME_UNITS=str(units), _PYSME_TUNING=tuning(**fields)
    )


@at_512_bits
@pytest.mark.parametrize(
    ("shape", "engine"),
    [
        *((x, "neon") for x in [(16, 16, 16), (4096, 1, 16), (2, 2, 4096), (10**6, 3, 3)]),
        *((x, "sme2") for x in [(32, 32, 32), (16, 16, 4096), (1, 4096, 4096), (16, 4096, 4096)]),
    ],
)
def test_the_shape_decides_and_the_threads_do_not(shape, engine):
    with machine(10, 2):
        assert {plan(shape, threads=x).backend for x in (1, 2, 10)} == {engine}


@at_512_bits
def test_the_type_and_the_counts_of_cores_and_units_matter():
    with machine(14, 2):
        assert plan((20, 20, 20), batch=(500,)).backend == "neon"
    with machine(10, 2):
        assert plan((150, 150, 150), "D").threads == 2
    with machine(4, 1):
        assert plan((500, 500, 500), "d").backend == "sme2"
    with machine(12, 1):
        assert [plan((500, 500, 500), x).backend for x in "fd"] == ["sme2", "neon"]


@at_512_bits
def test_cores_help_only_where_they_give_the_same_bits_and_enough_speed():
    large = (3000, 3000, 1000)
    with machine(10, 2):
        assert {plan(large, x, reproducible=True).threads for x in "bfd"} == {10}
        assert plan(large, "d").threads == plan(large, "f").threads == 2
        assert plan(large, "f", reproducible=True, threads=4).threads == 2
        assert plan((500, 500, 1000), "b").threads == plan(large, "b", threads=2).threads == 2


HELPING = dict.fromkeys(("helping_outputs", "helping_depth", "helping_percent"), 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float32, np.complex128])
def test_units_and_cores_share_one_product(rng, dtype):
    fill = whole_numbers if np.dtype(dtype).kind in "iu" else normal
    a, b = fill(rng, (2, 150, 70), dtype), fill(rng, (2, 70, 300), dtype)
    with machine(9, 1, **SMALL_TUNING, **HELPING):
        assert pysme.explain(a, b, reproducible=True).threads > 1
        alone = pysme.matmul(a, b, threads=1, reproducible=True)
        for _ in range(3):
            assert_equal(pysme.matmul(a, b, reproducible=True), alone)
    if fill is whole_numbers:
        assert_equal(alone, exact(a, b))


def test_units_and_cores_share_one_layer_of_narrow_weights(rng):
    x, w, bias = (normal(rng, x, np.float32) for x in ((150, 70), (70, 300), 300))
    packed = pysme.pack(w, storage="int4")
    with machine(9, 1, **SMALL_TUNING, **HELPING):
        assert pysme.explain(x, packed).threads > 1
        alone = pysme.linear(x, packed, bias, activation="gelu", threads=1)
        assert_equal(pysme.linear(x, packed, bias, activation="gelu"), alone)


def test_the_check_gives_each_measurement_beside_its_prediction():
    found = {name: step() for name, step in model_check.steps(quick=True)}
    assert "ns; modelled" in found["model: a call on the unit"]
    assert "modelled 28 x 28 x 28; pysme uses it from" in found["crossover: squares"]
