"""SmolLM2-135M-Instruct in plain NumPy, with every layer's product done by pysme.linear.

pip install '.[example]' && python examples/language_model.py "Why is the sky blue?" --storage int8
"""

import argparse
import itertools
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import pysme

Array: TypeAlias = NDArray[Any]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORAGES = ("float32", "float16", "bfloat16", "int8", "int4")
CONTEXT = 1024


def packed(w: Array, storage: Any, activations: Any = None) -> pysme.PackedMatrix:
    if storage == "float32":
        return pysme.pack(w, activations=activations)
    group_size = 32 if storage.startswith("int") else None
    return pysme.pack(w, storage=storage, group_size=group_size, activations=activations)


class Model:
    def __init__(self, prepare: Callable[[Array], Any]) -> None:
        """``prepare`` is given each (inputs, outputs) matrix in float32."""
        config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
        stored = pysme.load(hf_hub_download(MODEL, "model.safetensors"))
        self.heads, self.shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.epsilon, self.end = config["rms_norm_eps"], config["eos_token_id"]
        self.width = width = config["hidden_size"] // self.heads

        def weight(name: str) -> Array:
            return np.asarray(stored.pop(f"model.{name}.weight"), np.float32)

        def paired(w: Array) -> Array:
            """Puts outputs that rotate together side by side, to be one complex number."""
            return w.reshape(-1, 2, width // 2, w.shape[1]).swapaxes(1, 2).reshape(w.shape)

        self.layers = []
        for i in range(config["num_hidden_layers"]):
            q, k, v, o = (weight(f"layers.{i}.self_attn.{x}_proj") for x in "qkvo")
            qkv = np.concatenate([paired(q) * width**-0.5, paired(k), v])
            mlp = (weight(f"layers.{i}.mlp.{x}_proj") for x in ("gate", "up", "down"))
            gains = (weight(f"layers.{i}.{x}_layernorm") for x in ("input", "post_attention"))
            self.layers.append((*gains, *(prepare(w.T) for w in (qkv, o, *mlp))))
        self.gain, self.head = weight("norm"), prepare(weight("embed_tokens").T)
        speeds = config["rope_theta"] ** -(np.arange(0, width, 2) / width)
        self.turns = np.exp(1j * np.arange(CONTEXT)[:, None, None] * speeds).astype(np.complex64)
        self.cache = np.zeros((len(self.layers), 2 * self.shared_heads, CONTEXT, width), np.float32)

    linear, matmul = staticmethod(pysme.linear), staticmethod(pysme.matmul)

    def normalised(self, x: Array, gain: Array) -> Array:
        mean_square = np.vecdot(x, x)[:, None] / len(gain)
        return np.asarray(x * (gain / np.sqrt(mean_square + self.epsilon)))

    def attended(self, qkv: Array, cache: Array, start: int) -> Array:
        count, shared, end = len(qkv), self.shared_heads, start + len(qkv)
        qkv = qkv.reshape(count, -1, self.width)
        qkv.view(np.complex64)[:, : self.heads + shared] *= self.turns[start:end]
        cache[:, start:end] = qkv[:, self.heads :].swapaxes(0, 1)
        queries = qkv[:, : self.heads].swapaxes(0, 1).reshape(shared, -1, self.width)
        scores = self.matmul(queries, cache[:shared, :end].mT)
        if count > 1:
            future = np.triu(np.full((count, end), -np.inf, np.float32), start + 1)
            scores.reshape(-1, count, end)[...] += future
        scores -= scores.max(-1, keepdims=True)
        np.exp(scores, out=scores)
        mixed = self.matmul(scores, cache[shared:, :end])
        mixed /= scores.sum(-1, keepdims=True)
        return np.asarray(mixed.reshape(-1, count, self.width).swapaxes(0, 1).reshape(count, -1))

    def logits(self, tokens: list[int], start: int = 0, last: int = 1) -> Array:
        """For the ``last`` of some tokens, which follow ``start`` earlier ones."""
        # The head is also the table of embeddings.
        x: Array = np.ascontiguousarray(self.head[:, tokens].T)
        linear: Any = self.linear
        for (gain, mlp_gain, qkv, o, gate, up, down), cache in zip(
            self.layers, self.cache, strict=True
        ):
            mixed = self.attended(linear(self.normalised(x, gain), qkv), cache, start)
            linear(mixed, o, residual=x, out=x)
            h = self.normalised(x, mlp_gain)
            gated = linear(h, gate, activation="silu")
            gated *= linear(h, up)
            linear(gated, down, residual=x, out=x)
        return np.asarray(linear(self.normalised(x[-last:], self.gain), self.head))

    def greedy(self, prompt: list[int]) -> Iterator[int]:
        tokens, start = prompt, 0
        while start + len(tokens) <= CONTEXT:
            tokens, start = [int(self.logits(tokens, start).argmax())], start + len(tokens)
            yield tokens[0]


def tokenizer() -> Any:
    return Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))


def asking(question: str) -> list[int]:
    text = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    return list(tokenizer().encode(text).ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--storage", type=str.lower, choices=STORAGES, default="int8")
    parser.add_argument("--activations", type=str.lower, choices=["int8"], help="round them too")
    parser.add_argument("--tokens", type=int, default=200, help="the longest answer")
    options = parser.parse_args()
    model = Model(partial(packed, storage=options.storage, activations=options.activations))
    answer = itertools.takewhile(model.end.__ne__, model.greedy(asking(options.question)))
    print(tokenizer().decode(list(itertools.islice(answer, options.tokens))))


if __name__ == "__main__":
    main()
