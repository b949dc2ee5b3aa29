"""After the Transformers tutorial on generating text: SmolLM2 continues a prompt."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

#: The model loads in bfloat16.
TOLERANCE = 0.02
NAME = "HuggingFaceTB/SmolLM2-135M"
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME)
prompt = tokenizer(
    "The rain in the hills feeds the river that turns the mill. " * 8, return_tensors="pt"
)


def main() -> list[float]:
    with torch.inference_mode():
        found = model.generate(
            **prompt,
            max_new_tokens=16,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
    return [found.sequences.numel(), found.logits[0].std().item()]
