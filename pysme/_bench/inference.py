"""The benchmarks of narrow weights and fused layers."""

import importlib.util
import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

import pysme
from pysme._bench import weight_peers
from pysme._bench.cases import Array, Case, Contest, DType, product_error, random_array
from pysme._bench.weight_peers import GROUP_SIZE, Weights

BITS = {"float32": 32, "float16": 16, "bfloat16": 16, "int8": 8, "int4": 4}
ROUNDING = ("int8, rounded x", "int4, rounded x")
#: k and n.
SHAPES = ((768, 3072), (4096, 4096), (4096, 14336))
ROWS = (1, 8, 64, 512)
#: How many times the rounding of float32 a contestant may be off, if it rounds x to 8 bits.
_ROUNDED_X_SLACK = 1000


def _weights(storage: str, k: int, n: int) -> Weights:
    half = 8 if storage == "int4" else 128
    codes = np.random.default_rng(k).integers(1 - half, half, (n, k), np.int8)
    # With an extreme code in every group, a peer that quantises the values finds the same codes.
    codes[:, ::GROUP_SIZE] = -8 if storage == "int4" else 127
    return Weights(storage, codes * np.float32(0.5 / half), codes, 0.5 / half)


def _packed(w: Weights, activations: Any = None) -> pysme.PackedMatrix:
    storage: Any = None if w.storage == "float32" else w.storage
    if w.storage.startswith("int"):
        options: Any = {"scales": w.scale, "group_size": GROUP_SIZE, "activations": activations}
        return pysme.pack(w.codes.T, storage=storage, **options)
    return pysme.pack(w.values.T, storage=storage)


def _in_turn(make: Callable[[], Any], w: Weights, storage: str) -> Callable[[], Any]:
    """Gives one of several copies. Together they overflow the caches, as a model's weights do."""
    caches = pysme.info()["caches"]
    count = -(-2 * max(caches.values()) * 8 // (w.codes.size * BITS[storage]))
    return itertools.cycle([make() for _ in range(count)]).__next__


def _peer_in_turn(
    make: weight_peers.Maker, w: Weights, x: Array, threads: int
) -> Callable[[], Any]:
    return _in_turn(partial(make, w, x, threads), w, w.storage)


def _contest(kind: str, m: int, k: int, n: int, against: str) -> Contest:
    storage, activations = kind.split(",")[0], "int8" if kind in ROUNDING else None
    w, x = _weights(storage, k, n), random_array((m, k), np.dtype(np.float32))
    out = np.empty((m, n), np.float32)
    names = {"x": x, "out": out, "np": np, "pysme": pysme, "linear": pysme.linear}
    names["packed"] = _in_turn(partial(_packed, w, activations), w, storage)
    contest = Contest(
        {"pysme": "linear(x, packed(), out=out)"},
        names,
        2.0 * m * n * k,
        lambda c: product_error(x, w.values.T, c),
    )
    if activations:
        contest.slack["pysme"] = _ROUNDED_X_SLACK
    peers = list(weight_peers.installed(storage)) if against == "peers" else []
    for i, (name, make) in enumerate(peers):
        contest.names[f"peer{i}"] = cache(partial(_peer_in_turn, make, w, x))
        contest.statements[name] = f"peer{i}(pysme.get_num_threads())()()"
        contest.slack[name] = _ROUNDED_X_SLACK
    if against == "our float32":
        contest.names["wide"] = _in_turn(partial(pysme.pack, w.values.T), w, "float32")
        contest.statements["pysme float32"] = "linear(x, wide(), out=out)"
    elif not peers:
        contest.names["plain"] = _in_turn(partial(np.ascontiguousarray, w.values.T), w, "float32")
        contest.statements["NumPy float32"] = "np.matmul(x, plain(), out)"
    return contest


def _layer_contest(against: str) -> Contest:
    (m, k, n), single = (128, 768, 3072), np.dtype(np.float32)
    w, x, bias = _weights("float32", k, n), random_array((m, k), single), random_array((n,), single)
    bare = x @ w.values.T
    gelu = pysme.linear(bare + bias, np.eye(n, dtype=single), activation="gelu")
    names = {"x": x, "bias": bias, "out": np.empty_like(bare), "linear": pysme.linear}
    names["packed"] = _in_turn(partial(_packed, w), w, "float32")
    statements = {"pysme": "linear(x, packed(), bias, activation='gelu', out=out)"}
    if against == "PyTorch":
        import torch

        names |= {"f": torch.nn.functional, "tx": torch.from_numpy(x), "tb": torch.from_numpy(bias)}
        names["tw"] = _in_turn(partial(torch.tensor, w.values), w, "float32")
        statements["PyTorch"] = "f.gelu(f.linear(tx, tw(), tb)).numpy()"
    else:
        statements["pysme, bare product"] = "linear(x, packed(), out=out)"

    def error(c: Array) -> float:
        return float(min(np.abs(c - wanted).max() for wanted in (gelu, bare)) / 1e-4)

    return Contest(statements, names, 2.0 * m * n * k, error)


def cases(dtype: DType) -> Iterator[Case]:
    """x is always float32, whatever dtype is asked for."""
    dtype, narrow = np.dtype(np.float32), [*list(BITS)[1:], *ROUNDING]
    for against, storages, rows, shapes in (
        ("NumPy", ["float32", *narrow], (1,), SHAPES),
        ("peers", narrow, ROWS, SHAPES[1:2]),
        ("our float32", narrow, ROWS[-1:], SHAPES[:2]),
    ):
        for storage, m, (k, n) in itertools.product(storages, rows, shapes):
            make = partial(_contest, storage, m, k, n, against)
            yield Case(f"{storage}, against {against}", f"{m} x {n} x {k}", dtype, make)
    for against in ("bare", *["PyTorch"] * bool(importlib.util.find_spec("torch"))):
        yield Case(
            f"gelu, against {against}", "128 x 3072 x 768", dtype, partial(_layer_contest, against)
        )
