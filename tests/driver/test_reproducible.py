"""Reproducible mode, held bit for bit to its definition."""

import contextlib
import ctypes
import ctypes.util
import itertools
import platform
import subprocess
import sys

import numpy as np
import pytest
from routes import ROUTES, operands
from support import (
    BLAS_DTYPES,
    EMULATED,
    FLOAT_DTYPES,
    IS_PARTIAL,
    LAYOUTS,
    Placed,
    bfloat16,
    configured,
    normal,
    small_blocks,
)

import pysme
from pysme import blas
from pysme._cli import digests

LIBM = ctypes.CDLL(ctypes.util.find_library("m") or "libm.so.6")
FMA = {
    size: ctypes.CFUNCTYPE(*[kind] * 4)((name, LIBM))
    for size, name, kind in ((4, "fmaf", ctypes.c_float), (8, "fma", ctypes.c_double))
}


RUN = 4096


def total(fma, row, column, terms_in_run):
    found = -0.0 if row else 0.0
    for first in range(0, len(row), terms_in_run):
        run, s = slice(first, first + terms_in_run), 0.0
        for x, y in zip(row[run], column[run], strict=True):
            s = fma(x, y, s)
        found += s
    return found


def element(fma, row, column):
    """A complex step adds the terms of the left factor's real part, then of its imaginary one."""
    if not np.iscomplexobj(row):
        return total(fma, row.tolist(), column.tolist(), RUN)
    left, right = np.stack([row.real, row.imag], 1), np.stack([column.real, column.imag], 1)
    real, imaginary = right.copy(), right[:, ::-1]
    real[:, 1] = -real[:, 1]
    terms = left.ravel().tolist()
    return complex(*(total(fma, terms, x.ravel().tolist(), 2 * RUN) for x in (real, imaginary)))


def reference(a, b):
    """In the type of the sums. Each distinct pair of a row and a column is summed once."""
    wide = np.promote_types(np.float32 if a.dtype == bfloat16 else a.dtype, np.float32)
    fma = FMA[np.finfo(wide).bits // 8]
    found = []
    for x in (np.asarray(a).astype(wide), np.asarray(b).astype(wide).swapaxes(-1, -2)):
        lines = {line.tobytes(): line for line in x.reshape(np.prod(x.shape[:-1]), x.shape[-1])}
        number = {key: i for i, key in enumerate(lines)}
        index = np.array([number[x[i].tobytes()] for i in np.ndindex(x.shape[:-1])])
        found += [lines.values(), index.reshape(x.shape[:-1])]
    rows, row_index, columns, column_index = found
    table = np.array([[element(fma, x, y) for y in columns] for x in rows], wide)
    return table[row_index[..., :, None], column_index[..., None, :]]


def ill_conditioned(rng, shape, dtype):
    """Terms of all sizes down to subnormal products, a fifth of them zeros of either sign."""
    lowest = {2: -12, 4: -75, 8: -540}[
        np.dtype(dtype).itemsize // (1 + (np.dtype(dtype).kind == "c"))
    ]
    scales = 2.0 ** rng.choice([lowest, lowest + 6, -4, 0, 3], (shape[0], 1)) * 2.0 ** rng.integers(
        -3, 3, shape
    )
    return (
        normal(rng, shape, np.result_type(dtype, float)) * scales * (rng.random(shape) > 0.2)
    ).astype(dtype)


def few_lines(values):
    """Fills A with a few distinct rows, then B with a few columns, to keep a reference cheap."""
    sides = itertools.cycle("ab")

    def fill(rng, shape, dtype):
        is_b = next(sides) == "b"
        *stack, lanes, depth = (*shape[:-2], shape[-1], shape[-2]) if is_b else shape
        x = values(rng, (3, depth), dtype)[rng.integers(0, 3, (*stack, lanes))]
        return np.ascontiguousarray(x.swapaxes(-1, -2) if is_b else x)

    return fill


def pair(rng, m, n, k, dtype, values=normal):
    fill = few_lines(values)
    return fill(rng, (m, k), dtype), fill(rng, (k, n), dtype)


def assert_same_bits(got, expected, note=""):
    assert got.shape == expected.shape, note
    assert got.tobytes() == expected.astype(got.dtype).tobytes(), note


@contextlib.contextmanager
def reproducible():
    pysme.set_reproducible(True)
    try:
        yield
    finally:
        pysme.set_reproducible(False)


@pytest.mark.brief
@pytest.mark.parametrize("name", ROUTES)
def test_every_route_gives_the_defined_sum(backend, rng, name):
    with small_blocks():
        kinds = itertools.cycle([normal, ill_conditioned, ill_conditioned])
        for dtype, values in zip(FLOAT_DTYPES * (1 if EMULATED else 2), kinds, strict=False):
            a, b = operands(name, rng, dtype, few_lines(values))
            assert_same_bits(pysme.matmul(a, b, reproducible=True), reference(a, b), dtype)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("shape", [(37, 41, 70), (41, 1, 70), (1, 41, 70), (1, 1, 70), (5, 7, 9)])
def test_every_layout_gives_the_defined_sum(variant, blocks, rng, dtype, shape):
    a, b = pair(rng, *shape, dtype, ill_conditioned)
    expected = reference(a, b)
    result = np.zeros(expected.shape, pysme.matmul(a, b).dtype)
    drawn = rng.choice(LAYOUTS, (3 if EMULATED else 12, 3)).tolist()
    for layouts in [*drawn, ["F"] * 3, ["C"] * 3]:
        x, y, out = (Placed(*z) for z in zip((a, b, result), layouts, strict=True))
        pysme.matmul(x.array, y.array, out.array, reproducible=True)
        assert_same_bits(out.array, expected, layouts)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize(
    "shape",
    [
        *((20, 70, RUN), (20, 70, RUN + 1), (1, 70, 2 * RUN), (70, 1, 2 * RUN + 5)),
        *((1, 1, 19 * RUN + 3), (3, 4, 9 * RUN + 77), (2, 1, 3 * RUN), (150, 140, 2 * RUN + 9)),
    ],
    ids=str,
)
def test_a_long_k_is_summed_in_runs(backend, blocks, rng, dtype, shape):
    if np.prod(shape) > 10**7 and (EMULATED or (backend == "portable" and dtype == np.complex128)):
        pytest.skip("takes minutes where multiply-adds are emulated")
    a, b = pair(rng, *shape, dtype)
    expected = reference(a, b)
    for left, right in ["CC", "CF", "FC", rng.choice(LAYOUTS, 2)]:
        x, y = Placed(a, left), Placed(b, right)
        assert_same_bits(pysme.matmul(x.array, y.array, reproducible=True), expected, (left, right))
    assert_same_bits(pysme.matmul(a, pysme.pack(b), reproducible=True), expected)
    assert_same_bits(pysme.matmul([a, a], b, reproducible=True)[1], expected)
    assert_same_bits(pysme.matmul([a, a], [b, b], reproducible=True)[1], expected)


@pytest.mark.brief
@pytest.mark.parametrize("storage", ["float16", "int8", "int4"])
def test_narrow_weights_are_summed_in_runs_in_either_mode(backend, rng, storage):
    a, b = pair(rng, 9, 40, 2 * RUN + 32, np.float32)
    packed = pysme.pack(b, storage=storage)
    expected = reference(a, np.asarray(packed))
    for rows in (1, 9):
        got = pysme.matmul(a[:rows], packed, reproducible=backend == "portable")
        assert_same_bits(got, expected[:rows])


@pytest.mark.host
def test_a_float32_sum_goes_on_past_2_to_the_24():
    x = np.ones(20_000_000, np.float32)
    with reproducible(), pysme.patch_numpy():
        assert x @ x == x.dot(x) == 20_000_000


@pytest.mark.host
def test_the_variances_of_a_million_rows_far_from_the_origin(rng):
    from sklearn.decomposition import PCA

    x = (100 + rng.standard_normal((10**6, 8)) * np.arange(1, 9)).astype(np.float32)
    with reproducible(), pysme.patch_numpy():
        found = PCA().fit(x).explained_variance_
    # The means come from NumPy's own float32 sum, which moves each variance by up to 1 either way.
    np.testing.assert_allclose(found, np.arange(8, 0, -1) ** 2, atol=1)
    np.testing.assert_allclose(found, PCA().fit(x).explained_variance_, atol=0.05)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_a_rows_bits_are_the_same_in_any_batch_and_however_b_was_packed(variant, rng, dtype):
    a, b = normal(rng, (40, 200), dtype), normal(rng, (200, 50), dtype)
    packed = [pysme.pack(b), *([pysme.pack(b, accumulate="e")] if dtype == np.float16 else [])]
    with reproducible():
        whole = pysme.matmul(a, b)
        for right, rows in itertools.product([b, pysme.pack(b), *packed], (1, 2, 17)):
            assert_same_bits(pysme.matmul(a[3 : 3 + rows], right), whole[3 : 3 + rows])
        assert_same_bits(pysme.matmul(a.reshape(8, 5, -1), [b] * 8).reshape(40, -1), whole)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_a_tiny_stack_and_patched_numpy(backend, rng, dtype):
    fill = few_lines(ill_conditioned)
    for a_shape, b_shape in [((200, 3, 3), (200, 3, 3)), ((70, 700), (700, 20))]:
        a, b = fill(rng, a_shape, dtype), fill(rng, b_shape, dtype)
        with reproducible(), pysme.patch_numpy(), np.errstate(under="ignore"):
            got = a @ b
        assert_same_bits(got, reference(a, b))


@pytest.mark.parametrize("dtype", [x for x in BLAS_DTYPES if np.dtype(x).kind == "f"])
def test_each_step_is_rounded_once_even_at_a_subnormal_halfway_point(variant, rng, dtype):
    limits = np.finfo(dtype)
    # Below a power of two the numbers are closer, so a smaller term counts.
    a, b = np.array([[1, -0.75], [1, 0.45 * limits.eps]], dtype)
    assert pysme.matmul(a, b, reproducible=True) == 1 - limits.epsneg
    tiny, near = float(limits.smallest_subnormal), float(limits.eps)
    # (1 + eps)(1 - eps) / 2 of the least subnormal is just short of a tie that rounds up.
    a = np.array([[1, (1 + near) * 2.0**-60]], dtype)
    b = np.array([[(2**20 + 1) * tiny], [(1 - near) * 2.0**59 * tiny]], dtype)
    assert pysme.matmul(a, b, reproducible=True) == b[0]
    for exponent in (0, limits.minexp // 2 - 5, limits.maxexp // 2 - 3):
        a, b = (normal(rng, x, dtype) * dtype(2.0**exponent) for x in ((25, 4), (4, 25)))
        a[:, 2], b[2] = -a[:, 0], b[0] * dtype(1 + near)
        assert_same_bits(pysme.matmul(a, b, reproducible=True), reference(a, b))


def scaled(fma, factor, x, start=None):
    """start + factor x, by the real part of the factor and then its imaginary one."""
    dtype = np.finfo(x.dtype).dtype
    fused = np.vectorize(fma, [dtype])
    parts = np.stack([x.real, x.imag])
    result = parts * dtype.type(factor.real) if start is None else fused(factor.real, parts, start)
    return fused(factor.imag, np.stack([-x.imag, x.real]), result) if factor.imag else result


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize(
    ("alpha", "beta"), [(1, 1), (-1, 1), (0.3, 0), (0.3, 0.7), (0.3 + 2j, 0.7 - 1j)]
)
def test_the_factors_are_applied_to_the_finished_sum(backend, blocks, rng, dtype, alpha, beta):
    is_complex, fma = np.dtype(dtype).kind == "c", FMA[np.finfo(dtype).bits // 8]
    alpha, beta = (complex(dtype(x if is_complex else complex(x).real)) for x in (alpha, beta))
    for shape, order in itertools.product(
        [(9, 11, 20), (9, 11, 90), (1, 11, 90), (9, 1, 90), (5, 3, RUN + 9)], "CF"
    ):
        a, b = pair(rng, *shape, dtype)
        c = normal(rng, shape[:2], dtype)
        parts = scaled(fma, alpha, reference(a, b))
        parts = scaled(fma, beta, c, parts) if beta else parts
        with reproducible():
            got = blas.gemm(alpha, a, b, beta, c.copy(order), overwrite_c=1)
        assert_same_bits(got, parts[0] + 1j * parts[1] if is_complex else parts[0], (shape, order))


@pytest.mark.brief
@pytest.mark.skipif(IS_PARTIAL, reason="needs every type")
def test_the_digests_that_every_release_must_give(variant, blocks):
    assert digests.computed() == digests.EXPECTED


@pytest.mark.host
def test_a_digest_is_that_of_the_definition():
    a, b = digests.matrix(19, 600, "float32"), digests.matrix(600, 70, "float32")
    assert digests.digest(reference(a, b)) == digests.EXPECTED["matmul float32"]
    a, b = digests.matrix(5, 9000, "float32"), digests.matrix(9000, 6, "float32")
    assert digests.digest(reference(a, b)) == digests.EXPECTED["long matmul float32"]


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("family", ["trmm", "trsm", "symm", "herk", "syr2k"])
def test_level_3_has_the_same_bits_on_every_backend_and_layout(backend, rng, dtype, family):
    order = 140 if family.startswith("tr") else 45
    for lower, other in itertools.product((0, 1), (0, 1)):
        a = normal(rng, (order, order), dtype) / 16 + np.eye(order, dtype=dtype)
        is_update = family.endswith("k")
        b = normal(rng, a.shape if is_update else (3, order) if other else (order, 3), dtype)
        flags = {"lower": lower, **({} if is_update else {"side": other})}
        flags |= {"overwrite_b": 1, "diag": lower & other} if family.startswith("tr") else {}

        def result(layout, a=a, b=b, flags=flags):
            placed = [Placed(x, layout) for x in (a, b)[: 1 if family == "herk" else 2]]
            with reproducible():
                return getattr(blas, family)(0.7, *(x.array for x in placed), **flags).copy()

        with configured(PYSME_BACKEND="portable"):
            expected = result("C")
        assert_same_bits(result("F"), expected, flags)
        with small_blocks():
            assert_same_bits(result(rng.choice(LAYOUTS)), expected, flags)


@pytest.mark.brief
@pytest.mark.skipif(sys.platform != "linux", reason="knows the layout of Linux's fenv_t")
def test_the_callers_rounding_and_flush_modes_are_ignored_and_kept(backend, rng):
    a, b = pair(rng, 90, 90, 90, np.float32, ill_conditioned)
    expected, before, after = reference(a, b), *((ctypes.c_uint32 * 8)() for _ in "ab")
    LIBM.fegetenv(before)
    changed = type(before)(*before)
    # Toward zero, and flushing: in FPCR, or in MXCSR.
    place, bits = (0, 7 << 22) if platform.machine() == "aarch64" else (7, 0xE040)
    changed[place] |= bits
    with small_blocks():
        LIBM.fesetenv(changed)
        got, default = pysme.matmul(a, b, reproducible=True), pysme.matmul(a, b)
        LIBM.fegetenv(after)
        LIBM.fesetenv(before)
    assert_same_bits(got, expected)
    assert after[place] & bits == bits and default.tobytes() != expected.tobytes()


def test_infinities_and_nans_fall_in_the_same_places(backend, rng):
    a, b = normal(rng, (20, 9), np.float32), normal(rng, (9, 20), np.float32)
    a[3, 2], a[5, 1], b[4, 7], b[2, 9] = np.inf, np.nan, -np.inf, 0
    assert np.array_equal(pysme.matmul(a, b, reproducible=True), reference(a, b), equal_nan=True)


def test_the_setting_the_keyword_and_explain():
    a = np.ones((70, 70), np.float32)
    assert not pysme.get_reproducible() and "mode     default" in str(pysme.explain(a, a))
    assert "mode     reproducible" in str(pysme.explain(a, a, reproducible=np.True_))
    for value in ("1", " True ", "ON"):
        with configured(PYSME_REPRODUCIBLE=value):
            assert pysme.get_reproducible() and pysme.explain(a, a).reproducible
            assert not pysme.explain(a, a, reproducible=False).reproducible
    for call in (lambda x: pysme.matmul(a, a, reproducible=x), pysme.set_reproducible):
        with pytest.raises(TypeError, match="True or False"):
            call("false")


def test_what_numpy_would_compute_is_refused_unless_it_is_exact():
    for dtype in (np.longdouble, object):
        with pytest.raises(TypeError, match="cannot be reproducible"):
            pysme.matmul(np.ones(3, dtype), np.ones(3, dtype), reproducible=True)
    assert pysme.matmul([True], [True], reproducible=True)
    assert pysme.matmul([2, 3], [4, 5], reproducible=True) == 23


@pytest.mark.host
def test_the_commands(tmp_path):
    def output(*words):
        command = [sys.executable, "-m", "pysme", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    (script := tmp_path / "script.py").write_text(
        "import sys; from pysme._cli.digests import digest, matrix\n"
        "print(digest(matrix(19, 600, 'float32') @ matrix(600, 70, 'float32')), *sys.argv[1:])"
    )
    said = output("run", "--reproducible", script, "--reproducible").split()
    assert said == [digests.EXPECTED["matmul float32"], "--reproducible"]
    assert "default" in output("bench", "--shape", "40", "--seconds", "0.001", "--reproducible")


def test_the_error_does_not_grow_with_k(backend, rng):
    def error(k, **mode):
        a, b = normal(rng, (8, k), np.float32), normal(rng, (k, 8), np.float32)
        return np.std(pysme.matmul(a, b, **mode) - a.astype(float) @ b.astype(float)) / np.sqrt(k)

    one_run = error(RUN, reproducible=True)
    assert error(RUN) < 0.6 * one_run
    long = 10**5 if EMULATED else 10**6
    assert error(long) < 0.6 * one_run and error(long, reproducible=True) < 1.5 * one_run
