"""``pysme.linear``: a native short path for plain arrays, in front of the general function."""

import inspect
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pysme import _core, _loops
from pysme._arrays import Prepacked, as_array, as_weights, converted, is_tensor
from pysme._core import ACTIVATIONS
from pysme._keywords import only_out
from pysme._matmul import Out
from pysme._request import Layer, Request


def _activation(name: str | None) -> int:
    lowered = name.lower() if isinstance(name, str) else name
    if lowered not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {ACTIVATIONS}, not {name!r}")
    return ACTIVATIONS.index(lowered)


def _added(
    name: str, given: NDArray[Any], shape: tuple[int, ...], dtype: _loops.DType
) -> NDArray[Any]:
    _loops.check_cast(name, given.dtype, np.dtype(np.float32), "same_kind")
    try:
        return np.broadcast_to(converted(given, dtype), shape)
    except ValueError:
        raise ValueError(f"{name} has shape {given.shape}, but needs {shape}") from None


class _Keywords(TypedDict, total=False):
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] | None
    residual: ArrayLike | None
    dtype: DTypeLike | None
    threads: int | None
    reproducible: bool | None


def _is_float32(out: Any) -> bool:
    array = as_array(out, is_written=True) if is_tensor(out) else out
    return isinstance(array, np.ndarray) and array.dtype.type is np.float32


@overload
def _general(
    x: ArrayLike,
    w: ArrayLike | Prepacked,
    bias: ArrayLike | None = None,
    *,
    out: None = None,
    **keywords: Unpack[_Keywords],
) -> NDArray[Any]: ...
@overload
def _general(
    x: ArrayLike,
    w: ArrayLike | Prepacked,
    bias: ArrayLike | None = None,
    *,
    out: Out,
    **keywords: Unpack[_Keywords],
) -> Out: ...
def _general(
    x: ArrayLike,
    w: ArrayLike | Prepacked,
    bias: ArrayLike | None = None,
    *,
    activation: str | None = None,
    residual: ArrayLike | None = None,
    out: Any = None,
    dtype: DTypeLike | None = None,
    threads: int | None = None,
    reproducible: bool | None = None,
) -> Any:
    """``activation(x @ w + bias) + residual``, finished while each block is in the cache.

    ``w`` is a (k, n) matrix, plain or from ``pack``, and ``x`` may be a vector or a stack.
    ``activation`` is "relu", "gelu", "gelu_tanh" or "silu". The result has the dtype of ``x @ w``.
    ``out`` may be ``residual``. The other keywords mean what they do in ``matmul``.

    >>> linear([1.0, 2.0], [[1, 0], [0, 1]], [-3, 0], activation="relu", residual=[10, 10])
    array([10., 12.])
    """
    code = _activation(activation)
    if isinstance(w, Prepacked):
        if w._allows_f16_sums:
            raise ValueError("linear sums in float32: pack the matrix without accumulate=")
        matrix = w._stand_in
    else:
        matrix = w = as_weights(w)
    shape = matrix.shape
    if len(shape) != 2:
        raise ValueError(f"w must be a matrix, not an array of shape {shape}")
    rows = x if isinstance(x, np.ndarray | list | tuple | Prepacked) else as_array(x)
    if isinstance(rows, np.ndarray):
        if rows.shape[-1:] != shape[:1]:
            raise ValueError(
                f"w must be (inputs, outputs), but is {shape} for an x of {rows.shape}"
            )
        # Otherwise a float32 residual would pass through 16 bits.
        if dtype is None and rows.itemsize == 2 and _is_float32(only_out(out)):
            dtype = np.result_type(matrix.dtype, np.float32)
    request = Request(rows, w, out, dtype, threads, None, reproducible, {}, left_name="x")
    if request.why_numpy or not _loops.is_real_float(request.result_dtype):
        why = request.why_numpy or f"this result would be {request.result_dtype}"
        raise TypeError(f"linear takes arrays of real floats, but {why}")

    result = request.result_dtype
    if bias is not None:
        sums = np.result_type(result, np.float32)
        row = as_weights(bias)
        row = row.reshape(-1) if row.ndim > 1 and row.size == row.shape[-1] else row
        bias = np.ascontiguousarray(_added("bias", row, shape[1:], sums))
    if residual is not None:
        residual = _added("residual", as_array(residual), request.layer_shape, result)
    return request.run(Layer(bias, code, residual))


_SIGNATURE = (
    "linear(x, w, bias=None, *, activation=None, residual=None, out=None, dtype=None,"
    " threads=None, reproducible=None)"
)
# Python names the function in its complaints about arguments.
_general.__qualname__ = "linear"
linear = _core.make_linear(_general, f"{_SIGNATURE}\n--\n\n{inspect.getdoc(_general)}")
