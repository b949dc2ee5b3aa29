"""libpysme through pysme.h, by ctypes."""

import ctypes as c
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from c_api import (
    BAD_SIZE,
    BAD_TYPE,
    BAD_VALUE,
    CANCEL,
    CANCELLED,
    LIBRARY,
    MISALIGNED,
    NULL_POINTER,
    OK,
    Layer,
    Matrix,
    Options,
    Product,
    Weights,
)
from support import (
    EMULATED,
    ON_THE_UNIT,
    configured,
    native_program,
    small_blocks,
    tuning,
    whole_numbers,
)

import pysme

needs_sme = pytest.mark.skipif(pysme.info()["backend"] != "sme2", reason="needs SME2")


def square_product(n):
    arrays = np.ones((3, n, n), np.float32)
    views = [Matrix(x.ctypes.data, *x.strides) for x in arrays]
    return Product(n, n, n, 1, *views, (1, 0)), arrays


@pytest.mark.parametrize(
    ("field", "value", "status"),
    [
        *((f"{x}.data", None, NULL_POINTER) for x in "abc"),
        *((size, value, BAD_SIZE) for size in ("m", "n", "k", "batch") for value in (-1, 2**62)),
        *((f"{x}.row_stride", value, BAD_SIZE) for x in "abc" for value in (2**62, -(2**63))),
        *((f"{x}.type", value, BAD_TYPE) for x in "abc" for value in (1, 200)),
        ("a.structure", 3, BAD_TYPE),
        ("c.structure", 99, BAD_TYPE),
        ("b.column_stride", 5, MISALIGNED),
    ],
)
def test_bad_arguments_get_a_status(field, value, status):
    product, arrays = square_product(8)
    *owner, name = field.split(".")
    setattr(getattr(product, *owner) if owner else product, name, value)
    assert LIBRARY.pysme_gemm(c.byref(product), None) == status
    assert (arrays == 1).all()


def test_reproducible_mode_for_one_call_and_for_the_process(rng):
    product, arrays = square_product(100)
    arrays[:2] = rng.random((2, 100, 100))
    chained = pysme.matmul(*arrays[:2], reproducible=True).tobytes()
    with small_blocks():
        assert LIBRARY.pysme_gemm_reproducible(c.byref(product), None) == OK
        assert arrays[2].tobytes() == chained and not pysme.get_reproducible()
        arrays[2] = 0
        LIBRARY.pysme_set_reproducible(True)
        assert LIBRARY.pysme_gemm(c.byref(product), None) == OK
        assert arrays[2].tobytes() == chained and pysme.get_reproducible()


@pytest.mark.parametrize("types", ["fF", "Ff", "dD", "Dd"])
def test_a_real_operand_meets_a_complex_one(backend, blocks, rng, types):
    a, b = (whole_numbers(rng, (3, 70, 70), x) for x in types)
    out = np.full(a.shape, np.nan, types[0].upper())
    views = [
        Matrix(x.ctypes.data, *x.strides[1:], x.strides[0], "fdFD".index(x.dtype.char))
        for x in (a, b, out)
    ]
    assert LIBRARY.pysme_gemm(c.byref(Product(70, 70, 70, 3, *views, (1, 0))), None) == OK
    assert (out == a @ b).all()


def test_a_layer_on_narrow_weights(backend, rng):
    product, arrays = square_product(40)
    arrays[:] = rng.standard_normal(arrays.shape)
    x, w, out = arrays
    options = {"activation": "silu", "residual": out}
    expected = pysme.linear(x, pysme.pack(w, storage="int4"), w[0], **options)
    packed, int4, silu = c.c_void_p(), 3, 4
    weights = Weights(40, 40, product.b, int4)
    assert LIBRARY.pysme_pack_narrow(c.byref(weights), None, c.byref(packed)) == OK
    product.packed_b = packed
    layer = Layer(w.ctypes.data, out.ctypes.data, activation=silu)
    for bad in (Layer(activation=5), Layer(w.ctypes.data, bias_type=6)):
        assert LIBRARY.pysme_linear(c.byref(product), c.byref(bad), None) == BAD_TYPE
    assert LIBRARY.pysme_linear(c.byref(product), c.byref(layer), None) == OK
    assert out.tobytes() == expected.tobytes()

    product.alpha[0], product.beta[0] = 2, 1
    assert LIBRARY.pysme_gemm(c.byref(product), None) == OK
    assert (out == expected + 2 * (x @ pysme.pack(w, storage="int4"))).all()
    LIBRARY.pysme_packed_free(packed)


def test_bad_weights_get_a_status():
    codes, scales, packed = np.full((2, 2), 16, np.uint8), np.ones((1, 2), "f"), c.c_void_p()
    views = Matrix(codes.ctypes.data, 2, 1, type=7), Matrix(scales.ctypes.data, 8, 4)
    for storage, element, group_size, status in [
        (3, 0, 0, BAD_VALUE),
        (4, 0, 0, BAD_TYPE),
        (0, 0, 0, BAD_TYPE),
        (2, 2, 0, BAD_TYPE),
        (2, 0, -1, BAD_SIZE),
    ]:
        weights = Weights(2, 2, views[0], storage, element, group_size, views[1])
        assert LIBRARY.pysme_pack_narrow(c.byref(weights), None, c.byref(packed)) == status
    assert packed.value is None


def test_null_pointers():
    for name in ("linear", "pack_narrow", "gemm", "rank2k", "trmm", "trsm", "explain", "unpack"):
        assert LIBRARY[f"pysme_{name}"](None, None, None) == NULL_POINTER
    assert LIBRARY.pysme_pack(None, c.c_int64(1), c.c_int64(1), False, None) == NULL_POINTER
    LIBRARY.pysme_packed_free(None)


@pytest.mark.parametrize("threads", [1, 4])
def test_the_calling_thread_polls_for_cancellation(backend, threads):
    (product, arrays), polls, thread_ids = square_product(200), itertools.count(), set()

    def cancel(_):
        thread_ids.add(c.pythonapi.PyThread_get_thread_ident())
        return next(polls) == 0

    with small_blocks():
        assert (
            LIBRARY.pysme_gemm(c.byref(product), c.byref(Options(threads, CANCEL(cancel))))
            == CANCELLED
        )
        assert threads > 1 or (arrays[2] != 200).any()
        assert LIBRARY.pysme_gemm(c.byref(product), c.byref(Options(threads, CANCEL(cancel)))) == OK
    assert (arrays[2] == 200).all()
    assert thread_ids == {c.pythonapi.PyThread_get_thread_ident()}


@pytest.mark.brief
@needs_sme
def test_the_callers_registers_and_dormant_za_survive():
    with configured(_PYSME_TUNING=tuning(**ON_THE_UNIT)):
        done = subprocess.run(native_program("sme_caller"), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "all kept\n")


@pytest.mark.brief
@needs_sme
@pytest.mark.skipif(sys.platform != "linux" or not EMULATED, reason="needs a choice of lengths")
def test_a_thread_with_another_vector_length():
    a = np.ones((70, 70), np.float32)
    packed = pysme.pack(a)

    def elsewhere():
        pr_sme_set_vl = 63
        assert c.CDLL(None).prctl(pr_sme_set_vl, *map(c.c_long, (32, 0, 0, 0))) & 0xFFFF == 32
        assert pysme.explain(a, a).backend == "neon"
        with pytest.raises(RuntimeError, match="vector length"):
            a @ packed
        return pysme.matmul(a, a)

    with small_blocks(), ThreadPoolExecutor(1) as pool:
        assert (pool.submit(elsewhere).result() == 70).all()
        assert (pysme.matmul(a, a) == 70).all()
