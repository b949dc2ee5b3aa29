"""The door of ``einsum``: a contraction of two operands is a stack of matrix products."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy._core import einsumfunc
from numpy.typing import NDArray

from pysme import _core
from pysme._arrays import is_ready
from pysme._loops import is_numpy_kernel_type
from pysme._machine import get_reproducible
from pysme._matmul import matmul
from pysme._patch import pairwise
from pysme._patch.doors import Attempt, left_alone, replacing, tallied

#: With fewer multiply-adds, NumPy is done before the operands have been arranged.
_LEAST_MACS = 2**17
#: With fewer in both operands, even counting those would be a good part of its time.
_LEAST_ELEMENTS = 2**12
#: Copying an operand to join its axes is repaid only if each of its elements is used this often.
_LEAST_USES = 8
#: Copies are made for a part of the result at a time, and take no more than this together.
_MOST_COPIED_BYTES = 2**24
Shape: TypeAlias = tuple[int, ...]
_TERM = r"[a-zA-Z ]*(?:\.\.\.)?[a-zA-Z ]*"
_SUBSCRIPTS = re.compile(f"({_TERM}(?:,{_TERM})+)(?:->({_TERM}))?")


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

    @property
    def matrices(self) -> tuple[tuple[str, str], ...]:
        """Of each term, the labels that are joined into its rows, and into its columns."""
        return (self.rows, self.depth), (self.depth, self.columns), (self.rows, self.columns)


@functools.lru_cache(maxsize=256)
def _terms(subscripts: str, axes: tuple[int, ...]) -> tuple[str, ...] | None:
    """A label for each axis of each operand, and last of the result. None for a mistake."""
    if not (match := _SUBSCRIPTS.fullmatch(subscripts)):
        return None
    given, result = (x and x.replace(" ", "") for x in match.groups())
    if len(operands := given.split(",")) != len(axes):
        return None
    if result is None:
        result = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    # The axes that dots stand for get labels of their own, counted from the last.
    counts = [n + 3 - len(x) if "." in x else 0 for x, n in zip(operands, axes, strict=True)]
    if max(counts) and "." not in result:
        return None
    terms = tuple(
        x.replace("...", "".join(chr(0x100 + i) for i in range(count, 0, -1)))
        for x, count in zip((*operands, result), (*counts, max(counts)), strict=True)
    )
    return terms if tuple(map(len, terms[:-1])) == axes else None


def _labels(subscripts: str, a_axes: int, b_axes: int) -> _Labels | None:
    """None for a diagonal, for a sum within one operand, and for any mistake."""
    terms = _terms(subscripts, (a_axes, b_axes))
    if not terms or any(len(set(x)) < len(x) for x in terms):
        return None
    a, b, result = terms
    if not set(a) ^ set(b) <= set(result) <= set(a + b):
        return None
    batch, rows, columns = (
        "".join(x for x in result if (x in a, x in b) == places)
        for places in ((True, True), (True, False), (False, True))
    )
    return _Labels(a, b, result, batch, rows, columns, "".join(x for x in a if x not in result))


def _empty_result(arrays: Sequence[NDArray[Any]], terms: Sequence[str]) -> NDArray[Any]:
    """Laid out by the iterator that NumPy's einsum would ask."""
    order = terms[-1] + "".join(sorted(set("".join(terms)) - set(terms[-1])))
    flags: list[Any] = [["readonly"]] * len(arrays)
    iterator = np.nditer(
        [*arrays, None],
        ["reduce_ok"],
        [*flags, ["readwrite", "allocate"]],
        [*(x.dtype for x in arrays), np.result_type(*arrays)],
        op_axes=[[own.find(x) for x in order] for own in terms],
    )
    return iterator.operands[-1]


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
) -> tuple[_Labels, tuple[int, int, int, int]] | None:
    """The labels, and the stack's items, m, n and k, if they are worthwhile."""
    if not (labels := _labels(subscripts, len(a), len(b))):
        return None
    sizes = dict(zip(labels.a, a, strict=True))
    if any(sizes.setdefault(x, n) != n for x, n in zip(labels.b, b, strict=True)):
        return None
    items, m, n, k = (math.prod(sizes[x] for x in group) for group in (labels.batch, *labels.sides))
    if k <= 1 or items * m * n * k < least_macs:
        return None
    return labels, (items, m, n, k)


def _joins_in_place(x: NDArray[Any], own: str, group: str) -> bool:
    axes = [own.index(label) for label in group if x.shape[own.index(label)] > 1]
    return all(x.strides[i] == x.strides[j] * x.shape[j] for i, j in itertools.pairwise(axes))


def _copied_bytes(terms: Sequence[NDArray[Any]], labels: _Labels) -> list[int]:
    dtype = terms[2].dtype
    return [
        0
        if is_ready(x, dtype) and all(_joins_in_place(x, own, group) for group in groups)
        else x.size * dtype.itemsize
        for x, own, groups in zip(terms, labels.terms, labels.matrices, strict=True)
    ]


def _multiply(terms: Sequence[NDArray[Any]], labels: _Labels) -> None:
    """The terms are a, b and the result, which is halved until the copies are small enough."""
    result, copied = terms[2], _copied_bytes(terms, labels)
    sizes = dict(zip(labels.a + labels.b, terms[0].shape + terms[1].shape, strict=True))
    largest = labels.terms[copied.index(max(copied))]
    cuttable = [label for label in labels.result if label in largest and sizes[label] > 1]
    if sum(copied) > _MOST_COPIED_BYTES and cuttable:
        cut = cuttable[0]
        for half in (slice(sizes[cut] // 2), slice(sizes[cut] // 2, None)):
            places = ([half if x == cut else slice(None) for x in own] for own in labels.terms)
            _multiply(
                [x[tuple(place)] if place else x for x, place in zip(terms, places, strict=True)],
                labels,
            )
        return

    arranged, joined = [], []
    for x, own, groups, size in zip(terms, labels.terms, labels.matrices, copied, strict=True):
        arranged.append(x.transpose([own.index(label) for label in labels.batch + "".join(groups)]))
        shape = [math.prod(sizes[label] for label in group) for group in (*labels.batch, *groups)]
        joined.append(
            (arranged[-1].astype(result.dtype, "C") if size else arranged[-1]).reshape(shape)
        )
    matmul(*joined)
    if copied[2]:
        arranged[2][...] = joined[2].reshape(arranged[2].shape)


def _contract(subscripts: str, a: NDArray[Any], b: NDArray[Any]) -> Any:
    """None if NumPy must do it, or would be as fast."""
    is_forced = get_reproducible()
    if not (found := _sizes(subscripts, a.shape, b.shape, 1 if is_forced else _LEAST_MACS)):
        return None
    labels, (items, m, n, k) = found
    if not is_numpy_kernel_type(a.dtype) or not is_numpy_kernel_type(b.dtype):
        return None
    dtype, is_thin = np.promote_types(a.dtype, b.dtype), min(m, n) < _LEAST_USES
    if dtype.kind == "b" and is_thin:
        return None
    # A sum cannot be cut, so copies of a long one would be large.
    suits_copying = not is_thin and _LEAST_USES * k * dtype.itemsize <= _MOST_COPIED_BYTES
    if not (is_forced or suits_copying or _is_read_in_place(a, b, labels)):
        return None
    result = _empty_result((a, b), labels.terms)
    with np.errstate(all="ignore"):
        tallied("einsum", dtype, (items, m, n, k), lambda: _multiply((a, b, result), labels))
    return result


def _in_pairs(subscripts: str, *arrays: Any) -> Attempt:
    if not all(type(x) is np.ndarray and x.size and is_numpy_kernel_type(x.dtype) for x in arrays):
        return None
    terms, dtype = _terms(subscripts, tuple(x.ndim for x in arrays)), np.result_type(*arrays)
    # float16 would be rounded between the pairs.
    if not terms or dtype.char in "e?" or any(len(set(x)) < len(x) for x in terms):
        return None
    plan = pairwise.steps(terms[:-1], terms[-1], tuple(x.shape for x in arrays))
    if not (plan and pairwise.stay_in_range(arrays, dtype)):
        return None
    result = _empty_result(arrays, terms)
    result[...] = pairwise.contract(arrays, dtype, plan)
    return result if result.ndim else result[()], dtype.kind not in "fc" or _core.is_finite(result)


def _einsum(*operands: Any, **keywords: Any) -> Attempt:
    if len(operands) < 3 or type(operands[0]) is not str:
        return None
    if len(operands) > 3:
        return None if keywords else _in_pairs(*operands)
    subscripts, a, b = operands
    is_usual = type(a) is type(b) is np.ndarray and not keywords
    if not is_usual:
        if not get_reproducible():
            return None
        # NumPy computes in the dtype that is asked for, or else in one that also holds `out`.
        arrays = [np.asarray(x) for x in (a, b, keywords.get("out")) if x is not None]
        if not all(is_numpy_kernel_type(x.dtype) for x in arrays):
            return None
        dtype = np.dtype(keywords.get("dtype") or np.result_type(*arrays))
        if not all(np.can_cast(x.dtype, dtype, "same_kind") for x in arrays[:2]):
            return None
        with np.errstate(all="ignore"):
            a, b = (x.astype(dtype, copy=False) for x in arrays[:2])
    if (result := _contract(subscripts, a, b)) is None:
        return None
    # NumPy's einsum reports no floating-point errors, but overflows in places of its own.
    is_sure = is_usual and (result.dtype.kind not in "fc" or _core.is_finite(result))
    return result if result.ndim else result[()], is_sure


@contextlib.contextmanager
def door() -> Iterator[None]:
    if original := getattr(einsumfunc, "c_einsum", None):
        with replacing(einsumfunc, "c_einsum", _core.stand_in(original, _einsum, _LEAST_ELEMENTS)):
            yield
    else:
        left_alone["numpy.einsum"] = "it does not call the function that pysme knows"
        yield
