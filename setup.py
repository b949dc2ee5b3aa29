"""Builds the libraries with Zig, and then the pybind11 module that lies beside them."""

import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy
from pybind11.setup_helpers import Pybind11Extension, build_ext
from setuptools import setup

ROOT = Path(__file__).resolve().parent
IS_MACOS = sys.platform == "darwin"
LIBRARY = "libpysme.dylib" if IS_MACOS else "libpysme.so"
# Each compiler takes up to 200 MB, and with this many the slowest kernel alone sets the time.
MOST_JOBS = 16

if IS_MACOS:
    # libpysme has one architecture and needs macOS 13, and the module and wheel must agree.
    os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "13.0")
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
    release = os.environ["MACOSX_DEPLOYMENT_TARGET"]
    os.environ.setdefault("_PYTHON_HOST_PLATFORM", f"macosx-{release}-{platform.machine()}")


def build_library(prefix: Path) -> None:
    # Zig hands out no job while its main thread runs one, so by default CPUs often stand idle.
    jobs = min(2 * (os.cpu_count() or 1), MOST_JOBS)
    subprocess.run(
        [sys.executable, "-m", "ziglang", "build", f"-j{jobs}", "--prefix", prefix],
        cwd=ROOT,
        # Zig first compiles its own build runner: optimising that would take two minutes.
        env={**os.environ, "ZIG_DEBUG_CMD": "1"},
        check=True,
    )


class BuildWithZig(build_ext):
    def build_extension(self, extension: Pybind11Extension) -> None:
        prefix = Path(self.build_temp).resolve() / "zig"
        self.library = prefix / "lib" / LIBRARY
        extension.extra_objects = [str(self.library)]
        # Some Pythons would record their own install folder in every module that they build.
        self.compiler.runtime_library_dirs = []
        for name in ("linker_so", "linker_so_cxx"):
            command = getattr(self.compiler, name, [])
            setattr(self.compiler, name, [word for word in command if "-rpath" not in word])
        link = self.compiler.link_shared_object

        # The module is compiled while Zig works, and only its linking must wait for the library.
        with ThreadPoolExecutor() as pool:
            library = pool.submit(build_library, prefix)

            def link_when_ready(*arguments: Any, **keywords: Any) -> None:
                library.result()
                link(*arguments, **keywords)

            self.compiler.link_shared_object = link_when_ready
            super().build_extension(extension)
            library.result()
        self.install_library(Path(self.get_ext_fullpath(extension.name)).parent)

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        self.install_library(ROOT / "pysme")

    def install_library(self, folder: Path) -> None:
        prefix = self.library.parents[1]
        for source in (*prefix.glob("lib/libpysme*"), *prefix.glob("include/*.h")):
            target = (folder / "include" if source.suffix == ".h" else folder) / source.name
            target.parent.mkdir(exist_ok=True)
            # A new file, since a running process may have the old one mapped.
            target.unlink(missing_ok=True)
            shutil.copy(source, target)


core = Pybind11Extension(
    "pysme._core",
    ["csrc/python/module.cpp"],
    depends=[str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("csrc/[ip]*/**/*.h"))],
    include_dirs=["csrc/include", numpy.get_include()],
    cxx_std=17,
    # Static destructors refer to __dso_handle, on which Apple's linker has failed beside Zig's.
    extra_compile_args=["-O2", "-g0", "-DNDEBUG", *["-fno-c++-static-destructors"] * IS_MACOS],
    # Conda's Python asks for an older kind of path, which LD_LIBRARY_PATH cannot override.
    extra_link_args=[
        "-Wl,-rpath,@loader_path" if IS_MACOS else "-Wl,--enable-new-dtags,-rpath,$ORIGIN"
    ],
)

setup(ext_modules=[core], cmdclass={"build_ext": BuildWithZig})
