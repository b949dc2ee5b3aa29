"""SciPy's functions that make factors to keep, and that solve with them."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from pysme import _core
from pysme._arrays import as_array, blas_dtype, converted, may_overlap
from pysme._core import (
    CLEARS,
    CONJUGATE,
    FACTOR,
    GENERAL,
    HERMITIAN,
    IS_FACTORED,
    SEEKS_NOISE,
    SIDE_IS_VECTOR,
    SOLVE,
    SOLVE_TRANSPOSED,
    TRIANGULAR,
    UNIT_TRIANGULAR,
    UPPER,
)
from pysme.linalg._system import (
    Array,
    Settings,
    copy_as,
    noise_message,
    place,
    settings,
    solution_shape,
    source_and_result,
    warn_of_singularity,
)

_TRANSPOSITIONS = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


def _transposition(trans: int | str) -> int:
    found = _TRANSPOSITIONS.get(trans.upper() if isinstance(trans, str) else trans)
    if found is None:
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return found


def _check_finite(name: str, x: Array) -> None:
    if not _core.is_finite(x):
        raise ValueError(f"array must not contain infs or NaNs, but {name} does")


def _check_square(name: str, x: Array) -> None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"expected square matrix, but {name} has shape {x.shape}")


def _may_overwrite(x: Array) -> bool:
    """Not if two of its elements might share memory."""
    reach = x.itemsize
    for stride, size in sorted(zip(map(abs, x.strides), x.shape, strict=True)):
        if size > 1 and stride < reach:
            return False
        reach += stride * (size - 1)
    return x.flags.writeable


def cho_factor(
    a: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> tuple[Array, Any]:
    """The Cholesky factor and ``lower``, for ``cho_solve``. The other triangle means nothing."""
    how = settings(threads, reproducible)
    given = np.atleast_2d(as_array(a, overwrite_a))
    _check_square("a", given)
    given, factor = source_and_result(
        given, blas_dtype(given), overwrite_a and _may_overwrite(given)
    )
    if check_finite:
        _check_finite("a", given)
    flags = (0 if lower else UPPER) | (0 if overwrite_a and factor is given else CLEARS)
    failure = _core.solve(FACTOR, HERMITIAN, flags, given, factor, None, None, None, None, *how)
    batch = given.shape[:-2]
    if failure:
        raise LinAlgError(
            f"{failure[1]}-th leading minor of the array is not positive definite"
            + place(failure[0], batch)
        )
    return factor, np.full(batch, lower) if batch else lower


def lu_factor(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> tuple[Array, Array]:
    """L and U in one array, and the row that each was swapped with. A singular ``a`` only warns."""
    how = settings(threads, reproducible)
    given = as_array(a, overwrite_a)
    if given.ndim < 2:
        raise ValueError(f"a must be a matrix or a stack of them, but has shape {given.shape}")
    given, factors = source_and_result(
        given, blas_dtype(given), overwrite_a and _may_overwrite(given)
    )
    if check_finite:
        _check_finite("a", given)
    batch = given.shape[:-2]
    pivots = np.empty((*batch, min(given.shape[-2:])), np.int32)
    failure = _core.solve(
        FACTOR, GENERAL, SEEKS_NOISE, given, factors, pivots, None, None, None, *how
    )
    if failure:
        column, where = failure[1], place(failure[0], batch)
        exact = f"Diagonal number {column} is exactly zero. Singular matrix{where}."
        warn_of_singularity(exact if column else noise_message(where), 2)
    return factors, pivots


def _solve_with(
    kind: tuple[int, int, int],
    factors: Array,
    pivots: Array | None,
    b: ArrayLike,
    overwrite_b: bool,
    check_finite: bool,
    how: Settings,
) -> Array:
    """``kind`` is the native call's goal, structure and flags."""
    (goal, structure, flags), sides = kind, as_array(b, overwrite_b)
    dtype = blas_dtype(factors, sides)
    stacked_pivots = [pivots.shape[:-1]] if pivots is not None and pivots.ndim > 1 else []
    shape = solution_shape(factors.shape, sides.shape, *stacked_pivots)
    flags |= IS_FACTORED | (SIDE_IS_VECTOR if sides.ndim == 1 else 0)
    factors = converted(factors, dtype)
    if sides.shape != shape:
        sides, x = converted(sides, dtype), np.empty(shape, dtype)
    else:
        overwrites = overwrite_b and not may_overlap(sides, factors)
        sides, x = source_and_result(sides, dtype, overwrites and _may_overwrite(sides))
    if check_finite:
        _check_finite("b", sides)
        # Like SciPy, lu_solve takes its factors on trust.
        if pivots is None:
            _check_finite("a", factors)
    if structure == TRIANGULAR and x.size and not (diagonal := factors.diagonal(0, -2, -1)).all():
        item, column = divmod(int(np.argmax(diagonal == 0)), factors.shape[-1])
        raise LinAlgError(
            f"singular matrix: resolution failed at diagonal {column}"
            + place(item, factors.shape[:-2])
        )
    _core.solve(goal, structure, flags, factors, None, pivots, sides, x, None, *how)
    return x


def cho_solve(
    c_and_lower: tuple[ArrayLike, Any],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Array:
    """The x of ``a @ x = b``, given what ``cho_factor(a)`` returned."""
    c, lower = c_and_lower
    factor = as_array(c)
    _check_square("c", factor)
    if isinstance(lower, np.ndarray | list):
        if np.any(lower) and not np.all(lower):
            raise ValueError("the factors of a stack must be all lower or all upper")
        lower = np.any(lower)
    kind = (SOLVE, HERMITIAN, 0 if lower else UPPER)
    return _solve_with(
        kind, factor, None, b, overwrite_b, check_finite, settings(threads, reproducible)
    )


def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int | str = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Array:
    """The x of ``a @ x = b``, given what ``lu_factor(a)`` returned.

    A ``trans`` of 1 solves with the transpose of ``a``, and 2 with its conjugate transpose.
    """
    lu, piv = lu_and_piv
    factors, pivots = as_array(lu), as_array(piv)
    _check_square("lu", factors)
    order = factors.shape[-1]
    if pivots.shape[-1:] != (order,):
        raise ValueError(f"incompatible shapes of lu {factors.shape} and piv {pivots.shape}")
    if pivots.size and not (
        pivots.dtype.kind in "iu" and 0 <= pivots.min() <= pivots.max() < order
    ):
        raise ValueError(f"piv must hold whole numbers from 0 to {order - 1}")
    transposition = _transposition(trans)
    kind = (SOLVE_TRANSPOSED if transposition else SOLVE, GENERAL, CONJUGATE * (transposition == 2))
    return _solve_with(
        kind,
        factors,
        copy_as(pivots, np.dtype(np.int32)),
        b,
        overwrite_b,
        check_finite,
        settings(threads, reproducible),
    )


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Array:
    """The x of ``a @ x = b``, for one triangle of ``a``. ``trans`` is as in ``lu_solve``.

    >>> solve_triangular([[2, 1], [0, 4]], [5, 4])
    array([2., 1.])
    """
    triangle, transposition = as_array(a), _transposition(trans)
    _check_square("a", triangle)
    flags = UPPER * (bool(lower) == bool(transposition)) | CONJUGATE * (transposition == 2)
    kind = (SOLVE, UNIT_TRIANGULAR if unit_diagonal else TRIANGULAR, flags)
    triangle = triangle.mT if transposition else triangle
    return _solve_with(
        kind, triangle, None, b, overwrite_b, check_finite, settings(threads, reproducible)
    )
