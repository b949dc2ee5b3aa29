"""A model of the time that a trace takes on one fast SME unit of an M4. It is never a measurement.

Sources of the published constants:
  TZ  github.com/tzakharko/m4-sme-exploration
  MT  github.com/tesch1/MTGEMM-A
  EI  Eigen's SME backend
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.profiler.trace import LINE_BYTES, OVERHEAD, STRIDE_OF_4K, STRIDED, Kind, Trace

# Published. Bandwidths are in GB/s, which is bytes a nanosecond.
UNIT_GHZ = 3.9  # TZ
OUTER_INTERVAL = {4: 1, 2: 2, 1: 2}  # cycles, by the bytes of a widened input; TZ
OUTER_LATENCY = {4: 4, 2: 8, 1: 4}  # TZ
VECTOR_CYCLES = 4  # FMLA into a Z register; TZ
ZA_ARITHMETIC_CYCLES = 0.5  # for each vector: 250 GFLOPS; TZ
SCALAR_FLOAT_CYCLES = 40  # EI
LOAD_SINGLE, LOAD_FOUR = 465, 992  # from L2; MT
STORE = 210  # TZ
MEMORY, MEMORY_PREFETCHED, MEMORY_STRIDED, MEMORY_STRIDE_OF_4K = 157, 146, 105, 69  # MT
CORE_STORE_SLOWDOWN = 2008 / 1320  # MT
MODE_ENTRY_NS = 15.5  # the middle of 11 to 20, reported for an M5 Max

# Assumed.
LOAD_PAIR = (LOAD_SINGLE * LOAD_FOUR) ** 0.5
MOVE_CYCLES = 1  # for each vector that enters or leaves ZA
TURN_CYCLES = 4  # one latency, whenever ZA turns between outer products and anything else
CORE_INSTRUCTIONS_A_NS = 4 * 4.4  # four a cycle at 4.4 GHz
#: Within this many instructions, arithmetic, L2 and memory overlap, and the slowest sets the time.
#: The exception is a strided load, which no prefetcher foresees and which stalls the unit. That
#: rule was chosen with the ladder's published speeds in view, so the ladder does not test it blind.
WINDOW = 256


def _lookup(table: dict[int, Any], keys: NDArray[Any]) -> NDArray[Any]:
    return np.take(np.array([table.get(key, 0) for key in range(max(table) + 1)], np.float32), keys)


def nanoseconds(traces: list[Trace], apart: bool) -> float:
    """For one trace a thread. A unit that threads share does their work in turn."""
    times = [_unit_and_core(trace) for trace in traces]
    longest = max(unit + core for unit, core in times)
    return longest if apart else max(longest, sum(unit for unit, _ in times))


def _unit_and_core(trace: Trace) -> tuple[float, float]:
    kind, vectors = trace.kind, trace.vectors
    window = np.cumsum(np.isin(kind, (Kind.OUTER, *OVERHEAD))) // WINDOW

    def total(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(window, values)

    each_vector = {
        Kind.MOVE: MOVE_CYCLES,
        Kind.ZA_ARITHMETIC: ZA_ARITHMETIC_CYCLES,
        Kind.VECTOR: VECTOR_CYCLES,
        Kind.SCALAR_FLOAT: SCALAR_FLOAT_CYCLES,
        Kind.OTHER: 0,
    }
    other_cycles = _lookup({int(k): v for k, v in each_vector.items()}, kind) * vectors
    other_cycles += MOVE_CYCLES * (trace.on_za & np.isin(kind, (Kind.LOAD, Kind.STORE)))
    on_za = np.flatnonzero(trace.on_za)
    other_cycles[on_za[1:][np.diff(kind[on_za] == Kind.OUTER)]] += TURN_CYCLES
    latency = _lookup(OUTER_LATENCY, trace.input_bytes)
    longest_chain = (
        np.bincount(8 * window + trace.tile, latency, 8 * window[-1] + 8).reshape(-1, 8).max(1)
    )
    outer_cycles = np.maximum(total(_lookup(OUTER_INTERVAL, trace.input_bytes)), longest_chain)
    outer_cycles *= np.where(total(trace.stores_inside_loops()), CORE_STORE_SLOWDOWN, 1)
    arithmetic = (outer_cycles + total(other_cycles)) / UNIT_GHZ

    load_ns = {1: 64 / LOAD_SINGLE, 2: 128 / LOAD_PAIR, 3: 192 / LOAD_PAIR, 4: 256 / LOAD_FOUR}
    l2 = (kind == Kind.LOAD) * _lookup(load_ns, vectors) + (
        kind == Kind.STORE
    ) * trace.bytes / STORE
    stalls = (kind == Kind.LOAD) & (trace.flags & STRIDED > 0)
    bandwidth = np.select(
        [trace.flags & STRIDE_OF_4K > 0, stalls, kind == Kind.PREFETCH],
        [MEMORY_STRIDE_OF_4K, MEMORY_STRIDED, MEMORY_PREFETCHED],
        MEMORY,
    )
    memory = trace.misses / bandwidth * LINE_BYTES
    on_core = kind == Kind.CORE

    overlapped = np.maximum.reduce(
        [arithmetic, total(l2 * ~stalls), total(memory * ~(stalls | on_core))]
    )
    stalled = np.maximum(l2, memory)[stalls].sum()
    core = max(trace.bytes[on_core].sum() / CORE_INSTRUCTIONS_A_NS, memory[on_core].sum())
    return float(overlapped.sum() + stalled), float(
        core + MODE_ENTRY_NS * np.sum(kind == Kind.ENTRY)
    )
