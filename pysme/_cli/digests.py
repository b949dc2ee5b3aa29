"""Results of reproducible mode, which every machine and every later release must match."""

import hashlib
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

import pysme
from pysme import blas, linalg
from pysme._bench.cases import Array
from pysme._loops import dtype_named

#: The start of the SHA-256 of each result's rows. A change to one of these breaks a promise.
EXPECTED = {
    "matmul float32": "1fa7f64415c6016a",
    "matmul float64": "22bb2e994eb1d904",
    "matmul complex64": "eff57f149198ca2a",
    "matmul complex128": "444b8220aa443645",
    "matmul float16": "d8cab0ca23491839",
    "matmul bfloat16": "295f623766678910",
    "long matmul float32": "06cac69df4892261",
    "long matmul float64": "79ca8f9b33cdd3d8",
    "long matmul complex64": "cf0b7f63d8b4c400",
    "long matmul complex128": "f840e2740c0be872",
    "gemm float32": "f5dbd770879b2d83",
    "trmm float32": "0b188898115c9fb5",
    "trsm float32": "674c1fb4a85a4200",
    "gemm float64": "550b6ce5b339a571",
    "trmm float64": "da2f067121cc9fe3",
    "trsm float64": "0eb8e5bebc6bb25a",
    "gemm complex64": "12102d9180512c1a",
    "trmm complex64": "d366eb39d9a52ed4",
    "trsm complex64": "6e8c19d7a3f6e0f7",
    "gemm complex128": "01386a6a6e711dc7",
    "trmm complex128": "150b2d32a2ff457e",
    "trsm complex128": "996aacf8c2dfdbfa",
    "linalg float32": "fa322201705af720",
    "linalg float64": "245eb22e7724b1e4",
    "linalg complex64": "c7585832b03fc882",
    "linalg complex128": "3b5664e8e90dc27a",
    "spectra float32": "11f203aa38636951",
    "spectra float64": "26f0d141985278e0",
    "spectra complex64": "09f225ec607932c8",
    "spectra complex128": "407230804dfad9b7",
}


def matrix(rows: int, columns: int, name: str) -> Array:
    """Scattered values that owe nothing to a random generator, whose stream could change."""
    place = np.arange(2 * rows * columns, dtype=np.uint64).reshape(2, rows, columns) + np.uint64(
        rows
    )
    mixed = place * place * np.uint64(0x9E3779B97F4A7C15)
    real, imaginary = (mixed >> np.uint64(11)).astype(np.float64) / 2**52 - 1
    if name.startswith("complex"):
        return np.asarray(real + 1j * imaginary).astype(name)
    return np.asarray(real if name == "float64" else real.astype("f")).astype(dtype_named(name))


def _matmul(name: str, m: int = 19, n: int = 70, k: int = 600) -> Array:
    return np.asarray(pysme.matmul(matrix(m, k, name), matrix(k, n, name)))


def _gemm(name: str) -> Array:
    a, b, c = matrix(19, 600, name), matrix(600, 21, name), matrix(19, 21, name)
    return blas.gemm(0.3 - 0.7j, a, b, 1.1 + 0.2j, c)


def _triangles(routine: Callable[..., Array], name: str) -> Array:
    a = matrix(150, 150, name) / 16 + np.eye(150, dtype=name)
    return np.stack([routine(0.7, a, matrix(150, 5, name), lower=lower) for lower in (0, 1)])


def _linalg(name: str) -> Array:
    """Sizes that are taken by lane, and by halves."""
    results = []
    for order in (5, 131):
        a, b = matrix(order, order, name), matrix(order, 2, name)
        results += [linalg.solve(a, b), linalg.inv(a), *linalg.slogdet(a), *linalg.qr(a[:, :40])]
        results.append(linalg.cholesky(a + order * np.eye(order, dtype=name)))
    results.append(linalg.lstsq(a[:, :6], b)[0])
    return np.concatenate([np.ravel(x) for x in results])


def _spectra(name: str) -> Array:
    """Sizes that are taken by lane, in one stage and in two."""
    results = []
    for order in (5, 37):
        a = matrix(order + 4, order, name)
        results += [*linalg.eigh(a[:order]), *linalg.svd(a), linalg.lstsq(a, a[::-1, 0])[3]]
    if name == "float32":
        results += [linalg.svdvals(matrix(290, 290, name)), linalg.eigvalsh(matrix(513, 513, name))]
    return np.concatenate([np.ravel(x) for x in results])


def recipes() -> dict[str, Callable[[], Array]]:
    names = ["float32", "float64", "complex64", "complex128"]
    found = {f"matmul {x}": partial(_matmul, x) for x in [*names, "float16", "bfloat16"]}
    for name in names:
        found[f"long matmul {name}"] = partial(_matmul, name, 5, 6, 9000)
        found[f"gemm {name}"] = partial(_gemm, name)
        found[f"trmm {name}"] = partial(_triangles, blas.trmm, name)
        found[f"trsm {name}"] = partial(_triangles, blas.trsm, name)
        found[f"linalg {name}"] = partial(_linalg, name)
        found[f"spectra {name}"] = partial(_spectra, name)
    return {x: call for x, call in found.items() if "bfloat16" not in x or find_spec("ml_dtypes")}


def digest(result: Array) -> str:
    return hashlib.sha256(result.tobytes("C")).hexdigest()[:16]


def computed() -> dict[str, str]:
    before = pysme.get_reproducible()
    pysme.set_reproducible(True)
    try:
        return {name: digest(call()) for name, call in recipes().items()}
    finally:
        pysme.set_reproducible(before)
