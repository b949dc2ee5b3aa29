"""What the functions share: NumPy's rules for operands, and failures."""

import importlib.util
import warnings
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from pysme import _core
from pysme._arrays import is_ready
from pysme._machine import as_flag, thread_ceiling

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
#: The ceiling of threads and the mode, as the native calls end with them.
Settings: TypeAlias = tuple[int, int]

AS_SET: Settings = (0, _core.MODE_AS_SET)
#: Up to this order, determinants and decompositions are in double precision, as NumPy's all are.
TINY_ORDER = 3

_DTYPES: dict[str, DType] = {char: np.dtype(char) for char in "fdFD"}


def settings(threads: int | None, reproducible: bool | None) -> Settings:
    ceiling = 0 if threads is None else thread_ceiling(threads)
    if reproducible is None:
        return ceiling, _core.MODE_AS_SET
    is_wanted = as_flag(reproducible, "reproducible")
    return ceiling, _core.REPRODUCIBLE_MODE if is_wanted else _core.DEFAULT_MODE


def result_dtype(a: Array, b: Array | None = None) -> DType:
    """NumPy's rule: whole numbers count as float64, and other floats than BLAS's are refused."""
    own = a.dtype
    dtype = _DTYPES.get(own.char)
    if dtype is None:
        if own.kind not in "biu":
            raise TypeError(f"array type {own.name} is unsupported in linalg")
        dtype = _DTYPES["d"]
    return dtype if b is None or b.dtype is own else np.promote_types(dtype, result_dtype(b))


def copy_as(x: Array, dtype: DType) -> Array:
    copy = np.empty(x.shape, dtype)
    copy[...] = x
    return copy


def source_and_result(given: Array, dtype: DType, in_place: bool) -> tuple[Array, Array]:
    """A matrix that has to be converted is then worked on in place."""
    if not is_ready(given, dtype):
        return (copy_as(given, dtype),) * 2
    return given, given if in_place else np.empty(given.shape, dtype)


def check_stack(a: Array) -> None:
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )


def check_square(a: Array) -> Shape:
    shape = a.shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        check_stack(a)
        raise LinAlgError(
            f"Last 2 dimensions of the array must be square, but its shape is {shape}"
        )
    return shape


def solution_shape(a: Shape, b: Shape, *more_batches: Shape) -> Shape:
    """A ``b`` of one dimension is a vector, and any other a matrix or a stack of them."""
    own = b[-2:]
    if own[:1] != a[-1:]:
        raise ValueError(f"incompatible dimensions: the shapes of a {a} and b {b} do not fit")
    if a[:-2] == b[:-2] and not more_batches:
        return b
    try:
        return (*np.broadcast_shapes(a[:-2], b[:-2], *more_batches), *own)
    except ValueError:
        raise ValueError(f"the stacks of a {a} and b {b} cannot be broadcast together") from None


def place(item: int, batch: Shape) -> str:
    """Words for the end of a message, or none for a lone matrix."""
    index = tuple(int(i) for i in np.unravel_index(item, batch)) if batch else ()
    return f" at index {index[0] if len(index) == 1 else index} of the stack" * bool(index)


def warn_of_singularity(message: str, stacklevel: int) -> None:
    category = RuntimeWarning
    if importlib.util.find_spec("scipy"):
        category = importlib.import_module("scipy.linalg").LinAlgWarning
    warnings.warn(message, category, stacklevel=stacklevel + 1)


def noise_message(where: str) -> str:
    return f"Nearly singular matrix{where}: a pivot is no larger than its rounding errors."


def wrapped(given: Any, result: Array) -> Array:
    """A subclass of ndarray gets its own kind of result."""
    if type(given) is np.ndarray or not isinstance(given, np.ndarray):
        return result
    return given.__array_wrap__(result)
