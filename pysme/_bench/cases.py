"""The kinds of benchmark case: operands, contestants, and a check of the result."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import pysme
from pysme._bench import cblas

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]


@dataclass
class Contest:
    """Statements to time, by contestant. The first is pysme's. Each evaluates to its result."""

    statements: dict[str, str]
    names: dict[str, Any]
    operations: float
    #: The error of a result, as a share of what rounding allows.
    error: Callable[[Any], float]
    #: For peers too slow to do it all: the share of the operations that their statement does.
    shares: dict[str, float] = field(default_factory=dict)
    #: For peers that round more coarsely: how many times that error they may have.
    slack: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    group: str
    label: str
    dtype: DType
    prepare: Callable[[], Contest]


def random_array(shape: Shape, dtype: DType) -> Array:
    rng = np.random.default_rng(shape)
    if dtype.kind == "b":
        # So sparse that most sums have no true term to end at.
        return np.asarray(rng.random(shape) < 0.3 / np.sqrt(max(shape)))
    if dtype.kind in "iu":
        return rng.integers(-128, 128, shape, np.int8).astype(dtype)
    if dtype.kind == "c":
        return random_array((*shape, 2), np.finfo(dtype).dtype).view(dtype)[..., 0]
    values = rng.random(shape, np.float32)
    values -= 0.5
    return values.astype(dtype, copy=False)


def _apply(matrix: Array, x: Array) -> Array:
    # einsum converts as it goes, and owes nothing to any contestant.
    result: Array = np.einsum("...ij,...j->...i", matrix, x, dtype=x.dtype, casting="unsafe")
    return result


def product_error(a: Array, b: Array, c: Array) -> float:
    """Compares ``c x`` with ``a (b x)`` for a random x, which is far cheaper than a reference."""
    if b.ndim == 1:
        b, c = b[:, None], c[..., None]
    if c.dtype.kind == "b":
        return 2.0 * np.any(c[..., :16, :] != a[..., :16, :] @ b)
    x: Array = np.asarray(np.random.default_rng(0).choice([-3, -1, 1, 3], b.shape[-1]))
    if c.dtype.kind in "iu":
        return float(np.any((_apply(c, x) - _apply(a, _apply(b, x))).astype(c.dtype)) * 2)
    x = x.astype(np.complex128 if c.dtype.kind == "c" else np.float64)
    expected = _apply(a, _apply(b, x))
    # Sums round as their width allows, over k terms; a 16-bit result is then rounded once more.
    summing = np.finfo(np.result_type(c.dtype, np.float32)).eps * np.sqrt(sum(b.shape[-2:]))
    allowed = 8 * float(summing) + (2.0**-7 if c.itemsize == 2 else 0)
    typical = np.sqrt(b.shape[-2] * b.shape[-1] * expected.size) / 5
    # The diagonal of a Gram product is a sum of squares, and so far larger than a typical sum.
    size = max(typical, np.linalg.norm(expected))
    return float(np.linalg.norm(_apply(c, x) - expected) / (allowed * size))


def operations(a: Array, out: Array) -> float:
    return float((8 if a.dtype.kind == "c" else 2) * out.size * a.shape[-1])


def matmul_contest(
    a: Array, b: Array, *, out: Array | None = None, allocating: bool = False
) -> Contest:
    """Both sides get the same arrays and the same ``out``; or neither gets one."""
    out = pysme.matmul(a, b, out)
    names = {"a": a, "b": b, "out": out, "matmul": pysme.matmul, "np": np}
    statements = {"pysme": "matmul(a, b, out)", "NumPy": "np.matmul(a, b, out)"}
    if allocating:
        statements = {"pysme": "matmul(a, b)", "NumPy": "a @ b", "NumPy dot": "a.dot(b)"}
    elif mkl := cblas.mkl():
        for routine, call in mkl.routines(a, b, out).items():
            names[routine], statements[f"MKL {routine}"] = call, f"({routine}(), out)[1]"
    contest = Contest(statements, names, operations(a, out), lambda c: product_error(a, b, c))
    if a.dtype.char not in "fdFD" and a.ndim == 2 and len(a) > 16 and contest.operations > 1e8:
        # NumPy has no BLAS for these types, and takes the same time over every row.
        contest.statements["NumPy"] = "np.matmul(a[:16], b, out[:16])"
        contest.shares["NumPy"] = 16 / len(a)
    return contest


def everyday_contest(a: Array, b: Array) -> Contest:
    """The call with which the README begins. ``threads`` is the count that was asked for."""
    statements = {"pysme": "pysme.matmul(a, b, threads=threads)", "NumPy": "a @ b"}
    names = {"a": a, "b": b, "pysme": pysme}
    return Contest(statements, names, operations(a, a @ b), lambda c: product_error(a, b, c))


def accumulating_contest(a: Array, b: Array) -> Contest:
    """Column-major ``C += A B``."""
    import scipy.linalg

    out = np.zeros((len(a), b.shape[1]), a.dtype, "F")
    names = {"a": a, "b": b, "out": out, "ours": pysme.blas.gemm}
    names["theirs"] = scipy.linalg.get_blas_funcs("gemm", (a, b))
    call = "(1, a, b, 1, out, overwrite_c=1)"
    statements = {"pysme": f"ours{call}", "SciPy": f"theirs{call}"}
    return Contest(statements, names, operations(a, out), lambda c: product_error(a, b, c))


def level3_contest(family: str, dtype: DType, n: int, flags: dict[str, int]) -> Contest:
    import scipy.linalg

    a, b = (np.asfortranarray(random_array((n + i, n), dtype)[:n]) for i in (0, 1))
    if family == "trsm":
        a = np.asfortranarray(a / n + np.eye(n, dtype=dtype))
    theirs = scipy.linalg.get_blas_funcs(family, (a,))
    names = {
        "a": a,
        "b": b,
        "theirs": theirs,
        "ours": getattr(pysme.blas, theirs.typecode + family),
    }
    operands = (a,) if family.endswith("rk") else (a, b)
    call = ", ".join(["1.0", *"ab"[: len(operands)], *(f"{k}={v}" for k, v in flags.items())])
    expected = theirs(1.0, *operands, **flags)
    allowed = 8 * np.finfo(dtype).eps * np.sqrt(n) * np.linalg.norm(expected)
    share = {"rk": 0.5, "2k": 1}.get(family[-2:], 0.5 if family.startswith("tr") else 1)
    return Contest(
        {"pysme": f"ours({call})", "SciPy": f"theirs({call})"},
        names,
        share * operations(a, b),
        lambda c: float(np.linalg.norm(c - expected) / allowed),
    )


def type_contest(a: Array, b: Array) -> Contest:
    """A type that NumPy neglects, beside the best that its users have."""
    contest = matmul_contest(a, b)
    names, statements = contest.names, contest.statements
    if a.dtype == np.float16:
        names |= {"a32": a.astype("f"), "b32": b.astype("f"), "out32": names["out"].astype("f")}
        statements["pysme float32"] = "matmul(a32, b32, out32)"
        statements["NumPy, cast by hand"] = "(a.astype('f') @ b.astype('f')).astype('e')"
    elif a.dtype.name in ("bfloat16", "int8"):
        result = names["result"] = np.dtype(np.int32) if a.dtype == np.int8 else a.dtype
        names["own"] = np.empty(names["out"].shape, result)
        statements["pysme"] = "matmul(a, b, own, dtype=result)"
        if importlib.util.find_spec("torch"):
            import torch

            def tensor(x: Array) -> Any:
                if x.dtype.kind == "i":
                    return torch.from_numpy(x)
                return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)

            names |= {"ta": tensor(a), "tb": tensor(b), "tout": tensor(names["own"])}
            names["mm"] = torch._int_mm if a.dtype == np.int8 else torch.mm
            statements["PyTorch"] = "(mm(ta, tb, out=tout), own)[1]"
    return contest


def prepacked_contest(a: Array, b: Array) -> Contest:
    contest = matmul_contest(a, b)
    contest.names["packed"] = pysme.pack(b)
    contest.statements["pysme"] = "matmul(a, packed, out)"
    return contest
