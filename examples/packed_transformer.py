"""transformers' own SmolLM2-135M-Instruct, before and after pysme.torch.pack_model.

pip install torch transformers && python examples/packed_transformer.py
"""

import time
from typing import Any

import torch
import transformers

import pysme.torch

MODEL, TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 32


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chat = [{"role": "user", "content": "Why is the sky blue?"}]
    prompt = tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )

    def answer(name: str) -> None:
        options: Any = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "do_sample": False}
        model.generate(**prompt, max_new_tokens=2)
        start = time.perf_counter()
        tokens = model.generate(**prompt, **options)[0, -TOKENS:]
        speed = TOKENS / (time.perf_counter() - start)
        print(f"{name}, {speed:.0f} tokens a second: {tokenizer.decode(tokens)}")

    answer("float32")
    pysme.torch.pack_model(model, "int8", activations="int8")
    answer("int8")


if __name__ == "__main__":
    main()
