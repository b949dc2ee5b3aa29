"""What follows from cutting off small singular values.

These compute in double precision, as NumPy does. In single precision, the values that should be
zero would be rounding errors above the usual cutoffs.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pysme._arrays import as_array, converted
from pysme._matmul import matmul
from pysme.linalg._spectra import factors
from pysme.linalg._system import Array, check_stack, result_dtype, settings, wrapped

#: Stands for an argument that was left out, where None has a meaning of its own.
_NOT_GIVEN: Any = object()


def _in_double(given: Array) -> Array:
    return converted(given, np.promote_types(result_dtype(given), np.float64))


def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = _NOT_GIVEN,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Array:
    """The pseudo-inverse. Singular values up to ``rcond`` times the largest count as zero.

    That is 1e-15 by default. ``rtol`` is another name for it, for which None means the longer side
    times the dtype's epsilon.

    >>> pinv([[2, 0], [0, 0], [0, 0]])
    array([[0.5, 0. , 0. ],
           [0. , 0. , 0. ]])
    """
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    given, how = as_array(a), settings(threads, reproducible)
    check_stack(given)
    if 0 in given.shape[-2:]:
        return wrapped(a, np.empty(given.mT.shape, given.dtype))
    dtype = result_dtype(given)
    if rtol is None:
        rcond = max(given.shape[-2:]) * np.finfo(dtype).eps
    elif rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    left, values, right = factors(_in_double(given), False, True, hermitian, how)
    is_kept = values > np.asarray(rcond)[..., None] * values[..., :1]
    # Part by part, since NumPy's complex arithmetic is fused on some machines.
    parts = np.ascontiguousarray(right).view(np.float64)
    shares = (parts / np.where(is_kept, values, np.inf)[..., None]).view(right.dtype)
    # Only the reproducible sum gives a matrix the same bits alone as in a stack.
    inverse = matmul(shares.mT, left.mT, threads=threads, reproducible=True)
    return wrapped(a, np.asarray(inverse).conj().astype(dtype, copy=False))


def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Any:
    """How many singular values exceed ``tol``, or else ``rtol`` times the largest.

    By default ``rtol`` is the longer side times the dtype's epsilon.

    >>> int(matrix_rank([[1, 2], [2, 4]]))
    1
    """
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    given, how = as_array(A), settings(threads, reproducible)
    if given.ndim < 2:
        return int(given.any())
    (values,) = factors(_in_double(given), False, False, hermitian, how)
    if tol is None:
        if rtol is None:
            rtol = max(given.shape[-2:]) * np.finfo(result_dtype(given)).eps
        tol = values.max(-1, initial=0) * np.asarray(rtol)
    return np.count_nonzero(values > np.asarray(tol)[..., None], axis=-1)
