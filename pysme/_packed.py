"""Weight matrices that are packed once and multiplied many times."""

from collections.abc import Callable
from typing import Any, SupportsIndex, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pysme import _core, _loops, _narrow
from pysme._arrays import as_weights, converted, from_list
from pysme._matmul import matmul
from pysme._request import Prepacked


def _plain(given: object, matrix: NDArray[Any], dtype: DTypeLike | None) -> NDArray[Any]:
    wanted = _loops.native(matrix.dtype if dtype is None else np.dtype(dtype))
    if not _loops.has_kernel(wanted) or wanted.kind == "b":
        raise TypeError(f"pysme has no kernel for a packed {wanted} matrix")
    matrix = from_list(given, matrix, wanted)
    _loops.check_cast("b", matrix.dtype, wanted, "same_kind")
    return converted(matrix, wanted)


@final
class PackedMatrix(Prepacked):
    """An immutable matrix in a kernel's own layout. Make one with ``pack``."""

    __slots__ = ("_group_size", "_storage")
    __module__ = "pysme"
    _storage: str | None
    _group_size: int | None

    def __init__(
        self,
        b: ArrayLike,
        dtype: DTypeLike | None = None,
        accumulate: DTypeLike | None = None,
        *,
        storage: _narrow.Storage | None = None,
        group_size: SupportsIndex | None = None,
        scales: ArrayLike | None = None,
        zero_points: ArrayLike | None = None,
    ) -> None:
        matrix = as_weights(b)
        if matrix.ndim != 2:
            raise ValueError(f"pack takes a matrix, not an array of shape {matrix.shape}")
        name = size = None
        if storage is not None:
            panels, wanted, name, size = _narrow.narrow(
                matrix, dtype, storage, group_size, scales, zero_points
            )
            # Narrow weights never sum in float16, which is only ever a permission.
            _loops.allows_f16_sums(accumulate, wanted, wanted)
            f16_sums = False
        elif any(x is not None for x in (group_size, scales, zero_points)):
            raise ValueError("group_size, scales and zero_points need storage='int8' or 'int4'")
        else:
            matrix = _plain(b, matrix, dtype)
            wanted = matrix.dtype
            f16_sums = _loops.allows_f16_sums(accumulate, wanted, wanted)
            panels = _core.Panels(matrix, f16_sums)
        state = {
            "_panels": panels,
            "_stand_in": np.broadcast_to(np.zeros((), wanted), matrix.shape),
            "_allows_f16_sums": f16_sums,
            "_storage": name,
            "_group_size": size,
        }
        for slot, value in state.items():
            object.__setattr__(self, slot, value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stand_in.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stand_in.dtype

    @property
    def storage(self) -> str | None:
        return self._storage

    @property
    def group_size(self) -> int | None:
        """How many rows share a scale, if it is quantised."""
        return self._group_size

    @property
    def nbytes(self) -> int:
        """The memory that the packed form takes, padding included."""
        return self._panels.bytes()

    def __rmatmul__(self, a: ArrayLike) -> NDArray[Any]:
        return matmul(a, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if ufunc is not np.matmul or method != "__call__":
            return NotImplemented
        return matmul(*inputs, **keywords)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a packed matrix cannot be viewed as an array without a copy")
        plain = np.empty(self.shape, self.dtype)
        self._panels.unpack(plain)
        return plain if dtype is None else plain.astype(dtype, copy=False)

    def __reduce__(self) -> tuple[Callable[..., "PackedMatrix"], tuple[Any, ...]]:
        # Both are stored formats, and these very calls must work in every release.
        if self._storage is None:
            accumulate = "float16" if self._allows_f16_sums else None
            return PackedMatrix, (np.asarray(self), None, accumulate)
        if self._group_size is None:
            parts = _narrow.stored_floats(np.asarray(self), self._storage)
        else:
            parts = _narrow.stored_codes(self._panels, self.shape, self._storage, self._group_size)
        return _load_version_2, (self.shape[0], self.dtype, self._storage, parts)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a PackedMatrix is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a PackedMatrix is immutable")

    def __repr__(self) -> str:
        storage = "" if self._storage is None else f", storage={self._storage!r}"
        return f"PackedMatrix(shape={self.shape}, dtype={self.dtype}{storage})"


def _load_version_2(
    rows: int, dtype: np.dtype[Any], storage: str, parts: dict[str, Any]
) -> PackedMatrix:
    matrix, keywords = _narrow.restored(rows, storage, **parts)
    if "scales" not in keywords:
        matrix = matrix.astype(dtype, copy=False)
    return PackedMatrix(matrix, dtype, **keywords)


def pack(
    b: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    accumulate: DTypeLike | None = None,
    storage: _narrow.Storage | None = None,
    group_size: SupportsIndex | None = None,
    scales: ArrayLike | None = None,
    zero_points: ArrayLike | None = None,
) -> PackedMatrix:
    """Pack the (k, n) right operand of many products once. ``dtype`` converts it first.

    ``storage`` keeps it as "float16", "bfloat16", "int8" or "int4", while ``dtype`` stays that of
    the left operand. ``group_size`` rows share a scale: 32 for int4 and all for int8, by default.
    With ``scales``, of shape (groups, n), ``b`` holds codes, and a weight is
    ``(code - zero_point) * scale``. ``np.asarray`` gives the values that it multiplies by.

    >>> weights = pack(np.eye(2), dtype=np.float32, storage="int4")
    >>> np.float32([1, 2]) @ weights
    array([1., 2.], dtype=float32)
    """
    return PackedMatrix(
        b,
        dtype,
        accumulate,
        storage=storage,
        group_size=group_size,
        scales=scales,
        zero_points=zero_points,
    )
