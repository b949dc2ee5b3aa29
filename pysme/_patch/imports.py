"""Doors into Python modules, which open if and when the program imports those."""

import contextlib
import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias

Door: TypeAlias = Callable[[ModuleType], contextlib.AbstractContextManager[None]]


class _Finder:
    """Finds nothing itself, but hears when one of some modules has been run."""

    def __init__(self, doors: Mapping[str, Door], undo: contextlib.ExitStack) -> None:
        self._doors, self._undo = doors, undo

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name not in self._doors:
            return None
        others = (x for x in sys.meta_path if x is not self and hasattr(x, "find_spec"))
        spec = next(filter(None, (x.find_spec(name, *where) for x in others)), None)
        if spec is None or spec.loader is None:
            return spec
        own = spec.loader

        def run_and_open(module: ModuleType) -> None:
            spec.loader = module.__loader__ = own
            own.exec_module(module)
            if self in sys.meta_path:
                self._undo.enter_context(self._doors[name](module))

        spec.loader = copy.copy(own)
        vars(spec.loader)["exec_module"] = run_and_open
        return spec


@contextlib.contextmanager
def when_imported(doors: Mapping[str, Door]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for name in doors.keys() & sys.modules.keys():
            undo.enter_context(doors[name](sys.modules[name]))
        finder = _Finder(doors, undo)
        sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):
                sys.meta_path.remove(finder)
