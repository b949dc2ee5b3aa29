"""The door of SciPy: the pointers through which its modules call BLAS and LAPACK.

scikit-learn and Numba come through ``cython_blas`` and ``cython_lapack``. SciPy is slow to import,
so the patch waits until the program does that.
"""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType

from pysme import _core
from pysme._patch import originals
from pysme._patch.doors import redirecting

_PACKAGE = "scipy.linalg."
#: Every release has these. Which other extensions call BLAS changes from one to the next.
_EXPECTED = [_PACKAGE + name for name in ("_fblas", "_flapack", "cython_blas", "cython_lapack")]
#: The names of a routine with 32-bit sizes: in SciPy's own OpenBLAS, in Accelerate, and elsewhere.
SPELLINGS = ("scipy_{}_", "{}$NEWLAPACK", "{}_")


def _addresses(libraries: Sequence[ctypes.CDLL], symbols: Sequence[str]) -> list[int]:
    found = (getattr(library, symbol, None) for library in libraries for symbol in symbols)
    return [ctypes.cast(x, ctypes.c_void_p).value or 0 for x in found if x]


@functools.cache
def _swaps(module: ModuleType) -> tuple[int, dict[int, int]]:
    """An address inside the module, and a stand-in for each routine that it may have bound."""
    # A library's handle finds what it imports, but the loader prefers what the process offers.
    libraries = [ctypes.CDLL(module.__file__), ctypes.CDLL(None)]
    inside = _addresses(libraries, [f"PyInit_{module.__name__.rpartition('.')[2]}"])
    return next(iter(inside), 0), _core.fortran_stand_ins(
        lambda routine: _addresses(libraries, [x.format(routine) for x in SPELLINGS])
    )


def _redirecting(module: ModuleType) -> contextlib.AbstractContextManager[None]:
    return redirecting(module.__name__ if module.__name__ in _EXPECTED else None, *_swaps(module))


def _loaded() -> list[ModuleType]:
    return [
        module
        for name, module in list(sys.modules.items())
        if name.startswith(_PACKAGE)
        and isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)
    ]


@contextlib.contextmanager
def door() -> Iterator[None]:
    class Loader(ExtensionFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            if Finder in sys.meta_path:
                originals.survey(module)
                undo.enter_context(_redirecting(module))

    class Finder:
        @staticmethod
        def find_spec(
            name: str, path: Sequence[str] | None, target: ModuleType | None = None
        ) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path) if name.startswith(_PACKAGE) else None
            if spec is None or not isinstance(spec.loader, ExtensionFileLoader):
                return None
            spec.loader = Loader(name, spec.loader.path)
            return spec

    with contextlib.ExitStack() as undo:
        for module in _loaded():
            undo.enter_context(_redirecting(module))
        sys.meta_path.insert(0, Finder)
        try:
            yield
        finally:
            sys.meta_path[:] = [x for x in sys.meta_path if x is not Finder]
