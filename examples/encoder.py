"""A transformer encoder in plain NumPy, on real weights: as it is, patched, and through linear.

Agreement is the least cosine between a sentence's embedding and NumPy's in float32.

pip install '.[example]' && python examples/encoder.py
"""

import contextlib
import time
from typing import Any, TypeAlias

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import pysme

Array: TypeAlias = NDArray[Any]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, TOKENS = 6, 12, 24
SENTENCES = [
    "The ferry to the island leaves at seven, unless the wind is too strong for the small harbour.",
    "A matrix unit adds a whole outer product to its accumulator with every instruction it issues.",
    "She planted tomatoes along the south wall, where the bricks stay warm long after sunset.",
    "Interest rates were left unchanged on Thursday, although two members had voted for a cut.",
]


def encode(w: dict[str, Any], tokens: Array, mask: Array) -> Array:
    """Products run in the weights' dtype, and everything else in float32."""
    first = w["encoder.layer.0.output.dense.weight"]
    dtype, is_packed = first.dtype, isinstance(first, pysme.PackedMatrix)

    def product(a: Array, b: Array) -> Array:
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        return np.asarray(pysme.matmul(a, b) if is_packed else a @ b, np.float32)

    def dense(x: Array, name: str, activation: Any = None, residual: Any = None) -> Array:
        weight, bias = w[f"{name}.weight"], w[f"{name}.bias"]
        if is_packed:
            return np.asarray(
                pysme.linear(x, weight, bias, activation=activation, residual=residual)
            )
        y: Array = product(x, weight) + bias
        if activation == "gelu_tanh":
            y *= 0.5 + 0.5 * np.tanh(y * (0.7978846 + 0.0356774 * y * y))
        return y if residual is None else y + residual

    def normalised(x: Array, name: str) -> Array:
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt((x * x).mean(-1, keepdims=True) + 1e-12)
        return np.asarray(x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"])

    x = w["embeddings.word_embeddings.weight"][tokens]
    x += w["embeddings.position_embeddings.weight"][: tokens.shape[1]]
    x = normalised(x + w["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        q, k, v = (
            dense(x, f"{layer}.attention.self.{name}")
            .reshape(*tokens.shape, HEADS, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = product(q, k.swapaxes(2, 3)) * q.shape[-1] ** -0.5 - 1e4 * (
            1 - mask[:, None, None]
        )
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = product(scores / scores.sum(-1, keepdims=True), v).swapaxes(1, 2).reshape(x.shape)
        x = dense(mixed, f"{layer}.attention.output.dense", residual=x)
        x = normalised(x, f"{layer}.attention.output")
        h = dense(x, f"{layer}.intermediate.dense", "gelu_tanh")
        x = normalised(dense(h, f"{layer}.output.dense", residual=x), f"{layer}.output")
    pooled = (x * mask[..., None]).sum(1)
    return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True))


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding(length=TOKENS)
    encoded = tokenizer.encode_batch(SENTENCES)
    tokens = np.array([x.ids for x in encoded])
    mask = np.array([x.attention_mask for x in encoded], np.float32)
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    matrices = {
        name: x.T for name, x in stored.items() if name.startswith("encoder") and x.ndim == 2
    }

    reference = encode(stored | matrices, tokens, mask)
    halves = {name: x.astype(np.float16) for name, x in matrices.items()}
    runs: dict[str, dict[str, Any]] = {
        "float32, NumPy": matrices,
        "float32, patched": matrices,
        "float16, NumPy": halves,
        "float16, patched": halves,
        "float32, linear": {name: pysme.pack(x) for name, x in matrices.items()},
    }
    for storage in ("float16", "int8", "int4"):
        runs[f"{storage}, linear"] = {
            k: pysme.pack(x, storage=storage) for k, x in matrices.items()
        }

    print(f"{tokens.size} tokens\nweights           milliseconds  least cosine")
    for how, weights in runs.items():
        # Lets OpenBLAS's workers stop spinning.
        time.sleep(0.3)
        times: list[float] = []
        with pysme.patch_numpy() if "patched" in how else contextlib.nullcontext():
            while sum(times) < 1:
                start = time.perf_counter()
                result = encode(stored | weights, tokens, mask)
                times.append(time.perf_counter() - start)
        print(f"{how:<17} {1e3 * min(times):12.1f}  {(result * reference).sum(1).min():.6f}")


if __name__ == "__main__":
    main()
