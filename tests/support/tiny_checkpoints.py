"""Tiny random models for whole engines, and requests for them.

Their weights are so large that a wrong position, norm or cache slot changes the tokens.
"""

import numpy as np
import torch

LAYERS, WIDTH, CHUNK = 2, 128, 32
IMAGE, VIDEO = (f"<|vision_start|><|{name}_pad|><|vision_end|>" for name in ("image", "video"))
SPECIAL = [
    f"<|{n}|>" for n in ("vision_start", "vision_end", "image_pad", "video_pad", "endoftext")
]
TEXT = {
    "vocab_size": 128,
    "hidden_size": WIDTH,
    "intermediate_size": 64,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "max_position_embeddings": 512,
    "rms_norm_eps": 3e-3,  # No engine's own fusion is built for this one.
    "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
    "bos_token_id": None,
    "eos_token_id": 4,
}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


def save(name, folder):
    """`name` is "qwen3_vl", or the type of a text model."""
    import tokenizers
    import transformers

    words = [*SPECIAL, *(f"w{index}" for index in range(TEXT["vocab_size"] - len(SPECIAL)))]
    vocabulary = {word: index for index, word in enumerate(words)}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, SPECIAL[-1]))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    splitter.add_special_tokens(SPECIAL)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, eos_token=SPECIAL[-1]
    )
    torch.manual_seed(0)
    if name == "qwen3_vl":
        sizes = {"size": {"shortest_edge": 32 * 32, "longest_edge": 256 * 256}, "patch_size": 16}
        transformers.Qwen3VLProcessor(
            image_processor=transformers.Qwen2VLImageProcessor(**sizes),
            video_processor=transformers.Qwen3VLVideoProcessor(**sizes),
            tokenizer=tokenizer,
        ).save_pretrained(folder)
        model = transformers.Qwen3VLForConditionalGeneration(_vision_config())
    else:
        tokenizer.save_pretrained(folder)
        config = transformers.AutoConfig.for_model(name, **TEXT, **EXPERTS if "moe" in name else {})
        model = transformers.AutoModelForCausalLM.from_config(config)
    for key, weight in model.named_parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=2 * weight[0].numel() ** -0.5)
        elif "q_norm" in key or "k_norm" in key:
            torch.nn.init.uniform_(weight, 0.5, 2.5)
    model.save_pretrained(folder)


def _vision_config():
    import transformers

    rope = TEXT["rope_parameters"] | {"mrope_section": [12, 10, 10], "mrope_interleaved": True}
    return transformers.Qwen3VLConfig(
        text_config=TEXT | {"rope_parameters": rope},
        vision_config={
            "depth": 1,
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_heads": 1,
            "out_hidden_size": WIDTH,
            "num_position_embeddings": 16,
            "deepstack_visual_indexes": [0],
        },
        vision_start_token_id=0,
        vision_end_token_id=1,
        image_token_id=2,
        video_token_id=3,
    )


def requests(name):
    """Each text and its media. Send the last one later: it repeats a prefix."""
    from PIL import Image

    random = np.random.default_rng(0)

    def words(count):
        return " ".join(f"w{index}" for index in random.integers(100, size=count))

    def pixels(*shape):
        return random.integers(256, size=(*shape, 3), dtype=np.uint8)

    if name != "qwen3_vl":
        shared = words(50)
        texts = {"text": words(9), "chunked": words(90), "prefix": f"{shared} {words(3)}"}
        return {key: (text, {}) for key, text in (texts | {"prefix hit": f"{shared} w1"}).items()}
    wide, tall, large = (Image.fromarray(pixels(*s)) for s in [(64, 128), (128, 64), (224, 256)])
    shared = f"{words(20)} {IMAGE} {words(30)}"
    return {
        "text": (words(9), {}),
        "image": (f"{words(3)} {IMAGE} {words(4)}", {"image": [wide]}),
        "two images": (f"{IMAGE} {words(2)} {IMAGE} {words(2)}", {"image": [tall, wide]}),
        "video": (f"{words(2)} {VIDEO} {words(3)}", {"video": pixels(4, 64, 96)}),
        "chunked": (f"{words(10)} {IMAGE} {words(20)}", {"image": [large]}),
        "prefix": (f"{shared} {words(3)}", {"image": [tall]}),
        "prefix hit": (f"{shared} {words(5)} {IMAGE} w2", {"image": [tall, wide]}),
    }


def watch_rotations(record):
    """From now on, each call of ropecore's layer in this process is described to `record`."""
    from ropecore import Rotary

    def watching(own):
        def watched(rotary, positions, q, k, **options):
            step = {name: options.get(name) is not None for name in ("norm", "write")}
            record(step | {"tokens": q.numel() // WIDTH})
            return own(rotary, positions, q, k, **options)

        return watched

    Rotary.forward, Rotary.rotate_ = watching(Rotary.forward), watching(Rotary.rotate_)


def assert_same_answers(ours, stock):
    import pytest

    # Otherwise, equal tokens would prove little.
    assert len({tuple(request["tokens"]) for request in stock.values()}) == len(stock)
    for name, own in stock.items():
        assert ours[name] == own | {"logprob": pytest.approx(own["logprob"], abs=2e-3)}, name
    # In a model with images, the hit reaches past the first.
    assert ours["prefix hit"]["cached"] >= CHUNK


def tokens_computed(answers):
    return sum(r["length"] - r["cached"] + len(r["tokens"]) - 1 for r in answers.values())
