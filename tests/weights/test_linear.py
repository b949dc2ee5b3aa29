import decimal
import math
from decimal import Decimal

import numpy as np
import pytest
from routes import ROUTES, operands
from support import (
    EMULATED,
    REAL_DTYPES,
    Placed,
    assert_equal,
    configured,
    exact,
    normal,
    whole_numbers,
)

import pysme
from pysme import _linear, _request

ACTIVATIONS = _linear.ACTIVATIONS[1:]


def expected_layer(x, w, bias, residual, dtype=None):
    sums = np.maximum(exact(x, np.asarray(w), np.float64) + bias.astype(float), 0)
    return (sums + residual.astype(float)).astype(dtype or x.dtype)


@pytest.mark.parametrize("route", [x for x, case in ROUTES.items() if len(case.b) == 2])
@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_every_route(backend, blocks, rng, route, dtype):
    x, w = operands(route, rng, dtype)
    bias = whole_numbers(rng, w.shape[1], dtype)
    residual = whole_numbers(rng, (len(x), w.shape[1]), dtype)
    expected = expected_layer(x, w, bias, residual)
    options = {"activation": "relu", "residual": residual, "dtype": dtype}
    assert_equal(pysme.linear(x, w, bias, **options), expected)
    assert pysme.linear(x, w, bias, out=residual, **options) is residual
    assert_equal(residual, expected)


@pytest.mark.brief
@pytest.mark.parametrize("layout", ["C", "F", "stepped"])
@pytest.mark.parametrize("storage", ["plain", None, "float16"])
def test_stacks_and_layouts(backend, blocks, rng, layout, storage):
    w = Placed(whole_numbers(rng, (37, 99), "f"), layout).array
    w = w if storage == "plain" else pysme.pack(w, storage=storage)
    bias = Placed(whole_numbers(rng, 99, "f"), layout).array
    for shape in [(), (3, 1), (2, 2, 19)]:
        x = Placed(whole_numbers(rng, (*shape, 37), "f"), layout).array
        residual = Placed(whole_numbers(rng, (*shape, 99), "f"), layout)
        expected = expected_layer(x, w, bias, residual.array)
        for out in (None, np.empty_like(expected), residual.array):
            got = pysme.linear(x, w, bias, activation="relu", residual=residual.array, out=out)
            assert_equal(got, expected)
        assert residual.gaps_are_untouched()


@pytest.mark.parametrize("shape", [(3, 300, 260), (300, 1, 70), (70, 1, 1), (1, 300, 70)])
def test_a_product_that_is_computed_as_its_transpose(backend, blocks, rng, shape):
    m, n, k = shape
    x, w = whole_numbers(rng, (m, k), "f"), whole_numbers(rng, (n, k), "f").T
    bias, residual = whole_numbers(rng, n, "f"), whole_numbers(rng, (m, n), "f")
    got = pysme.linear(x, w, bias, activation="relu", residual=residual)
    assert_equal(got, expected_layer(x, w, bias, residual))


def test_a_broadcast_x_keeps_the_bias_on_its_columns(backend, rng):
    x, w = np.broadcast_to(whole_numbers(rng, (5, 9), "f"), (40, 5, 9)), np.ones((9, 1), "f")
    assert_equal(pysme.linear(x, w, np.float32([3])), exact(x, w) + 3)


def test_out_may_overlap_anything(backend, blocks, rng):
    for pick in (
        lambda out: {"x": out, "residual": out},
        lambda out: {"residual": out[::-1]},
        lambda out: {"residual": out.T},
        lambda out: {"bias": out[0], "residual": out[5]},
        lambda out: {"w": out},
    ):
        out, x, w, residual = whole_numbers(rng, (4, 70, 70), "f")
        given = {"x": x, "w": w, "bias": x[0], "residual": residual, **pick(out)}
        expected = expected_layer(**given)
        pysme.linear(given.pop("x"), given.pop("w"), **given, activation="relu", out=out)
        assert_equal(out, expected)


def test_a_16_bit_result_is_rounded_once(backend):
    x, w = np.float16([[2048, 1]]), np.ones((2, 20), np.float16)
    for weights in (w, pysme.pack(w), pysme.pack(w, storage="int8")):
        got = pysme.linear(x, weights, np.full(20, 0.25, "f"), residual=np.float16([[-2048] * 20]))
        assert_equal(got, np.full((1, 20), 1.25, np.float16))


def test_a_float32_out_keeps_a_float32_residual_whole():
    x, stream = np.ones((1, 1), np.float16), np.float32([[4097.25]])
    assert pysme.linear(x, x, residual=stream, out=stream) == 4098.25


def test_a_subclass_gets_its_own_kind_of_result():
    assert type(pysme.linear(np.ma.ones((2, 2)), np.eye(2))) is np.ma.MaskedArray


def activated(values, activation):
    """Each value goes in as a bias, so that no product can spoil an infinity."""
    nothing = np.zeros((1, len(values)), values.dtype)
    return pysme.linear(nothing[0, :1], nothing, values, activation=activation)


def true_value(x, activation):
    if activation == "relu":
        return max(x, 0)
    pi = Decimal("3.14159265358979323846264338327950288419716939937510582097494")
    if activation != "gelu":
        y = x if activation == "silu" else (8 / pi).sqrt() * (x + Decimal("0.044715") * x**3)
        return x / (1 + (-y).exp())
    density = (-x * x / 2).exp() / (2 * pi).sqrt()
    if abs(x) < 4:
        terms = (x ** (2 * i + 1) / math.prod(range(1, 2 * i + 2, 2)) for i in range(70))
        return x * (Decimal("0.5") + density * sum(terms))
    fraction = abs(x)
    for i in range(120, 0, -1):
        fraction = abs(x) + i / fraction
    return x * (density / fraction if x < 0 else 1 - density / fraction)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activations_are_within_a_few_ulp(backend, rng, cases, activation, dtype):
    reach = {"silu": (110, 760), "gelu": (15, 40)}.get(activation, (11, 23))[dtype is np.float64]
    spans = [rng.uniform(-x, x, cases) for x in (1, 4, reach)]
    tiny = np.geomspace(float(np.finfo(dtype).smallest_subnormal), 1, 20)
    values = np.concatenate([*spans, tiny, -tiny]).astype(dtype)
    with decimal.localcontext(prec=50):
        for x, got in zip(values.tolist(), activated(values, activation).tolist(), strict=True):
            wanted = true_value(Decimal(x), activation)
            ulp = Decimal(float(np.spacing(dtype(abs(wanted)))))
            assert abs(Decimal(got) - wanted) <= 5 * ulp, x


@pytest.mark.brief
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activations_at_the_ends_of_the_range(backend, activation, dtype):
    most = np.finfo(dtype).max
    values = np.array([np.nan, np.inf, -np.inf, most, -most, 1e4, -1e4, 0], dtype)
    wanted = [np.nan, np.inf, 0, most, 0, 1e4, 0, 0]
    np.testing.assert_array_equal(activated(values, activation), wanted)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_reproducible_layers(backend, blocks, rng, activation, dtype):
    x, w, bias = (normal(rng, x, dtype) / dtype(2) for x in ((21, 50), (50, 70), 70))
    options = {"activation": activation, "reproducible": True}
    with configured(PYSME_BACKEND=pysme.info()["backends"][1 if EMULATED else -1]):
        expected = pysme.linear(x, w, bias, **options)
    for weights in (w, np.asfortranarray(w), pysme.pack(w)):
        assert_equal(pysme.linear(x, weights, bias, **options), expected)
        assert_equal(pysme.linear(x[3], weights, bias, **options), expected[3])


def test_a_plain_call_runs_no_python(monkeypatch):
    monkeypatch.setattr(_request.Request, "__init__", None)
    x, w = np.ones((2, 8), "f"), np.ones((8, 8), "f")
    for weights in (w, w.astype("e"), pysme.pack(w, storage="int4")):
        h = x.copy()
        pysme.linear(x, weights, bias=x[0], activation="relu", residual=h, out=h, threads=1)
        assert (h == 10).all()


def test_input_as_people_bring_it():
    x, w = np.float32([[1, 2]]), np.eye(2, dtype=">f4")
    for bias in ([-3, 1], np.float64([[-3, 1]]), np.array([-3, 1], ">f2")):
        got = pysme.linear(x, w, bias, activation="ReLU", residual=1)
        assert_equal(got, np.float32([[1, 4]]))


X, W = np.ones((2, 3), np.float32), np.ones((3, 4), np.float32)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((X, W), {"activation": "tanh"}, ValueError, "activation must be one of"),
        ((X, W, np.ones(3)), {}, ValueError, r"bias has shape \(3,\), but needs \(4,\)"),
        ((X, W, np.ones((2, 4))), {}, ValueError, "bias has shape"),
        ((X, W, np.ones(4) * 1j), {}, TypeError, "Cannot cast bias"),
        ((X, W), {"residual": X}, ValueError, r"residual has shape \(2, 3\), but needs \(2, 4\)"),
        ((X, W[None]), {}, ValueError, "w must be a matrix"),
        ((X, W.T), {}, ValueError, r"w must be \(inputs, outputs\)"),
        ((X.astype(int), W.astype(int)), {"out": None}, TypeError, "real floats"),
        ((X * 1j, W), {"out": None}, TypeError, "real floats"),
    ],
)
def test_bad_input_gets_a_clear_error_and_writes_nothing(arguments, options, error, message):
    out = np.zeros((2, 4), np.float32)
    with pytest.raises(error, match=message):
        pysme.linear(*arguments, **{"out": out, **options})
    assert not out.any()


def test_weights_that_sum_in_float16_are_refused():
    w = pysme.pack(W, dtype=np.float16, accumulate=np.float16)
    with pytest.raises(ValueError, match="without accumulate="):
        pysme.linear(X.astype(np.float16), w)


def test_a_wrong_dtype_names_the_argument():
    with pytest.raises(TypeError, match=r"x is float64 .* convert x"):
        pysme.linear(np.ones(2), pysme.pack(np.eye(2, dtype="f")))
