"""Replaces the outer products in a loaded library with instructions that do nothing.

Their arithmetic is nine tenths of the emulator's time, and only a search's counts depend on it.
Each stand-in is an unassigned HINT, whose number tells the tile and the bytes of an input. Most
multiply-adds of NEON's tiles become plain NOPs.
"""

import ctypes
import mmap
from pathlib import Path

import numpy as np

_FIRST_HINT, _HINT_SHIFT = 0xD503281F, 5
#: The mask and the pattern of each form, the mask of its tile, and the bytes of a widened input.
#: The forms that do not widen all issue alike, so they count as 4.
_FORMS = [
    (0xFFE0000C, 0x80800000, 3, 4),  # float32
    (0xFFE00008, 0x80C00000, 7, 4),  # float64
    (0xFFE0000E, 0x81800008, 1, 4),  # float16 into float16
    (0xFFC0000C, 0x81800000, 3, 2),  # float16 and bfloat16
    (0xFEC0000C, 0xA0800000, 3, 1),  # bytes
]
#: The mask and the pattern of FMLA by lane, and the bits of its lane. Lane 0 also applies factors,
#: and so must stay.
_BY_LANE, _LANE = (0xBF80F400, 0x0F801000), 0x00200800
_NOP = 0xD503201F
#: Of an ELF file: name, type, flags, address, offset, size, and three more that are not needed.
_SECTION = np.dtype("<u4, <u4, <u8, <u8, <u8, <u8, <u8, <u8, <u8")
_EXECUTABLE = 4


def decode(word: int) -> tuple[int, int] | None:
    """The tile and the bytes of an input, if this is an outer product or a stand-in."""
    for mask, pattern, tile, input_bytes in _FORMS:
        if word & mask == pattern:
            return word & tile, input_bytes
    if word & ~(63 << _HINT_SHIFT) != _FIRST_HINT:
        return None
    return word >> _HINT_SHIFT & 7, word >> _HINT_SHIFT + 3 & 7


def install(library: Path, base: int, is_wanted: bool) -> None:
    """If they are not wanted, it puts the real instructions back."""
    file = library.read_bytes()
    table, count = int.from_bytes(file[40:48], "little"), int.from_bytes(file[60:62], "little")
    for _, _, flags, address, place, size, *_ in np.frombuffer(
        file, _SECTION, count, table
    ).tolist():
        if not flags & _EXECUTABLE:
            continue
        start, lead = base + address, (base + address) % mmap.PAGESIZE
        everything = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        ctypes.CDLL(None).mprotect(*map(ctypes.c_long, (start - lead, size + lead, everything)))
        words = np.ctypeslib.as_array((ctypes.c_uint32 * (size // 4)).from_address(start))
        if not is_wanted:
            words[:] = np.frombuffer(file, "<u4", len(words), place)
            continue
        for mask, pattern, tile, input_bytes in _FORMS:
            found = np.flatnonzero(words & mask == pattern)
            words[found] = _FIRST_HINT | (words[found] & tile | input_bytes << 3) << _HINT_SHIFT
        words[(words & _BY_LANE[0] == _BY_LANE[1]) & (words & _LANE != 0)] = _NOP
