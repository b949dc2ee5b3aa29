"""The door of SciPy: the pointers through which its modules call BLAS and LAPACK.

scikit-learn and Numba come through ``cython_blas`` and ``cython_lapack``. SciPy is slow to import,
so the patch waits until the program does that.
"""

import contextlib
import ctypes
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType

from pysme import _core
from pysme._patch.doors import redirecting

_MODULES = [
    f"scipy.linalg.{name}"
    for name in (
        *("_fblas", "_flapack", "cython_blas", "cython_lapack"),
        *("_batched_linalg", "_matfuncs_expm"),
    )
]
#: The names of a routine with 32-bit sizes: in SciPy's own OpenBLAS, in Accelerate, and elsewhere.
_SPELLINGS = ("scipy_{}_", "{}$NEWLAPACK", "{}_")


def _redirecting(module: ModuleType) -> contextlib.AbstractContextManager[None]:
    # A library's handle also finds what it has imported.
    library = ctypes.CDLL(module.__file__)

    def address(*symbols: str) -> int:
        found = (getattr(library, symbol, None) for symbol in symbols)
        return ctypes.cast(next(filter(None, found), 0), ctypes.c_void_p).value or 0

    swaps = _core.fortran_stand_ins(lambda name: address(*(x.format(name) for x in _SPELLINGS)))
    name = module.__name__
    return redirecting(name, address(f"PyInit_{name.rpartition('.')[2]}"), swaps)


@contextlib.contextmanager
def door() -> Iterator[None]:
    class Loader(ExtensionFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            if Finder in sys.meta_path:
                undo.enter_context(_redirecting(module))

    class Finder:
        @staticmethod
        def find_spec(
            name: str, path: Sequence[str] | None, target: ModuleType | None = None
        ) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path) if name in _MODULES else None
            if spec is None or not isinstance(spec.loader, ExtensionFileLoader):
                return None
            spec.loader = Loader(name, spec.loader.path)
            return spec

    with contextlib.ExitStack() as undo:
        for module in filter(None, map(sys.modules.get, _MODULES)):
            undo.enter_context(_redirecting(module))
        sys.meta_path.insert(0, Finder)
        try:
            yield
        finally:
            sys.meta_path[:] = [x for x in sys.meta_path if x is not Finder]
