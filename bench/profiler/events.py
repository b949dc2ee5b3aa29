"""Sums a trace, a short window at a time, into the events that the model puts a price on."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bench.profiler import trace as records
from bench.profiler.trace import OVERHEAD, Kind, Trace

#: By name, one count for each window. "repeats" says how many windows had the same counts.
Events: TypeAlias = dict[str, NDArray[Any]]

#: Within this many instructions, the work of the unit, L2 and memory can overlap. Assumed.
WINDOW = 256
#: By the bytes of an input. Published: github.com/tzakharko/m4-sme-exploration
OUTER_INTERVAL_CYCLES = {4: 1, 2: 2, 1: 2}
OUTER_LATENCY_CYCLES = {4: 4, 2: 8, 1: 4}


def _lookup(table: dict[int, int], keys: NDArray[Any]) -> NDArray[Any]:
    return np.array([table.get(key, 0) for key in range(max(table) + 1)], np.uint8).take(keys)


def of(trace: Trace) -> Events:
    is_kind = {kind: trace.kind == kind for kind in Kind}
    issued = np.flatnonzero(np.logical_or.reduce([is_kind[x] for x in (Kind.OUTER, *OVERHEAD)]))
    starts = np.concatenate([[0], issued[WINDOW::WINDOW]])

    def total(values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(values, starts, dtype=np.float32)

    def flagged(flag: int) -> NDArray[Any]:
        return np.asarray(trace.flags & flag > 0)

    loads, stores, on_core = is_kind[Kind.LOAD], is_kind[Kind.STORE], is_kind[Kind.CORE]
    prefetches, strided = is_kind[Kind.PREFETCH], flagged(records.STRIDED)
    far = trace.misses
    far_visits = np.minimum(far, 1) * strided

    outer = np.flatnonzero(is_kind[Kind.OUTER])
    chain_of = 8 * (np.searchsorted(starts, outer, "right") - 1) + trace.tile[outer]
    latencies = _lookup(OUTER_LATENCY_CYCLES, trace.input_bytes[outer])
    longest_chain = np.bincount(chain_of, latencies, 8 * len(starts)).reshape(-1, 8).max(1)
    on_za, turns = np.flatnonzero(trace.on_za), np.zeros(len(trace.kind), bool)
    turns[on_za[1:][np.diff(is_kind[Kind.OUTER][on_za])]] = True
    inside_loops = trace.stores_inside_loops()

    found = {
        "outer cycles": np.maximum(
            total(_lookup(OUTER_INTERVAL_CYCLES, trace.input_bytes)), longest_chain
        ),
        "vectors moved": total(is_kind[Kind.MOVE] * trace.vectors),
        "slices moved": total(trace.on_za & (loads | stores)),
        "vectors summed in ZA": total(is_kind[Kind.ZA_ARITHMETIC] * trace.vectors),
        "vector operations": total(is_kind[Kind.VECTOR] * trace.vectors),
        "scalar floats": total(is_kind[Kind.SCALAR_FLOAT]),
        "turns": total(turns),
        "single loads": total(loads & (trace.vectors == 1)),
        "double loads": total(loads & (trace.vectors >> 1 == 1)),
        "quadruple loads": total(loads & (trace.vectors == 4)),
        "bytes stored": total(stores * trace.bytes),
        "partial stores": total(flagged(records.PARTIAL_LINE)),
        "new pages": total(flagged(records.NEW_PAGE)),
        "page walks": total(flagged(records.PAGE_WALK)),
        "lines just written": total(trace.lines_just_written),
        "waits for the unit": total(flagged(records.WAITS_FOR_UNIT)),
        "far lines loaded": total(far * loads),
        "far lines stored": total(far * stores),
        "far lines prefetched": total(far * prefetches),
        "far strided loads": total(far_visits * loads),
        "far loads 4 KB apart": total(far_visits * (~on_core & flagged(records.STRIDE_OF_4K))),
        "core stores in loops": total(inside_loops),
        "core stores between loops": total(is_kind[Kind.CORE_STORE] & ~inside_loops),
        "streaming instructions": total(trace.core_instructions * ~on_core),
        "mode entries": total(is_kind[Kind.ENTRY]),
        "system calls": total(is_kind[Kind.SYSTEM_CALL]),
        "core instructions": total(trace.core_instructions * on_core),
        "core stores": total(trace.bytes * on_core),
        "core far lines": total(far * on_core),
        "core far strided accesses": total(far_visits * on_core),
    }
    table = np.ascontiguousarray(np.array([*found.values()], np.float32).T)
    rows, repeats = np.unique(table.view(f"V{table[0].nbytes}"), return_counts=True)
    columns = rows.view(np.float32).reshape(len(rows), -1).T.astype(float)
    return {**dict(zip(found, columns, strict=True)), "repeats": repeats}
