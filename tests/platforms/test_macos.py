"""What a Mac needs of the libraries and the module, read from builds that are made for one."""

import hashlib
import re
import runpy
import struct
import subprocess
import sys
import sysconfig
from unittest import mock

import pytest
from macholib.MachO import MachO
from macholib.SymbolTable import SymbolTable
from support import LAPACK_ROUTINES, ROOT, zig

from pysme import _core
from pysme._patch.routines import parse

pytestmark = [pytest.mark.host, pytest.mark.slow]
TARGET = "aarch64-macos.13.0"


@pytest.fixture(scope="module")
def libraries():
    prefix = ROOT / "build/audit/exports"
    zig("build", f"-Dtarget={TARGET}", "--prefix", prefix)
    return prefix / "lib"


def command(path, field):
    (found,) = (x for _, x, _ in MachO(str(path)).headers[0].commands if hasattr(x, field))
    return found


def exports(path):
    """The names in the trie, which is all that the loader and Apple's linker read of them."""
    trie = path.read_bytes()[command(path, "export_off").export_off :]

    def number(at):
        value = shift = 0
        while trie[at] & 0x80:
            value, shift, at = value | (trie[at] & 0x7F) << shift, shift + 7, at + 1
        return value | trie[at] << shift, at + 1

    def names(node, name):
        size, at = number(node)
        yield from [name.decode()] * bool(size)
        count, at = trie[at + size], at + size + 1
        for _ in range(count):
            piece = trie[at : trie.index(0, at)]
            child, at = number(at + len(piece) + 1)
            yield from names(child, name + piece)

    return set(names(0, b""))


def test_only_our_own_symbols_are_exported(libraries):
    own = exports(libraries / "libpysme.dylib")
    assert {"_pysme_gemm", "__pysme_describe"} <= own
    assert not {x for x in own if not x.lstrip("_").startswith("pysme_")}

    families = ["gemm", "symm", "syrk", "syr2k", "trmm", "trsm", "hemm", "herk", "her2k"]
    routines = [x + y for x in "sdcz" for y in families if x in "cz" or "he" not in y]
    forms = ["_{}_", "_cblas_{}"]
    forms += [f"_{x}{{}}$NEWLAPACK{y}" for x in ("", "cblas_") for y in ("", "$ILP64")]
    expected = {x.format(y) for x in forms for y in routines}
    lapack = [x + y for x in "sdcz" for y in LAPACK_ROUTINES]
    expected |= {x.format(y) for x in forms if "cblas" not in x for y in lapack}
    assert exports(libraries / "libpysme_blas.dylib") == expected


@pytest.mark.parametrize("name", ["libpysme.dylib", "libpysme_blas.dylib"])
def test_the_signature_still_matches_every_page(libraries, name):
    data, code_signature = (libraries / name).read_bytes(), 0x1D
    commands = MachO(str(libraries / name)).headers[0].commands
    (start,) = (x.dataoff for kind, x, _ in commands if kind.cmd == code_signature)
    directory = start + struct.unpack_from(">I", data, start + 16)[0]
    hashes, _, _, pages, limit, _, _, _, shift = struct.unpack_from(">5I4B", data, directory + 16)
    signed = data[:limit]
    expected = b"".join(
        hashlib.sha256(signed[i << shift :][: 1 << shift]).digest() for i in range(pages)
    )
    assert limit == start and data[directory + hashes :][: 32 * pages] == expected


def undefined_symbols(tmp_path, source, flags):
    zig("c++", "-target", TARGET, "-c", source, *flags, "-o", tmp_path / "module.o")
    return {name.decode() for _, name in SymbolTable(MachO(str(tmp_path / "module.o"))).undefsyms}


def test_the_module_has_no_static_destructors(tmp_path):
    with (
        mock.patch("setuptools.setup"),
        mock.patch.object(sys, "platform", "darwin"),
        mock.patch.dict("os.environ"),
    ):
        module = runpy.run_path(str(ROOT / "setup.py"))["core"]
    # This NumPy may have been configured for Linux, and then asks for a header that macOS lacks.
    (tmp_path / "endian.h").write_text("#include <machine/endian.h>\n")
    folders = [tmp_path, *module.include_dirs, sysconfig.get_path("include")]
    flags = [*module.extra_compile_args, *(f"-I{x}" for x in folders), "-w"]
    found = undefined_symbols(tmp_path, *module.sources, flags)
    assert "_pysme_gemm" in found and not found & {"___dso_handle", "___cxa_atexit", "__tlv_atexit"}

    (tmp_path / "bad.cpp").write_text("struct Kept { ~Kept(); } kept;")
    assert "___dso_handle" in undefined_symbols(tmp_path, tmp_path / "bad.cpp", [])
    assert "___dso_handle" not in undefined_symbols(tmp_path, tmp_path / "bad.cpp", flags)


@pytest.mark.parametrize("python", ["3.11", "3.14"])
def test_the_patch_knows_the_names_that_the_macs_wheels_import(tmp_path, python):
    wanted = ["--platform=macosx_14_0_arm64", f"--python-version={python}", "numpy", "scipy"]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, f"--target={tmp_path}", *wanted], check=True)
    routines = [name for name, gains in _core.routine_names() if gains]

    reached = {}
    for module in (tmp_path / "scipy/linalg").glob("*.so"):
        for _, symbol in SymbolTable(MachO(str(module))).undefsyms:
            name = symbol.decode().removeprefix("_")
            routine = re.split(r"[_$]", name.removeprefix("scipy_"))[0]
            if routine in routines and "ILP64" not in name:
                assert parse(name)["routine"] == routine, module.name
                reached.setdefault(module.name.partition(".")[0], set()).add(routine)
    assert reached["cython_blas"] | reached["cython_lapack"] == set(routines)
    assert (
        "dgemm" in reached["_fblas"]
        and "dgetrf" in reached["_flapack"] & reached["_batched_linalg"]
    )

    (core,) = (tmp_path / "numpy/_core").glob("_multiarray_umath*.so")
    assert any("Accelerate" in x[2] for x in MachO(str(core)).headers[0].walkRelocatables())
