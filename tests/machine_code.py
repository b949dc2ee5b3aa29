"""Reads arm64 machine code, to find what would crash an M4 although QEMU runs it."""

import functools
import re
from typing import NamedTuple

import capstone
import numpy as np
from elftools.elf.elffile import ELFFile
from macholib.MachO import MachO

_DISASSEMBLER = capstone.Cs(capstone.CS_ARCH_AARCH64, capstone.CS_MODE_ARM)
_DISASSEMBLER.detail = True

_SCALABLE = re.compile("SVE|SME")
_M4_HAS = re.compile(r"(?!.*(F16F16|B16B16|I16I64|F8|LUTv2)).*SME(2|F64F64)?$")
#: Legal on any CPU with SME, in either mode.
_ANYWHERE = re.compile(r"(rdsvl|addsvl|addspl) |zero \{ ?z[at]|(ldr|str) (za\[|zt0)")
#: What a copy of a struct compiles to. The core never reads a function's saved d8 to d15.
_STRUCT_COPY = re.compile(
    r"(stu?r|stp) (q\d|d([0-7]|1[6-9]|[23]\d)\b)|(str z\d|st1\w ).*\[(sp|x29)"
)
_BRANCH = re.compile(r"b|bl|b\.\w+|[ct]bn?z")


class Instruction(NamedTuple):
    mnemonic: str
    text: str
    features: tuple
    jump: int | None  # in instructions

    @property
    def falls_through(self):
        return self.mnemonic not in ("b", "br", "ret", "brk", "udf")

    @property
    def needs_streaming(self):
        scalable = any(_SCALABLE.search(x) and "NEON" not in x for x in self.features)
        return scalable and not _ANYWHERE.match(self.text)

    @property
    def is_beyond_an_m4(self):
        """In any mode: SME2p1, 16-bit sums, and SVE that streaming mode leaves out."""
        return any(_SCALABLE.search(x) and not _M4_HAS.match(x) for x in self.features) or any(
            "B16B16" in x for x in self.features
        )


@functools.cache
def decode(word):
    for found in _DISASSEMBLER.disasm(word.to_bytes(4, "little"), 1 << 40):
        features = tuple(x for x in map(found.group_name, found.groups) if x.startswith("Has"))
        jump = None
        if _BRANCH.fullmatch(found.mnemonic):
            jump = (int(found.op_str.split()[-1].lstrip("#"), 0) - (1 << 40)) // 4
        return Instruction(
            found.mnemonic, f"{found.mnemonic} {found.op_str}".strip(), features, jump
        )
    return Instruction("unknown", f"unknown {word:#x}", (), None)


def instructions(path):
    data = path.read_bytes()
    if data.startswith(b"\x7fELF"):
        with path.open("rb") as stream:
            sections = [x for x in ELFFile(stream).iter_sections() if x.name.startswith(".text")]
            code = b"".join(section.data() for section in sections)
    else:
        segments = [x for _, _, x in MachO(str(path)).headers[0].commands if isinstance(x, list)]
        (text,) = (x for segment in segments for x in segment if x.sectname.startswith(b"__text"))
        code = data[text.offset : text.offset + text.size]
    return [decode(word) for word in np.frombuffer(code, "<u4").tolist()]


def _successors(code, at):
    x = code[at]
    return [at + 1] * x.falls_through + ([] if x.jump is None else [at + x.jump])


def streaming_places(code):
    """Whatever can be reached from an SMSTART without passing an SMSTOP, through calls too."""
    places = set()
    pending = [at + 1 for at, x in enumerate(code) if x.text in ("smstart", "smstart sm")]
    while pending:
        if (at := pending.pop()) not in places and 0 <= at < len(code):
            places.add(at)
            if code[at].text not in ("smstop", "smstop sm"):
                pending += _successors(code, at)
    return places


def faults(path, *, gated=frozenset()):
    """`gated` holds the instructions of kernels that only run on a later chip."""
    code, is_macos = instructions(path), path.suffix == ".dylib"
    streaming, found = streaming_places(code), []
    for at, x in enumerate(code):
        kinds = {
            "undecodable": x.mnemonic == "unknown",
            "not on an M4": x.is_beyond_an_m4 and x not in gated,
            "x18 is reserved": is_macos and re.search(r"\b[xw]18\b", x.text),
            "large stack frame": (size := re.fullmatch(r"sub \w+, sp, #(\w+), lsl #12", x.text))
            and int(size[1], 0) >= 8,
        }
        if at in streaming:
            leaves = x.jump is not None and not 0 <= at + x.jump < len(code)
            kinds["NEON in streaming mode"] = "HasNEON" in x.features
            kinds["a struct goes through a vector register"] = _STRUCT_COPY.match(x.text)
            kinds["thread-local in streaming mode"] = re.search(r"tpidr(ro)?_el0", x.text, re.I)
            kinds["call out of streaming mode"] = leaves or x.mnemonic in ("blr", "br", "svc")
        else:
            # __arm_get_current_vg reads the length of SVE only where there is one.
            guarded = (
                not is_macos and x.text == "cntd x0" and code[at - 1].text.startswith("cbz x0")
            )
            kinds["SVE outside streaming mode"] = x.needs_streaming and not guarded
            kinds["streaming code entered without SMSTART"] = (
                x.jump is not None and at + x.jump in streaming
            )
        found += [(kind, at, x.text) for kind, present in kinds.items() if present]
    return found


def innermost_loops(code):
    """Each as a list of its instructions. They may branch forward, but hold no other loop."""
    loops = [
        (at + x.jump, at)
        for at, x in enumerate(code)
        if x.jump and x.jump < 0 and x.mnemonic != "bl"
    ]
    return [
        code[first : last + 1]
        for first, last in loops
        if all(x.falls_through for x in code[first:last])
        and not any(first <= end < last for _, end in loops)
    ]
