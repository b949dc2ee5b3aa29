"""Residuals and orthogonality of eigh and svd, by LAPACK's ratios, on matrices that are hard."""

import numpy as np
import pytest
from support import BLAS_DTYPES, EMULATED, configured, normal

from pysme import linalg

each_dtype = pytest.mark.parametrize("dtype", BLAS_DTYPES)
#: That of LAPACK's testers.
THRESHOLD = 50


def unitary(rng, order, dtype):
    return np.linalg.qr(normal(rng, (order, order), np.result_type(dtype, float))).Q


def with_values(rng, values, dtype):
    q = unitary(rng, len(values), dtype)
    return q * values @ q.conj().T


def tridiagonal(diagonal, beside):
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


def hard_matrices(rng, n, dtype):
    """All are Hermitian."""
    eps, places = float(np.finfo(dtype).eps), np.arange(n)
    grades, signs = eps ** (places / max(n - 1, 1)), rng.choice([-1, 1], n)
    random = normal(rng, (n, n), np.result_type(dtype, float))
    random = random + random.conj().T
    return {
        "random": random,
        "zero": np.zeros((n, n)),
        "identity": np.eye(n),
        "ones": np.ones((n, n)),
        "exchange": np.eye(n)[::-1],
        "one cluster": with_values(rng, 1 + eps * rng.random(n), dtype),
        "wide clusters": with_values(rng, places % 3 + 30 * eps * places, dtype),
        "geometric": with_values(rng, grades * signs, dtype),
        "one large": with_values(rng, np.where(places, eps, 1), dtype),
        "half rank": with_values(rng, places % 2 * signs, dtype),
        "graded down": random * grades * grades[:, None],
        "graded up": random * (grades[::-1] * grades[::-1, None]) ** 2,
        "Toeplitz": tridiagonal(np.full(n, 2.0), np.ones(n - 1)),
        "Wilkinson": tridiagonal(abs(places - n // 2), np.ones(n - 1)),
        "glued": tridiagonal(abs(places % 7 - 3), np.where(places[1:] % 7, 1, eps**0.5)),
        "Clement": tridiagonal(np.zeros(n), np.sqrt(places[1:] * places[:0:-1])),
        "wild": tridiagonal(*(eps ** (4 * rng.random(x)) for x in (n, n - 1))),
        "arrow": np.diag(grades)
        + (places == 0) * grades[:, None]
        + (places[:, None] == 0) * grades,
        "Hilbert": 1 / (places + places[:, None] + 1),
    }


def ratios(a, left, values, right):
    """Of the residual and of each side's orthogonality. The worst of a stack counts."""
    info, side = np.finfo(a.dtype), max(a.shape[-2:])
    # Subnormal values have fewer digits, and the largest could not be summed.
    size = np.maximum(abs(a.real), abs(a.imag)).max((-2, -1), initial=info.tiny)[..., None]
    wide, count = np.result_type(a, float), values.shape[-1]
    scaled = (np.ascontiguousarray(a, wide).view(float) / size[..., None]).view(wide)
    left, right = left.astype(wide), right.astype(wide)
    product = (
        left[..., :count] * (values / size.astype(float))[..., None, :] @ right[..., :count, :]
    )
    norm = np.maximum(abs(scaled).sum(-2).max(-1), 1)
    errors = [abs(scaled - product).sum(-2).max(-1) / norm]
    for gram in (left.conj().mT @ left, right @ right.conj().mT):
        errors.append(abs(gram - np.eye(gram.shape[-1])).sum(-2).max(-1))
    return np.max(errors) / (side * info.eps)


def check_values(found, expected, side):
    info = np.finfo(found.dtype)
    size = np.maximum(abs(expected).max(-1, keepdims=True), info.tiny)
    assert (abs(found / size - expected / size) <= 10 * side * info.eps).all()


def check_eigh(a, note=""):
    values, vectors = linalg.eigh(a)
    assert ratios(a, vectors, values, vectors.conj().mT) < THRESHOLD, note
    assert (values[..., 1:] >= values[..., :-1]).all(), note
    check_values(linalg.eigvalsh(a), values, a.shape[-1])


def check_svd(a, is_full=False, note=""):
    left, values, right = linalg.svd(a, is_full)
    assert ratios(a, left, values, right) < THRESHOLD, note
    assert (values[..., 1:] <= values[..., :-1]).all() and (values >= 0).all(), note
    check_values(linalg.svdvals(a), values, max(a.shape[-2:]))


@each_dtype
@pytest.mark.parametrize("order", [1, 2, 3, 7, 16, 17, 40, 133])
def test_hard_matrices(backend, blocks, rng, dtype, order):
    if order > 40 and (EMULATED or backend == "portable"):
        pytest.skip("too slow for its gain")
    for name, exact in hard_matrices(rng, order, dtype).items():
        a = ((exact + exact.conj().T) / 2).astype(dtype)
        check_eigh(a, name)
        check_svd(a, note=name)
        # This is bidiagonal where that was tridiagonal.
        check_svd(np.triu(a), note=f"upper {name}")
        check_svd(np.vstack([a, a[::2]]), True, f"tall {name}")
        check_svd(np.hstack([a[:, ::-1], a]), False, f"wide {name}")


@pytest.mark.brief
@each_dtype
@pytest.mark.parametrize(
    "shape", [(19, 3, 3), (9, 60, 8), (2, 5, 128), (45, 45), (150, 21), (3, 200)]
)
def test_random_matrices(backend, blocks, rng, dtype, shape):
    a = normal(rng, shape, dtype)
    check_svd(a, rng.random() < 0.5)
    check_values(linalg.svdvals(a), np.linalg.svdvals(a), max(shape[-2:]))
    square = a[..., : min(shape[-2:]), : min(shape[-2:])]
    check_eigh(square + square.conj().mT)


@pytest.mark.skipif(EMULATED, reason="too slow")
@each_dtype
@pytest.mark.parametrize("width", [0, 16, 64, 10**6])
def test_sizes_that_cross_every_real_block(rng, dtype, width):
    a = normal(rng, (531, 531), dtype)
    with configured(_PYSME_TUNING=f"band_columns={width}", _PYSME_CPUS="3"):
        check_eigh(a + a.conj().T)
        check_svd(a)
        check_svd(normal(rng, (9000, 37), dtype))


@each_dtype
@pytest.mark.parametrize("shape", [(3, 3), (12, 5), (30, 30), (140, 20)])
def test_every_scale_from_subnormal_to_the_largest(backend, blocks, rng, dtype, shape):
    info, a = np.finfo(dtype), normal(rng, shape, dtype)
    a /= np.linalg.norm(a, 2) * 2.01
    for scale in (info.tiny * info.eps * 256, info.tiny, info.tiny**0.5, info.max**0.5, info.max):
        square = a[: shape[1]] * scale
        check_eigh(square + square.conj().T, scale)
        check_svd(a * scale, True, scale)
    huge = np.diag(np.array([info.max, -info.max, *[0] * (shape[1] - 2)], dtype))
    assert linalg.eigvalsh(huge)[[0, -1]].tolist() == [-info.max, info.max]
    assert linalg.svdvals(huge)[:3].tolist() == [info.max, info.max, 0]


@each_dtype
@pytest.mark.parametrize("order", [3, 16, 50])
def test_a_diagonal_matrix_gives_its_own_elements(backend, blocks, rng, dtype, order):
    diagonal = (rng.choice([-1, 0, 1, 1], order) * 10 ** rng.uniform(-25, 5, order)).astype("f")
    a = np.diag(diagonal).astype(dtype)
    assert linalg.eigh(a).eigenvalues.tolist() == sorted(diagonal.tolist())
    assert linalg.svdvals(a).tolist() == sorted(abs(diagonal).tolist(), reverse=True)
