"""Plain operands that are narrower than the result, and are widened a block at a time."""

import itertools
import tracemalloc

import numpy as np
import pytest
from routes import ROUTES
from support import LAYOUTS, Placed, assert_equal, bfloat16, exact, normal, whole_numbers

import pysme

F32, F64 = np.float32, np.float64
TYPES = [
    (F32, np.float16, F32),
    (bfloat16, F32, F32),
    (np.int8, np.uint8, F32),
    (np.float16, bfloat16, F64),
    (F64, np.int8, F64),
]


@pytest.mark.parametrize("route", [x for x in ROUTES if x not in ("gram", "packed")])
@pytest.mark.parametrize(("left", "right", "result"), TYPES)
def test_every_route(backend, blocks, rng, route, left, right, result):
    case = ROUTES[route]
    a, b = whole_numbers(rng, case.a, left), whole_numbers(rng, case.b, right)
    a, b = case.arrange(a, b) if case.arrange else (a, b)
    if left is np.int8:
        a //= 8
    assert_equal(pysme.matmul(a, b, dtype=result), exact(a, b, result))


@pytest.mark.brief
@pytest.mark.parametrize("layout", ["C", "F", "stepped", "reversed"])
@pytest.mark.parametrize("shape", [(1, 99, 70), (99, 1, 70), (4, 99, 70), (45, 70, 39)])
def test_the_bits_are_those_of_converting_first(backend, blocks, rng, layout, shape):
    m, n, k = shape
    for left, right in ((F32, np.float16), (bfloat16, F32)):
        a = Placed(normal(rng, (m, k), left), layout).array
        b = Placed(normal(rng, (k, n), right), layout).array
        expected = pysme.matmul(a.astype(F32), b.astype(F32), reproducible=True)
        assert_equal(pysme.matmul(a, b, reproducible=True), expected)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.int8])
def test_a_table_is_not_copied(dtype):
    table, query = np.ones((3000, 384), dtype), np.ones(384, F32)
    tracemalloc.start()
    results = pysme.matmul(table, query), pysme.matmul(query, table.T, dtype=F32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all((x == 384).all() for x in results) and peak < table.nbytes / 10
    found = pysme.explain(table, query, threads=1)
    assert found.copies == () and found.scratch_bytes < table.nbytes / 10


def test_explain_names_what_is_copied_whole():
    a = np.ones((50, 50), F32)
    assert pysme.explain(a, a.astype(F64)).copies == ("a",)
    assert "copies   all of b and out" in str(pysme.explain(a, a.astype(">f4"), a))
    tiny = np.ones((100, 3, 3), F32)
    assert pysme.explain(tiny, tiny.astype(np.float16)).copies == ("b",)


@pytest.mark.brief
@pytest.mark.parametrize("dtype", "FD")
def test_a_real_operand_stays_real_beside_a_complex_one(backend, blocks, rng, dtype):
    shapes = [
        ((83, 70), (70, 131)),
        ((90, 70), (70,)),
        ((2, 1, 9, 20), (3, 20, 7)),
        ((70,), (70, 90)),
    ]
    for (a_shape, b_shape), types in itertools.product(
        shapes, [(dtype.lower(), dtype), (dtype, dtype.lower())]
    ):
        a, b = whole_numbers(rng, a_shape, types[0]), whole_numbers(rng, b_shape, types[1])
        expected = exact(a, b)
        left, right, out = (Placed(x, rng.choice(LAYOUTS)) for x in (a, b, expected * 0))
        assert_equal(pysme.matmul(left.array, right.array, out.array), expected)
        assert_equal(pysme.matmul(a, b), expected)
        assert out.gaps_are_untouched()
        plan = pysme.explain(a, b)
        is_real_a_vector = (a if types[0].islower() else b).ndim == 1
        assert is_real_a_vector or (plan.copies == () and np.dtype(plan.accumulate).kind == "f")
