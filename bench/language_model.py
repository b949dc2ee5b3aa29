"""Tokens a second, memory and perplexity of examples/language_model.py, beside its peers.

PyTorch runs the reference implementation, whose greedy tokens ours must match in float32.
In reproducible mode, our logits must be the same alone as in a batch.
llama.cpp joins if its programs are on PATH.

pip install '.[example,torch]' transformers gguf && python -m bench.language_model
"""

import argparse
import itertools
import json
import pydoc_data.topics
import shutil
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import threadpoolctl
import torch
import transformers

import pysme
from examples import language_model
from examples.language_model import MODEL, STORAGES, Array, Model
from pysme._bench.timing import fair_environment, restart_unless_set
from pysme._cli.output import show

PROMPT, GENERATED, TEXT = 128, 32, 1024
QUESTION = "Why is the sky blue?"
GGUF_TYPES = {"float16": "F16", "int8": "Q8_0", "int4": "Q4_0"}


class NumpyModel(Model):
    matmul: Any = staticmethod(np.matmul)

    @staticmethod
    def linear(x: Any, w: Any, *_: Any, **options: Any) -> Any:
        y = x @ w
        if "activation" in options:
            y /= 1 + np.exp(-y)
        return np.add(y, options["residual"], out=options["out"]) if "out" in options else y


class BatchedModel(Model):
    """Does every product in a batch, between other rows and other matrices."""

    matmul: Any = staticmethod(
        lambda a, b: pysme.matmul(np.stack([-a, a, a + 1]), np.stack([b + 1, b, -b]))[1]
    )

    @staticmethod
    def linear(x: Any, w: Any, *_: Any, **options: Any) -> Any:
        rows = ((37, 11), (0, 0))
        out = options.pop("out", None)
        if "residual" in options:
            options["residual"] = np.pad(options["residual"], rows)
        y = pysme.linear(np.pad(x, rows, "wrap"), w, **options)[37:-11]
        return np.positive(y, out=out)


def check_batches(model: Model, prompt: list[int]) -> None:
    batched = BatchedModel.__new__(BatchedModel)
    vars(batched).update(vars(model))
    before = pysme.get_reproducible()
    pysme.set_reproducible(True)
    for tokens in (prompt[:1], prompt):
        if model.logits(tokens).tobytes() != batched.logits(tokens).tobytes():
            raise SystemExit("A prompt's logits depend on its batch.")
    pysme.set_reproducible(before)


def perplexity(logits: Array, tokens: list[int]) -> str:
    losses = (
        np.log(np.exp(logits[:-1], dtype=float).sum(1)) - logits[range(len(tokens) - 1), tokens[1:]]
    )
    return f"{np.exp(losses.mean()):.2f}"


def speeds(
    threads: list[int], prompt: Callable[[], object], generate: Callable[[], object]
) -> Iterator[str]:
    for count in threads:
        # Lets the last contestant's workers stop spinning.
        time.sleep(0.3)
        with threadpoolctl.threadpool_limits(count):
            for tokens, run in ((PROMPT, prompt), (GENERATED, generate)):
                yield f"{tokens / min(timeit.repeat(run, number=1, repeat=3)):.0f}"


def row_of(name: str, model: Model, text: list[int], threads: list[int]) -> list[str]:
    size = sum(x.nbytes for x in itertools.chain([model.head], *model.layers))
    return [
        name,
        f"{size / 1e6:.0f}",
        perplexity(model.logits(text, last=len(text)), text),
        *speeds(
            threads,
            partial(model.logits, text[:PROMPT]),
            lambda: list(itertools.islice(model.greedy(text[:1]), GENERATED)),
        ),
    ]


def write_gguf(reference: Any, kind: Any, path: Path) -> None:
    """Enough for llama-bench, which needs no vocabulary. Every matrix has the one type."""
    config, writer = reference.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(TEXT)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in reference.named_parameters():
        own = kind if parameter.ndim == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(parameter.numpy(), own)
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_row(reference: Any, storage: str, text: list[int], threads: list[int]) -> list[str]:
    """Its perplexity is that of its weights, in our program and so with float32 activations."""
    kind = gguf.GGMLQuantizationType[GGUF_TYPES[storage]]
    model = Model(lambda w: pysme.pack(gguf.dequantize(gguf.quantize(w.T, kind), kind).T))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        write_gguf(reference, kind, path)
        options = f"-p {PROMPT} -n {GENERATED} -r 3 -t {','.join(map(str, threads))} -o json"
        output = subprocess.check_output(["llama-bench", "-m", path, *options.split()])
    runs = json.loads(output)
    return [
        f"llama.cpp {kind.name}",
        f"{runs[0]['model_size'] / 1e6:.0f}",
        perplexity(model.logits(text, last=len(text)), text),
        *(f"{max(run['samples_ts']):.0f}" for run in runs),
    ]


def rows(threads: list[int]) -> Iterator[list[str]]:
    # Prose that every Python has.
    prose = " ".join(
        pydoc_data.topics.topics["objects"].split() + pydoc_data.topics.topics["naming"].split()
    )
    text = list(language_model.tokenizer().encode(prose).ids)[:TEXT]
    reference = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    reference.requires_grad_(False)

    def generate(prompt: list[int]) -> list[int]:
        lengths = {"min_new_tokens": GENERATED, "max_new_tokens": GENERATED, "do_sample": False}
        return list(
            reference.generate(torch.tensor([prompt]), **lengths)[0, len(prompt) :].tolist()
        )

    yield [
        "PyTorch float32",
        f"{reference.num_parameters() * 4 / 1e6:.0f}",
        perplexity(reference(torch.tensor([text])).logits[0].numpy(), text),
        *speeds(
            threads,
            partial(reference, torch.tensor([text[:PROMPT]]), logits_to_keep=1),
            partial(generate, text[:1]),
        ),
    ]
    yield row_of("NumPy float32", NumpyModel(lambda w: w), text, threads)
    for storage in STORAGES:
        model = Model(partial(language_model.packed, storage=storage))
        if storage == "float32":
            question = language_model.asking(QUESTION)
            if list(itertools.islice(model.greedy(question), GENERATED)) != generate(question):
                raise SystemExit("The greedy tokens are not those of the reference.")
        check_batches(model, text[:GENERATED])
        yield row_of(f"pysme {storage}", model, text, threads)
        if storage.startswith("int"):
            model = Model(partial(language_model.packed, storage=storage, activations="int8"))
            check_batches(model, text[:GENERATED])
            yield row_of(f"pysme {storage}, rounded x", model, text, threads)
        if storage in GGUF_TYPES and shutil.which("llama-bench"):
            yield llama_row(reference, storage, text, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--threads", type=int, nargs="+", default=sorted({1, pysme.get_num_threads()})
    )
    threads = parser.parse_args().threads
    restart_unless_set(fair_environment(), "bench.language_model")
    columns = [f"{what}, {count}" for count in threads for what in ("prompt", "generation")]
    show(["program", "MB of weights", "perplexity", *columns], rows(threads), words=1)


if __name__ == "__main__":
    main()
