"""The arm64 builds, for Linux and for macOS, read instruction by instruction."""

import re
from collections import Counter

import machine_code
import pytest
from macholib.MachO import MachO
from support import ROOT, zig

pytestmark = [pytest.mark.host, pytest.mark.slow]
TARGETS = {"aarch64-linux-gnu.2.28": ".so", "aarch64-macos.13.0": ".dylib"}


@pytest.fixture(scope="module", params=TARGETS)
def built(request):
    prefix = ROOT / "build/audit" / request.param
    zig("build", "install", "objects", "ladder", f"-Dtarget={request.param}", "--prefix", prefix)
    return prefix, TARGETS[request.param]


def test_nothing_would_crash_an_m4(built):
    prefix, suffix = built
    library = prefix / f"lib/libpysme{suffix}"

    def beyond(path):
        return Counter(x for x in machine_code.instructions(path) if x.is_beyond_an_m4)

    gated = beyond(prefix / "objects/sme2_f16f16_f16_sum16.o")
    assert gated and beyond(library) == gated
    assert machine_code.faults(library, gated=gated) == []
    assert len(machine_code.streaming_places(machine_code.instructions(library))) > 5000


@pytest.mark.parametrize("target", TARGETS)
def test_the_audit_can_fail(tmp_path, target):
    bad = tmp_path / f"bad{TARGETS[target]}"
    zig(
        "cc",
        "-O2",
        "-shared",
        "-target",
        target,
        "-mcpu=generic+sme2",
        "tests/native/bad_for_an_m4.c",
        "-o",
        bad,
    )
    assert {kind for kind, _, _ in machine_code.faults(bad)} == {
        "undecodable",
        "not on an M4",
        "large stack frame",
        "NEON in streaming mode",
        "a struct goes through a vector register",
        "thread-local in streaming mode",
        "call out of streaming mode",
        "SVE outside streaming mode",
        "streaming code entered without SMSTART",
        *["x18 is reserved"] * ("macos" in target),
    }


def test_no_outer_product_loop_spills(built):
    for path in sorted((built[0] / "objects").glob("sme2*.o")):
        loops = machine_code.innermost_loops(machine_code.instructions(path))
        loops = [loop for loop in loops if any(x.mnemonic.endswith(("mopa", "mops")) for x in loop)]
        assert loops, path.name
        spills = [
            x.text
            for loop in loops
            for x in loop
            if x.mnemonic.startswith("st") and "{" not in x.text
        ]
        assert not spills, path.name


@pytest.mark.parametrize(
    ("name", "multiply"),
    [
        ("neon_f32", "fmla"),
        ("neon_f64", "fmla"),
        ("neon_fp16_f16_sum16", "fmla"),
        ("neon_dotprod_i8", "sdot"),
        ("neon_bf16_bf16", "bfdot"),
    ],
)
def test_neons_steady_loop(built, name, multiply):
    loops = machine_code.innermost_loops(machine_code.instructions(built[0] / f"objects/{name}.o"))
    shares = {}
    for loop in loops:
        multiplies = sum(x.mnemonic == multiply and x.text.endswith("]") for x in loop)
        # Whole 8-row tiles of three vectors. The loop that measures the ceiling loads nothing.
        if multiplies and multiplies % 24 == 0 and any(x.mnemonic.startswith("ld") for x in loop):
            shares[multiplies] = multiplies / len(loop)
            assert not [x.text for x in loop if re.search(r"\[sp|^st", x.text)]
    assert shares[max(shares)] >= 0.8


def test_the_libraries_name_no_build_folder(built):
    prefix, suffix = built
    for name in ("libpysme", "libpysme_blas"):
        path = prefix / "lib" / (name + suffix)
        assert b"zig-cache" not in path.read_bytes() and bytes(ROOT) not in path.read_bytes()
        if suffix == ".dylib":
            strings = {
                x.rstrip(b"\0")
                for _, _, x in MachO(str(path)).headers[0].commands
                if isinstance(x, bytes)
            }
            assert {b"@rpath/libpysme.dylib", f"@rpath/{name}.dylib".encode()} <= strings
            assert name == "libpysme" or b"@loader_path" in strings
