"""pysme.matmul behaves as numpy.matmul does."""

import array
import copy
import dataclasses
import doctest
import inspect
import itertools
import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from support import EMULATED, KERNEL_DTYPES, assert_equal, bfloat16, run_python, whole_numbers
from test_tensors import Tensor

import pysme
from pysme import _core, _loops


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return type(error)


def assert_like_numpy(*arguments, **keywords):
    ours, theirs = (outcome(f, *arguments, **keywords) for f in (pysme.matmul, np.matmul))
    assert type(ours) is type(theirs)
    if isinstance(theirs, type):
        assert ours is theirs
    else:
        assert_equal(np.asarray(ours), np.asarray(theirs))
        assert np.asarray(ours).strides == np.asarray(theirs).strides


SHAPES = [
    (),
    (0,),
    (3,),
    (1, 3),
    (3, 1),
    (3, 3),
    (0, 3),
    (3, 0),
    (2, 3, 3),
    (0, 3, 3),
    (4, 1, 2, 3),
]


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_every_pair_of_shapes(rng, dtype):
    for a, b in itertools.product(SHAPES, repeat=2):
        assert_like_numpy(whole_numbers(rng, a, dtype), whole_numbers(rng, b, dtype))


def test_every_pair_of_dtypes(rng):
    dtypes = [*map(np.dtype, "?bBhHiIlLqQefdgFDGO"), bfloat16, np.dtype(">f4"), np.dtype("U1")]
    for a, b in itertools.product(dtypes, repeat=2):
        assert_like_numpy(
            rng.integers(0, 4, (3, 5)).astype(a), rng.integers(0, 4, (5, 2)).astype(b)
        )


def test_dtype_and_casting(rng):
    rules = ["no", "equiv", "safe", "same_kind", "unsafe", "nonsense"]
    for a, b, dtype, casting in itertools.product("bBefd", "bf", [None, *"bHifd"], rules):
        left, right = rng.integers(0, 9, (3, 5)).astype(a), rng.integers(0, 9, (5, 2)).astype(b)
        assert_like_numpy(left, right, dtype=dtype, casting=casting)


@pytest.mark.parametrize(
    "keywords",
    [
        *({"order": order} for order in "CFAKfx"),
        {"axes": [(0, 1), (1, 0), (2, 0)]},
        {"axes": [(0, 1)]},
        {"axes": [(0, 7), (0, 1), (0, 1)]},
        {"axis": 0},
        {"keepdims": True},
        {"subok": False},
        {"subok": 0},
        {"signature": "dd->d"},
        {"sig": "dd->d"},
        {"sig": (None, None, "D")},
        {"signature": "ll->l"},
        {"signature": "OO->O"},
        {"signature": "dd->d", "dtype": "d"},
        {"signature": "dd->d", "sig": "dd->d"},
        {"signature": 3},
        {"order": None},
        {"order": 1},
        {"axes": ((0, 1), (1, 0), (2, 0))},
        {"axes": [(0, 0), (1, 0), (2, 0)]},
        {"axes": [0, (1, 0), (2, 0)]},
        {"axes": [[0, 1], (1, 0), (2, 0)]},
        {"out": (None, None)},
        {"where": True},
        {"dtype": "no such type"},
        {"dtype": ">f4"},
        {"out": []},
        {"out": (None,)},
        {"unknown": 1},
    ],
    ids=str,
)
def test_keywords(rng, keywords):
    a, b = (whole_numbers(rng, (4, 4, 4), np.float32) for _ in "ab")
    assert_like_numpy(a.T, b, **keywords)


def test_random_shapes_orders_axes_and_outs(rng, cases):
    def anything():
        shape = rng.choice([1, 2, 2, 2, 3], rng.integers(5))
        return whole_numbers(rng, shape, rng.choice(["d", "d", "f"])).transpose(
            rng.permutation(len(shape))
        )

    def steps(x):
        return [stride for stride, size in zip(x.strides, x.shape, strict=True) if size > 1]

    for _ in range(10 * cases):
        a, b, out, keywords = anything(), anything(), anything() if rng.random() < 0.4 else None, {}
        if rng.random() < 0.3:
            keywords["order"] = str(rng.choice(list("CFAK")))
        if rng.random() < 0.2:
            keywords["axes"] = [
                tuple(rng.permutation(3)[: rng.choice([0, 1, 2, 2, 2])] - 1) for _ in "abc"
            ]
        ours, theirs = (
            outcome(f, a, b, copy.copy(out), **keywords) for f in (pysme.matmul, np.matmul)
        )
        if isinstance(theirs, type):
            assert issubclass(ours, ValueError) and issubclass(theirs, ValueError)
        else:
            assert_equal(ours, theirs)
            assert steps(ours) == steps(theirs)


class Wrapping:
    def __init__(self, values, priority=0):
        self.values, self.__array_priority__ = values, priority

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __array_wrap__(self, result, context=None, return_scalar=False):
        return self.__array_priority__, result.tolist(), context[0], len(context[1]), return_scalar


@pytest.mark.parametrize("subok", [True, False])
@pytest.mark.parametrize("x", [np.arange(2.0), np.eye(2)], ids=["vector", "matrix"])
def test_results_are_wrapped_as_numpy_wraps_them(x, subok):
    kinds = [x, x.tolist(), Wrapping(x), Wrapping(x, 5), Wrapping(x, -1)]
    for a, b in itertools.product(kinds, repeat=2):
        assert repr(pysme.matmul(a, b, subok=subok)) == repr(np.matmul(a, b, subok=subok))


def test_a_mask_reaches_a_masked_out():
    a = np.ma.array(np.eye(2), mask=[[1, 0], [0, 0]])
    ours, theirs = (f(a, a, np.ma.zeros((2, 2))) for f in (pysme.matmul, np.matmul))
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("order", ["lq", "ql"])
def test_equal_dtypes_are_told_apart(order):
    _loops.for_dtype.cache_clear()
    for char in order:
        a = np.ones((2, 2, 2), char)
        assert pysme.matmul(a, a, casting="no").dtype.char == pysme.matmul(a, a).dtype.char == char


@pytest.mark.parametrize("dtype", [np.longdouble, "V2", ml_dtypes.float8_e5m2, "m8[s]"])
def test_the_binding_never_takes_an_unknown_type_for_bfloat16(dtype):
    with pytest.raises(TypeError, match="no kernel"):
        _core.Panels(np.zeros((2, 2), dtype), False)


def test_long_doubles_are_converted_like_any_other_type(rng):
    a = whole_numbers(rng, (40, 40), np.longdouble)
    expected = a.astype("d") @ a.astype("d")
    assert pysme.matmul(a.astype("d"), a.astype("d"), casting="no").dtype.char == "d"
    assert pysme.matmul(a, a).dtype.char == "g"
    assert_equal(pysme.matmul(a, a, dtype="d"), expected)
    assert_equal(a.astype("d") @ pysme.pack(a, dtype="d"), expected)
    assert_equal(pysme.blas.dgemm(1, a, a), expected)
    assert (pysme.matmul(a.astype("d"), a.astype("d"), np.empty_like(a)) == expected).all()


@pytest.mark.parametrize("dtype", [*KERNEL_DTYPES, np.uint16, np.uint64])
def test_naming_the_default_sums_changes_nothing(rng, dtype):
    a = whole_numbers(rng, (9, 9), dtype)
    usual = pysme.explain(a, a).accumulate
    assert_equal(pysme.matmul(a, a, accumulate=usual), pysme.matmul(a, a))
    assert_equal(
        pysme.matmul(a, pysme.pack(a, accumulate=usual), accumulate=usual), pysme.matmul(a, a)
    )


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_kinds_of_operand():
    square = np.arange(4.0).reshape(2, 2)
    operands = [
        square.tolist(),
        ((1, 2), (3, 4)),
        [[1], [2, 3]],
        2.0,
        None,
        "ab",
        np.matrix(square),
    ]
    for operand in [*operands, np.ma.array(square), array.array("f", [1, 2]), memoryview(square)]:
        assert_like_numpy(operand, square)
        assert_like_numpy(square, operand)


def test_an_override_gets_numpys_own_ufunc():
    class Override:
        def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
            return ufunc

    assert pysme.matmul(Override(), np.eye(2), threads=2) is np.matmul
    assert pysme.matmul(np.eye(2), np.eye(2), out=Override()) is np.matmul
    assert pysme.explain(Override(), np.eye(2)).backend == "numpy"


@pytest.mark.parametrize("view", [Tensor, memoryview, lambda x: x[::-1, ::2], np.transpose])
def test_operands_are_not_copied(view):
    a = np.ones((600, 600), np.float32)
    operand = view(a)
    vector = np.ones(300 if getattr(operand, "shape", None) == (600, 300) else 600, np.float32)
    tracemalloc.start()
    result = pysme.matmul(operand, vector, casting="no")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result == len(vector)).all()
    assert peak < a.nbytes / 20


def test_out_is_cast_and_may_be_the_input():
    out = np.zeros((2, 2), np.complex64)
    assert pysme.matmul([[1, 2], [3, 4]], np.eye(2), out=(out,)) is out
    assert out.tolist() == [[1, 2], [3, 4]]
    a = np.array([[0.0, 1], [2, 3]])
    assert pysme.matmul(a, a, out=a).tolist() == [[2, 3], [6, 11]]


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("b", "out", "keywords", "error", "message"),
    [
        (np.ones((4, 2)), np.full((2, 2), 7.0), {}, ValueError, "mismatch in its core dimension"),
        (2.0, np.full((2, 2), 7.0), {}, ValueError, "enough dimensions"),
        (np.ones((3, 2)), np.full((2, 3), 7.0), {}, ValueError, "mismatch in its core dimension"),
        (np.ones((3, 2)), read_only(np.full((2, 2), 7.0)), {}, ValueError, "read-only"),
        (np.ones((3, 2)), np.full((2, 2), 7), {}, TypeError, "Cannot cast"),
        (np.ones((3, 2)), np.full((2, 2), 7.0), {"threads": 0}, ValueError, "at least 1"),
        (np.ones((3, 2)), np.full((2, 2), 7.0), {"threads": -(10**30)}, ValueError, "at least 1"),
        (np.ones((3, 2)), np.full((2, 2), 7.0), {"threads": 1.5}, TypeError, "must be an integer"),
        (np.ones((3, 2)), np.full((2, 2), 7.0), {"accumulate": "e"}, ValueError, "accumulate"),
    ],
)
def test_bad_input_leaves_out_untouched(b, out, keywords, error, message):
    for function in (pysme.matmul, pysme.explain):
        with pytest.raises(error, match=message):
            function(np.ones((2, 3)), b, out, **keywords)
    assert (out == 7).all()


@pytest.mark.parametrize("threads", [np.int8(2), 10**30, None])
def test_any_integer_is_a_ceiling(threads):
    assert pysme.matmul(np.ones(3), np.ones(3), threads=threads) == 3


def test_fields_of_a_record_array():
    records = np.zeros((9, 9), [("pad", "f4"), ("z", "c8")])
    records["z"] = np.arange(81).reshape(9, 9) * (1 + 1j)
    assert_like_numpy(records["z"], records["z"])


def test_it_looks_like_a_function():
    assert pickle.loads(pickle.dumps(pysme.matmul)) is pysme.matmul
    assert list(inspect.signature(pysme.matmul).parameters) == list(
        inspect.signature(pysme.explain).parameters
    )


@pytest.mark.parametrize("dtype", KERNEL_DTYPES)
def test_work_reaches_the_kernel_that_explain_names(backend, dtype):
    a, calls = np.ones((40, 40), dtype), _core.calls()
    plan = pysme.explain(a, a)
    assert _core.calls() == calls
    pysme.matmul(a, a)
    assert _core.calls() == calls + 1
    on_core = backend == "sme2" and np.dtype(dtype).name in ("int16", "int32", "int64")
    assert plan.backend == ("neon" if on_core else backend)
    assert plan.kernel.startswith(plan.backend) and plan.kernel in str(plan)


@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble, object])
def test_explain_admits_what_numpy_does(dtype):
    a = np.ones((3, 3), dtype)
    assert pysme.explain(a, a).backend == "numpy"


@pytest.mark.parametrize(
    ("a", "b", "route", "entry"),
    [
        ((5, 0), (0, 5), "scale", None),
        ((500,), (500, 500), "blocked", "gemv_by_rows"),
        ((500, 500), (500,), "blocked", "gemv_by_dots"),
        ((8, 8), (8, 8), "direct", "block"),
        ((8, 2000), (2000, 2000), "blocked", "block"),
        ((20, 50000), (50000, 20), "split_k", "block"),
        ((90, 4, 400), (400, 400), "blocked", "block"),
    ],
)
def test_routes(backend, a, b, route, entry):
    plan = pysme.explain(np.empty(a), np.empty(b))
    assert (plan.route, plan.entry) == (route, entry)


def test_explain_names_the_sources_and_the_sink(backend):
    a, w = np.ones((600, 600), "f"), pysme.pack(np.ones((600, 600), "f"), storage="int8")
    assert pysme.explain(a[::2, ::2], a[:300]).sources[0].startswith("plain, staged")
    assert pysme.explain(a, pysme.pack(a)).sources[1] == "panels, packed already"
    assert pysme.explain(a, w).sources[1].startswith("narrow")
    assert pysme.explain(a > 0, a > 1).sink == "truth"
    if backend in ("avx512", "avx2", "neon"):
        assert pysme.explain(a[0], w).entry == "narrow_block"


def test_explain_writes_nothing():
    a, out = np.ones((300, 300)), np.full((300, 300), 7, np.float32)
    assert pysme.explain(a, a.T, out).sink == "mirror"
    assert pysme.explain(a, a, a).route == "blocked"
    assert (out == 7).all() and (a == 1).all()


def test_explain_needs_no_memory_for_a_result_or_a_copy():
    vast = np.broadcast_to(1.0, (10**6, 10**6))
    rows = np.lib.stride_tricks.sliding_window_view(np.ones(2 * 10**6 - 1, ">f4"), 10**6)
    assert pysme.explain(vast, vast[:, 1:]).route == pysme.explain(rows, vast).route == "blocked"


@pytest.mark.parametrize("dtypes", ["fd", "hf", ("d", ">d")])
def test_explain_plans_for_the_copies_that_a_call_would_make(dtypes):
    for a, b in itertools.product([(9, 300), (3, 9, 300)], [(300, 400), (300,)]):
        given = [
            np.ones(shape, dtype)[..., ::-1] for shape, dtype in zip((a, b), dtypes, strict=True)
        ]
        result = np.result_type(*given)
        copies = [x if x.dtype == result else x.astype(result) for x in given]
        found = pysme.explain(*given)
        assert found.copies and dataclasses.replace(found, copies=()) == pysme.explain(*copies)


def test_scratch_is_bounded(backend):
    sizes = [1, 7, 33, 300, 5000, 10**6]
    for dtype, (m, n, k), step in itertools.product(
        "fDeb", itertools.product(sizes, repeat=3), (0, 1, 3)
    ):
        base, size = np.zeros(1, dtype), np.dtype(dtype).itemsize
        a, b, out = (
            np.lib.stride_tricks.as_strided(base, shape, (size * shape[1] * step, size * step))
            for shape in ((m, k), (k, n), (m, n))
        )
        # Moved far from the operands, so that NumPy sees no overlap. Nothing is ever accessed.
        far = {**out.__array_interface__, "data": (2**60, False)}
        out = np.asarray(type("Far", (), {"__array_interface__": far})())
        assert pysme.explain(a, b, out, threads=1).scratch_bytes <= 32 << 20, (dtype, m, n, k, step)


@pytest.mark.parametrize(
    "module",
    [
        "",
        "._machine",
        "._explain",
        "._packed",
        "._patch",
        ".blas",
        ".linalg",
        ".linalg._square",
        ".linalg._factors",
        ".linalg._qr",
        ".linalg._least_squares",
    ],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(__import__(f"pysme{module}", fromlist="_"))
    assert attempted and not failed


def test_matmuls_docstring_example():
    test = doctest.DocTestParser().get_doctest(
        pysme.matmul.__doc__, vars(pysme).copy(), "matmul", "", 0
    )
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


@pytest.mark.skipif(EMULATED, reason="says nothing of the backend")
def test_importing_is_light_and_interposes_on_nothing():
    run_python("""
        import ctypes, sys, numpy
        # NumPy on MKL makes the name global by itself.
        was_global = hasattr(ctypes.CDLL(None), "cblas_dgemm") or sys.platform == "darwin"
        import pysme
        assert not {"rich", "scipy", "matplotlib", "ml_dtypes"} & set(sys.modules)
        for library in (ctypes.CDLL(None), ctypes.CDLL(pysme._core.__file__)):
            assert was_global or not hasattr(library, "cblas_dgemm")
    """)
