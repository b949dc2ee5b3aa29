"""Finds the calls of BLAS and LAPACK in a library, and a stand-in for each."""

import functools
import os
import re
from typing import NamedTuple, TypeAlias

from pysme import _core
from pysme._patch import originals

#: The addresses of omp_in_parallel, of what gives the most threads, and of GOMP_parallel.
Host: TypeAlias = tuple[int, int, int]

#: Wheels put their own prefix first, and a suffix may say that sizes have 64 bits. Accelerate has
#: one for its newer interface.
_SPELLING = re.compile(
    r"(?P<prefix>(?:scipy_)?(?P<cblas>cblas_)?)"
    r"(?P<routine>[sdcz][a-z0-9]{2,7}?)(?:_sub|(?P<variant>_batch|_2stage))?"
    r"(?P<suffix>_|_?64_?|\$NEWLAPACK(?:\$ILP64)?|(?(cblas)|(?!)))"
)
#: The routines that round more than once, which LAPACK names by their kind of matrix.
_DENSE = re.compile(
    r"[sdcz](?:bb|bd|g[begst]|h[begfps]|op[gm]|or[bcghm]|p[bfopst]|s[bfpty]|t[bfgprz]|un)[a-z0-9]{1,4}"
    r"|[sdcz](?:dot[cu]?|axpb?y|rotm?)|(?:s|d|sc|dz)(?:nrm2|asum)|s?dsdot|[cz]scal|(?:cs|zd)rot"
)
#: A BLAS keeps its own calls. So does whatever belongs to macOS, where Accelerate has many parts.
_PROVIDER = re.compile(rb"/lib[^/]*(?:blas|lapack|mkl|blis|armpl|pysme)[^/]*$|^/System/")
_OURS = {name: (place, gains) for place, (name, gains) in enumerate(_core.routine_names())}
_TYPES = {"s": 0, "d": 1, "c": 2, "z": 3}


class Found(NamedTuple):
    original: int
    #: Makes the address of its stand-in, which is 0 if there is no room for more.
    stand_in: functools.partial[int]
    #: Whether the default mode can take it.
    gains: bool


def parse(symbol: str) -> re.Match[str] | None:
    found = _SPELLING.fullmatch(symbol)
    return found if found and _DENSE.fullmatch(found["routine"]) else None


@functools.cache
def host_of(start: int, path: bytes) -> Host:
    forks = [x for x in _core.imports(start) if x.startswith(("GOMP_", "__kmpc_"))]
    if not forks:
        return 0, 0, 0
    # A process may hold several OpenMPs.
    runtime = _core.library_around(originals.find_import(start, path, forks[0]))
    is_inside, limit, fork = (
        _core.find_symbol(runtime, x)
        for x in ("omp_in_parallel", "omp_get_max_threads", "GOMP_parallel")
    )
    if b"libtorch_cpu" in path:
        limit = originals.find(path, originals.TORCH_THREADS)
    return is_inside, limit, fork


_stand_in = functools.cache(_core.routine_stand_in)


def _find(
    start: int, path: bytes, spelling: re.Match[str], host: Host, is_numpys: bool
) -> Found | None:
    if not (original := originals.find_import(start, path, spelling[0])):
        return None
    # Another library's function could have such a name by chance, but would have no ddot beside it.
    provider = _core.library_around(original)
    ddot = _core.find_symbol(provider, f"{spelling['prefix']}ddot{spelling['suffix']}")
    name = spelling["routine"] + (spelling["variant"] or "")
    place, gains = _OURS.get(name, (-1, False))
    if b"libpysme" in provider or not (ddot or gains):
        return None
    is_torchs = name in ("sgemm", "dgemm") and b"libtorch_cpu" in path
    has_outer_door = is_numpys or (is_torchs and originals.torch_rivals()[1])
    facts = (bool(spelling["cblas"]), originals.is_accelerate(provider), has_outer_door)
    make = functools.partial(_stand_in, name, _TYPES[name[0]], original, ddot, place, host, *facts)
    return Found(original, make, gains and not has_outer_door)


@functools.cache
def in_library(start: int, path: bytes, is_watching: bool, _blas: str | None) -> dict[int, int]:
    """Each original's stand-in, or 0 if there is no room. Unless every routine is being watched,
    only those that the default mode can take have one. The last argument only keys the cache.
    """
    is_numpys = os.fsdecode(path).startswith(originals.NUMPY_FOLDER)
    if _PROVIDER.search(path) or (is_numpys and not is_watching):
        return {}
    spellings = [
        x for x in map(parse, _core.imports(start)) if x and (is_watching or x["routine"] in _OURS)
    ]
    host = host_of(start, path) if spellings else (0, 0, 0)
    found = (_find(start, path, x, host, is_numpys) for x in spellings)
    return {x.original: x.stand_in() for x in found if x and (is_watching or x.gains)}
