"""Chooses corners of a large product whose traces, weighted, add up to the whole."""

from dataclasses import replace
from math import prod

from bench.profiler.run import Run, Shape
from pysme._loops import dtype_named

L2_BYTES = 16 << 20
#: OpenBLAS reads B in place in a float32 product below this, and otherwise packs these blocks.
OPENBLAS_DIRECT_MACS = 3100**3
OPENBLAS_BLOCKS = {"float32": (2048, 512, 1024), "float64": (1024, 256, 512)}


def _line_through(run: Run, axis: int, small: Shape, large: Shape) -> dict[Run, float]:
    """Two slabs differ along the loop over which packing is spread, and a line through them gives
    its whole length. The other two loops repeat, and are scaled."""
    repeats = prod(run.shape) / prod(small) * small[axis] / run.shape[axis]
    if large == small:
        return {replace(run, slab=small): repeats * run.shape[axis] / small[axis]}
    beyond = (run.shape[axis] - small[axis]) / (large[axis] - small[axis])
    weights = {small: (1 - beyond) * repeats, large: beyond * repeats}
    return {replace(run, slab=slab): weight for slab, weight in weights.items() if weight}


def of_blocks(run: Run, blocks: Shape) -> dict[Run, float]:
    (_, n, k), (mc, nc, kc) = run.shape, map(min, blocks, run.shape)
    # If one block spans the columns, the blocks follow each other along k instead.
    if nc < n:
        return _line_through(run, 1, (mc, nc, kc), (mc, min(2 * nc, n), kc))
    return _line_through(run, 2, (mc, nc, kc), (mc, nc, min(2 * kc, k)))


def of_peer(run: Run) -> dict[Run, float]:
    m, n, k = run.shape
    is_direct = run.dtype == "float32" and m > 2 and m * n * k < OPENBLAS_DIRECT_MACS
    if run.target == "openblas" and not is_direct:
        return of_blocks(replace(run, packs=True), OPENBLAS_BLOCKS[run.dtype])
    # These read B in place, so their slab keeps its width, and enough of it to overflow L2. The
    # depth is whole blocks of every rung.
    size, multiple = dtype_named(run.dtype).itemsize, 256 if run.target == "openblas" else 3072
    depth = min(k, -(-2 * L2_BYTES // (n * size * multiple)) * multiple)
    # With a small B, it is A that must overflow.
    b_is_large = n * depth * size >= L2_BYTES
    rows = min(m, 128 // size if b_is_large else L2_BYTES // (depth * size) // 64 * 32)
    weights = _line_through(run, 0, (rows, n, depth), (min(2 * rows, m), n, depth))
    # OpenBLAS reads in place only if no matrix has gaps.
    return {replace(x, shape=x.slab or x.shape, slab=None): w for x, w in weights.items()}
