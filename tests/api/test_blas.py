import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from blas_model import FAMILIES, families_of, make_case, op
from scipy.linalg.tests import test_blas as scipy_tests
from support import BLAS_DTYPES, EMULATED, Placed, assert_equal, normal, small_blocks

import pysme
from pysme import _core, blas

ROUTINES = [(family, dtype) for dtype in BLAS_DTYPES for family in families_of(dtype)]
FLAGS = {
    "side": (0, 1),
    "lower": (0, 1),
    "trans_a": (0, 1, 2),
    "trans_b": (0, 1, 2),
    "diag": (0, 1),
    "trans": (0, 1),
}


def variants(rng, family, dtype):
    names = [name for name in make_case(rng, family, dtype, 1, 1, 1).scalars if name in FLAGS]
    return [dict(zip(names, x, strict=True)) for x in itertools.product(*map(FLAGS.get, names))]


def run_in_place(case, layout):
    placed = {name: Placed(x, layout) for name, x in case.arrays.items()}
    arrays = {name: x.array for name, x in placed.items()}
    result = case.routine(**arrays, **case.scalars, **{f"overwrite_{case.output}": 1})
    assert result is arrays[case.output]
    assert result.tobytes() == case.expected.tobytes() or (result == case.expected).all(), case
    assert placed[case.output].gaps_are_untouched()


@pytest.mark.parametrize(("family", "dtype"), ROUTINES)
def test_every_variant_around_the_recursion_blocks(backend, rng, family, dtype):
    layouts = itertools.cycle(["padded", "padded F", "C"])
    with small_blocks():
        for flags, order in itertools.product(variants(rng, family, dtype), (39, 40, 41, 81)):
            m, n = (11, order) if flags.get("side") or "trans" in flags else (order, 11)
            run_in_place(make_case(rng, family, dtype, m, n, 33, **flags), next(layouts))


@pytest.mark.parametrize(("family", "dtype"), ROUTINES)
def test_around_the_real_leaves(backend, rng, family, dtype):
    for order in (127, 128, 129, 255, 256, 257):
        m, n = (3, order) if family.endswith("k") else (order, 3)
        run_in_place(make_case(rng, family, dtype, m, n, 5, side=0), "CF"[order % 2])


@pytest.mark.parametrize(("family", "dtype"), ROUTINES)
def test_results_are_scipys_and_the_same_on_any_threads(backend, blocks, rng, family, dtype):
    n = 70 if EMULATED or blocks == "small-blocks" else 300
    a, b = normal(rng, (n, n), dtype) / n + np.eye(n, dtype=dtype), normal(rng, (n, n), dtype)
    arguments = (0.7, a) if family.endswith("rk") else (0.7, a, b)
    results = [getattr(blas, family)(*arguments, threads=threads) for threads in (1, 2, 5)]
    assert len({x.tobytes() for x in results}) == 1
    expected = scipy.linalg.get_blas_funcs(family, (a,))(*arguments)
    assert (results[0].dtype, results[0].strides) == (expected.dtype, expected.strides)
    assert abs(results[0] - expected).max() <= n * np.finfo(dtype).eps * abs(expected).max()


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_trsm_has_a_small_residual_on_ill_conditioned_triangles(backend, blocks, rng, dtype):
    n, eps = 90, np.finfo(dtype).eps
    full = normal(rng, (n, n), dtype) / 8 + np.eye(n, dtype=dtype) / 2
    full *= np.logspace(0, -14, n).astype(dtype)
    for lower, trans in itertools.product((0, 1), (0, 1, 2)):
        a, b = np.tril(full) if lower else np.triu(full), normal(rng, (n, 5), dtype)
        assert np.linalg.cond(a.astype(complex)) > 1e12
        x = blas.trsm(1, a, b, lower=lower, trans_a=trans).astype(np.clongdouble)
        a = op(a, trans).astype(np.clongdouble)
        assert (abs(a @ x - b) <= n * eps * (abs(a) @ abs(x))).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_alpha_zero_reads_no_operand(backend, family):
    nan = np.full((40, 40), np.nan, np.complex64)
    assert (
        getattr(blas, family)(*((0, nan) if family.endswith("rk") else (0, nan, nan))) == 0
    ).all()


def test_the_result_may_overlap_an_operand(rng):
    a = normal(rng, (50, 50), np.float64)
    for call in (
        lambda x, y, overwrite: blas.dgemm(1, x, x.T, 1, y, overwrite_c=overwrite),
        lambda x, y, overwrite: blas.dtrmm(1, x, y, side=1, overwrite_b=overwrite),
    ):
        shared = a.copy()
        assert call(shared, shared, 1) is shared
        np.testing.assert_allclose(shared, call(a, a, 0), atol=1e-12)


def test_nothing_is_copied_in_either_order():
    a, c = np.ones((300, 8)), np.zeros((300, 300))
    tracemalloc.start()
    for x in (c, c.T):
        blas.dgemm(1, a, a, 1, x, trans_b=1, overwrite_c=1)
        blas.dtrmm(1, x, a, overwrite_b=1)
    assert tracemalloc.get_traced_memory()[1] < a.nbytes / 2
    tracemalloc.stop()


def test_inputs_are_kept_unless_overwriting_is_asked_and_possible():
    c = np.ones((2, 2))
    frozen = np.broadcast_to(1.0, (2, 2))
    assert (
        blas.dgemm(1, c, c, 1, c).tolist() == blas.dgemm(1, c, c, 1, frozen, overwrite_c=1).tolist()
    )
    assert blas.sgemm(1, c, c, 1, c, overwrite_c=1).dtype == np.float32
    assert (c == 1).all()


@pytest.mark.parametrize(
    ("alpha", "a", "b", "expected"),
    [
        (1.0, "f", "f", "f"),
        (1, "f", "d", "d"),
        (1j, "f", "f", "F"),
        (1, "l", "l", "d"),
        (np.float64(2), "F", "e", "F"),
    ],
)
def test_unprefixed_names_take_their_type_from_the_operands(alpha, a, b, expected):
    assert_equal(
        blas.gemm(alpha, np.eye(2, dtype=a), np.eye(2, dtype=b)),
        (alpha * np.eye(2)).astype(expected),
    )


@pytest.mark.brief
@pytest.mark.parametrize("dtype", "FD")
@pytest.mark.parametrize("routine", [blas.trmm, blas.trsm])
def test_a_unit_diagonal_is_not_multiplied_in(backend, blocks, dtype, routine):
    for order, lower in itertools.product((1, 90), (0, 1)):
        # The row that feeds no other.
        b, last = np.ones((order, 70), dtype), -lower
        b[last] = complex(np.inf, 1)
        assert (routine(1, np.eye(order, dtype=dtype), b, lower=lower, diag=1) == b).all()


@pytest.mark.brief
@pytest.mark.parametrize("dtype", BLAS_DTYPES)
def test_a_diagonal_whose_reciprocal_is_out_of_range(backend, blocks, rng, dtype):
    limits = np.finfo(dtype)
    sizes = [limits.smallest_normal / 256, limits.smallest_subnormal, 1, 2.0 ** (limits.maxexp - 1)]
    for order, lower in itertools.product((1, 4, 90), (0, 1)):
        diagonal = np.resize(np.array(sizes, dtype), order)
        if diagonal.dtype.kind == "c":
            diagonal[::3] *= 1j
        x = rng.choice([-1, 1], (order, 70)).astype(dtype)
        assert_equal(blas.trsm(1, np.diag(diagonal), diagonal[:, None] * x, lower=lower), x)


@pytest.mark.parametrize(
    "arguments",
    [
        {"beta": None},
        {"alpha": np.array([2.0])},
        {"alpha": [2], "beta": np.array([[3]], "f")},
        {"trans_a": None, "trans_b": None, "overwrite_c": None},
        {"trans_a": 1.0, "trans_b": np.True_},
        {"trans_a": np.array([1])},
    ],
    ids=str,
)
def test_arguments_in_the_forms_that_scipy_takes(arguments):
    a = np.arange(4.0).reshape(2, 2)
    given = {"alpha": 2.0, "a": a, "b": a + 1, "beta": 1.0, "c": a, **arguments}
    plain = {
        k: np.asarray(v).item() if k in arguments else v for k, v in given.items() if v is not None
    }
    for routine in (blas.dgemm, blas.gemm):
        assert_equal(routine(**given), scipy.linalg.blas.dgemm(**plain))


def test_routines_pickle():
    assert all(
        pickle.loads(pickle.dumps(getattr(blas, x))) is getattr(blas, x) for x in blas.__all__
    )


SQUARE, WIDE = np.ones((3, 3)), np.ones((3, 4))


@pytest.mark.parametrize(
    ("routine", "arguments", "message"),
    [
        (blas.dgemm, {"a": WIDE, "b": SQUARE}, "b has shape"),
        (blas.dgemm, {"a": SQUARE, "b": WIDE}, "c has shape"),
        (blas.dgemm, {"a": SQUARE, "b": SQUARE, "trans_b": 3}, "trans_b must be 0, 1 or 2"),
        (blas.dgemm, {"a": SQUARE, "b": SQUARE, "trans_a": "T"}, "trans_a must be"),
        (blas.dgemm, {"a": np.ones((3, 3, 3)), "b": SQUARE}, "a must be"),
        (blas.dgemm, {"a": SQUARE, "b": None}, "b must be"),
        (blas.dgemm, {"a": SQUARE, "b": SQUARE, "beta": "x"}, "beta must be"),
        (blas.dgemm, {"a": SQUARE, "b": SQUARE, "beta": [1, 2]}, "beta must be"),
        (blas.dgemm, {"a": SQUARE, "b": SQUARE, "trans_a": 0.5}, "trans_a must be"),
        (blas.dgemm, {"a": SQUARE, "b": SQUARE, "trans_a": 10**400}, "trans_a must be"),
        (blas.dgemm, {"a": SQUARE, "b": SQUARE, "threads": 0}, "threads must be"),
        (blas.dsymm, {"a": WIDE, "b": SQUARE}, "a has shape"),
        (blas.dsymm, {"a": SQUARE, "b": SQUARE, "side": -1}, "side must be"),
        (blas.dsyrk, {"a": SQUARE, "lower": 2}, "lower must be"),
        (blas.zherk, {"a": SQUARE, "trans": 1}, "trans must be 0 or 2"),
        (blas.dsyr2k, {"a": SQUARE, "b": WIDE}, "b has shape"),
        (blas.dtrsm, {"a": WIDE}, "a has shape"),
        (blas.dtrmm, {"a": SQUARE, "diag": 7}, "diag must be"),
    ],
)
def test_errors_name_the_argument_and_write_nothing(routine, arguments, message):
    name, out = "b" if "tr" in routine.__name__ else "c", np.full((3, 3), 7.0)
    with pytest.raises((ValueError, TypeError), match=message):
        routine(2.0, **arguments, **{name: out, f"overwrite_{name}": 1})
    assert (out == 7).all()


def scipys_cases():
    classes = [
        "TestFBLAS3Simple",
        "TestBLAS3Symm",
        "TestBLAS3Syrk",
        "TestBLAS3Syr2k",
        "TestSyHe",
        "TestTRMM",
    ]
    for owner in [*(getattr(scipy_tests, name) for name in classes), scipy_tests]:
        names = (
            [x for x in vars(owner) if x.startswith("test_")]
            if owner is not scipy_tests
            else ["test_trsm"]
        )
        # That one demands that a C-ordered array be copied despite overwrite_b.
        for name in sorted(set(names) - {"test_b_overwrites"}):
            # Older releases loop over the types within each test.
            marks = getattr(getattr(owner, name), "pytestmark", [])
            if not marks:
                continue
            for index, values in enumerate(marks[0].args[1]):
                values = getattr(
                    values, "values", values if isinstance(values, tuple) else (values,)
                )
                # Newer releases repeat each case for 64-bit integers, with None if they have none.
                if values[0] is not None:
                    yield pytest.param(owner, name, values, id=f"{owner.__name__}-{name}-{index}")


@pytest.mark.parametrize(("owner", "name", "values"), list(scipys_cases()))
def test_scipys_own_tests(monkeypatch, owner, name, values):
    used = []

    def ours(theirs):
        routine = getattr(blas, theirs.__name__.split()[-1])
        return lambda *arguments, **keywords: (
            used.append(routine),
            routine(*arguments, **keywords),
        )[1]

    def get_blas_funcs(names, **keywords):
        found = scipy.linalg.get_blas_funcs(names, **keywords)
        return ours(found) if isinstance(names, str) else list(map(ours, found))

    monkeypatch.setattr(scipy_tests, "get_blas_funcs", get_blas_funcs)
    instance = owner if owner is scipy_tests else owner()
    getattr(instance, "setup_method", lambda: None)()
    calls = _core.calls()
    getattr(instance, name)(*(x if isinstance(x, type | np.dtype) else ours(x) for x in values))
    assert used
    assert _core.calls() > calls or name.endswith(("wrong_side", "wrong_c"))


def test_a_gram_matrix_goes_through_syrk(backend, rng):
    a = normal(rng, (260, 70), np.float32)
    assert pysme.explain(a, a.T).sink == "mirror"
    for out in (np.empty((260, 260), "f"), np.empty((260, 260), "f", "F")):
        assert_equal(pysme.matmul(a, a.T, out), pysme.matmul(a, a.T.copy("F")))
