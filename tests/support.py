"""Operands, references and subprocesses that the tests share."""

import contextlib
import ctypes
import json
import mmap
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np

import pysme
from pysme import _core
from pysme._cli import settings

ROOT = Path(__file__).resolve().parent.parent
PROFILE = os.environ.get("_PYSME_PROFILE")
EMULATED = PROFILE is not None
IS_PARTIAL = not json.loads(_core.describe())["has_every_type"]

bfloat16 = ml_dtypes.bfloat16


def _built(*dtypes):
    """`make quick` builds only some of the kernels."""

    def has_kernel(dtype):
        with contextlib.suppress(TypeError):
            return pysme.matmul(np.ones(1, dtype), np.ones(1, dtype)) == 1

    return list(filter(has_kernel, dtypes) if IS_PARTIAL else dtypes)


BLAS_DTYPES = _built(np.float32, np.float64, np.complex64, np.complex128)
FLOAT_DTYPES = BLAS_DTYPES + _built(np.float16, bfloat16)
REAL_DTYPES = [x for x in FLOAT_DTYPES if np.dtype(x).kind != "c"]
KERNEL_DTYPES = FLOAT_DTYPES + _built(np.int8, np.uint8, np.int16, np.int32, np.int64)

LAPACK_ROUTINES = ["potrf", "potrs", "posv", "getrf", "getrs", "gesv", "geqrf"]

_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def configured(**variables):
    """Runs pysme as if it had been imported with these environment variables."""
    if "_PYSME_HIDE" in variables:
        variables["_PYSME_HIDE"] += "," + os.environ.get("_PYSME_HIDE", "")
    with settings.configured(**variables):
        assert not _core.environment_error()
        yield


#: Gives SME's units nearly all the work that they can take, whatever the estimate of its time.
ON_THE_UNIT = {"unit_time_percent": 10**9}
#: Makes small matrices cross every boundary of a block, a piece, a leaf and a task.
SMALL_TUNING = {
    **ON_THE_UNIT,
    **dict.fromkeys(("poll_ns", "brief_ns", "far_stack_bytes", "regroup_bytes"), 1),
    **dict.fromkeys(("direct_side", "unit_direct_side", "most_depth"), 32),
    **{"worker_ns": 30, "unit_worker_ns": 3, "shared_item_ns": 1500},
    **{"piece_depth": 48, "leaf_order": 40, "spread_steps": 8, "substitution_order": 19},
    **{"most_tiles": 2, "mirror_depth": 2, "chain_depth": 128},
    **dict.fromkeys(("lu_panel_columns", "unit_lu_panel_columns"), 6),
    **dict.fromkeys(("cholesky_panel_order", "unit_cholesky_panel_order"), 19),
    **dict.fromkeys(("three_products_side", "unit_three_products_side"), 9),
    **{"direct_steps": 24, "a_band_bytes": 256, "late_packing_rows": 20},
    **{"block_outputs": 1 << 14, "sums_bytes": 1 << 16, "gemv_grain_columns": 64},
    **{"row_by_row_bytes": 1 << 14, "far_bytes": 512, "strip_step_columns": 5, "band_columns": 9},
}


def tuning(**fields):
    return ",".join(f"{name}={value}" for name, value in fields.items())


def small(cpus):
    """The environment for a small tuning on so many CPUs, each with a matrix unit."""
    return {
        "_PYSME_TUNING": tuning(**SMALL_TUNING),
        "_PYSME_CPUS": str(cpus),
        "PYSME_SME_UNITS": str(cpus),
    }


def small_blocks():
    return configured(**small(5))


def run_python(code, *, check=True, **variables):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def is_taken(work):
    """Whether any of it reaches pysme."""
    calls = _core.calls()
    work()
    return _core.calls() > calls


def whole_numbers(rng, shape, dtype):
    """Integers take their whole range. Floats take values whose sums of products are exact."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = rng.integers(-4, 5, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-4, 5, shape)
    return np.asarray(values).astype(dtype)


def normal(rng, shape, dtype):
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def exact(a, b, dtype=None):
    """The product of whole numbers, by NumPy's integer loop, rounded or wrapped once."""
    dtype = dtype or np.matmul.resolve_dtypes((a.dtype, b.dtype, None))[2]

    def product(x, y):
        return np.matmul(x.astype(np.int64), y.astype(np.int64))

    if np.dtype(dtype).kind != "c":
        return product(a, b).astype(np.float64 if dtype == bfloat16 else dtype).astype(dtype)
    real = product(a.real, b.real) - product(a.imag, b.imag)
    return (real + 1j * (product(a.real, b.imag) + product(a.imag, b.real))).astype(dtype)


def assert_equal(got, expected, note=""):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), note
    wrong = np.argwhere(np.atleast_1d(got != expected))
    assert not len(wrong), f"{len(wrong)} wrong, from {wrong[0]} to {wrong[-1]}. {note}"


def guarded_bytes(size, at_end):
    """Memory that begins, or ends, flush against an unmapped page."""
    page = mmap.PAGESIZE
    inner = -(-max(size, 1) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        assert _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
    start = page + inner - size if at_end else page
    return memory[start : start + size]


def untouched_zeros(count, dtype):
    """Address space that costs nothing until it is written."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANON | (0x4000 if sys.platform == "linux" else 0)
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, flags), dtype)


LAYOUTS = ["C", "F", "padded", "padded F", "stepped", "stepped F", "reversed", "flipped", "sparse"]
SENTINEL = 0xFF  # a NaN in every float type


class Placed:
    """A copy of an array in a given layout, between guard pages, with sentinels in its gaps."""

    def __init__(self, values, layout="C", at_end=True, misalign=0):
        size, shape = values.itemsize, values.shape
        axes = list(range(values.ndim))[::-1]
        if layout.endswith("F") and values.ndim > 1:
            axes[:2] = axes[1::-1]
        step = size * {"stepped": 2, "sparse": 3}.get(layout.split()[0], 1)
        strides = [0] * values.ndim
        for axis in axes:
            strides[axis] = step
            step = step * max(shape[axis], 1) + (3 * size if layout.startswith("padded") else 0)
        extent = sum(s * max(n - 1, 0) for s, n in zip(strides, shape, strict=True)) + size
        self.memory = guarded_bytes(extent + misalign, at_end)
        self.memory[:] = SENTINEL
        self.array = np.ndarray(shape, values.dtype, self.memory, misalign, strides)
        if layout == "reversed":
            self.array = np.flip(self.array)
        elif layout == "flipped":
            self.array = self.array[::-1]
        self.array[...] = values

    def gaps_are_untouched(self):
        kept = self.array.copy()
        self.array[...] = np.full(kept.itemsize, SENTINEL, np.uint8).view(kept.dtype)[0]
        untouched = bool((self.memory == SENTINEL).all())
        self.array[...] = kept
        return untouched


def tile_of(dtype):
    """The rows and columns of the main register tile."""
    a = np.zeros((64, 64), dtype)
    return pysme.explain(a, a).tile


def native_program(name):
    """The command that runs one of the programs that `zig build` installs."""
    if EMULATED:
        return [os.environ["_PYSME_QEMU"], ROOT / "build/arm64/bin" / name]
    return [ROOT / "zig-out/bin" / name]


def zig(*arguments):
    command = [sys.executable, "-m", "ziglang", *arguments]
    variables = {**os.environ, "ZIG_DEBUG_CMD": "1"}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def emulation_is_available():
    return subprocess.run([ROOT / "scripts/emulate", "m4", "-c", "pass"]).returncode != 69
