"""Seeded calls of NumPy and SciPy, at sizes that the patch takes, and what comes of each."""

import ctypes
import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg
from support import normal

import pysme

#: MKL's ?syevr may never end for a NaN, with or without the patch.
IS_ON_MKL = hasattr(ctypes.CDLL(scipy.linalg._flapack.__file__), "MKL_Get_Version")
#: a, p, u and s are well conditioned until they are spoiled: general, definite, upper, and a stack.
NUMPY_PRODUCTS = [
    *(
        "a @ b",
        "b.T @ a",
        "a @ v",
        "v @ a",
        "b @ b.T",
        "s @ s",
        "s @ s.mT",
        "t @ a",
        "np.vecdot(t, t)",
    ),
    *("np.matmul(a, a, out=a)", "np.dot(a, p, out=c)", "np.dot(c, a, out=c)", "a.dot(b=b)"),
    *("np.dot(v, t.mT)", "np.dot(t, b)", "np.dot(a, t.mT)", "np.inner(t, a)", "np.dot(list(a), b)"),
    *("np.dot(a, b.real.astype('i2'))", "np.asmatrix(a) * p", "np.tensordot(t, b, 1)"),
    "np.einsum('ij,jk,kl->li', a, p, b)",
    *("np.einsum('xij,jk->kxi', t, b)", "np.einsum('ij,jk', a, p, out=c)"),
]
NUMPY_LINALG = [
    *(
        "la.solve(a, b)",
        "la.solve(a, v)",
        "la.solve(s, s[0])",
        "la.inv(a)",
        "la.inv(s)",
        "la.inv(p)",
    ),
    *("la.inv(s.reshape(2, -1, *s.shape[1:]).swapaxes(0, 1).mT)", "la.cond(s, 1)", "la.det(a)"),
    *(
        "la.det(s)",
        "la.slogdet(a)",
        "la.slogdet(s)",
        "la.cholesky(p)",
        "la.cholesky(p, upper=True)",
    ),
    *("la.cholesky(gram)", "la.qr(tall)", "la.qr(a, 'complete')"),
    # Unlike LAPACK, MKL may leave the last row of a wide complex R with any phase.
    "la.qr(tall.T, 'r')[:-1]",
    "la.lstsq(tall, tall[::-1, 1] / 2)[::2]",
    # Vectors have free signs, and the original's SVD with vectors may never end for an infinity.
    *("la.eigh(p)[0]", "la.eigh(s, 'U')[0]", "la.eigvalsh(a)", "la.eigvalsh(s)", "la.svdvals(t)"),
    *("la.svd(finite(tall), False)[1]", "la.svd(finite(s))[1]", "la.pinv(finite(a), 1e-2)"),
]
SCIPY = [
    *("sl.solve(a, b, **un)", "sl.solve(p, b, **un)", "sl.solve(p, v, assume_a='pos', **un)"),
    *("sl.inv(a, **un)", "sl.inv(p, **un)", "sl.inv(u, **un)", "sl.inv(a, True, **un)"),
    *(
        "sl.det(a, **un)",
        "sl.lu_factor(a, True, **un)",
        "sl.lu_solve(sl.lu_factor(p, **un), b, 1, **un)",
    ),
    *("sl.cholesky(p, **un)", "sl.cho_solve(sl.cho_factor(p, True, **un), b, **un)", "sl.expm(a)"),
    *("sl.solve_triangular(u, b, **un)", "sl.qr(tall, mode='economic', **un)", "sl.qr(b, **un)"),
    *(
        "own('gesv')(a, v)",
        "own('posv')(p, b)",
        "own('trtrs')(u, b, overwrite_b=1)",
        "own('potri')(own('potrf')(p)[0])",
    ),
    *(
        "own('trtri')(a, 1, 1)",
        "own('gemm')(2, a, b)",
        "own('gemm')(1, a, p, 0.5, c, overwrite_c=1)",
    ),
    *("own('symm')(1, p, b)", "own('syrk')(1, b, 1, c)", "own('syr2k')(1, a, p)"),
    *(
        "sl.eigh(for_evr(a), **un)[0]",
        "sl.eigvalsh(a, subset_by_index=[5, 60], driver='evx', **un)",
    ),
    *("sl.svdvals(b, **un)", "sl.pinv(finite(a), rtol=1e-2, **un)"),
    "sl.lstsq(tall, tall[::-1, 1] / 2, **un)[::2]",
    *("own('trmm')(1, u, b)", "own('trsm')(2, u, c, side=1, overwrite_b=1)"),
]
EXPRESSIONS = NUMPY_PRODUCTS + NUMPY_LINALG + SCIPY
FLAWS = ["none", "repeat", "multiple", "zero", "inf", "nan", "overflow", "overflow and nan", "tiny"]


class Case(NamedTuple):
    expression: str
    dtype: str
    flaw: str
    order: int
    errors: str
    seed: int


def draw(rng, expressions=EXPRESSIONS):
    expression = str(rng.choice(expressions))
    dtype = str(rng.choice(list("fdFDe" if expression in NUMPY_PRODUCTS else "fdFD")))
    flaw, errors = str(rng.choice(FLAWS)), str(rng.choice(["default", "default", "warn", "raise"]))
    return Case(
        expression, dtype, flaw, int(rng.choice([67, 96, 101])), errors, int(rng.integers(2**31))
    )


def spoil(rng, x, flaw, is_definite):
    """One matrix of a stack. A definite one stays symmetric."""
    x = x[tuple(rng.integers(x.shape[:-2]))] if x.ndim > 2 else np.atleast_2d(x)
    i, j = sorted(rng.choice(min(x.shape), 2, replace=False)) if min(x.shape) > 1 else (0, 0)
    huge = np.finfo(x.dtype).max / 1.5
    for y in (x, x.T) if is_definite else (x if rng.integers(2) or len(x) > 500 else x.T,):
        if flaw in ("repeat", "multiple", "zero"):
            y[:, i] = np.round(y[:, i] * 64) / 64
            y[:, j] = y[:, i] * {"repeat": 1, "multiple": 3, "zero": 0}[flaw]
        elif flaw in ("inf", "nan"):
            y[i, j if j % 2 else i] = float(flaw)
        elif flaw == "tiny":
            y *= np.finfo(x.dtype).tiny ** (0.3 if is_definite else 0.6)
        elif flaw != "none":
            y[j, j] = huge
            y[i, i] = np.nan if flaw.endswith("nan") else y[i, i]


def laid_out(rng, x):
    kind = rng.integers(4)
    if kind < 2:
        return x.copy("CF"[kind])
    return np.flip(np.flip(x).copy()) if kind == 2 else np.repeat(x, 2, -1)[..., ::2]


@np.errstate(all="ignore")
def operands(case):
    rng, n, wide = np.random.default_rng(case.seed), case.order, np.result_type(case.dtype, float)
    side = int(rng.choice([2, 3, 7]))

    def near_identity(*shape):
        return normal(rng, shape, wide) / (5 * np.sqrt(shape[-1])) + np.eye(shape[-1])

    a, factor = near_identity(n, n), near_identity(n, n)
    found = {
        "a": a,
        "p": factor @ factor.conj().T,
        "u": np.triu(a),
        "s": near_identity(300, side, side),
    }
    found["p"] = (found["p"] + found["p"].conj().T) / 2
    shapes = {"b": (n, 40), "v": (n,), "t": (3, 40, n), "tall": (900, 40)}
    found |= {name: normal(rng, shape, wide) * 3 for name, shape in shapes.items()}
    found = {name: x.astype(case.dtype) for name, x in found.items()}
    for name, x in found.items():
        if rng.random() < 0.7:
            spoil(rng, x, case.flaw, name == "p")
    found = {name: laid_out(rng, x) for name, x in found.items()}
    # A singular Gram matrix is definite or not by its last bits, so both runs get the same one.
    found["gram"] = np.einsum("xik,xjk->xij", found["s"], found["s"].conj())
    return found | {"c": found["a"].copy("F" if case.expression in SCIPY else "C")}


class Outcome(NamedTuple):
    #: The results and then the operands, or None after an exception.
    arrays: list | None
    exception: str
    warnings: set


def outcome(case, arrays):
    def own(name):
        finder = (
            scipy.linalg.get_blas_funcs
            if name[-2:] in "mm rk 2k sm"
            else scipy.linalg.get_lapack_funcs
        )
        return finder(name, dtype=np.dtype(case.dtype))

    names = {
        "np": np,
        "la": np.linalg,
        "sl": scipy.linalg,
        "own": own,
        "finite": lambda x: np.where(np.isinf(x), 1, x),
        "for_evr": np.nan_to_num if IS_ON_MKL else np.asarray,
        "un": {"check_finite": False},
    }
    errors = {} if case.errors == "default" else {"all": case.errors}
    if case.flaw == "inf" and case.expression in NUMPY_PRODUCTS:
        # OpenBLAS also multiplies an infinity by the zeros that pad its tiles, and reports that.
        errors["invalid"] = "ignore"
    with warnings.catch_warnings(record=True) as said, np.errstate(**errors):
        warnings.simplefilter("always")
        try:
            result, exception = eval(case.expression, names | arrays), ""
            results = [*(result if isinstance(result, tuple) else [result]), *arrays.values()]
        except Exception as error:
            results, exception = None, repr(error)
    # An estimate of the condition is part of some messages.
    words = {(x.category, str(x.message).partition("rcond")[0], x.filename) for x in said}
    words = {x for x in words if x[0] is not pysme.ReproducibilityWarning}
    return Outcome(results, exception, words)


def array_difference(got, expected, tolerance):
    if type(got) is not type(expected):
        return "class"
    x, y = np.asarray(got), np.asarray(expected)
    if (x.dtype, x.shape, x.strides) != (y.dtype, y.shape, y.strides):
        return "dtype or layout"
    x, y = (np.stack([z.real, z.imag]).astype(float) for z in (x, y))
    is_finite = np.isfinite(y)
    if not np.array_equal(np.where(is_finite, np.isfinite(x), x), np.where(is_finite, 1, y), True):
        return "infinities and NaNs"
    # Each matrix of a stack is judged by its own size.
    x, y = np.where(is_finite, x, 0) / 4, np.where(is_finite, y, 0) / 4
    size = abs(y).max((0, *range(max(y.ndim - 2, 1), y.ndim)), initial=0, keepdims=True)
    floor = float(np.finfo(np.result_type(np.asarray(got).dtype, "e")).tiny)
    return "values" if (abs(x - y) > tolerance * size + floor).any() else None


def compare(case, got, expected):
    """What differs between two outcomes, or None."""
    if got.exception != expected.exception:
        return f"raises {got.exception or 'nothing'}, not {expected.exception or 'nothing'}"
    if got.warnings != expected.warnings:
        return f"warns of {got.warnings}, not {expected.warnings}"
    tolerance = {"e": 0.05, "f": 1e-4, "d": 1e-12}[case.dtype.lower()]
    pairs = zip(got.arrays or (), expected.arrays or (), strict=True)
    return next(filter(None, (array_difference(x, y, tolerance) for x, y in pairs)), None)


def difference(case):
    expected, arrays = outcome(case, operands(case)), operands(case)
    with pysme.patch_numpy():
        return compare(case, outcome(case, arrays), expected)
