"""What NumPy's keywords of ``matmul`` mean, and how it wraps a result."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.exceptions import AxisError
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike, NDArray

from pysme._arrays import is_tensor

_NO_OVERRIDE = np.ndarray.__array_ufunc__


class NumpyKeywords(TypedDict, total=False):
    axes: list[Any]
    casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"]
    order: Literal["C", "F", "A", "K"] | None
    sig: str | tuple[DTypeLike | None, ...]
    signature: str | tuple[DTypeLike | None, ...]
    subok: bool


def check_names(keywords: Mapping[str, Any], has_dtype: bool) -> None:
    for name in keywords.keys() - NumpyKeywords.__optional_keys__:
        raise TypeError(f"matmul() got an unexpected keyword argument {name!r}")
    if has_dtype + ("sig" in keywords) + ("signature" in keywords) > 1:
        raise TypeError("matmul() takes only one of 'dtype', 'sig' and 'signature'")
    if not isinstance(keywords.get("subok", True), bool):
        raise TypeError("'subok' must be a boolean")


def only_out(out: Any) -> Any:
    """A ufunc's outputs may come as a tuple."""
    if not isinstance(out, tuple):
        return out
    if len(out) != 1:
        raise ValueError("the 'out' tuple must have exactly one entry")
    return out[0]


def memory_order(order: Any, a: NDArray[Any], b: NDArray[Any]) -> str:
    """C, F or K."""
    if order is None:
        return "K"
    if not isinstance(order, str | bytes):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    letter = (order if isinstance(order, str) else order.decode("latin-1")).upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return (
        letter if letter != "A" else "F" if a.flags.f_contiguous and b.flags.f_contiguous else "C"
    )


def core_axes(axes: Any, a_ndim: int, b_ndim: int, out_ndim: int | None) -> list[tuple[int, ...]]:
    """Where the axes of the matrices themselves lie in a, in b and in the result."""
    if not isinstance(axes, list):
        raise TypeError("axes should be a list")
    if len(axes) != 3:
        raise ValueError("axes should be a list with an entry for all 3 inputs and outputs")
    counts = [min(a_ndim, 2), min(b_ndim, 2)]
    counts.append(sum(counts) - 2)
    if out_ndim is None:
        out_ndim = max(a_ndim - counts[0], b_ndim - counts[1]) + counts[2]
    found = []
    for entry, count, ndim in zip(axes, counts, (a_ndim, b_ndim, out_ndim), strict=True):
        if not isinstance(entry, tuple) and not hasattr(entry, "__index__"):
            raise TypeError(f"each entry of axes should be a tuple, not {entry!r}")
        found.append(normalize_axis_tuple(entry, ndim))
        if len(found[-1]) != count:
            raise AxisError(f"an operand has {count} core dimensions, but axes gives it {entry!r}")
    return found


def to_the_end(x: NDArray[Any], axes: Sequence[int]) -> NDArray[Any]:
    return np.moveaxis(x, axes, range(-len(axes), 0))


def from_the_end(x: NDArray[Any], axes: Sequence[int]) -> NDArray[Any]:
    return np.moveaxis(x, range(-len(axes), 0), axes)


def overrides_ufuncs(value: object) -> bool:
    return getattr(type(value), "__array_ufunc__", _NO_OVERRIDE) is not _NO_OVERRIDE


def wrapper_among(operands: Sequence[Any]) -> Any:
    """The operand of the highest priority that wraps results, if it outranks a plain array.

    A product of tensors is a NumPy array, so they are passed over.
    """

    if type(operands[0]) is type(operands[1]) is np.ndarray:
        return None

    def rank(x: Any) -> tuple[float, bool]:
        return getattr(x, "__array_priority__", 0), type(x) is not np.ndarray

    able = (
        x
        for x in operands
        if hasattr(x, "__array_wrap__") and not (is_tensor(x) or overrides_ufuncs(x))
    )
    chosen = max(able, key=rank, default=None)
    return None if type(chosen) is np.ndarray else chosen


def wrap(wrapper: Any, result: NDArray[Any], arguments: tuple[Any, ...], as_scalar: bool) -> Any:
    context = (np.matmul, arguments, 0)
    try:
        return wrapper.__array_wrap__(result, context, as_scalar)
    except TypeError:
        # NumPy still takes the two shorter forms that came before version 2.
        try:
            return wrapper.__array_wrap__(result, context)
        except TypeError:
            return wrapper.__array_wrap__(result)
