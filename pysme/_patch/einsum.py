"""The door of ``einsum``: a contraction of two operands is a stack of matrix products."""

import contextlib
import functools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy._core import einsumfunc
from numpy.typing import NDArray

from pysme._loops import is_numpy_kernel_type
from pysme._machine import get_reproducible
from pysme._matmul import matmul
from pysme._patch.doors import left_alone, replacing, tallied

#: With fewer multiply-adds, NumPy is done before the operands have been arranged.
_LEAST_MACS = 2**17
#: With fewer in both operands, even counting those would be a good part of its time.
_LEAST_ELEMENTS = 2**12
#: Copying an operand to join its axes is repaid only if each of its elements is used this often.
_LEAST_USES = 8
Shape: TypeAlias = tuple[int, ...]
_TERM = r"([a-zA-Z ]*(?:\.\.\.)?[a-zA-Z ]*)"
_SUBSCRIPTS = re.compile(f"{_TERM},{_TERM}(?:->{_TERM})?")


class _Labels(NamedTuple):
    a: str
    b: str
    result: str
    #: The labels that are in all three, in a and the result, in b and the result, and in a and b.
    batch: str
    rows: str
    columns: str
    depth: str

    @property
    def terms(self) -> tuple[str, ...]:
        return self.a, self.b, self.result

    @property
    def sides(self) -> tuple[str, ...]:
        return self.rows, self.columns, self.depth


def _labels(subscripts: str, a_axes: int, b_axes: int) -> _Labels | None:
    """None for a diagonal, for a sum within one operand, and for any mistake."""
    if not (match := _SUBSCRIPTS.fullmatch(subscripts)):
        return None
    a, b, result = (x and x.replace(" ", "") for x in match.groups())
    if result is None:
        result = "..." + "".join(sorted(x for x in a + b if (a + b).count(x) == 1))
    # The axes that dots stand for get labels of their own, counted from the last.
    counts = [axes + 3 - len(x) if "." in x else 0 for x, axes in ((a, a_axes), (b, b_axes))]
    if max(counts) and "." not in result:
        return None
    a, b, result = (
        x.replace("...", "".join(chr(0x100 + i) for i in range(count, 0, -1)))
        for x, count in zip((a, b, result), (*counts, max(counts)), strict=True)
    )
    if (len(a), len(b)) != (a_axes, b_axes) or any(len(set(x)) < len(x) for x in (a, b, result)):
        return None
    if not set(a) ^ set(b) <= set(result) <= set(a + b):
        return None
    batch, rows, columns = (
        "".join(x for x in result if (x in a, x in b) == places)
        for places in ((True, True), (True, False), (False, True))
    )
    return _Labels(a, b, result, batch, rows, columns, "".join(x for x in a if x not in result))


def _empty_result(a: NDArray[Any], b: NDArray[Any], labels: _Labels) -> NDArray[Any]:
    """Laid out by the iterator that NumPy's einsum would ask."""
    order = labels.result + "".join(sorted(labels.depth))
    iterator = np.nditer(
        [a, b, None],
        ["reduce_ok"],
        [["readonly"], ["readonly"], ["readwrite", "allocate"]],
        [None, None, np.promote_types(a.dtype, b.dtype)],
        op_axes=[[own.find(x) for x in order] for own in labels.terms],
    )
    return iterator.operands[2]


def _has_batch_innermost(x: NDArray[Any], own: str, batch: str) -> bool:
    steps = (
        (abs(step), label) for step, n, label in zip(x.strides, x.shape, own, strict=True) if n > 1
    )
    return min(steps, default=(0, " "))[1] in batch


def _is_read_in_place(a: NDArray[Any], b: NDArray[Any], labels: _Labels) -> bool:
    """Whether axes can be joined without a copy, and an item's elements lie side by side."""
    if _has_batch_innermost(a, labels.a, labels.batch) or _has_batch_innermost(
        b, labels.b, labels.batch
    ):
        return False
    joined = [group for group in labels.sides if len(group) > 1]
    are_runs = all(x in own for x in joined for own in labels.terms if x[0] in own)
    return a.dtype == b.dtype and (
        not joined or (are_runs and a.flags.c_contiguous and b.flags.c_contiguous)
    )


@functools.lru_cache(maxsize=256)
def _sizes(
    subscripts: str, a: Shape, b: Shape, least_macs: int
) -> tuple[_Labels, Shape, tuple[int, int, int, int]] | None:
    """The labels, the shape of the stack, and its items, m, n and k, if they are worthwhile."""
    if not (labels := _labels(subscripts, len(a), len(b))):
        return None
    sizes = dict(zip(labels.a, a, strict=True))
    if any(sizes.setdefault(x, n) != n for x, n in zip(labels.b, b, strict=True)):
        return None
    items, m, n, k = (math.prod(sizes[x] for x in group) for group in (labels.batch, *labels.sides))
    if k <= 1 or items * m * n * k < least_macs:
        return None
    return labels, tuple(sizes[x] for x in labels.batch), (items, m, n, k)


def _contract(subscripts: str, a: NDArray[Any], b: NDArray[Any]) -> Any:
    """None if NumPy must do it, or would be as fast."""
    is_forced = get_reproducible()
    if not (found := _sizes(subscripts, a.shape, b.shape, 1 if is_forced else _LEAST_MACS)):
        return None
    labels, stack, (items, m, n, k) = found
    if not (is_forced or min(m, n) >= _LEAST_USES or _is_read_in_place(a, b, labels)):
        return None
    if (
        not is_numpy_kernel_type(a.dtype)
        or not is_numpy_kernel_type(b.dtype)
        or (a.dtype.kind == "b" and min(m, n) < _LEAST_USES)
    ):
        return None

    def arranged(x: NDArray[Any], own: str, first: str, second: str) -> NDArray[Any]:
        return x.transpose([own.index(label) for label in labels.batch + first + second])

    def work() -> Any:
        left = arranged(a, labels.a, labels.rows, labels.depth).reshape(*stack, m, k)
        right = arranged(b, labels.b, labels.depth, labels.columns).reshape(*stack, k, n)
        target = arranged(result, labels.result, labels.rows, labels.columns)
        joined = target.reshape(*stack, m, n)
        matmul(
            left.astype(result.dtype, copy=False), right.astype(result.dtype, copy=False), joined
        )
        if not np.may_share_memory(joined, target):
            target[...] = joined.reshape(target.shape)
        return result if result.ndim else result[()]

    result = _empty_result(a, b, labels)
    return tallied("einsum", result.dtype, (items, m, n, k), work)


@contextlib.contextmanager
def door() -> Iterator[None]:
    original = getattr(einsumfunc, "c_einsum", None)

    def c_einsum(*operands: Any, **keywords: Any) -> Any:
        if len(operands) == 3 and not keywords:
            subscripts, a, b = operands
            if (
                type(a) is type(b) is np.ndarray
                and (a.size + b.size >= _LEAST_ELEMENTS or get_reproducible())
                and type(subscripts) is str
                and (result := _contract(subscripts, a, b)) is not None
            ):
                return result
        return original(*operands, **keywords)  # type: ignore[misc]

    if original is None:
        left_alone["numpy.einsum"] = "it does not call the function that pysme knows"
    with replacing(einsumfunc, "c_einsum", c_einsum) if original else contextlib.nullcontext():
        yield
