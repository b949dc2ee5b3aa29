"""Eigenvalues of Hermitian matrices, and singular values."""

from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from pysme import _core
from pysme._arrays import as_array, converted
from pysme._core import EIGENVALUES, IS_FULL, SINGULAR_VALUES, UPPER
from pysme.linalg._system import (
    TINY_ORDER,
    Array,
    Settings,
    check_square,
    check_stack,
    place,
    result_dtype,
    settings,
    wrapped,
)

#: For a matrix that is not finite, NumPy gives NaNs up to the first order, and with vectors also
#: beyond the second. Otherwise it raises.
_CLOSED_FORM_ORDER, _ITERATED_ORDER = 2, 25


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def find_eigenvalues(
    a: Array, is_upper: bool, has_vectors: bool, how: Settings
) -> tuple[list[Array], int | None]:
    """The values and any vectors of a ready array, and the first item that is not finite."""
    values = np.empty(a.shape[:-1], a.dtype.char.lower())
    vectors = np.empty(a.shape, a.dtype) if has_vectors else None
    failed = _core.decompose(EIGENVALUES, UPPER * is_upper, a, values, vectors, None, *how)
    return [values] if vectors is None else [values, vectors], failed


def find_singular_values(
    a: Array, is_full: bool, has_vectors: bool, how: Settings
) -> tuple[list[Array], int | None]:
    """The values, between any vectors, of a ready array, and the first item that is not finite."""
    *batch, rows, columns = a.shape
    count = min(rows, columns)
    values = np.empty((*batch, count), a.dtype.char.lower())
    if not has_vectors:
        return [values], _core.decompose(SINGULAR_VALUES, 0, a, values, None, None, *how)
    left = np.empty((*batch, rows, rows if is_full else count), a.dtype)
    right = np.empty((*batch, columns if is_full else count, columns), a.dtype)
    if not count:
        left[...], right[...] = np.eye(*left.shape[-2:]), np.eye(*right.shape[-2:])
    failed = _core.decompose(SINGULAR_VALUES, IS_FULL * is_full, a, values, left, right, *how)
    return [left, values, right], failed


def spoil(results: list[Array], a: Array, is_upper: bool | None = None) -> None:
    """Gives NaNs to the items that are not finite, in all of them or in a Hermitian triangle."""
    if is_upper is not None:
        a = np.where(
            np.eye(a.shape[-1], dtype=bool), a.real, np.triu(a) if is_upper else np.tril(a)
        )
    spoilt = ~np.isfinite(a).all((-2, -1))
    for result in results:
        result[spoilt] = np.nan


def _in_own_precision(given: Array) -> Array:
    dtype = result_dtype(given)
    return converted(
        given, np.promote_types(dtype, "d") if max(given.shape[-2:]) <= TINY_ORDER else dtype
    )


def _rounded(results: list[Array], given: Array) -> list[Array]:
    if given.dtype.char not in "fF" or max(given.shape[-2:]) > TINY_ORDER:
        return results
    with np.errstate(over="ignore", under="ignore"):
        return [x.astype("F" if x.dtype.kind == "c" else "f") for x in results]


def _eigh(a: ArrayLike, triangle: str, has_vectors: bool, how: Settings) -> list[Array]:
    if not isinstance(triangle, str) or triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO argument must be 'L' or 'U', not {triangle!r}")
    given, is_upper = as_array(a), triangle.upper() == "U"
    shape, ready = check_square(given), _in_own_precision(given)
    results, failed = find_eigenvalues(ready, is_upper, has_vectors, how)
    if failed is None:
        return _rounded(results, given)
    if shape[-1] > _CLOSED_FORM_ORDER and not (has_vectors and shape[-1] > _ITERATED_ORDER):
        where = place(failed, shape[:-2])
        raise LinAlgError(f"Eigenvalues did not converge: the matrix{where} holds inf or NaN")
    if shape[-1] == 1:
        results = [ready[..., 0].real.copy(), np.ones_like(ready)][: len(results)]
    else:
        spoil(results, ready, is_upper)
    return _rounded(results, given)


def eigh(
    a: ArrayLike,
    UPLO: str = "L",
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> EighResult:
    """The rising eigenvalues of a Hermitian matrix, from one triangle, and its vectors as columns.

    The largest element of each vector is real and positive. Of several within 0.1%, the first is.

    >>> eigh([[2, 0], [0, 1]]).eigenvectors
    array([[0., 1.],
           [1., 0.]])
    """
    values, vectors = _eigh(a, UPLO, True, settings(threads, reproducible))
    return EighResult(values, wrapped(a, vectors))


def eigvalsh(
    a: ArrayLike,
    UPLO: str = "L",
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Array:
    """The rising eigenvalues of a Hermitian matrix, from one triangle.

    >>> eigvalsh([[2, 1], [1, 2]]).round(12)
    array([1., 3.])
    """
    return _eigh(a, UPLO, False, settings(threads, reproducible))[0]


def _by_eigenvalues(a: Array, has_vectors: bool, how: Settings) -> list[Array]:
    """A negative eigenvalue gives its sign to the left vector."""
    signed, *vectors = _eigh(a, "L", has_vectors, how)
    falling = np.argsort(-abs(signed), stable=True)
    signed = np.take_along_axis(signed, falling, -1)
    if not vectors:
        return [abs(signed)]
    right = np.take_along_axis(vectors[0], falling[..., None, :], -1)
    return [np.where(signed[..., None, :] < 0, -right, right), abs(signed), right.mT.conj()]


def refused_by_svd(a: Array) -> Array:
    """The elements for which NumPy's raises. Before 2.5.4, an infinity gave NaNs or never ended."""
    refuses_infinity = np.lib.NumpyVersion(np.__version__) >= "2.5.4"
    return np.asarray(~np.isfinite(a) if refuses_infinity else np.isnan(a))


def factors(
    given: Array, is_full: bool, has_vectors: bool, is_hermitian: bool, how: Settings
) -> list[Array]:
    """What ``svd`` returns, as a list."""
    if is_hermitian:
        return _by_eigenvalues(given, has_vectors, how)
    check_stack(given)
    ready = _in_own_precision(given)
    results, failed = find_singular_values(ready, is_full, has_vectors, how)
    if failed is not None:
        if (is_refused := refused_by_svd(ready).any((-2, -1))).any():
            where = place(int(is_refused.argmax()), ready.shape[:-2])
            what = "NaN" if np.isnan(ready[is_refused][0]).any() else "an infinity"
            raise LinAlgError(f"SVD did not converge: the matrix{where} holds {what}")
        spoil(results, ready)
    return _rounded(results, given)


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = ...,
    compute_uv: Literal[True] = ...,
    hermitian: bool = ...,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = ...,
    compute_uv: bool = ...,
    hermitian: bool = ...,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Any: ...
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Any:
    """``a = (U * S) @ Vh``, with falling S. Without ``compute_uv``, S alone.

    U and Vh are square, or without ``full_matrices`` have only a vector for each value. The largest
    element of each row of Vh is real and positive. Of several within 0.1%, the first is.

    >>> svd([[0, -2], [1, 0]]).U
    array([[-1.,  0.],
           [ 0.,  1.]])
    """
    how = settings(threads, reproducible)
    found = factors(as_array(a), bool(full_matrices), bool(compute_uv), hermitian, how)
    if not compute_uv:
        return found[0]
    return SVDResult(wrapped(a, found[0]), found[1], wrapped(a, found[2]))


def svdvals(
    x: ArrayLike, /, *, threads: int | None = None, reproducible: bool | None = None
) -> Array:
    """The falling singular values.

    >>> svdvals([[3, 0], [0, -4], [0, 0]])
    array([4., 3.])
    """
    return factors(as_array(x), False, False, False, settings(threads, reproducible))[0]
