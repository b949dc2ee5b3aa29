"""The benchmarks of pysme.linalg, against NumPy and, if they are installed, SciPy and PyTorch."""

import importlib.util
import itertools
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pysme
from pysme._bench.cases import Array, Case, Contest, DType, Shape, random_array

ORDERS = (32, 100, 300, 1000, 3000)
QR_SHAPES = ((100, 100), (1000, 1000), (100_000, 50))
STACK_LENGTH = 10_000
STACK_ORDERS = {"stacks to 8": (2, 3, 4, 5, 6, 7, 8), "stacks to 32": (9, 12, 16, 17, 24, 32)}
#: The shapes of each group of decompositions. eigh and eigvalsh take only those that are square.
SPECTRA: dict[str, list[Shape]] = {
    "spectra of squares": [(n, n) for n in (30, 100, 300, 1000, 3000)],
    "spectra, tall or wide": [(300, 40), (5000, 300), (100_000, 50), (50, 100_000)],
    "spectra of stacks to 4": [(STACK_LENGTH, n, n) for n in (2, 3, 4)],
    "spectra of stacks to 16": [(2000, *x) for x in ((5, 5), (8, 8), (12, 12), (16, 16), (60, 8))],
}
#: Of LAPACK's usual methods, in units of the longer side times the square of the shorter.
SPECTRAL_OPERATIONS = {"eigh": 14 / 3, "eigvalsh": 4 / 3, "svd": 8, "svdvals": 8 / 3}
#: Operations, in cubes of the order.
CUBES = {"cholesky": 1 / 3, "solve": 2 / 3, "inv": 2}

#: What makes SciPy and PyTorch do the same work as NumPy, and no more.
_SCIPY_OPTIONS = {
    "cholesky": "lower=True",
    "solve": "assume_a='gen'",
    "inv": "overwrite_a=False",
    "qr": "mode='economic'",
    "lstsq": "lapack_driver='gelsd'",
    **dict.fromkeys(("eigh", "eigvalsh"), "driver='evd'"),
    **dict.fromkeys(("svd", "svdvals"), "overwrite_a=False"),
}
_TORCH_OPTIONS = {"lstsq": ", driver='gelsd'"}


def _error(name: str, a: Array, b: Array, result: Any) -> float:
    """The backward error on one vector, as a share of LAPACK's bound for it."""
    order = a.shape[-1]
    x: Any = np.ones((order, 1))
    wanted: Any = x
    if name in ("eigvalsh", "svdvals"):
        # The values have the same length as the matrix.
        found = np.linalg.norm(np.asarray(result, float), axis=-1)[..., None, None]
        wanted, x = np.sqrt((abs(a) ** 2).sum((-2, -1), float, keepdims=True)), x[:1]
    elif name in ("eigh", "svd"):
        parts = [np.asarray(y) for y in result]
        left, values, right = parts if name == "svd" else (parts[1], parts[0], parts[1].conj().mT)
        found, wanted = left @ (values[..., None] * (right @ x)), a @ x
    elif name == "cholesky":
        factor = np.asarray(result)
        found, wanted = factor @ (factor.conj().mT @ x), a @ x
    elif name == "qr":
        found, wanted = np.asarray(result[0]) @ (np.asarray(result[1]) @ x), a @ x
    elif name == "lstsq":
        x = np.asarray(result[0]) + x * 0
        found, wanted = a.conj().T @ (a @ x), a.conj().T @ b
        x = x * np.linalg.norm(a) + np.linalg.norm(b)
    else:
        x = np.asarray(result) @ x if name == "inv" else np.asarray(result) + x * 0
        found, wanted = a @ x, wanted if name == "inv" else b
    sizes = [np.linalg.norm(y, axis=(-2, -1)) for y in (found - wanted, a, x)]
    if name == "inv":
        sizes[2] = np.linalg.norm(np.asarray(result), axis=(-2, -1))
    return float(np.max(sizes[0] / (sizes[1] * sizes[2])) / (30 * order * np.finfo(a.dtype).eps))


def _contest(name: str, shape: Shape, dtype: DType, against_gemm: bool = False) -> Contest:
    # Of ten thousand random matrices, one or two are ill-conditioned.
    warnings.filterwarnings("ignore", "(?s).*ill-conditioned")
    a, b = random_array(shape, dtype), random_array((*shape[:-1], 1), dtype)
    rows, order = shape[-2:]
    if name in ("cholesky", "eigh", "eigvalsh"):
        a = a + a.conj().mT + order * np.eye(order, dtype=dtype) * (name == "cholesky")
    operands = "a, b" if name in ("solve", "lstsq") else "a"
    options = ", full_matrices=False" if name == "svd" else ""
    names = {"a": a, "b": b, "ours": getattr(pysme.linalg, name), "matmul": pysme.matmul}
    names["numpy"] = getattr(np.linalg, name)
    statements = {"pysme": f"ours({operands}{options})"}
    reflections = 2 * order**2 * (rows - order / 3) * (2 if name == "qr" else 1)
    operations = (
        a.size / (rows * order) * (CUBES[name] * order**3 if name in CUBES else reflections)
    )
    if name in SPECTRAL_OPERATIONS:
        operations = SPECTRAL_OPERATIONS[name] * a.size * min(rows, order)
    operations *= 4 if dtype.kind == "c" else 1
    contest = Contest(statements, names, operations, partial(_error, name, a, b))
    if against_gemm:
        names["c"], names["other"] = np.empty_like(a), a.copy()
        statements["pysme's GEMM"] = "matmul(a, other, c)"
        contest.shares["pysme's GEMM"] = 2 / CUBES[name]
        return contest

    statements["NumPy"] = f"numpy({operands}{options})"
    if importlib.util.find_spec("scipy"):
        import scipy.linalg

        # Before 1.17, SciPy walks a stack in Python. It still does so for the others.
        takes_stacks = (
            name in ("solve", "inv") and np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"
        )
        if a.ndim == 2 or takes_stacks:
            names["scipy"] = getattr(scipy.linalg, name)
            statements["SciPy"] = (
                f"scipy({operands}{options}, {_SCIPY_OPTIONS[name]}, check_finite=False)"
            )
    if importlib.util.find_spec("torch"):
        import torch

        names |= {
            "torch": getattr(torch.linalg, name),
            "ta": torch.tensor(a),
            "tb": torch.tensor(b),
        }
        tensors = operands.replace("a", "ta").replace("b", "tb")
        statements["PyTorch"] = f"torch({tensors}{options}{_TORCH_OPTIONS.get(name, '')})"
    return contest


def cases(dtype: DType) -> Iterator[Case]:
    def case(group: str, name: str, shape: Shape, against_gemm: bool = False) -> Case:
        label = f"{name} {' x '.join(map(str, shape))}"
        return Case(group, label, dtype, partial(_contest, name, shape, dtype, against_gemm))

    yield from (case("factorisations", name, (n, n)) for name in CUBES for n in ORDERS)
    yield from (case("against GEMM", name, (ORDERS[-1],) * 2, True) for name in CUBES)
    yield from (case(name, name, shape) for name in ("qr", "lstsq") for shape in QR_SHAPES)
    for group, orders in STACK_ORDERS.items():
        yield from (case(group, name, (STACK_LENGTH, n, n)) for name in CUBES for n in orders)
    yield case("one small solve", "solve", (4, 4))
    for group, shapes in SPECTRA.items():
        for name, shape in itertools.product(SPECTRAL_OPERATIONS, shapes):
            if name.startswith("svd") or shape[-1] == shape[-2]:
                yield case(group, name, shape)
