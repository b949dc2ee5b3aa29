"""One product to profile."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Shape: TypeAlias = tuple[int, int, int]


class Plan(NamedTuple):
    """What pysme would do with a whole product."""

    blocks: Shape
    threads: int
    backend: str


@dataclass(frozen=True)
class Run:
    #: pysme; neon or unit, for pysme held to that engine; openblas; or a rung such as V05.
    target: str
    dtype: str
    #: m, n and k.
    shape: Shape
    #: The corner of the product that is really computed, with the strides of the whole.
    slab: Shape | None = None
    #: Which of "a" and "b" are column-major.
    transposed: str = ""
    batch: int = 1
    #: matmul, syrk, trmm, trsm, cholesky or lu_factor; eigh, eigvalsh or svd of an m x k matrix; or
    #: nearest, for ten of n points to each of m queries.
    routine: str = "matmul"
    result: str | None = None
    accumulate: str | None = None
    reproducible: bool = False
    #: If set, B is packed so beforehand.
    storage: str | None = None
    activations: str | None = None
    threads: int = 1
    #: A name in chips.py.
    chip: str = "m4pro"
    #: A digit for each thread: the cluster on which it has landed. By default they spread out.
    placement: str = ""
    #: Whether OpenBLAS must pack its blocks, as it would for the whole of which this is a slab.
    packs: bool = False
    #: The last is traced. Two leave scratch memory in the cache, and none only asks for the plan.
    passes: int = 1
    #: Whether each pass gets new operands, as if the old ones had been too large to stay there.
    is_cold: bool = False

    @property
    def is_ours(self) -> bool:
        return self.target in ("pysme", "neon", "unit")

    @property
    def multiply_adds(self) -> float:
        """Real ones, in the whole product."""
        m, n, k = self.shape
        share = {"matmul": 1, "nearest": 1, "cholesky": 1 / 6, "lu_factor": 1 / 3}.get(
            self.routine, 0.5
        )
        return m * n * k * self.batch * share * (4 if self.dtype.startswith("complex") else 1)

    @property
    def outer_products_needed(self) -> float:
        """At 512 bits."""
        each = {"float32": 256, "complex64": 256, "float64": 64, "complex128": 64}
        each |= {"float16": 1024 if self.accumulate else 512, "bfloat16": 512}
        return self.multiply_adds / each.get(self.dtype, 1024)
