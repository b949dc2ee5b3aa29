"""Each function that the patch reaches in NumPy does what it does unpatched."""

from unittest import mock

import numpy as np
import pytest
from linalg_support import definite
from patch_support import assert_as_unpatched
from support import assert_equal, bfloat16, configured, is_taken, normal, whole_numbers

import pysme
from pysme._patch import pairwise

DOT_OF_STACKS_WARNS = np.lib.NumpyVersion(np.__version__) >= "2.6.0.dev0"


def operands(rng, dtype):
    shapes = {"a": (70, 260), "b": (260, 110), "s": (3, 70, 260), "t": (2, 260, 40), "v": (260,)}
    if dtype == "?":
        return {name: rng.random(shape) < 0.05 for name, shape in shapes.items()}
    return {name: whole_numbers(rng, shape, dtype) for name, shape in shapes.items()}


OF_MATRICES = [
    *(
        "a @ b",
        "s @ b",
        "a.dot(b)",
        "np.dot(b.T, a.T)",
        "np.dot(a, a.T)",
        "a[::-1, ::2].dot(b[::2])",
    ),
    *("np.dot(a, b, np.ones((70, 110), a.dtype))", "a.dot(b, out=np.ones((70, 110), a.dtype))"),
    *(
        "np.dot(s, t)",
        "np.dot(s, b)",
        "np.inner(a, b.T)",
        "np.inner(s, a)",
        "np.dot(list(a), b)",
    ),
    *(
        "np.tensordot(s, t, (2, 1))",
        "np.linalg.multi_dot([a, b[:, :60], np.eye(60, dtype=a.dtype)])",
    ),
    "a.astype(a.dtype.newbyteorder()).dot(b)",
]
OF_VECTORS = ["a.dot(v)", "np.dot(v, b)", "np.inner(v, a)", "np.vecdot(s, a)", "np.vecdot(v, s)"]
OF_VECTORS += ["np.matvec(s, v)", "np.vecmat(a[:2], t)", "np.vecmat(v, t.mT.copy().mT)"] * hasattr(
    np, "matvec"
)


@pytest.mark.parametrize("dtype", [*"?ebBhHiIlLqQdDF", pytest.param("f", marks=pytest.mark.brief)])
def test_products(rng, dtype):
    names = operands(rng, dtype)
    for expression in OF_MATRICES + OF_VECTORS:
        is_deprecated = expression == "np.dot(s, t)" and DOT_OF_STACKS_WARNS
        is_ours = (dtype != "?" or expression in OF_MATRICES) and not is_deprecated
        assert_as_unpatched(expression, names, is_ours)


def test_other_operands_of_dot(rng, tmp_path):
    names = operands(rng, "d")
    names["mapped"] = np.memmap(tmp_path / "a", "d", "w+", shape=(70, 260))
    names["mapped"][...], names["bfloat16"] = names["a"], bfloat16
    for expression in [
        *(
            "a.astype('f').dot(b)",
            "a.astype('i1').dot(b * 1j)",
            "mapped.dot(b)",
            "mapped.dot(mapped.T)",
        ),
        *("np.cov(a)", "np.corrcoef(a)", "np.dot(a.ravel(), a.astype(int).ravel())"),
        "np.dot(a=a, b=b)",
        "a[:, :9].astype(bfloat16).dot(b[:9].astype(bfloat16)).view('u2')",
    ]:
        assert_as_unpatched(expression, names, tolerance=1e-14)
    for expression in [
        *(
            "a.dot(a)",
            "a.dot(2)",
            "np.dot(s, s)",
            "a.dot(b, b)",
            "a.dot(b, out=np.ones((90, 70)).T)",
        ),
        *("a.dot(b, out=np.ones((70, 110), 'f'))", "a.dot()", "a.dot(b, c=1)", "a.dot(b, b=b)"),
        *(
            "np.asmatrix(a).dot(b)",
            "a.astype('g').dot(b)",
            "a[:, :0].dot(b[:0])",
            "np.dot(a, None)",
        ),
        *("np.dot(a, [[1], [1, 2]])", "v.dot(v)"),
    ]:
        assert_as_unpatched(expression, names, taken=False)


@pytest.mark.parametrize("dtype", "efd")
def test_dot_warns_as_it_does_unpatched(dtype):
    names = {"a": np.full((40, 40), np.finfo(dtype).max / 2, dtype)}
    for expression in ("a.dot(a)", "np.inner(a, a)", "np.errstate(over='raise')(np.dot)(a, a)"):
        assert_as_unpatched(expression, names)


def random_contraction(rng):
    """Any labels in any order, in operands that lie in any order."""
    letters = iter(rng.permutation(list("abcdefghXY")))
    batch, rows, columns, depth = (
        [next(letters) for _ in range(rng.integers(least, 3))] for least in (0, 0, 0, 1)
    )
    sizes = {x: rng.integers(2, 5) for x in batch + rows + columns + depth}
    terms = [
        "".join(rng.permutation(x))
        for x in (batch + rows + depth, batch + depth + columns, batch + rows + columns)
    ]
    arrays = []
    for term in terms[:2]:
        order = rng.permutation(len(term))
        arrays.append(
            whole_numbers(rng, [sizes[term[i]] for i in order], rng.choice(list("fdDi"))).transpose(
                np.argsort(order)
            )
        )
    return f"{terms[0]},{terms[1]}" + f"->{terms[2]}" * bool(batch or rng.integers(2)), *arrays


def test_einsum_of_any_labels(rng, cases):
    # In this mode the patch takes even the smallest.
    with configured(PYSME_REPRODUCIBLE="1"):
        for _ in range(cases // 2):
            subscripts, a, b = random_contraction(rng)
            assert_as_unpatched(f"np.einsum('{subscripts}', a, b)", {"a": a, "b": b})


def test_what_einsum_takes_and_leaves(rng):
    names = operands(rng, "f")
    for arguments in (
        "'ij, jk', a, b",
        "'...ij,jk->k...i', s, b",
        "'...j,...kj', a[:, None], s.swapaxes(0, 1)[:, None].repeat(3, 2)",
        "'xij,yjk->kyix', s, t",
    ):
        assert_as_unpatched(f"np.einsum({arguments})", names)
    for arguments in [
        *(
            "'ij,jk->i', a, b",
            "'...i,...j->ij', b, b",
            "'ij,jk - > ik', a, b",
            "'ij,ij->ij', a, a",
            "'ii,ij', a[:, :70], a",
            "'ij,jk->ii', a, b",
        ),
        *(
            "'ij,jk', a, a",
            "'ij,jk', s, b",
            "'...ij,jk->ik', s, b",
            "'ij,jk', a[:, :1], b",
            "'i1,1k', a, b",
        ),
        *("'ij,jk', a, b, order='F'", "'ij,jk->ik...z', a, b", "'ij,jk', a[:3], b[:, :3]"),
    ]:
        assert_as_unpatched(f"np.einsum({arguments})", names, taken=False)


@pytest.mark.parametrize("dtype", "fdFD")
def test_linalg_keeps_numpys_precision(rng, dtype):
    shapes = {"a": (100, 100), "b": (100, 3), "s": (300, 3, 3), "tall": (1000, 40)}
    names = {name: normal(rng, shape, dtype) for name, shape in shapes.items()}
    names |= {"p": definite(names["a"]), "la": np.linalg}
    # float32 is computed in float64, and so is rounded only once.
    tolerance = 1e-9 if dtype in "dD" else 2e-7
    for expression in [
        *(
            "la.solve(a, b)",
            "la.solve(a.T, b[:, 0])",
            "la.solve(s, s[0])",
            "la.inv(a)",
            "la.inv(s.mT)",
        ),
        *(
            "la.cholesky(p)",
            "la.cholesky(p, upper=True)",
            "la.det(a / 8)",
            "la.det(s)",
            "la.slogdet(a)",
        ),
        *("la.qr(tall)", "la.qr(tall[:300], 'complete')"),
        *(
            "la.lstsq(tall, tall[::-1, 0])",
            "la.lstsq(tall.T, b[:40])",
            "la.inv(np.sign(a.real).astype(int))",
        ),
        "la.lstsq(tall[:, [*range(39), 0]], tall[::-1, :2], 1e-5)",
    ]:
        assert_as_unpatched(expression, names, tolerance=tolerance)
    # Libraries differ on such a complex R, so the original itself must compute it.
    for expression in ("la.qr(a.T, 'r')", "la.qr(tall.T, 'raw')"):
        assert_as_unpatched(expression, names, tolerance=tolerance * (dtype in "fd"))


def test_linalg_fails_as_it_does_unpatched(rng):
    a = normal(rng, (100, 100), "d")
    names = {"a": a, "la": np.linalg, "zero": a * 0, "tall": np.full((1000, 40), np.nan)}
    for expression in [
        *(
            "la.solve(zero, a)",
            "la.inv(zero)",
            "la.cholesky(a)",
            "la.solve(a, a[:5])",
            "la.cond(zero, 1)",
        ),
        *("la.det(a * 1e10)", "la.det(zero)", "la.slogdet(zero)", "la.slogdet(a * np.nan)"),
        *(
            "la.cholesky(a * np.nan)",
            "la.inv(a * np.nan)",
            "la.solve(a, a[:, :0])",
            "la.qr(tall, 'r')",
        ),
    ]:
        assert_as_unpatched(expression, names, taken=None)


def test_reproducible_mode_reaches_even_the_smallest(rng):
    a, v = normal(rng, (5, 40), "f"), normal(rng, 40, "f")
    with configured(PYSME_REPRODUCIBLE="1"), pysme.patch_numpy():
        for got in (a.dot(v), np.dot(list(a), v), np.vecdot(a, v), np.einsum("ij,j", a, v)):
            assert_equal(got, pysme.matmul(a, v))
        assert is_taken(lambda: np.linalg.inv(a[:, :5]))


@pytest.fixture
def contractions():
    with mock.patch.object(pairwise, "contract", wraps=pairwise.contract) as spy:
        yield spy


@pytest.mark.parametrize("dtype", ["f", "D", "i4"])
@pytest.mark.parametrize(
    ("subscripts", "shapes", "taken"),
    [
        ("ij,jk,kl", [(60, 70), (70, 50), (50, 40)], True),
        ("ai,bj,ck,ijk->cab", [(9, 20), (11, 21), (13, 22), (20, 21, 22)], True),
        ("...i,ij,jk,...k->...", [(4, 90, 30), (30, 40), (40, 30), (4, 90, 30)], True),
        ("ij,jk,klx->", [(60, 70), (70, 50), (50, 40, 2)], True),
        # Nothing is gained, a label is broadcast, and there is a diagonal.
        ("ij,ij,ij->i", [(300, 300)] * 3, False),
        ("ij,jk,kl", [(60, 1), (70, 50), (50, 40)], False),
        ("ij,jk,kk", [(60, 70), (70, 50), (50, 50)], False),
    ],
)
def test_an_einsum_of_many_operands_goes_by_pairs(
    contractions, rng, dtype, subscripts, shapes, taken
):
    arrays = [rng.integers(-1, 2, x).astype(dtype).copy(rng.choice(["C", "F"])) for x in shapes]
    assert_as_unpatched(f"np.einsum({subscripts!r}, *arrays)", {"arrays": arrays}, taken=None)
    assert contractions.called == taken


def test_no_pair_of_an_einsum_may_underflow_where_the_whole_would_not(contractions, rng):
    a, b = rng.random((60, 70)) * 1e300, rng.random((70, 70)) * 1e-200
    assert_as_unpatched("np.einsum('ij,jk,kl', a, b, b[:, :9])", {"a": a, "b": b}, taken=None)
    assert not contractions.called
