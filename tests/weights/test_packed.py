import copy
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    BLAS_DTYPES,
    FLOAT_DTYPES,
    KERNEL_DTYPES,
    ROOT,
    Placed,
    assert_equal,
    configured,
    exact,
    normal,
    whole_numbers,
)

import pysme


@pytest.mark.brief
@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
@pytest.mark.parametrize("layout", ["C", "F", "sparse"])
def test_products_and_round_trips(variant, blocks, rng, dtype, layout):
    b = Placed(whole_numbers(rng, (71, 83), dtype), layout).array
    packed = pysme.pack(b)
    assert (packed.shape, packed.dtype) == (b.shape, b.dtype) and packed.nbytes >= b.nbytes
    assert_equal(np.asarray(packed), b)
    for shape in [(71,), (19, 71), (2, 2, 3, 71)]:
        a = whole_numbers(rng, shape, dtype)
        assert_equal(a @ packed, exact(a, b))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (2100, 3)])
def test_odd_shapes(backend, shape):
    packed = pickle.loads(pickle.dumps(pysme.pack(np.ones(shape))))
    assert_equal(np.ones((2, shape[0])) @ packed, np.full((2, shape[1]), float(shape[0])))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("k", [100, 200])
def test_a_row_has_the_same_bits_in_any_batch(backend, blocks, rng, dtype, k):
    x, packed = normal(rng, (70, k), dtype), pysme.pack(normal(rng, (k, 300), dtype))
    whole = x @ packed
    for rows in (1, 2, 17):
        assert (x[5 : 5 + rows] @ packed).tobytes() == whole[5 : 5 + rows].tobytes()


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_it_keeps_no_second_copy(dtype):
    b = np.ones((512, 512), dtype)
    packed, original = pysme.pack(b), weakref.ref(b)
    assert packed.nbytes < 1.1 * b.nbytes
    b[...] = 0
    del b
    assert original() is None
    assert (np.ones(512, dtype) @ packed == 512).all()


def test_it_is_immutable_and_shareable(rng):
    a, b = whole_numbers(rng, (8, 30, 50), np.float32), whole_numbers(rng, (50, 70), np.float32)
    packed = pysme.pack(b)
    for name in ("shape", "_panels", "new"):
        with pytest.raises(AttributeError):
            setattr(packed, name, None)
    with ThreadPoolExecutor(8) as pool:
        assert_equal(np.stack(list(pool.map(lambda x: x @ packed, a))), exact(a, b))


def test_a_pickle_packs_again_for_the_machine_that_loads_it(rng):
    b = whole_numbers(rng, (40, 70), np.int8)
    stored = pickle.dumps(pysme.pack(b))
    with configured(PYSME_BACKEND="portable"):
        loaded, a = copy.deepcopy(pickle.loads(stored)), whole_numbers(rng, (9, 40), np.uint8)
        assert pysme.explain(a, loaded).backend == "portable"
        assert_equal(pysme.matmul(a, loaded, dtype=np.int32), exact(a, b, np.int32))


def test_a_pickle_of_release_0_1_opens():
    single, half = pickle.loads((ROOT / "tests/data/packed-0.1.pickle").read_bytes())
    for packed, dtype in ((single, np.float32), (half, np.float16)):
        assert_equal(np.eye(2, dtype=dtype) @ packed, np.arange(6, dtype=dtype).reshape(2, 3))
    pysme.matmul(np.ones(2, np.float16), half, accumulate=np.float16)


def test_lists_and_other_byte_orders_are_taken():
    packed = pysme.pack(np.eye(2, dtype=">f4"))
    for a in ([1, 2], [1.0, 2.0], np.array([1, 2], ">f4")):
        assert_equal(pysme.matmul(a, packed), np.float32([1, 2]))


@pytest.mark.parametrize("a", [[300, 2], [np.array([300, 2])], [np.int64(300), 2], ([-129, 0],)])
def test_a_list_is_never_narrowed_silently(a):
    packed = pysme.pack(np.eye(2, dtype=np.int8))
    with pytest.raises(OverflowError):
        a @ packed
    assert_equal([np.array([100, 2])] @ packed, np.int8([[100, 2]]))


class Forwarding(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, out=(None,), **keywords):
        plain = [x if x is None else np.asarray(x) for x in (*inputs, *out)]
        return getattr(np, ufunc.__name__)(*plain, **keywords)


def test_an_override_sees_the_true_matrix(rng):
    a, b = whole_numbers(rng, (2, 70, 70), np.float32)
    assert_equal(a.view(Forwarding) @ pysme.pack(b), exact(a, b))
    assert_equal(pysme.matmul(a, pysme.pack(b), np.empty_like(a).view(Forwarding)), exact(a, b))
    assert pysme.explain(a.view(Forwarding), pysme.pack(b)).backend == "numpy"


def test_a_signature_is_kept():
    a, packed = np.ones((3, 3), np.float16), pysme.pack(np.ones((3, 3), np.float16))
    assert_equal(pysme.matmul(a, packed, signature="ff->f"), np.full((3, 3), 3, "f"))
    with pytest.raises(TypeError, match="not a result"):
        pysme.matmul(a, packed, sig="dd->d")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: np.ones((2, 4), "f") @ p, ValueError, "mismatch in its core dimension"),
        (lambda p: np.ones((2, 3)) @ p, TypeError, "a is float64 but the packed matrix is float32"),
        (lambda p: pysme.matmul(np.ones(3, "f"), p, dtype="d"), TypeError, "dtype="),
        (lambda p: pysme.matmul(p, np.ones(3, "f")), TypeError, "right operand"),
        (
            lambda p: pysme.matmul(np.ones((3, 3), "f"), p, axes=[(0, 1), (1, 0), (0, 1)]),
            ValueError,
            "axes",
        ),
        (lambda p: pysme.pack(np.ones(3)), ValueError, "takes a matrix"),
        (lambda p: pysme.pack(np.ones((3, 3), object)), TypeError, "no kernel for"),
        (lambda p: pysme.pack(np.ones((3, 3)), dtype=np.int8), TypeError, "Cannot cast"),
        (lambda p: pysme.pack(np.broadcast_to(0.0, (2**25, 2**25))), MemoryError, "memory"),
    ],
)
def test_mismatches_are_clear_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(pysme.pack(np.ones((3, 3), np.float32)))


def test_a_list_of_integers_must_fit_its_dtype():
    with pytest.raises(OverflowError, match="300"):
        pysme.pack([[300]], dtype=np.int8)
    assert np.asarray(pysme.pack([[200]], dtype=np.uint8)) == 200
