"""The groups of the benchmark suite. Shapes are m x n x k."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from pysme._bench import cases, inference, linalg, search
from pysme._bench.cases import Array, Case, Contest, DType, Shape, random_array

Maker: TypeAlias = Callable[[Array, Array], Contest]

SQUARES = (256, 512, 1000, 1023, 1024, 1025, 2048, 4095, 4096, 4097)
SMALL = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128)

# The 24 shapes from language models in Deng et al., arXiv:2512.21473.
_WEIGHTS = [(2112, 7168), (24576, 1536), (32768, 512), (7168, 16384), (4096, 7168), (7168, 2048)]
_TALL = [(4096, 4096), (11008, 4096), (4096, 11008), (5120, 5120), (13824, 5120), (5120, 13824)]
MODEL = [(m, n, k) for m in (64, 128, 4096) for n, k in _WEIGHTS] + [(m, 256, k) for m, k in _TALL]

THIN = [
    *((few, 4096, 4096) for few in (1, 2, 4, 8, 16, 32)),
    *((4096, few, 4096) for few in (1, 2, 4, 8, 16, 32)),
    *((4096, 4096, k) for k in (4, 16, 64)),
    (16, 16, 4096),
    *((side, side, 25600) for side in (80, 110, 140, 170, 200)),
    (1000000, 3, 3),
]

#: The cases that the tour borrows from other groups, with its own labels for them.
_TOUR = {
    ("factorisations", "solve 1000 x 1000"): "solve 1000 x 1000",
    ("stacks to 8", "inv 10000 x 4 x 4"): "10000 inverses of 4",
    ("int4, against NumPy", "1 x 3072 x 768"): "1 x 3072 x 768, int4 weights",
}

_LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "transposed": np.asfortranarray,
    "stepped": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
}

_FLAGS: dict[str, dict[str, tuple[int, ...]]] = {
    "gemm": {"trans_a": (0, 1, 2), "trans_b": (0, 1, 2)},
    **{name: {"side": (0, 1), "lower": (0, 1)} for name in ("symm", "hemm")},
    **{name: {"trans": (0, 1), "lower": (0, 1)} for name in ("syrk", "syr2k")},
    **{name: {"trans": (0, 2), "lower": (0, 1)} for name in ("herk", "her2k")},
    **{
        name: {"side": (0, 1), "lower": (0, 1), "trans_a": (0, 1, 2), "diag": (0, 1)}
        for name in ("trmm", "trsm")
    },
}


def _case(group: str, label: str, dtype: DType, a: Shape, b: Shape, make: Maker) -> Case:
    def prepare() -> Contest:
        # An extra axis gives b other values than a, where their shapes are the same.
        return make(random_array(a, dtype), random_array((1, *b), dtype)[0])

    return Case(group, label, dtype, prepare)


def product(group: str, dtype: DType, shape: Shape, make: Maker = cases.matmul_contest) -> Case:
    m, n, k = shape
    return _case(group, f"{m} x {n} x {k}", dtype, (m, k), (k, n), make)


def _products(group: str, shapes: list[tuple[int, int, int]], dtype: DType) -> Iterator[Case]:
    return (product(group, dtype, shape) for shape in shapes)


def _small(dtype: DType) -> Iterator[Case]:
    for n in SMALL:
        yield product("small", dtype, (n, n, n), partial(cases.matmul_contest, allocating=True))


def _stack(dtype: DType) -> Iterator[Case]:
    make = cases.matmul_contest
    for n in (2, 3, 4, 8, 9, 16, 32):
        yield _case("stack", f"10000 pairs of {n}", dtype, (10000, n, n), (10000, n, n), make)
    for shape in ((512, 1, 1000), (128, 4, 1000)):
        yield _case("stack", f"{shape} @ one matrix", dtype, shape, (1000, 1000), make)


def _rearranged(change: Callable[[Array], Array], side: str, a: Array, b: Array) -> Contest:
    return cases.matmul_contest(change(a) if side == "a" else a, change(b) if side == "b" else b)


def _layout(dtype: DType) -> Iterator[Case]:
    square = (1024, 1024)
    makers: dict[str, Maker] = {
        f"{side} {name}": partial(_rearranged, change, side)
        for name, change in _LAYOUTS.items()
        for side in "ab"
    }
    makers["column-major C += A B"] = lambda a, b: cases.accumulating_contest(a.T, b.T)
    makers["a @ a.T"] = lambda a, _: cases.matmul_contest(a, a.T)
    makers["stepped @ vector"] = lambda a, b: _rearranged(_LAYOUTS["stepped"], "a", a, b[0])
    for label, make in makers.items():
        yield _case("layout", label, dtype, square, square, make)


def _level3(dtype: DType) -> Iterator[Case]:
    for family, choices in _FLAGS.items():
        if dtype.kind != "c" and family.startswith("he"):
            continue
        variants = [
            dict(zip(choices, x, strict=True)) for x in itertools.product(*choices.values())
        ]
        runs: list[tuple[int, dict[str, int]]] = [
            (n, {}) for n in (64, 128, 256, 512, 1024, 2048)
        ] + [(1024, x) for x in variants[1:]]
        for n, flags in runs:
            if dtype.kind == "c" or 2 not in flags.values():
                label = " ".join([str(n), *(f"{k}={v}" for k, v in flags.items() if v)])
                yield Case(
                    family, label, dtype, partial(cases.level3_contest, family, dtype, n, flags)
                )


def _types(dtype: DType) -> Iterator[Case]:
    for n in (1024, 2048):
        yield product("types", dtype, (n, n, n), cases.type_contest)


def _tour(dtype: DType) -> Iterator[Case]:
    """A job of each kind."""
    yield product("tour", dtype, (2048,) * 3, cases.everyday_contest)
    yield from _products("tour", [(8, 4096, 4096), (1000000, 3, 3)], dtype)
    yield _case(
        "tour", "10000 pairs of 4", dtype, (10000, 4, 4), (10000, 4, 4), cases.matmul_contest
    )
    yield product("tour", np.dtype("float16"), (1024,) * 3)
    for case in (*linalg.cases(dtype), *inference.cases(dtype)):
        if label := _TOUR.get((case.group, case.label)):
            yield Case("tour", label, case.dtype, case.prepare)


_REAL = ("float32", "float64")
_COMPLEX = ("complex64", "complex128")

#: Each group's cases for a dtype, and the dtypes that it runs by default.
GROUPS: dict[str, tuple[Callable[[DType], Iterator[Case]], tuple[str, ...]]] = {
    "quick": (partial(_products, "quick", [(1024,) * 3, (2048,) * 3]), _REAL),
    "tour": (_tour, ("float32",)),
    "square": (partial(_products, "square", [(n, n, n) for n in SQUARES]), _REAL),
    "model": (partial(_products, "model", MODEL), _REAL),
    "thin": (partial(_products, "thin", THIN), _REAL),
    "small": (_small, _REAL),
    "stack": (_stack, _REAL),
    "layout": (_layout, _REAL),
    "level3": (_level3, _REAL + _COMPLEX),
    "types": (
        _types,
        (*_COMPLEX, "float16", "bfloat16", "int8", "int16", "int32", "int64", "bool"),
    ),
    "prepacked": (
        lambda dtype: iter(
            [product("prepacked", dtype, (16, 4096, 4096), cases.prepacked_contest)]
        ),
        ("float32",),
    ),
    "linalg": (linalg.cases, _REAL),
    "search": (search.cases, ("float32",)),
    "inference": (inference.cases, ("float32",)),
}
