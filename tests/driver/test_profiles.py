"""Each family of CPU has its own tuning, and every one of them must be right on any host."""

import json

import numpy as np
import pytest
from support import EMULATED, assert_equal, configured, normal, tuning

import pysme
from pysme import _core

FAMILIES = ["intel", "amd", "apple", "generic"]
#: Large enough for the real tuning to stream, prefetch and pack between tiles.
SHAPES = [
    *((few, 2100, 1100) for few in (1, 3, 16, 90)),
    *((2100, few, 1100) for few in (1, 3, 16)),
    *[(3, 100, 23000), (1500, 1500, 2), (1500, 40, 20), (700, 500, 600)],
]


def described():
    return json.loads(_core.describe())


@pytest.fixture(params=FAMILIES)
def family(backend, request):
    with configured(_PYSME_FAMILY=request.param.title()):
        assert described()["family"] == request.param
        yield request.param


@pytest.mark.skipif(EMULATED, reason="too large to emulate")
@pytest.mark.parametrize("dtype", "fd")
def test_every_profile_is_exact(family, rng, dtype):
    stacks = [((30000, 5, 6), (30000, 6, 7)), ((3000, 20, 20), (3000, 20, 20))]
    for shapes in [*(((m, k), (k, n)) for m, n, k in SHAPES), *stacks]:
        a, b = (rng.integers(-4, 5, x, np.int8).astype(dtype) for x in shapes)
        # Sums of such whole numbers are exact in any order.
        expected = a @ b
        for pair in [(a, b), (a.mT.copy().mT, b), (a, b.mT.copy().mT)]:
            assert_equal(pysme.matmul(*pair), expected, str(shapes))


@pytest.mark.brief
def test_no_profile_changes_a_reproducible_bit(backend, rng):
    a, b = normal(rng, (21, 300), "f"), normal(rng, (300, 400), "f")
    results = set()
    for name in FAMILIES:
        with configured(_PYSME_FAMILY=name):
            results.add(pysme.matmul(a, b, reproducible=True).tobytes())
    assert len(results) == 1


def test_the_profiles_differ_and_the_numbers_are_few():
    found = []
    for name in FAMILIES:
        with configured(_PYSME_FAMILY=name):
            found.append(described()["tuning"])
    assert len({json.dumps(x) for x in found}) == len(FAMILIES) and len(found[0]) <= 120


def test_zero_switches_a_rule_off():
    with configured(_PYSME_TUNING=tuning(direct_side=0, direct_steps=0, unit_direct_side=0)):
        assert pysme.explain(np.ones((4, 4)), np.ones((4, 4))).route == "blocked"
