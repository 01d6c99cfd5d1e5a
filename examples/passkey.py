"""Hide a key in filler text, and ask a patched model for it, without YaRN and with it.

    python examples/passkey.py
    python examples/passkey.py --model Qwen/Qwen1.5-7B-Chat --length 100000 --factor 4

The defaults take a few minutes for each key on a CPU.
"""

import argparse
import random
import re
import sys
import time
from collections.abc import Sequence
from typing import Any

import torch
from tqdm import tqdm  # type: ignore[import-untyped]
from transformers import AutoModelForCausalLM, AutoTokenizer

from ropecore import RopeError
from ropecore.integrations.transformers import patch, unpatch

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The usual wording of this test. A small model's result depends on it.
TASK = (
    "There is an important info hidden inside a lot of irrelevant text. Find it and memorize them. "
    "I will quiz you about the important information there.\n"
)
FILLER = (
    "The grass is green. The sky is blue. The sun is yellow. Here we go. There and back again. "
)
NEEDLE = "The pass key is {key}. Remember it. {key} is the pass key. "
QUESTION = "\nWhat is the pass key?"
REPLY = "The pass key is"
REPLY_TOKENS = 8


def make_prompt(tokenizer: Any, key: int, length: int, depth: float) -> list[int]:
    """About `length` tokens, with the key after the share `depth` of the filler."""

    def with_filler(repeats: int) -> list[int]:
        before = round(repeats * depth)
        text = TASK + FILLER * before + NEEDLE.format(key=key) + FILLER * (repeats - before)
        text = text.rstrip() + QUESTION
        if not tokenizer.chat_template:
            return list(tokenizer.encode(f"{text} {REPLY}", verbose=False))
        chat = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        return list(tokenizer.encode(text + REPLY, add_special_tokens=False, verbose=False))

    fixed = len(with_filler(0))
    each = (len(with_filler(10)) - fixed) / 10
    return with_filler(max(round((length - fixed) / each), 0))


def ask(model: Any, prompt: list[int], label: str = "") -> list[int]:
    """The greedy reply. Nearly all the time goes into the prompt, so the bar counts its layers."""
    layers = model.get_decoder().layers
    input_ids = torch.tensor([prompt], device=model.device)
    with tqdm(total=len(layers), desc=label, unit="layer", leave=False) as bar:

        def advance(*_: object) -> None:
            bar.update(bar.n < len(layers))

        hooks = [layer.register_forward_hook(advance) for layer in layers]
        output = model.generate(
            input_ids,
            attention_mask=torch.ones_like(input_ids),
            max_new_tokens=REPLY_TOKENS,
            do_sample=False,
        )
    for hook in hooks:
        hook.remove()
    return list(output[0, len(prompt) :].tolist())


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Ask a model for a key that is hidden in a long text, without and with YaRN.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--model", default=DEFAULT_MODEL, help="a Hub id or a folder")
    add("--length", type=int, default=10_180, help="tokens in the prompt")
    add("--depth", type=float, default=0.0, help="where the key is: 0 is first, 1 is last")
    add("--factor", type=float, default=2.0, help="YaRN's factor")
    add("--keys", type=int, default=1, help="how many keys to try")
    add("--seed", type=int, default=0, help="chooses the keys")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="a torch device")
    add("--dtype", default="bfloat16", choices=["bfloat16", "float16", "float32"], help="weights")
    options = parser.parse_args(argv)
    for name in ("length", "factor", "keys"):
        if not getattr(options, name) >= 1:
            parser.error(f"--{name} is {getattr(options, name)}; it must be at least 1.")
    if not 0 <= options.depth <= 1:
        parser.error(f"--depth is {options.depth}; it must be from 0 to 1.")
    return options


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(argv)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    model.to(options.device)
    chooser = random.Random(options.seed)
    keys = [chooser.randrange(10_000, 100_000) for _ in range(options.keys)]
    scalings = {
        "without YaRN": None,
        f"YaRN x{options.factor:g}": {"rope_type": "yarn", "factor": options.factor},
    }
    for label, scaling in scalings.items():
        patch(model, rope_scaling=scaling)
        found = 0
        for key in keys:
            prompt = make_prompt(tokenizer, key, options.length, options.depth)
            start = time.perf_counter()
            reply = tokenizer.decode(ask(model, prompt, label), skip_special_tokens=True)
            is_right = re.findall(r"\d+", reply)[:1] == [str(key)]
            found += is_right
            print(
                f"{label}: key {key} in {len(prompt)} tokens, reply {reply!r}: "
                f"{'found' if is_right else 'missed'} ({time.perf_counter() - start:.0f} s)",
                flush=True,
            )
        print(f"{label}: found {found} of {len(keys)}", flush=True)
        unpatch(model)


if __name__ == "__main__":
    try:
        main()
    except (RopeError, OSError) as error:
        sys.exit(f"error: {error}")
