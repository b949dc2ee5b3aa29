"""Weight matrices that are packed once and multiplied many times."""

from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pysme import _core, _loops
from pysme._arrays import as_array, converted
from pysme._matmul import matmul
from pysme._request import Prepacked


@final
class PackedMatrix(Prepacked):
    """An immutable matrix in a kernel's own layout. Make one with ``pack``."""

    __slots__ = ()
    __module__ = "pysme"
    # Makes ``array @ packed`` call __rmatmul__.
    __array_ufunc__ = None

    def __init__(
        self, b: ArrayLike, dtype: DTypeLike | None = None, accumulate: DTypeLike | None = None
    ) -> None:
        matrix = as_array(b)
        if matrix.ndim != 2:
            raise ValueError(f"pack takes a matrix, not an array of shape {matrix.shape}")
        wanted = _loops.native(matrix.dtype if dtype is None else np.dtype(dtype))
        if not _loops.has_kernel(wanted):
            raise TypeError(f"pysme has no kernel for {wanted}, so it cannot be packed")
        _loops.check_cast("b", matrix.dtype, wanted, "same_kind")
        matrix = converted(matrix, wanted)
        f16_sums = _loops.allows_f16_sums(accumulate, wanted, wanted)
        state = {
            "_panels": _core.Panels(matrix, f16_sums),
            "_stand_in": np.broadcast_to(np.zeros((), wanted), matrix.shape),
            "_allows_f16_sums": f16_sums,
        }
        for name, value in state.items():
            object.__setattr__(self, name, value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stand_in.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stand_in.dtype

    @property
    def nbytes(self) -> int:
        """The memory that the packed form takes, padding included."""
        return self._panels.bytes()

    def __rmatmul__(self, a: ArrayLike) -> Any:
        return matmul(a, self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a packed matrix cannot be viewed as an array without a copy")
        plain = np.empty(self.shape, self.dtype)
        self._panels.unpack(plain)
        return plain if dtype is None else plain.astype(dtype, copy=False)

    def __reduce__(self) -> tuple[Callable[..., "PackedMatrix"], tuple[Any, ...]]:
        # A stored format: pysme.PackedMatrix(matrix, None, accumulate) must work in every release.
        return PackedMatrix, (np.asarray(self), None, "float16" if self._allows_f16_sums else None)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a PackedMatrix is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a PackedMatrix is immutable")

    def __repr__(self) -> str:
        return f"PackedMatrix(shape={self.shape}, dtype={self.dtype})"


def pack(
    b: ArrayLike, *, dtype: DTypeLike | None = None, accumulate: DTypeLike | None = None
) -> PackedMatrix:
    """Pack the right operand of many products once. ``dtype`` converts it first.

    >>> weights = pack(np.eye(2), dtype=np.float32)
    >>> np.float32([1, 2]) @ weights
    array([1., 2.], dtype=float32)
    """
    return PackedMatrix(b, dtype, accumulate)
