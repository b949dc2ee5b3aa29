"""What the doors must know of the libraries that they stand in for."""

import functools
import os
import sys
from pathlib import Path

import numpy as np

from pysme import _core
from pysme._machine import info

#: What NumPy's public names stand for, whatever else has replaced those.
NUMPY_CORE = np._core._multiarray_umath  # type: ignore[attr-defined]


NUMPY_FOLDER = os.path.join(np.__path__[0], "")
#: at::get_num_threads, which follows torch.set_num_threads on every thread.
TORCH_THREADS = "_ZN2at15get_num_threadsEv"


def find(path: bytes, name: str) -> int:
    """The address to which a library's use of a name would lead if it were loaded now, or 0."""
    # On macOS each use names its library. Elsewhere the loader prefers what the process offers.
    paths = (path, b"") if sys.platform == "darwin" else (b"", path)
    return _core.find_symbol(paths[0], name) or _core.find_symbol(paths[1], name)


def find_import(start: int, path: bytes, name: str) -> int:
    """The address to which a loaded library's use of a name leads, or 0.

    On its first call MKL offers its names, and those of its OpenMP, to the whole process. A library
    that was loaded before that goes on using what it found among its own dependencies.
    """
    offered, own = find(path, name), _core.find_symbol(path, name)
    # Swapping a pointer for itself tells whether the library holds it.
    return (
        own if own not in (0, offered) and _core.swap_pointers(start, {own: own}, []) else offered
    )


def pretended_blas() -> str | None:
    """The tests stand in for a Mac with this, and on a Mac for any other platform."""
    return os.environ.get("_PYSME_ORIGINAL_BLAS")


def is_accelerate(path: bytes) -> bool:
    """Whether a library is that, or uses it."""
    if pretended := pretended_blas():
        return pretended == "accelerate"
    # Only Apple's BLAS has this function.
    return bool(_core.find_symbol(path, "SetBLASParamErrorProc"))


def numpy_is_on_accelerate() -> bool:
    return is_accelerate(os.fsencode(NUMPY_CORE.__file__))


def survey() -> None:
    """Tells the native module."""
    machine = info()
    has_unit = machine["backend"] == "sme2"
    _core.set_platform(
        numpy_is_on_accelerate(),
        has_unit,
        has_unit and "sme_f64f64" in machine["features"],
    )
    # NumPy's own functions need less stack than np.geterr, and say whether it trusts its BLAS.
    _core.set_error_reporting(
        getattr(NUMPY_CORE, "_get_extobj_dict", np.geterr),
        getattr(NUMPY_CORE, "_blas_supports_fpe", lambda _: True)(None),
    )


@functools.cache
def torch_rivals() -> tuple[bool, bool]:
    """Whether PyTorch has matrix instructions for bfloat16 here, and MKL on Intel's cores."""
    words = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []
    return "amx_bf16" in words or "bf16" in words, "GenuineIntel" in words
