"""A model of the time that a trace takes on one fast SME unit of an M4. It is never a measurement.

Sources of the published constants:
  TZ  github.com/tzakharko/m4-sme-exploration
  MT  github.com/tesch1/MTGEMM-A, results/ubench_2026-09-22.txt and its README
  EI  Eigen's SME backend
"""

from dataclasses import dataclass

import numpy as np

from bench.profiler.events import Events
from bench.profiler.trace import LINE_BYTES

# Published. Bandwidths are in GB/s, which is bytes a nanosecond.
UNIT_GHZ = 3.9  # TZ
VECTOR_CYCLES = 4  # FMLA into a Z register; TZ
ZA_ARITHMETIC_CYCLES = 0.5  # for each vector: 250 GFLOPS; TZ
SCALAR_FLOAT_CYCLES = 40  # EI
LOAD_SINGLE, LOAD_FOUR = 465, 992  # from L2; MT
STORE = 210  # TZ
MEMORY, MEMORY_PREFETCHED, MEMORY_BY_CORE = 157, 146, 121  # MT
CORE_STORE_SLOWDOWN = 2008 / 1320  # MT
JUST_WRITTEN_NS = 40 * LINE_BYTES / 1024  # MT

# Assumed, because no published run depends on them enough to fit them.
LOAD_PAIR = (LOAD_SINGLE * LOAD_FOUR) ** 0.5
#: Two vectors a cycle. MT's transposer runs at 245 GB/s, which is a cycle for a vector in and out.
MOVE_CYCLES = 0.5
CORE_INSTRUCTIONS_A_NS = 4 * 4.4  # four a cycle at 4.4 GHz
SYSTEM_CALL_NS = 120


@dataclass(frozen=True)
class Fitted:
    """What calibration.py fits. `make profile ARGS="--report fit"` prints these values anew."""

    #: For each vector that goes straight between memory and ZA.
    slice_cycles: float = 1.21
    #: Whenever ZA turns between outer products and anything else.
    turn_cycles: float = 1.11
    #: Into streaming mode and out, which waits for the unit's last store. So does a core that
    #: reads what the unit has just written.
    entry_ns: float = 36.4
    #: A store by the core in streaming mode, outside the loops of outer products.
    core_store_between_ns: float = 0.503
    #: A store of less than a whole vector.
    partial_store_ns: float = 1.35
    #: For a page that the nearer TLB lacks, and on top if the other lacks it too.
    new_page_ns: float = 0.262
    page_walk_ns: float = 0.453
    #: For a load from memory that no prefetcher foresees, and on top if its stride is 4 KB times n.
    strided_ns: float = 1.73
    stride_of_4k_ns: float = 0.824
    #: For a line that is stored to while it is in memory, and that must go back there.
    far_store_ns: float = 1.04
    #: The share of a wait for memory, or of the arithmetic if less, that the other does not hide.
    unhidden_share: float = 0.996
    core_store_ns: float = 0.0966
    core_strided_ns: float = 6.07


FITTED = Fitted()


def on_unit(e: Events, costs: Fitted) -> float:
    cycles = (
        e["outer cycles"] * np.where(e["core stores in loops"], CORE_STORE_SLOWDOWN, 1)
        + e["vectors moved"] * MOVE_CYCLES
        + e["slices moved"] * costs.slice_cycles
        + e["vectors summed in ZA"] * ZA_ARITHMETIC_CYCLES
        + e["vector operations"] * VECTOR_CYCLES
        + e["scalar floats"] * SCALAR_FLOAT_CYCLES
        + e["turns"] * costs.turn_cycles
    )
    l2 = (
        e["single loads"] * 64 / LOAD_SINGLE
        + e["double loads"] * 128 / LOAD_PAIR
        + e["quadruple loads"] * 256 / LOAD_FOUR
        + e["bytes stored"] / STORE
        + e["partial stores"] * costs.partial_store_ns
    )
    issue = e["streaming instructions"] / CORE_INSTRUCTIONS_A_NS
    busy = np.maximum.reduce([cycles / UNIT_GHZ, l2, issue])
    awaited = (
        e["far lines loaded"] * LINE_BYTES / MEMORY
        + e["far lines stored"] * costs.far_store_ns
        + e["far strided loads"] * costs.strided_ns
        + e["far loads 4 KB apart"] * costs.stride_of_4k_ns
    )
    memory = awaited + e["far lines prefetched"] * LINE_BYTES / MEMORY_PREFETCHED
    stalls = (
        e["new pages"] * costs.new_page_ns
        + e["page walks"] * costs.page_walk_ns
        + e["lines just written"] * JUST_WRITTEN_NS
        + e["waits for the unit"] * costs.entry_ns
        + e["core stores between loops"] * costs.core_store_between_ns
    )
    each = np.maximum(busy, memory) + costs.unhidden_share * np.minimum(busy, awaited) + stalls
    return float(each @ e["repeats"])


def on_core(e: Events, costs: Fitted) -> float:
    busy = e["core instructions"] / CORE_INSTRUCTIONS_A_NS + e["core stores"] * costs.core_store_ns
    memory = (
        e["core far lines"] * LINE_BYTES / MEMORY_BY_CORE
        + e["core far strided accesses"] * costs.core_strided_ns
    )
    calls = e["mode entries"] * costs.entry_ns + e["system calls"] * SYSTEM_CALL_NS
    return float((np.maximum(busy, memory) + calls) @ e["repeats"])
