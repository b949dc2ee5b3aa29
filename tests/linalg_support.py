"""Hard matrices, and LAPACK's test ratios, for the tests of pysme.linalg."""

import numpy as np
from support import normal

from pysme import linalg

#: LAPACK's own testers fail a ratio from this on.
THRESHOLD = 30
KINDS = ["random", "graded", "nearly singular", "badly scaled", "tiny", "huge"]


def wide(x):
    return np.asarray(x, np.promote_types(x.dtype, np.float64))


def norm(x):
    return np.abs(x).sum(-2).max(-1, initial=0)


def unit_roundoff(x):
    return float(np.finfo(x.dtype).eps) / 2


def hard_matrix(rng, kind, shape, dtype, definite=False):
    *batch, rows, columns = shape
    limits, order = np.finfo(dtype), min(rows, columns)
    double = np.promote_types(dtype, np.float64)
    left, right = (np.linalg.qr(normal(rng, (*batch, x, order), double))[0] for x in shape[-2:])
    least = {"graded": limits.eps**0.5, "nearly singular": limits.eps * (64 if definite else 10)}
    values = np.geomspace(1, float(least.get(kind, 0.1)), order)
    a = (left * values) @ (left if definite else right).conj().mT
    if kind == "badly scaled":
        scales = 2.0 ** rng.integers(-20, 20, (*batch, rows, 1))
        a = a * scales * (scales.mT if definite else 2.0 ** rng.integers(-20, 20, columns))
    # As near to the ends of the range as LAPACK's testers go.
    small = float(limits.tiny / limits.eps)
    return (a * {"tiny": small, "huge": 1 / small}.get(kind, 1)).astype(dtype)


def factor_ratio(a, product):
    return np.max(norm(wide(a) - product) / norm(wide(a))) / (max(a.shape[-2:]) * unit_roundoff(a))


def solve_ratio(a, x, b):
    residual = np.abs(wide(a) @ wide(x) - b).sum(-2)
    return np.max(residual / (norm(wide(a))[..., None] * np.abs(wide(x)).sum(-2))) / unit_roundoff(
        x
    )


def lu_product(factors, pivots):
    """P L U, for one matrix."""
    (rows, _), count = factors.shape, len(pivots)
    product = (np.tril(wide(factors[:, :count]), -1) + np.eye(rows, count)) @ np.triu(
        factors[:count]
    )
    for i in reversed(range(count)):
        product[[i, pivots[i]]] = product[[pivots[i], i]]
    return product


def definite(a):
    largest = np.ceil(np.abs(a).max((-2, -1), keepdims=True))
    return a + a.conj().mT + (3 * largest + 1) * a.shape[-1] * np.eye(a.shape[-1], dtype=a.dtype)


def every_result(a, b, place=np.asarray, **options):
    """What each function makes of a square matrix or a stack, by name."""
    positive = definite(a)
    lu = linalg.lu_factor(place(a), overwrite_a=place is not np.asarray, **options)
    lower = linalg.cho_factor(place(positive), True, **options)
    upper = linalg.cho_factor(place(positive), False, place is not np.asarray, **options)
    a, b, positive = place(a), place(b), place(positive)
    found = {
        "cholesky": linalg.cholesky(positive, **options),
        "upper cholesky": linalg.cholesky(positive, upper=True, **options),
        "solve": linalg.solve(a, b, **options),
        "solve one": linalg.solve(a, b[..., :1], **options),
        "inv": linalg.inv(a, **options),
        "det": linalg.det(a / 4, **options),
        "lower cho_solve": linalg.cho_solve(lower, b, **options),
        "upper cho_solve": linalg.cho_solve(upper, b, **options),
        "lu": lu[0].copy(),
        "pivots": lu[1],
    }
    found["sign"], found["logarithm"] = linalg.slogdet(a, **options)
    found["q"], found["r"] = linalg.qr(a, **options)
    for trans in "NTC":
        found[f"lu_solve {trans}"] = linalg.lu_solve(lu, b, trans, **options)
        found[f"triangle {trans}"] = linalg.solve_triangular(positive, b, trans, **options)
    return found


def assert_same_results(found, expected):
    assert found.keys() == expected.keys()
    differing = [x for x in found if found[x].tobytes() != expected[x].tobytes()]
    assert not differing, differing
