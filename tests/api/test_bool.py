import numpy as np
import pytest
from routes import ROUTES, operands
from support import LAYOUTS, Placed, assert_equal

import pysme


@pytest.mark.brief
@pytest.mark.parametrize("density", [0.03, 0.3, 1])
def test_every_route_and_layout(variant, blocks, rng, density):
    for name in sorted(set(ROUTES) - {"packed"}):
        a, b = operands(name, rng, bool, lambda rng, shape, _: rng.random(shape) < density)
        expected = a @ b
        left, right, out = (Placed(x, rng.choice(LAYOUTS)) for x in (a, b, ~expected.view("u1")))
        assert pysme.explain(a, b).backend != "numpy"
        pysme.matmul(left.array, right.array, out.array.view(bool))
        assert_equal(out.array, expected.view("u1"), name)
        assert out.gaps_are_untouched()


@pytest.mark.parametrize("k", [256, 512, 65536])
def test_a_count_never_wraps_and_a_last_term_counts(backend, k):
    a, b = np.ones((9, k), bool), np.ones((k, 70), bool)
    a[3:5], a[3, -1] = False, True
    assert pysme.matmul(a, b).sum(1).tolist() == [70] * 4 + [0] + [70] * 4


def test_any_byte_but_zero_is_true(variant):
    a = np.array([[128, 128], [0, 255], [0, 0]], "u1").view(bool)
    assert pysme.matmul(a, a.T).view("u1").tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 0]]


def test_bools_are_counted_on_request_and_never_packed():
    a = np.ones((2, 300), bool)
    assert pysme.matmul(a, a.T, dtype=np.int32)[0, 0] == 300
    with pytest.raises(TypeError, match="packed bool"):
        pysme.pack(a)
