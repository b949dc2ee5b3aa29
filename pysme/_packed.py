"""Weight matrices that are packed once and multiplied many times."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsIndex, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pysme import _core, _loops, _narrow, _stored
from pysme._arrays import Prepacked, as_array, as_weights, converted, from_list
from pysme._matmul import matmul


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

    __slots__ = ("_activations", "_first", "_group_size", "_storage", "_unpacked")
    __module__ = "pysme"
    _storage: str | None
    _group_size: int | None
    _activations: str | None
    #: The values of a plain matrix from a file, which is packed on its first use.
    _unpacked: NDArray[Any] | None
    #: Threads that race to pack the matrix all take the first result. A lock could outlive a fork.
    _first: dict[str, _core.Panels]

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
        offsets: ArrayLike | None = None,
        activations: _narrow.Activations | None = None,
    ) -> None:
        matrix = np.asarray(b) if isinstance(b, Prepacked) else as_weights(b)
        if matrix.ndim != 2:
            raise ValueError(f"pack takes a matrix, not an array of shape {matrix.shape}")
        options = _narrow.Options(group_size, scales, zero_points, offsets, activations)
        if storage is not None:
            made = _narrow.narrow(matrix, dtype, storage, options)
            # Narrow weights never sum in float16, which is only ever a permission.
            _loops.allows_f16_sums(accumulate, made.dtype, made.dtype)
            self._hold(matrix.shape, **made._asdict())
        elif options.given():
            raise ValueError(f"the options {options.given()} need storage='int8' or 'int4'")
        else:
            matrix = _plain(b, matrix, dtype)
            f16_sums = _loops.allows_f16_sums(accumulate, matrix.dtype, matrix.dtype)
            panels = _core.Panels(matrix, f16_sums)
            self._hold(matrix.shape, matrix.dtype, panels=panels, allows_f16_sums=f16_sums)

    def _hold(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], **given: object
    ) -> "PackedMatrix":
        usual = dict.fromkeys(("storage", "group_size", "activations", "unpacked"))
        stand_in = np.broadcast_to(np.zeros((), dtype), shape)
        for name, value in {
            **usual,
            "allows_f16_sums": False,
            "stand_in": stand_in,
            **given,
        }.items():
            object.__setattr__(self, f"_{name}", value)
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> _core.Panels:
            """Only a slot that is still empty comes here."""
            if name != "_panels" or self._unpacked is None:
                raise AttributeError(f"'PackedMatrix' object has no attribute {name!r}")
            made = _core.Panels(self._unpacked, self._allows_f16_sums)
            object.__setattr__(self, name, self._first.setdefault(name, made))
            return self._first[name]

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
    def activations(self) -> str | None:
        """What a product rounds its left operand to, if anything."""
        return self._activations

    @property
    def nbytes(self) -> int:
        """The memory that the packed form takes, padding included."""
        return self._panels.bytes()

    def __getitem__(self, key: tuple[Any, Any]) -> NDArray[Any]:
        """``packed[:, columns]`` widens those columns alone, and each is contiguous."""
        is_pair = isinstance(key, tuple) and len(key) == 2
        if not (
            is_pair and (key[0] is ... or (isinstance(key[0], slice) and key[0] == slice(None)))
        ):
            raise TypeError("a PackedMatrix gives only whole columns: write packed[:, columns]")
        k, n = self.shape
        wanted = np.arange(*key[1].indices(n)) if isinstance(key[1], slice) else as_array(key[1])
        if wanted.dtype == bool and wanted.shape == (n,):
            wanted = np.flatnonzero(wanted)
        if wanted.size and not (
            wanted.dtype.kind in "iu" and -n <= wanted.min() <= wanted.max() < n
        ):
            raise IndexError(f"columns must be integers from {-n} to {n - 1}")
        columns = wanted.astype(np.int64).ravel() % max(n, 1)
        found = np.empty((len(columns), k), self.dtype)
        self._panels.unpack_columns(columns, found.T)
        return found.reshape(*wanted.shape, k).transpose(-1, *range(wanted.ndim))

    def __rmatmul__(self, a: ArrayLike) -> NDArray[Any]:
        return matmul(a, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if ufunc is not np.matmul or method != "__call__":
            return NotImplemented
        return matmul(*inputs, **keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        name = function.__name__
        if name in ("shape", "ndim", "size", "result_type"):
            return function(*(x._stand_in if x is self else x for x in arguments), **keywords)
        if function is np.dot and len(arguments) > 1 and arguments[1] is self:
            return matmul(*arguments, **keywords)
        advice = "pysme.save keeps it packed" if "save" in name else "np.asarray does that"
        raise TypeError(f"np.{name} would widen the whole of a PackedMatrix: {advice}")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a packed matrix cannot be viewed as an array without a copy")
        plain = np.empty(self.shape, self.dtype)
        if self._unpacked is None:
            self._panels.unpack(plain)
        else:
            plain[...] = self._unpacked
        return plain if dtype is None else plain.astype(dtype, copy=False)

    def __reduce__(self) -> tuple[Callable[..., "PackedMatrix"], tuple[Any, ...]]:
        # Both are stored formats, and these very calls must work in every release.
        if self._storage is None:
            accumulate = "float16" if self._allows_f16_sums else None
            return PackedMatrix, (np.asarray(self), None, accumulate)
        return _load_version_3, _stored.described(self._panels, self._group_size)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a PackedMatrix is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a PackedMatrix is immutable")

    def __repr__(self) -> str:
        storage = "" if self._storage is None else f", storage={self._storage!r}"
        rounding = "" if self._activations is None else f", activations={self._activations!r}"
        return f"PackedMatrix(shape={self.shape}, dtype={self.dtype}{storage}{rounding})"


def of_layout(layout: dict[str, Any], data: NDArray[Any], copies: bool) -> PackedMatrix:
    made = _stored.adopted(layout, data, copies)
    return object.__new__(PackedMatrix)._hold((layout["rows"], layout["columns"]), **made._asdict())


def packed_on_first_use(values: NDArray[Any], f16_sums: bool) -> PackedMatrix:
    if values.ndim != 2 or (f16_sums and values.dtype != np.float16):
        raise ValueError("this PackedMatrix is damaged: it is not the matrix that it should be")
    state = {"unpacked": _plain(values, values, None), "allows_f16_sums": f16_sums, "first": {}}
    return object.__new__(PackedMatrix)._hold(values.shape, values.dtype, **state)


def _load_version_3(layout: dict[str, Any], data: NDArray[Any]) -> PackedMatrix:
    return of_layout(layout, data, copies=True)


def _load_version_2(
    rows: int, dtype: np.dtype[Any], storage: str, parts: dict[str, Any]
) -> PackedMatrix:
    matrix, keywords = _stored.from_version_2(rows, storage, **parts)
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
    offsets: ArrayLike | None = None,
    activations: _narrow.Activations | None = None,
) -> PackedMatrix:
    """Pack the (k, n) right operand of many products once. ``dtype`` converts it first.

    ``storage`` keeps it as "float16", "bfloat16", "int8" or "int4", while ``dtype`` stays that of
    the left operand. ``group_size`` rows share a scale: 32 for int4 and all for int8, by default.
    With ``scales``, of shape (groups, n), ``b`` holds codes, and a weight is
    ``(code - zero_point) * scale`` or ``code * scale + offset``. ``np.asarray`` gives the values
    that it multiplies by. With ``activations="int8"``, a product rounds its left operand too.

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
        offsets=offsets,
        activations=activations,
    )
