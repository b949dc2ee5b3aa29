"""The dtypes that have kernels, and the choice of one for a call."""

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from pysme._core import TYPE_NAMES

DType: TypeAlias = np.dtype[Any]
#: The dtypes in which a kernel takes a and b, and gives the result.
Loop: TypeAlias = tuple[DType, DType, DType]

_NUMBERS_WITH_KERNELS = frozenset(np.dtype(char).num for char in "?efdFDbBhHiIlLqQ")


def type_code(dtype: DType) -> int:
    """Wider unsigned integers share the code of the signed ones."""
    return TYPE_NAMES.index(dtype.name if dtype.name in TYPE_NAMES else dtype.name[1:])


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        # Importing it teaches NumPy the name.
        import ml_dtypes  # noqa: F401
    return np.dtype(name)


def _is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16" and dtype.itemsize == 2


def _is_half(dtype: DType) -> bool:
    return dtype.type is np.float16 or _is_bfloat16(dtype)


def is_numpy_kernel_type(dtype: DType) -> bool:
    return dtype.num in _NUMBERS_WITH_KERNELS


def has_kernel(dtype: DType) -> bool:
    return is_numpy_kernel_type(dtype) or _is_bfloat16(dtype)


def is_real_float(dtype: DType) -> bool:
    return dtype.type in (np.float32, np.float64) or _is_half(dtype)


def is_byte(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def check_cast(name: str, source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"Cannot cast {name} from {source} to {target} under the rule {casting!r}")


def _takes_unconverted(a: DType, b: DType, result: DType) -> bool:
    if is_byte(a) and is_byte(b):
        return result.kind in "iu" and result.itemsize <= 4
    return a.type is b.type and _is_half(a) and result.type is np.float32


def for_signature(
    a: DType, b: DType, out: DType | None, signature: Any, casting: Any
) -> Loop | None:
    """The loop for these dtypes, or None to leave the call to NumPy.

    NumPy decides the result's dtype, and raises its own errors. Where a kernel gives that result
    from the operands as they are, they are not converted first.
    """
    *_, result = np.matmul.resolve_dtypes((a, b, out), signature=signature, casting=casting)
    if not has_kernel(result):
        return None
    if _takes_unconverted(a, b, result):
        return native(a), native(b), result
    if result.kind == "c" and "c" in (a.kind, b.kind):
        return keeping_real(a, b, result)
    widens = result.type in (np.float32, np.float64)
    a, b = (native(x) if widens and (_is_half(x) or is_byte(x)) else result for x in (a, b))
    return a, b, result


def keeping_real(a: DType, b: DType, result: DType) -> Loop:
    """A real operand stays real beside a complex one. The library decides how they meet."""
    real = np.dtype(result.char.lower())
    return result if a.kind == "c" else real, result if b.kind == "c" else real, result


def is_widened(loop: Loop) -> bool:
    """Whether the library widens an operand, a block at a time, for the result's own kernel."""
    is_mixed = loop[2].kind != "c" and any(x.num != loop[2].num for x in loop)
    return is_mixed and not _takes_unconverted(*loop)


# Typed, because dtypes that are equal may still differ: long and long long, and on a Mac, float64
# and long double.
@functools.lru_cache(maxsize=1024, typed=True)
def for_dtype(
    a: DType, b: DType, out: DType | None, wanted: DType | None, casting: Any
) -> Loop | None:
    if wanted is None or not _is_bfloat16(wanted):
        return for_signature(a, b, out, (None, None, wanted), casting)
    # NumPy has no such loop of its own.
    check_cast("a", a, wanted, casting)
    check_cast("b", b, wanted, casting)
    check_cast("the result", wanted, wanted if out is None else out, casting)
    return wanted, wanted, wanted


def allows_f16_sums(accumulate: DTypeLike | None, operand: DType, result: DType) -> bool:
    """Only a float16 product has a choice. Any other may name what it sums in anyway."""
    if accumulate is None:
        return False
    wanted = native(np.dtype(accumulate))
    if wanted == result == np.float16:
        return True
    usual = np.dtype(np.float32 if _is_half(operand) else np.int32 if is_byte(operand) else operand)
    # Integers wrap alike in a sum of either sign, and in one only as wide as the result.
    are_integers = wanted.kind in "iu" and result.kind in "iu"
    wraps_alike = are_integers and wanted.itemsize in (usual.itemsize, result.itemsize)
    if wanted != usual and not wraps_alike:
        raise ValueError(
            f"accumulate={wanted} is not possible for a {result} result, which sums in {usual}: "
            "only a float16 product has a choice, between float32 and float16"
        )
    return False
