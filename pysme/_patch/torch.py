"""The door of PyTorch's own products, which include those in the types that no BLAS has."""

import contextlib
import sys
from collections.abc import Iterator

from pysme import _core
from pysme._patch import originals, routines
from pysme._patch.doors import left_alone

_PRODUCT = "4implERKNS_6TensorES4_S4_"
#: As C++ spells them, in the order of torch.h.
OPERATORS = [
    f"_ZN2at6native{len(name) + 19}structured_{name}_out_cpu{_PRODUCT}{factors}"
    for names, factors in [
        (("mm", "bmm"), ""),
        (("addmm", "baddbmm", "addmv"), "RKN3c106ScalarES8_S4_"),
    ]
    for name in names
]
#: A variable that holds the loops for the plainest CPU, and one that remembers which were chosen.
#: int64_t is `long long` on a Mac, and else `long`.
LOOPS = (
    "_ZN2at6native12DispatchStubIPFvN3c1010ScalarTypeENS0_13TransposeTypeES4_{0}{0}{0}RKNS2_6Scalar"
    "EPKv{0}S9_{0}S7_Pv{0}ENS0_7cpublas31gemm_stub_DECLARE_DISPATCH_typeEE7DEFAULTE"
)
CHOSEN_LOOPS = "_ZN2at6native7cpublas9gemm_stubE"
READERS = [f"aoti_torch_get_{x}" for x in ("dim", "sizes", "strides", "dtype", "data_ptr")]


@contextlib.contextmanager
def door(start: int, path: bytes) -> Iterator[None]:
    """For libtorch_cpu, which has been loaded but need not have begun to run."""
    *readers, write = (originals.find(path, x) for x in READERS)
    # Reading with this one leaves a lazy copy shared.
    read = originals.find(path, "torch_get_const_data_ptr") or write
    operators = [originals.find(path, x) for x in OPERATORS]
    holder = originals.find(path, LOOPS.format("x" if sys.platform == "darwin" else "l"))
    loops = _core.pointer_at(holder) if holder else 0
    host = routines.host_of(start, path)
    addresses = [*readers, read, write, *operators, loops]
    *stand_ins, our_loops = _core.torch_stand_ins(addresses, host, *originals.torch_rivals())

    swaps = {
        x: y for x, y in zip(operators, stand_ins, strict=True) if x and all(readers) and write
    }
    variables: list[int] = []
    # A Mac's library calls its operators directly. Swapping those would change only other callers.
    if sys.platform == "darwin" or not _core.swap_pointers(start, swaps, []):
        swaps, variables = {loops: our_loops}, [holder, originals.find(path, CHOSEN_LOOPS)]
        if not (loops and all(variables) and _core.swap_pointers(0, swaps, variables)):
            left_alone["PyTorch's own products"] = "it does not have the functions that pysme knows"
            swaps = {}
    try:
        yield
    finally:
        back = {ours: own for own, ours in swaps.items()}
        _core.swap_pointers(0 if variables else start, back, variables * bool(back))
