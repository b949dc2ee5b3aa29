"""Packed matrices and arrays in one safetensors file, which is mapped when it is loaded.

The metadata "pysme" is JSON with a version, and with an entry for each name in order. Narrow
weights are their own bytes, and a plain packed matrix is its values.
"""

import json
import mmap
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from pysme import _loops, _stored
from pysme._arrays import as_weights
from pysme._packed import PackedMatrix, of_layout, packed_on_first_use

Place: TypeAlias = str | os.PathLike[str]
_VERSION = 1
#: In the order in which safetensors lays tensors out. Within each dtype it goes by name.
_DTYPES = {
    **{"U64": "uint64", "I64": "int64", "F64": "float64", "C64": "complex64", "F32": "float32"},
    **{"U32": "uint32", "I32": "int32", "BF16": "bfloat16", "F16": "float16", "U16": "uint16"},
    **{"I16": "int16", "I8": "int8", "U8": "uint8", "BOOL": "bool"},
}
_CODES = {name: code for code, name in _DTYPES.items()}
#: Not every safetensors has complex numbers, and narrow weights must be alone in the widest dtype.
_DISGUISES = {"complex64": "float32", "complex128": "float64", "uint64": "int64"}
_CACHE_LINE = 64


def _tensor(name: str, value: ArrayLike | PackedMatrix) -> tuple[dict[str, Any], NDArray[Any]]:
    if isinstance(value, PackedMatrix) and value.storage:
        layout, data = _stored.described(value._panels, value.group_size)
        # As the widest dtype they come first, and so each begins on a cache line.
        padded = np.pad(data, (0, -len(data) % _CACHE_LINE)) if len(data) % _CACHE_LINE else data
        return {"kind": "narrow", "layout": layout, "bytes": len(data)}, padded.view(np.uint64)
    entry: dict[str, Any] = {"kind": "array"}
    if isinstance(value, PackedMatrix):
        entry, value = {"kind": "plain", "f16_sums": value._allows_f16_sums}, np.asarray(value)
    if np.ma.is_masked(value):
        raise TypeError(f"{name!r} has masked elements, and its mask cannot be saved")
    array = as_weights(value)
    array = np.asarray(array, _loops.native(array.dtype), order="C")
    if array.dtype.name in _DISGUISES:
        entry["dtype"], array = (
            array.dtype.name,
            array[..., None].view(_DISGUISES[array.dtype.name]),
        )
    if array.dtype.name not in _CODES:
        raise TypeError(
            f"{name!r} must be a PackedMatrix or an array of numbers, not {array.dtype}"
        )
    return entry, array


def _metadata(entries: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> dict[str, str]:
    """With as many spaces as make safetensors' header end on a cache line."""
    text, order = json.dumps({"version": _VERSION, "entries": entries}), list(_CODES)
    header: dict[str, Any] = {"__metadata__": {"pysme": text}}
    end = 0
    for name, x in sorted(tensors.items(), key=lambda x: (order.index(x[1].dtype.name), x[0])):
        places = [end, end := end + x.nbytes]
        header[name] = {"dtype": _CODES[x.dtype.name], "shape": x.shape, "data_offsets": places}
    length = 8 + len(json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode())
    return {"pysme": text + " " * (-length % _CACHE_LINE)}


def save(path: Place, values: Mapping[str, ArrayLike | PackedMatrix]) -> None:
    """Write a dictionary of packed matrices and arrays to one safetensors file.

    Narrow weights stay narrow. A file that is there already is replaced only by a whole one.
    """
    if not isinstance(values, Mapping):
        raise TypeError(f"save takes a dictionary of names, not a {type(values).__name__}")
    entries, tensors = {}, {}
    for name, value in values.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise TypeError(f"a name must be a string other than '__metadata__', not {name!r}")
        entries[name], tensors[name] = _tensor(name, value)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".pysme-", dir=target.parent) as folder:
        draft, usual = Path(folder, "draft"), Path(folder, "usual")
        try:
            safetensors.numpy.save_file(tensors, draft, _metadata(entries, tensors))
        except safetensors.SafetensorError as error:
            raise OSError(f"{target} could not be written: {error}") from None
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        # Some versions of safetensors make a file that only its owner can read.
        usual.touch()
        shutil.copymode(target if target.exists() else usual, draft)
        draft.replace(target)


def _value(entry: dict[str, Any], array: NDArray[Any]) -> NDArray[Any] | PackedMatrix:
    if entry["kind"] == "narrow":
        return of_layout(entry["layout"], array.view(np.uint8)[: entry["bytes"]], copies=False)
    if "dtype" in entry:
        if _DISGUISES[entry["dtype"]] != array.dtype.name:
            raise ValueError(f"{array.dtype} cannot hold {entry['dtype']}")
        array = array.view(entry["dtype"]).squeeze(-1)
    if entry["kind"] == "plain":
        return packed_on_first_use(array, bool(entry["f16_sums"]))
    if entry["kind"] != "array":
        raise ValueError(f"it has an unknown kind, {entry['kind']!r}")
    return array


def _read(memory: mmap.mmap, path: Place) -> dict[str, Any]:
    # It checks that the header is sound, and that the tensors fill the file exactly.
    with safetensors.safe_open(path, "numpy"):
        start = 8 + int.from_bytes(memory[:8], "little")
    header = json.loads(memory[8:start])
    metadata = header.pop("__metadata__", None) or {}
    plain = {"version": _VERSION, "entries": {name: {"kind": "array"} for name in header}}
    own: Any = json.loads(metadata["pysme"]) if "pysme" in metadata else plain
    if own["version"] > _VERSION:
        raise ValueError(f"it has version {own['version']} of the format, and needs a later pysme")
    if own["entries"].keys() != header.keys():
        raise ValueError("its tensors are not those that it describes")
    found = {}
    for name, entry in own["entries"].items():
        code, shape, (first, end) = map(header[name].get, ("dtype", "shape", "data_offsets"))
        try:
            dtype = _loops.dtype_named(_DTYPES[code])
            array = np.frombuffer(memory, np.uint8, end - first, start + first).view(dtype)
            found[name] = _value(entry, array.reshape(shape))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{name!r} is unknown or damaged: {error}") from None
    return found


def load(path: Place) -> dict[str, Any]:
    """Open what ``save`` wrote, or any other safetensors file, without reading it.

    The file is mapped, so its arrays are read-only and processes share its pages.
    """
    with open(path, "rb") as file:
        try:
            return _read(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
        except (safetensors.SafetensorError, ValueError) as error:
            raise ValueError(f"pysme cannot load {os.fspath(path)}: {error}") from None
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"{os.fspath(path)} has damaged metadata: {error!r}") from None
