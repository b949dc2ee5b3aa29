"""Narrow weights: what ``pack`` checks before it keeps them."""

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
Activations: TypeAlias = Literal["int8"] | type[np.int8] | np.dtype[np.int8]
#: Signed codes lie from minus this to one less than it.
_HALVES = {"int8": 128, "int4": 8}
_INT4_GROUP_SIZE = 32
_TOO_LARGE_TO_ROUND = (
    "a scale, zero point or offset is over 2^50, and so too large for activations="
)


class Options(NamedTuple):
    """The keywords of ``pack`` that are for quantised weights alone."""

    group_size: SupportsIndex | None
    scales: ArrayLike | None
    zero_points: ArrayLike | None
    offsets: ArrayLike | None
    activations: Activations | None

    def given(self) -> str:
        return ", ".join(name for name, x in self._asdict().items() if x is not None)


class Narrow(NamedTuple):
    panels: _core.Panels
    dtype: _loops.DType
    storage: str
    group_size: int | None
    activations: str | None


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


def rounds(activations: Any) -> bool:
    if activations is None:
        return False
    if (activations.lower() if isinstance(activations, str) else np.dtype(activations)) != "int8":
        raise ValueError(f"activations must be None or 'int8', not {activations!r}")
    return True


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


def _codes(given: NDArray[Any], storage: str, prefers_unsigned: bool) -> NDArray[Any]:
    if given.dtype.kind not in "iu" and given.dtype.name not in ("int4", "uint4"):
        raise TypeError(f"with scales=, the weights must be integer codes, not {given.dtype}")
    codes = given if given.dtype.kind in "iu" else given.astype(np.int8)
    low, high, half = int(codes.min(initial=0)), int(codes.max(initial=0)), _HALVES[storage]
    if low < -half or high >= (half if low < 0 else 2 * half):
        raise ValueError(
            f"{storage} codes lie from {-half} to {half - 1}, or from 0 to {2 * half - 1}, "
            f"but these go from {low} to {high}"
        )
    is_unsigned = high >= half or (prefers_unsigned and low >= 0)
    return converted(codes, np.dtype(np.uint8 if is_unsigned else np.int8))


def _from_floats(
    w: NDArray[Any], storage: str, dtype: _loops.DType, group: int, rounds_x: bool
) -> _core.Panels:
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
        return _core.Panels(values, *_numbers(storage, dtype), group, None, None, False, rounds_x)
    except ValueError:
        if storage in _HALVES:
            _check_finite("the matrix to be quantised", values, "float32")
        raise ValueError(_TOO_LARGE_TO_ROUND if rounds_x else too_large) from None


def _check_values(
    panels: _core.Panels,
    shape: tuple[int, ...],
    dtype: _loops.DType,
    scale: float,
    shift: float,
) -> None:
    """Only large factors can make a weight overflow, so only then is each one looked at."""
    if (256 + shift) * scale + shift > float(np.finfo(np.float16).max):
        values = np.empty(shape, dtype)
        panels.unpack(values)
        _check_finite("the product of the codes and the scales", values, dtype)


def _numbers(storage: str, dtype: _loops.DType) -> tuple[int, int]:
    return STORAGES.index(storage), TYPE_NAMES.index(dtype.name)


def _from_codes(
    w: NDArray[Any], storage: str, dtype: _loops.DType, group: int, options: Options
) -> _core.Panels:
    shape, sums = (-(-len(w) // group), w.shape[1]), "float64" if dtype.itemsize == 8 else "float32"
    has_offsets, rounds_x = options.offsets is not None, options.activations is not None
    scales, shifts = (
        None if (x := getattr(options, name)) is None else _factors(name, x, shape, sums)
        for name in ("scales", "offsets" if has_offsets else "zero_points")
    )
    codes, numbers = _codes(w, storage, has_offsets), _numbers(storage, dtype)
    try:
        panels = _core.Panels(codes, *numbers, group, scales, shifts, has_offsets, rounds_x)
    except ValueError:
        # The library's other reasons have been ruled out above.
        raise ValueError(_TOO_LARGE_TO_ROUND) from None
    sizes = [0 if x is None else float(np.abs(x).max(initial=0)) for x in (scales, shifts)]
    _check_values(panels, w.shape, dtype, *sizes)
    return panels


def narrow(w: NDArray[Any], dtype: DTypeLike | None, storage: Any, options: Options) -> Narrow:
    name, k, rounds_x = _storage_named(storage), len(w), rounds(options.activations)
    usual = w.dtype if options.scales is None else np.float32
    wanted = _loops.native(np.dtype(usual if dtype is None else dtype))
    has_shifts = [x is not None for x in (options.zero_points, options.offsets)]
    if name not in _HALVES and options.given():
        raise ValueError(f"{options.given()} is not for {name} storage")
    if options.scales is None and any(has_shifts):
        raise ValueError(f"{'offsets' if has_shifts[1] else 'zero_points'} needs scales")
    if all(has_shifts):
        raise ValueError("pass zero_points or offsets, and not both")
    if not _loops.is_real_float(wanted):
        raise TypeError(
            f"narrow weights multiply real floats, not {wanted}: pass dtype=, and scales= if "
            "these are codes"
        )
    if name not in _HALVES and wanted.itemsize == 2 and wanted.name != name:
        raise TypeError(f"{name} is no narrower than {wanted}: pass dtype=np.float32")

    size = _group_size(options.group_size, name, k)
    if rounds_x and wanted.itemsize == 8:
        raise TypeError("activations= sums in float32, and not in float64: pass dtype=np.float32")
    if rounds_x and not (size == 16 or size % 32 == 0 or size >= k):
        raise ValueError(f"activations= needs a group_size of 16 or a multiple of 32, not {size}")
    within_k = min(size, max(k, 1))
    if options.scales is None:
        panels = _from_floats(w, name, wanted, within_k, rounds_x)
    else:
        panels = _from_codes(w, name, wanted, within_k, options)
    return Narrow(
        panels, wanted, name, size if name in _HALVES else None, "int8" if rounds_x else None
    )
