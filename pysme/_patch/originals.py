"""What the doors must know of the libraries that they stand in for."""

import ctypes
import os
import sys
from types import ModuleType

import numpy as np

from pysme import _core
from pysme._machine import info

#: What NumPy's public names stand for, whatever else has replaced those.
NUMPY_CORE = np._core._multiarray_umath  # type: ignore[attr-defined]


def is_on_accelerate(module: ModuleType | None) -> bool:
    # The tests stand in for a Mac with this variable, and on a Mac for any other platform.
    if pretended := os.environ.get("_PYSME_ORIGINAL_BLAS"):
        return pretended == "accelerate"
    # A library's handle also finds what it imports, and only Apple's BLAS has this function.
    return module is not None and hasattr(ctypes.CDLL(module.__file__), "SetBLASParamErrorProc")


def survey(of_scipy: ModuleType | None = None) -> None:
    """Tells the native module. ``of_scipy`` is a module of SciPy's that has just been loaded."""
    machine = info()
    has_unit = machine["backend"] == "sme2"
    _core.set_platform(
        is_on_accelerate(NUMPY_CORE),
        is_on_accelerate(of_scipy) or is_on_accelerate(sys.modules.get("scipy.linalg._fblas")),
        has_unit,
        has_unit and "sme_f64f64" in machine["features"],
    )
    # NumPy's own functions need less stack than np.geterr, and say whether it trusts its BLAS.
    _core.set_error_reporting(
        getattr(NUMPY_CORE, "_get_extobj_dict", np.geterr),
        getattr(NUMPY_CORE, "_blas_supports_fpe", lambda _: True)(None),
    )
