"""The forms in which narrow weights are stored. Every release must read each of them."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysme import _core
from pysme._core import STORAGES, TYPE_NAMES
from pysme._loops import dtype_named
from pysme._narrow import Narrow

#: The fields of the library's own description, in its order.
_FIELDS = (
    *("rows", "columns", "group_size", "storage", "dtype", "factor_dtype", "code_offset"),
    *("has_shifts", "has_offsets", "is_plain", "suits_unit", "rounds_x"),
)
_NAMES = {"storage": STORAGES, "dtype": TYPE_NAMES, "factor_dtype": TYPE_NAMES}


def described(panels: _core.Panels, group_size: int | None) -> tuple[dict[str, Any], NDArray[Any]]:
    """A description that JSON can hold, and the bytes that csrc/kernels/contract/move.h defines."""
    numbers, data = panels.narrow_bytes()
    layout = {x: _NAMES[x][y] if x in _NAMES else y for x, y in zip(_FIELDS, numbers, strict=True)}
    return layout | {"group_size": group_size}, data


def adopted(layout: dict[str, Any], data: NDArray[Any], copies: bool) -> Narrow:
    try:
        # The library's group is never longer than the matrix.
        rows, size = max(layout["rows"], 1), layout["group_size"]
        own = layout | {"group_size": rows if size is None else min(size, rows)}
        numbers = [
            _NAMES[x].index(own[x]) if x in _NAMES else operator.index(own[x]) for x in _FIELDS
        ]
        panels = _core.Panels(numbers, np.ascontiguousarray(data), copies)
    except (KeyError, TypeError, ValueError):
        raise ValueError("this PackedMatrix is damaged: its bytes do not fit its layout") from None
    activations = "int8" if layout["rounds_x"] else None
    return Narrow(panels, dtype_named(layout["dtype"]), layout["storage"], size, activations)


def from_version_2(
    rows: int, storage: str, data: NDArray[Any], least_code: int = 0, **for_pack: Any
) -> tuple[NDArray[Any], dict[str, Any]]:
    """The matrix and the keywords to give to ``pack``, for a pickle that holds codes row by row."""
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
