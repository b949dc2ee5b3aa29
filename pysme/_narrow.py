"""Narrow weights: what ``pack`` checks before it stores them, and their form in a pickle."""

import operator
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pysme import _core, _loops
from pysme._arrays import as_weights, converted
from pysme._core import STORAGES, TYPE_NAMES

Storage: TypeAlias = (
    Literal["float16", "bfloat16", "int8", "int4"] | type[np.generic] | np.dtype[Any]
)
#: Signed codes lie from minus this to one less than it.
_HALVES = {"int8": 128, "int4": 8}
_INT4_GROUP_SIZE = 32


class Narrow(NamedTuple):
    panels: _core.Panels
    dtype: _loops.DType
    storage: str
    group_size: int | None


def _storage_named(storage: Any) -> str:
    name = storage if isinstance(storage, str) else np.dtype(storage).name
    if name.lower() not in STORAGES:
        raise ValueError(f"storage must be one of {', '.join(STORAGES)}, not {storage!r}")
    return name.lower()


def _group_size(given: SupportsIndex | None, storage: str, k: int) -> int:
    if given is None:
        return _INT4_GROUP_SIZE if storage == "int4" else max(k, 1)
    if operator.index(given) < 1:
        raise ValueError(f"group_size must be at least 1, not {given}")
    return operator.index(given)


def _check_finite(name: str, values: NDArray[Any], dtype: DTypeLike) -> None:
    with np.errstate(all="ignore"):
        bad = np.argwhere(~np.isfinite(values.astype(dtype)))
    if len(bad):
        place = tuple(bad[0].tolist())
        raise ValueError(f"{name} holds {values[place]} at {place}, which is no finite {dtype}")


def _factors(name: str, given: ArrayLike, shape: tuple[int, int], dtype: str) -> NDArray[Any]:
    values = as_weights(given)
    if values.dtype.kind not in "iuf" and not _loops.is_real_float(values.dtype):
        raise TypeError(f"{name} must be real numbers, not {values.dtype}")
    if values.ndim > 0 and np.atleast_2d(values).shape != shape:
        raise ValueError(
            f"{name} has shape {values.shape}, but needs {shape}: a row for each group of rows "
            "of the weights. Check group_size."
        )
    _check_finite(name, values, dtype)
    own = _loops.native(values.dtype) if _loops.is_real_float(values.dtype) else np.dtype(dtype)
    return np.broadcast_to(converted(values, own), shape)


def _codes(given: NDArray[Any], storage: str) -> NDArray[Any]:
    if given.dtype.kind not in "iu" and given.dtype.name not in ("int4", "uint4"):
        raise TypeError(f"with scales=, the weights must be integer codes, not {given.dtype}")
    codes = given if given.dtype.kind in "iu" else given.astype(np.int8)
    low, high, half = int(codes.min(initial=0)), int(codes.max(initial=0)), _HALVES[storage]
    if low < -half or high >= (half if low < 0 else 2 * half):
        raise ValueError(
            f"{storage} codes lie from {-half} to {half - 1}, or from 0 to {2 * half - 1}, "
            f"but these go from {low} to {high}"
        )
    return converted(codes, np.dtype(np.int8 if high < half else np.uint8))


def _from_floats(w: NDArray[Any], storage: str, dtype: _loops.DType, group: int) -> _core.Panels:
    _loops.check_cast("b", w.dtype, dtype, "same_kind")
    limit = storage if storage not in _HALVES else dtype if dtype.itemsize == 2 else "float32"
    too_large = f"a weight is too large for {limit}"
    try:
        with np.errstate(all="ignore", over="raise"):
            values = converted(w, dtype)
            if dtype == np.float64:
                # In one rounding, which the library would make two.
                values = values.astype(np.float16 if storage == "float16" else np.float32)
    except FloatingPointError:
        raise ValueError(too_large) from None
    try:
        return _core.Panels(values, *_numbers(storage, dtype), group, None, None)
    except ValueError:
        if storage in _HALVES:
            _check_finite("the matrix to be quantised", values, "float32")
        raise ValueError(too_large) from None


def _check_values(
    panels: _core.Panels,
    shape: tuple[int, ...],
    dtype: _loops.DType,
    scales: NDArray[Any],
    zero_points: NDArray[Any] | None,
) -> None:
    """Only large scales can make a weight overflow, so only then is each one looked at."""
    most_code = 256 + (0 if zero_points is None else float(np.abs(zero_points).max(initial=0)))
    if most_code * float(np.abs(scales).max(initial=0)) > float(np.finfo(np.float16).max):
        values = np.empty(shape, dtype)
        panels.unpack(values)
        _check_finite("the product of the codes and the scales", values, dtype)


def _numbers(storage: str, dtype: _loops.DType) -> tuple[int, int]:
    return STORAGES.index(storage), TYPE_NAMES.index(dtype.name)


def narrow(
    w: NDArray[Any],
    dtype: DTypeLike | None,
    storage: Any,
    group_size: SupportsIndex | None,
    scales: ArrayLike | None,
    zero_points: ArrayLike | None,
) -> Narrow:
    name, (k, n) = _storage_named(storage), w.shape
    usual = w.dtype if scales is None else np.float32
    wanted = _loops.native(np.dtype(usual if dtype is None else dtype))
    if name not in _HALVES and any(x is not None for x in (group_size, scales, zero_points)):
        raise ValueError(f"group_size, scales and zero_points are not for {name} storage")
    if scales is None and zero_points is not None:
        raise ValueError("zero_points needs scales")
    if not _loops.is_real_float(wanted):
        raise TypeError(
            f"narrow weights multiply real floats, not {wanted}: pass dtype=, and scales= if "
            "these are codes"
        )
    if name not in _HALVES and wanted.itemsize == 2 and wanted.name != name:
        raise TypeError(f"{name} is no narrower than {wanted}: pass dtype=np.float32")

    size = _group_size(group_size, name, k)
    within_k = min(size, max(k, 1))
    if scales is None:
        panels = _from_floats(w, name, wanted, within_k)
    else:
        shape, sums = (-(-k // size), n), "float64" if wanted.itemsize == 8 else "float32"
        factors = (
            _factors("scales", scales, shape, sums),
            None if zero_points is None else _factors("zero_points", zero_points, shape, sums),
        )
        panels = _core.Panels(_codes(w, name), *_numbers(name, wanted), within_k, *factors)
        _check_values(panels, w.shape, wanted, *factors)
    return Narrow(panels, wanted, name, size if name in _HALVES else None)


def _narrowest(values: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return next(x for x in map(values.astype, "efd") if (x == values).all())


def stored_floats(values: NDArray[Any], storage: str) -> dict[str, Any]:
    """The keywords of ``restored`` for 16-bit weights. They need no ml_dtypes."""
    if storage == "float16":
        return {"data": values.astype(np.float16).view(np.uint16)}
    return {"data": (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)}


def stored_codes(
    panels: _core.Panels, shape: tuple[int, ...], storage: str, group_size: int
) -> dict[str, Any]:
    """The keywords of ``restored`` for quantised weights."""
    k, n = shape
    codes = np.zeros((k + k % 2 * (storage == "int4"), n), np.int16)
    scales, zero_points = np.empty((2, -(-k // group_size), n))
    panels.unpack_codes(codes, scales, zero_points)
    least_code = -_HALVES[storage] if codes.min(initial=0) < 0 else 0
    data = (codes - least_code).astype(np.uint8)
    return {
        "data": data[::2] | data[1::2] << 4 if storage == "int4" else data,
        "least_code": least_code,
        "group_size": group_size,
        "scales": _narrowest(scales),
        "zero_points": _narrowest(zero_points) if zero_points.any() else None,
    }


def restored(
    rows: int, storage: str, data: NDArray[Any], least_code: int = 0, **for_pack: Any
) -> tuple[NDArray[Any], dict[str, Any]]:
    """The matrix and the keywords to give to ``pack``."""
    if np.ndim(data) != 2 or len(data) != (-(-rows // 2) if storage == "int4" else rows):
        raise ValueError(f"this PackedMatrix is damaged: its data does not have {rows} rows")
    matrix: NDArray[Any]
    if storage == "float16":
        matrix = data.astype(np.uint16).view(np.float16)
    elif storage == "bfloat16":
        matrix = (data.astype(np.uint32) << 16).view(np.float32)
    else:
        if storage == "int4":
            data = np.stack([data & 15, data >> 4], 1).reshape(2 * len(data), data.shape[1])
        matrix = data[:rows].astype(np.int16) + least_code
    return matrix, {"storage": storage, **for_pack}
