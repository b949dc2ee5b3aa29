"""Decodes the plugin's trace, and counts it."""

import enum
import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import capstone
import numpy as np
from numpy.typing import NDArray

from bench.profiler import stand_ins

LINE_BYTES = 128
#: The flags and the fields of plugin.c's record.
STRIDED, STRIDE_OF_4K, NEW_PAGE, PARTIAL_LINE, WAITS_FOR_UNIT, PAGE_WALK = 1, 2, 4, 8, 16, 32
_RECORD = np.dtype(
    [(name, "<u2") for name in ("word", "bytes", "core_instructions")]
    + [("misses", "u1"), ("lines_just_written", "u1"), ("flags", "<u2")]
)
_DISASSEMBLER = capstone.Cs(capstone.CS_ARCH_AARCH64, capstone.CS_MODE_ARM)


class Kind(enum.IntEnum):
    OUTER = enum.auto()
    LOAD = enum.auto()
    STORE = enum.auto()
    MOVE = enum.auto()  # to, from or zeroing ZA
    ZA_ARITHMETIC = enum.auto()
    VECTOR = enum.auto()
    SCALAR_FLOAT = enum.auto()
    PREFETCH = enum.auto()
    ENTRY = enum.auto()
    SYSTEM_CALL = enum.auto()
    CORE_STORE = enum.auto()  # in streaming mode
    CORE = enum.auto()  # instructions outside streaming mode
    OTHER = enum.auto()  # predicates and addresses, which the core works out


OVERHEAD = (Kind.LOAD, Kind.STORE, Kind.MOVE, Kind.ZA_ARITHMETIC, Kind.VECTOR)


def _vectors(operands: str) -> int:
    """How many registers the first list of an instruction names."""
    if not (listed := re.search(r"\{ ?(z\d[^}]*)\}", operands)):
        return 1
    numbers = [int(number) for number in re.findall(r"z(\d+)", listed[1])]
    return numbers[1] - numbers[0] + 1 if "-" in listed[1] else len(numbers)


def _kind(mnemonic: str, operands: str) -> Kind:
    on_za, on_vectors = "za" in operands, bool(re.search(r"\bz[a\d]", operands))
    if mnemonic == "svc":
        return Kind.SYSTEM_CALL
    if mnemonic.startswith("prf"):
        return Kind.PREFETCH
    if mnemonic in ("smstart", "smstop"):
        return Kind.ENTRY if mnemonic == "smstart" and operands != "za" else Kind.OTHER
    if mnemonic.startswith(("ld", "st")) and on_vectors:
        return Kind.LOAD if mnemonic.startswith("ld") else Kind.STORE
    if mnemonic.startswith("st"):
        return Kind.CORE_STORE
    if on_za:
        return Kind.MOVE if mnemonic.startswith(("mov", "zero")) else Kind.ZA_ARITHMETIC
    if on_vectors:
        return Kind.VECTOR
    return Kind.SCALAR_FLOAT if mnemonic.startswith("f") and mnemonic != "fmov" else Kind.OTHER


@functools.cache
def _decode(word: int) -> tuple[int, int, int, int, bool, bool]:
    if word == 0:
        return Kind.CORE, 0, 0, 0, False, False
    if outer := stand_ins.decode(word):
        return Kind.OUTER, 1, *outer, True, False
    _, _, mnemonic, operands = next(_DISASSEMBLER.disasm_lite(word.to_bytes(4, "little"), 0))
    kind = _kind(mnemonic, operands)
    on_za = kind != Kind.OTHER and "za" in operands
    return kind, _vectors(operands), 0, 0, on_za, "ml" in mnemonic


@dataclass(frozen=True)
class Trace:
    """One element for each record."""

    kind: NDArray[Any]
    vectors: NDArray[Any]
    tile: NDArray[Any]
    input_bytes: NDArray[Any]
    on_za: NDArray[Any]
    multiplies: NDArray[Any]
    bytes: NDArray[Any]
    core_instructions: NDArray[Any]
    misses: NDArray[Any]
    lines_just_written: NDArray[Any]
    flags: NDArray[Any]

    @classmethod
    def read(cls, path: Path) -> "Trace":
        records = np.fromfile(path, _RECORD)
        words, index = np.fromfile(path.with_suffix(".words"), "<u4"), records["word"].astype(int)
        decoded = np.zeros((6, len(words)), np.uint8)
        for used in np.flatnonzero(np.bincount(index)):
            decoded[:, used] = _decode(int(words[used]))
        fields = (np.ascontiguousarray(records[x]) for x in (_RECORD.names or ())[1:])
        return cls(*(column.take(index) for column in decoded), *fields)

    def stores_inside_loops(self) -> NDArray[Any]:
        """Marks the core's stores whose neighbours on ZA are both outer products."""
        marks = np.zeros(len(self.kind), bool)
        stores, on_za = np.flatnonzero(self.kind == Kind.CORE_STORE), np.flatnonzero(self.on_za)
        is_outer = np.concatenate([[False], self.kind[on_za] == Kind.OUTER, [False]])
        after = np.searchsorted(on_za, stores)
        marks[stores] = is_outer[after] & is_outer[after + 1]
        return marks

    def counts(self) -> dict[str, int]:
        number = np.bincount(self.kind, minlength=max(Kind) + 1)
        loads, stores = self.kind == Kind.LOAD, self.kind == Kind.STORE
        found = {
            "outer products": number[Kind.OUTER],
            "other unit instructions": number[list(OVERHEAD)].sum(),
            "bytes loaded": self.bytes[loads].sum(),
            "bytes loaded by four": self.bytes[loads & (self.vectors == 4)].sum(),
            "bytes stored": self.bytes[stores].sum(),
            "bytes from memory": self.misses.sum(dtype=np.int64) * LINE_BYTES,
            "mode entries": number[Kind.ENTRY],
            "core stores in loops": self.stores_inside_loops().sum(),
            "core instructions": self.core_instructions[self.kind == Kind.CORE].sum(),
            "system calls": number[Kind.SYSTEM_CALL],
            "waits for the unit": np.count_nonzero(self.flags & WAITS_FOR_UNIT),
            "slow multiply-adds": number[Kind.SCALAR_FLOAT]
            + self.multiplies[self.kind == Kind.VECTOR].sum(),
        }
        return {name: int(count) for name, count in found.items()}
