"""A call of ``matmul`` or ``explain`` that the native short path does not take."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pysme import _core, _keywords, _loops
from pysme._arrays import (
    Prepacked,
    as_array,
    converted,
    from_list,
    is_ready,
    is_tensor,
    may_overlap,
    strides_of_copy,
)
from pysme._machine import as_flag, thread_ceiling

#: A stack of matrices with fewer elements than this is sooner converted whole than item by item.
_LEAST_WIDENED_ITEM = 1024


class Layer(NamedTuple):
    """As the native module takes it."""

    bias: NDArray[Any] | None
    activation: int
    residual: NDArray[Any] | None


def _left_of_packed(name: str, given: Any, dtype: _loops.DType) -> NDArray[Any]:
    a = from_list(given, as_array(given), dtype)
    if not isinstance(given, list | tuple):
        if _loops.native(a.dtype) == dtype or (_loops.is_byte(a.dtype) and _loops.is_byte(dtype)):
            return a if _loops.has_kernel(a.dtype) else converted(a, dtype)
    # A list has no dtype of its own to disagree with.
    elif np.can_cast(a.dtype, dtype, "same_kind"):
        return converted(a, dtype)
    raise TypeError(
        f"{name} is {a.dtype} but the packed matrix is {dtype}: "
        f"convert {name}, or pack with dtype={a.dtype}"
    )


def _mode(reproducible: bool, algorithm: str | None) -> int:
    if algorithm is None:
        return _core.REPRODUCIBLE_MODE if reproducible else _core.DEFAULT_MODE
    if not isinstance(algorithm, str) or algorithm.lower() != "strassen":
        raise ValueError(f"algorithm must be None or 'strassen', not {algorithm!r}")
    if reproducible:
        raise ValueError(
            "algorithm='strassen' cannot be reproducible: drop it, or pass reproducible=False"
        )
    return _core.STRASSEN_MODE


class Request:
    """Checks the arguments and chooses a loop. Nothing is converted or written until ``run``."""

    #: Set if the call goes to numpy.matmul instead.
    why_numpy: str | None = None

    def __init__(
        self,
        a: Any,
        b: Any,
        out: Any,
        dtype: DTypeLike | None,
        threads: int | None,
        accumulate: DTypeLike | None,
        reproducible: bool | None,
        keywords: Mapping[str, Any],
        algorithm: str | None = None,
        left_name: str = "a",
    ) -> None:
        self._threads = 0 if threads is None else thread_ceiling(threads)
        self.reproducible = (
            _core.get_reproducible()
            if reproducible is None
            else as_flag(reproducible, "reproducible")
        )
        self._mode = _mode(self.reproducible, algorithm)
        if isinstance(a, Prepacked):
            raise TypeError("a packed matrix can only be the right operand")
        self._packed = b if isinstance(b, Prepacked) else None
        self._given, self._dtype, self._keywords = (a, b), dtype, keywords
        self._out = _keywords.only_out(out)
        if self._is_overridden():
            self._leave_to_numpy("an operand has its own __array_ufunc__", is_exact=False)
            return

        if keywords:
            _keywords.check_names(keywords, dtype is not None)
        if self._packed is None:
            self._a, self._b = as_array(a), as_array(b)
        else:
            self._a, self._b = _left_of_packed(left_name, a, b._stand_in.dtype), b._stand_in
        self._c = self._writable_out()
        if (loop := self._choose_loop()) is None:
            dtypes = (self._a.dtype, self._b.dtype, *([] if dtype is None else [np.dtype(dtype)]))
            is_exact = all(x.kind in "biu" for x in dtypes)
            self._leave_to_numpy(f"no kernel for {self._a.dtype} @ {self._b.dtype}", is_exact)
            return
        self._loop = loop
        self._f16_sums = _loops.allows_f16_sums(
            accumulate, loop[2 if _loops.is_widened(loop) or loop[2].kind == "c" else 0], loop[2]
        )
        if (
            self._packed is not None
            and accumulate is not None
            and self._f16_sums != b._allows_f16_sums
        ):
            raise ValueError("accumulate= differs from the one that the matrix was packed with")
        self._order = _keywords.memory_order(keywords.get("order"), self._a, self._b)
        self._result_axes = self._move_axes(keywords["axes"]) if "axes" in keywords else None

    def _leave_to_numpy(self, reason: str, is_exact: bool) -> None:
        if self.reproducible and not is_exact:
            raise TypeError(
                f"this product cannot be reproducible, as NumPy would compute it: {reason}"
            )
        self.why_numpy = reason

    def _is_overridden(self) -> bool:
        a, b = self._given
        if type(a) is type(b) is np.ndarray:
            return self._out is not None and _keywords.overrides_ufuncs(self._out)
        # Beside a packed matrix, an object that is no array is simply converted to one.
        operands = (a, b) if self._packed is None else (a,) * isinstance(a, np.ndarray)
        return any(map(_keywords.overrides_ufuncs, (*operands, self._out)))

    def _writable_out(self) -> NDArray[Any] | None:
        if self._out is None or self._out is ...:
            return None
        if not isinstance(self._out, np.ndarray) and not is_tensor(self._out):
            raise TypeError(f"out must be an array, not {type(self._out).__name__}")
        out = as_array(self._out, is_written=True)
        if not out.flags.writeable:
            raise ValueError("output array is read-only")
        return out

    def _choose_loop(self) -> _loops.Loop | None:
        dtypes = self._a.dtype, self._b.dtype, None if self._c is None else self._c.dtype
        casting = self._keywords.get("casting", "same_kind")
        if "sig" in self._keywords or "signature" in self._keywords:
            signature = self._keywords.get("sig", self._keywords.get("signature"))
            loop = _loops.for_signature(*dtypes, signature, casting)
        else:
            loop = _loops.for_dtype(
                *dtypes, None if self._dtype is None else np.dtype(self._dtype), casting
            )
        if self._packed is not None:
            own = self._b.dtype
            is_own = loop is not None and loop[1] == own and not _loops.is_widened(loop)
            if loop is None or not is_own or (self._packed._allows_f16_sums and loop[2] != own):
                raise TypeError(
                    f"that dtype= is not a result that this packed {own} matrix can give: "
                    "pass an out of that dtype instead"
                )
            # An equal dtype needs no conversion, and a stand-in must not get one.
            return loop[0], own, loop[2]
        if loop is not None and self._b.ndim > 2 and _loops.is_widened(loop):
            items = (math.prod(x.shape[-2:]) for x in (self._a, self._b))
            return loop if max(items) >= _LEAST_WIDENED_ITEM else (loop[2],) * 3
        return loop

    def _move_axes(self, axes: Any) -> tuple[int, ...]:
        out_ndim = None if self._c is None else self._c.ndim
        in_a, in_b, in_result = _keywords.core_axes(axes, self._a.ndim, self._b.ndim, out_ndim)
        if self._packed is not None and in_b != (0, 1):
            raise ValueError("axes= cannot transpose a packed matrix")
        self._a, self._b = _keywords.to_the_end(self._a, in_a), _keywords.to_the_end(self._b, in_b)
        if self._c is not None:
            self._c = _keywords.to_the_end(self._c, in_result)
        return in_result

    def _settings(self) -> tuple[_loops.DType, int, int, bool, int, _core.Panels | None]:
        panels = None if self._packed is None else self._packed._panels
        return (
            self._loop[2],
            ord(self._order),
            self._threads,
            self._f16_sums,
            self._mode,
            panels,
        )

    def _can_write_to(self, c: NDArray[Any]) -> bool:
        # An operand that is converted is read from its copy.
        read = (
            x
            for x, dtype in zip((self._a, self._b), self._loop, strict=False)
            if is_ready(x, dtype)
        )
        return is_ready(c, self._loop[2]) and not any(may_overlap(c, x) for x in read)

    @property
    def result_dtype(self) -> _loops.DType:
        return self._loop[2]

    @property
    def layer_shape(self) -> tuple[int, ...]:
        """That of the result, where b is a matrix."""
        return (*self._a.shape[:-1], self._b.shape[-1]) if self._c is None else self._c.shape

    def copies(self) -> tuple[str, ...]:
        """The arguments that are converted, or computed on the side, as a whole."""
        are_ready = (
            is_ready(self._a, self._loop[0]),
            is_ready(self._b, self._loop[1]),
            self._c is None or self._can_write_to(self._c),
        )
        return tuple(x for x, ready in zip(("a", "b", "out"), are_ready, strict=True) if not ready)

    def plan(self) -> tuple[Any, ...] | None:
        """What ``run`` would do, found without memory for any copy or for the result."""
        arrays: list[NDArray[Any] | None] = [self._a, self._b, self._c]
        strides: list[Any] = [None] * 3
        for i, (x, dtype) in enumerate(zip(arrays, self._loop, strict=True)):
            if x is None:
                continue
            strides[i] = x.strides
            if not (self._can_write_to(x) if i == 2 else is_ready(x, dtype)):
                arrays[i] = np.broadcast_to(np.empty((), dtype), x.shape)
                strides[i] = strides_of_copy(x, dtype)
        return _core.plan(*arrays, *self._settings(), strides)

    def run(self, layer: Layer | None = None) -> Any:
        if self.why_numpy:
            return self._run_by_numpy()
        a, b, c = converted(self._a, self._loop[0]), converted(self._b, self._loop[1]), self._c

        def multiply(to: NDArray[Any] | None, layer: Layer | None) -> Any:
            if layer is None:
                return _core.multiply(a, b, to, *self._settings())
            return _core.multiply_layer(a, b, to, *self._settings(), *layer)

        result: Any = multiply(c, layer) if c is None or self._can_write_to(c) else None
        if c is not None and result is None:
            result = np.empty_like(c, self._loop[2])
            if layer is not None and layer.residual is not None:
                result[...] = layer.residual
                layer = layer._replace(residual=result)
            np.copyto(c, multiply(result, layer), "unsafe")
        return self._wrapped(result)

    def _run_by_numpy(self) -> Any:
        def plain(x: Any) -> Any:
            if isinstance(x, Prepacked):
                return np.asarray(x)
            is_ours = is_tensor(x) and not _keywords.overrides_ufuncs(x)
            return as_array(x, is_written=x is self._out) if is_ours else x

        more = {"out": plain(self._out), "dtype": self._dtype}
        named = {name: value for name, value in more.items() if value is not None}
        a, b = map(plain, self._given)
        result = np.matmul(a, b, **named, **self._keywords)
        return result if more["out"] is self._out else self._out

    def _wrapped(self, result: NDArray[Any]) -> Any:
        if self._c is not None:
            if type(self._out) is np.ndarray or is_tensor(self._out):
                return self._out
            return _keywords.wrap(self._out, self._out, (*self._given, self._out), False)
        if self._result_axes is not None:
            result = _keywords.from_the_end(result, self._result_axes)
        as_scalar = result.ndim == 0 and self._out is None
        wrapper = (
            _keywords.wrapper_among(self._given) if self._keywords.get("subok", True) else None
        )
        if wrapper is not None:
            return _keywords.wrap(wrapper, result, self._given, as_scalar)
        return result[()] if as_scalar else result
