"""The tensors of a GGUF file as packed matrices, with their own codes and scales."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pysme import _narrow
from pysme._files import Place
from pysme._packed import PackedMatrix, pack

Array: TypeAlias = NDArray[Any]
#: The codes of each block, and the keywords of ``pack``. Each array has a row for each block.
Parts: TypeAlias = tuple[Array, dict[str, Any]]


def _half(blocks: Array, place: int) -> Array:
    return blocks[:, place : place + 2].view("<f2")


def _fields(data: Array, bits: int, run: int) -> Array:
    """Each ``run`` bytes hold one run of values in their lowest bits, the next above, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    runs = data.reshape(len(data), data.shape[1] // run, 1, run)
    return np.reshape(
        runs >> shifts & np.uint8(2**bits - 1), (len(data), data.shape[1] * 8 // bits)
    )


def _eight_bits(blocks: Array) -> Parts:
    return blocks[:, 2:].view(np.int8), {"storage": "int8", "scales": _half(blocks, 0)}


def _small_blocks(bits: int, has_offset: bool, blocks: Array) -> Parts:
    """A scale, perhaps an offset, any fifth bits, and then the nibbles of 32 weights."""
    codes = _fields(blocks[:, -16:], 4, 16)
    if bits == 5:
        codes |= _fields(blocks[:, -20:-16], 1, 1) << 4
    keywords = {"storage": "int4" if bits == 4 else "int8", "scales": _half(blocks, 0)}
    if has_offset:
        return codes, keywords | {"offsets": _half(blocks, 2)}
    return codes.view(np.int8) - 2 ** (bits - 1), keywords


def _large_blocks(bits: int, blocks: Array) -> Parts:
    """Eight groups of 32, each with six bits of scale and of minimum under two 16-bit factors."""
    codes = _fields(blocks[:, -128:], 4, 32)
    if bits == 5:
        codes |= _fields(blocks[:, 16:48], 1, 32) << 4
    # The first four groups have a byte each. The others have a nibble, and two bits of those bytes.
    first = blocks[:, 4:12].reshape(-1, 2, 4)
    last = _fields(blocks[:, 12:16], 4, 4).reshape(-1, 2, 4) | first >> 6 << 4
    small = np.concatenate([first & 63, last], 2, dtype=np.float32)
    factors = {"scales": small[:, 0] * _half(blocks, 0), "offsets": -small[:, 1] * _half(blocks, 2)}
    return codes, {"storage": "int4" if bits == 4 else "int8", **factors}


def _six_bits(blocks: Array) -> Parts:
    """Sixteen groups of 16, each with a signed byte of scale under one 16-bit factor."""
    codes = _fields(blocks[:, :128], 4, 64) | _fields(blocks[:, 128:192], 2, 32) << 4
    scales = blocks[:, 192:208].view(np.int8).astype(np.float32) * _half(blocks, 208)
    return codes.view(np.int8) - 32, {"storage": "int8", "scales": scales, "group_size": 16}


_FLOATS = {"F32": None, "F16": "float16", "BF16": "bfloat16"}
#: A Q4_K_M file has Q5_0 wherever a row is no multiple of 256.
_QUANTISED: dict[str, Callable[[Array], Parts]] = {
    "Q8_0": _eight_bits,
    **{f"Q{x}_{y}": partial(_small_blocks, x, y == 1) for x in (4, 5) for y in (0, 1)},
    **{f"Q{x}_K": partial(_large_blocks, x) for x in (4, 5)},
    "Q6_K": _six_bits,
}


def _matrix(data: Array, kind: Any, activations: Any) -> PackedMatrix:
    """``data`` has a row for each output."""
    import gguf

    if kind.name in _FLOATS:
        values = gguf.dequantize(data, kind) if kind.name == "BF16" else data
        storage: Any = _FLOATS[kind.name]
        return pack(values.T, dtype=np.float32, storage=storage)
    codes, keywords = _QUANTISED[kind.name](data.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1]))
    for name in keywords.keys() & {"scales", "offsets"}:
        keywords[name] = keywords[name].reshape(len(data), -1).T
    keywords.setdefault("group_size", 32)
    return pack(codes.reshape(len(data), -1).T, activations=activations, **keywords)


def load_gguf(path: Place, *, activations: _narrow.Activations | None = None) -> dict[str, Any]:
    """Read the tensors of a GGUF file by name, with the values that the gguf package gives.

    A matrix becomes a ``PackedMatrix`` of shape (inputs, outputs) for float32 rows, and
    ``activations`` applies to those that are quantised. Any other tensor becomes a float32 array,
    except that a quantised stack, such as a layer's experts, becomes "name.0", "name.1" and so on.
    """
    import gguf

    _narrow.rounds(activations)
    try:
        reader = gguf.GGUFReader(path)
    except (IndexError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is no whole GGUF file that can be read: {error}") from None
    if reader.byte_order != "I":
        raise ValueError(f"{path} is big-endian: convert it with gguf-convert-endian")
    for x in reader.tensors:
        if x.tensor_type.name not in (known := [*_FLOATS, *_QUANTISED]):
            raise ValueError(
                f"the tensor {x.name} has the type {x.tensor_type.name}, "
                f"and pysme takes only {', '.join(known)}"
            )
    found: dict[str, Any] = {}
    for x in reader.tensors:
        data, kind = np.asarray(x.data), x.tensor_type
        try:
            if data.ndim == 2:
                found[x.name] = _matrix(data, kind, activations)
            elif data.ndim < 2 or kind.name in _FLOATS:
                found[x.name] = np.array(gguf.dequantize(data, kind))
            else:
                for i, item in enumerate(data.reshape(-1, *data.shape[-2:])):
                    found[f"{x.name}.{i}"] = _matrix(item, kind, activations)
        except ValueError as error:
            raise ValueError(f"the tensor {x.name} is damaged: {error}") from None
    return found
