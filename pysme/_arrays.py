"""Operands as NumPy arrays that a kernel can read."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysme import _core

#: PyTorch notes a negation or a conjugation in a flag, which DLPack does not carry.
_LAZY_FLAGS = {"is_neg": "resolve_neg", "is_conj": "resolve_conj"}


class Prepacked:
    """What a call needs of a PackedMatrix."""

    __slots__ = ("_allows_f16_sums", "_panels", "_stand_in")
    _panels: _core.Panels
    #: The matrix's shape and dtype, without its values. No other code may see it.
    _stand_in: NDArray[Any]
    _allows_f16_sums: bool


class _Export:
    """Passes a tensor on through DLPack, with bfloat16 disguised as uint16 for NumPy's sake."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.has_happened = self.is_bfloat16 = self.lacks_memory = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._tensor.__dlpack__(**options)
        self.has_happened = True
        self.lacks_memory = _core.lacks_memory(capsule)
        self.is_bfloat16 = _core.disguise_bfloat16(capsule)
        return capsule


def is_tensor(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def as_array(value: Any, is_written: bool = False) -> NDArray[Any]:
    """Without a copy, if the value offers its memory through DLPack or the buffer protocol."""
    if not is_tensor(value):
        if isinstance(value, Prepacked):
            raise TypeError("a PackedMatrix would be widened whole here: np.asarray does that")
        return np.asarray(value)
    for flag, resolve in _LAZY_FLAGS.items():
        if hasattr(value, flag) and getattr(value, flag)():
            if is_written:
                raise ValueError(f"cannot write to a tensor whose {flag}(): pass its {resolve}()")
            value = getattr(value, resolve)()

    export = _Export(value)
    try:
        array: NDArray[Any] = np.from_dlpack(export)
    except (BufferError, RuntimeError) as error:
        # MLX names the GPU as the device of memory that it shares, and also offers as a buffer.
        with contextlib.suppress(TypeError, ValueError, BufferError, RuntimeError):
            return np.asarray(memoryview(value))
        if not export.has_happened:
            raise
        raise TypeError(f"NumPy cannot hold this tensor, so convert it first: {error}") from error
    if export.lacks_memory and array.size:
        raise ValueError("this tensor has no memory of its own: pass its clone()")
    if export.is_bfloat16:
        import ml_dtypes

        array = array.view(ml_dtypes.bfloat16)
    return array


def as_weights(value: Any) -> NDArray[Any]:
    """A model's parameter offers its memory only once it is detached from its gradient."""
    return as_array(value.detach() if is_tensor(value) and hasattr(value, "detach") else value)


def from_list(given: object, values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A list's integers have no dtype of their own, so they take this one or else are refused."""
    if isinstance(given, list | tuple) and values.dtype.kind in "iu" and dtype.kind in "iu":
        return np.asarray(values.tolist(), dtype).reshape(values.shape)
    return values


def blas_dtype(*arrays: NDArray[Any], numbers: Sequence[complex] = ()) -> np.dtype[Any]:
    """The narrowest BLAS type that holds them, or else the widest."""
    # One at a time, since bfloat16 cannot be promoted together with Python's numbers.
    dtype = np.result_type(
        np.float32, *(np.promote_types(x.dtype, np.float32) for x in arrays), *numbers
    )
    if dtype.kind not in "fc":
        raise TypeError(f"the operands must be numbers, not {dtype}")
    double = np.dtype(np.complex128 if dtype.kind == "c" else np.float64)
    return dtype if dtype.itemsize < double.itemsize else double


def is_ready(x: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    """By number, since two dtypes may be equal and yet not the same."""
    return x.dtype.num == dtype.num and x.dtype.isnative and x.flags.aligned


def may_overlap(x: NDArray[Any], y: NDArray[Any]) -> bool:
    # The least effort already tells most interleaved views from overlapping ones.
    effort: Any = 1
    return np.may_share_memory(x, y, effort)


def _without_repeats(x: NDArray[Any]) -> NDArray[Any]:
    return x[(*(slice(None if stride else 1) for stride in x.strides), ...)]


def converted(x: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A copy only if one is needed, and then one that broadcasts wherever ``x`` does."""
    if is_ready(x, dtype):
        return x
    copy = _without_repeats(x).astype(dtype).view(dtype)
    return copy if copy.shape == x.shape else np.broadcast_to(copy, x.shape)


def strides_of_copy(x: NDArray[Any], dtype: np.dtype[Any]) -> list[int]:
    """Those that ``converted`` would give, without the memory."""
    strides, step = [0] * x.ndim, dtype.itemsize
    for axis in sorted(range(x.ndim), key=lambda axis: (abs(x.strides[axis]), -axis)):
        if x.strides[axis]:
            strides[axis], step = step, step * x.shape[axis]
    return strides
