"""Dense linear algebra for NumPy, on SME2, NEON, AVX-512 and AVX2.

>>> import numpy as np, pysme
>>> pysme.matmul(np.ones((2, 3)), np.ones((3, 2)), threads=10)
array([[3., 3.],
       [3., 3.]])
"""

import importlib as _importlib
import pkgutil as _pkgutil
import types as _types

# Inside a checkout, this folder hides the installed one, which is where the native module is.
__path__ = _pkgutil.extend_path(__path__, __name__)

from pysme import _startup  # noqa: F401

# isort: split
from pysme import blas, energy, linalg
from pysme._core import version as _version
from pysme._explain import Explanation, explain
from pysme._files import load, save
from pysme._gguf import load_gguf
from pysme._linear import linear
from pysme._machine import (
    get_num_threads,
    get_reproducible,
    info,
    set_num_threads,
    set_reproducible,
)
from pysme._matmul import matmul
from pysme._packed import PackedMatrix, pack
from pysme._patch import patch_numpy, unpatch_numpy
from pysme._patch.libraries import ReproducibilityWarning
from pysme._report import Report, report
from pysme._search import cdist, nearest


def __getattr__(name: str) -> _types.ModuleType:
    """``pysme.torch`` imports PyTorch, and so waits until it is asked for."""
    if name != "torch":
        raise AttributeError(f"module 'pysme' has no attribute {name!r}")
    return _importlib.import_module("pysme.torch")


def load_ipython_extension(shell: object) -> None:
    """``%load_ext pysme`` patches NumPy and SciPy, until ``%unload_ext pysme``."""
    patch_numpy()


def unload_ipython_extension(shell: object) -> None:
    unpatch_numpy()


__version__ = _version()
__all__ = [
    "Explanation",
    "PackedMatrix",
    "Report",
    "ReproducibilityWarning",
    "blas",
    "cdist",
    "energy",
    "explain",
    "get_num_threads",
    "get_reproducible",
    "info",
    "linalg",
    "linear",
    "load",
    "load_gguf",
    "matmul",
    "nearest",
    "pack",
    "patch_numpy",
    "report",
    "save",
    "set_num_threads",
    "set_reproducible",
    "unpatch_numpy",
]
