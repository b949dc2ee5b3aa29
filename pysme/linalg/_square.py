"""NumPy's functions of square matrices.

An operand that has to be converted serves as the working copy, so there is never a second one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from pysme import _core
from pysme._arrays import as_array, is_ready
from pysme._core import (
    CLEARS,
    DETERMINANT,
    FACTOR,
    GENERAL,
    HERMITIAN,
    INVERT,
    SEEKS_NOISE,
    SIDE_IS_VECTOR,
    SOLVE,
    UPPER,
)
from pysme.linalg._system import (
    TINY_ORDER,
    Array,
    Settings,
    check_square,
    copy_as,
    noise_message,
    place,
    result_dtype,
    settings,
    solution_shape,
    source_and_result,
    warn_of_singularity,
    wrapped,
)


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def cholesky(
    a: ArrayLike,
    /,
    *,
    upper: bool = False,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Array:
    """L of ``a = L L'``, from the lower triangle alone; or U of ``a = U' U``, from the upper.

    >>> cholesky([[4, 2], [2, 10]])
    array([[2., 0.],
           [1., 3.]])
    """
    how = settings(threads, reproducible)
    flags = CLEARS | UPPER if upper else CLEARS
    if (factor := _core.solve_if_plain(FACTOR, flags, a, None, *how)) is not None:
        return factor
    given = as_array(a)
    shape, dtype = check_square(given), result_dtype(given)
    given, factor = source_and_result(given, dtype, False)
    failure = _core.solve(FACTOR, HERMITIAN, flags, given, factor, None, None, None, None, *how)
    if failure:
        raise LinAlgError(f"Matrix is not positive definite{place(failure[0], shape[:-2])}")
    return wrapped(a, factor)


def _report_singular(failed_column: int, where: str) -> None:
    if failed_column:
        raise LinAlgError(f"Singular matrix{where}")
    warn_of_singularity(noise_message(where), 3)


def solve(
    a: ArrayLike, b: ArrayLike, *, threads: int | None = None, reproducible: bool | None = None
) -> Array:
    """The x of ``a @ x = b``. A ``b`` of one dimension is a vector, and any other is matrices.

    >>> solve([[[1, 0], [0, 2]], [[0, 1], [4, 0]]], [2, 2])
    array([[2. , 1. ],
           [0.5, 2. ]])
    """
    how = settings(threads, reproducible)
    if (x := _core.solve_if_plain(SOLVE, SEEKS_NOISE, a, b, *how)) is not None:
        return x
    left, right = as_array(a), as_array(b)
    a_shape, b_shape, dtype = check_square(left), right.shape, result_dtype(left, right)
    shape = solution_shape(a_shape, b_shape)
    x, factors = np.empty(shape, dtype), None
    flags, own_axes = (SEEKS_NOISE | SIDE_IS_VECTOR, 1) if len(b_shape) == 1 else (SEEKS_NOISE, 2)
    if not is_ready(left, dtype):
        left = copy_as(left, dtype)
        factors = left if shape[:-own_axes] == a_shape[:-2] else None
    if not is_ready(right, dtype):
        x[...] = right
        right = x
    failure = _core.solve(SOLVE, GENERAL, flags, left, factors, None, right, x, None, *how)
    if failure:
        # The index is the one in `a`, however that was broadcast.
        items = np.arange(np.prod(a_shape[:-2], dtype=int)).reshape(a_shape[:-2])
        item = np.broadcast_to(items, shape[:-own_axes]).flat[failure[0]]
        _report_singular(failure[1], place(item, a_shape[:-2]))
    return wrapped(b, x)


def inv(a: ArrayLike, *, threads: int | None = None, reproducible: bool | None = None) -> Array:
    """The inverse, by solving for the identity. To apply it, ``solve`` is faster and more accurate.

    >>> inv([[1, 2], [0, 4]])
    array([[ 1.  , -0.5 ],
           [ 0.  ,  0.25]])
    """
    how = settings(threads, reproducible)
    if (x := _core.solve_if_plain(INVERT, SEEKS_NOISE, a, None, *how)) is not None:
        return x
    given, factors = as_array(a), None
    shape, dtype = check_square(given), result_dtype(given)
    if not is_ready(given, dtype):
        given = factors = copy_as(given, dtype)
    x = np.empty(shape, dtype)
    failure = _core.solve(INVERT, GENERAL, SEEKS_NOISE, given, factors, None, None, x, None, *how)
    if failure:
        _report_singular(failure[1], place(failure[0], shape[:-2]))
    return wrapped(a, x)


def _determinant(a: ArrayLike, how: Settings, as_logarithm: bool) -> tuple[Any, Any]:
    given, factors = as_array(a), None
    shape, result = check_square(given), result_dtype(given)
    dtype = np.promote_types(result, "d") if shape[-1] <= TINY_ORDER else result
    if not is_ready(given, dtype):
        given = factors = copy_as(given, dtype)
    value = np.empty(shape[:-2], dtype) if shape[-1] else np.ones(shape[:-2], dtype)
    size = np.zeros(shape[:-2], dtype.char.lower()) if as_logarithm else None
    _core.solve(DETERMINANT, GENERAL, 0, given, factors, None, None, value, size, *how)
    real = None if size is None else size.astype(result.char.lower(), copy=False)[()]
    if value.dtype != result:
        with np.errstate(over="ignore", under="ignore"):
            value = value.astype(result)
    return value[()], real


def det(a: ArrayLike, *, threads: int | None = None, reproducible: bool | None = None) -> Any:
    """The determinant.

    >>> float(det([[1, 2], [4, 4]]))
    -4.0
    """
    return _determinant(a, settings(threads, reproducible), False)[0]


def slogdet(
    a: ArrayLike, *, threads: int | None = None, reproducible: bool | None = None
) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size, which does not overflow."""
    return SlogdetResult(*_determinant(a, settings(threads, reproducible), True))
