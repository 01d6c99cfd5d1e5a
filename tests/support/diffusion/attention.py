"""Finds the attention that a model's spec serves, and what it does to q and k."""

from support.diffusion.probe import first_block
from support.steps import TEXT_NORM, stated

_PATHS = {
    "Flux3": {None: "single_transformer_blocks.0"},
    "LTX2": {"video": "transformer_blocks.0.attn1", "audio": "transformer_blocks.0.audio_attn1"},
    "Kandinsky6Transformer": {
        "video": "visual_transformer_blocks.0.video_dec_block",
        "audio": "visual_transformer_blocks.0.audio_dec_block",
        "text": "video_text_transformer_blocks.0",
        "audio_text": "audio_text_transformer_blocks.0",
    },
    "Kandinsky": {
        "video": "visual_transformer_blocks.0",
        "text": "text_transformer_blocks.0",
        "audio": "audio_transformer_blocks.0",
    },
}
# From reading their processors.
_NO_STEP = {
    "SanaVideoTransformer3DModel": None,
    "SanaWMTransformer3DModel": "it mixes linear attention, softmax attention and a camera branch",
    "LuminaNextDiT2DModel": "its scale follows the number of tokens",
    "Cosmos3OmniTransformer": "text and video attend in calls of their own",
}
TWO_STREAMS = "text and image have norms of their own"


def attention_of(model, layer):
    paths = next((each for part, each in _PATHS.items() if part in type(model).__name__), None)
    block = model.get_submodule(paths[layer] if paths else first_block(model))
    return next(x for x in block.modules() if hasattr(x, "processor") or hasattr(x, "to_q"))


def text_norms(attention):
    return [name for name, _ in attention.named_children() if TEXT_NORM.fullmatch(name)]


def step_of(model, layer, head_dim):
    """One stream's step, or None or the reason if there is none."""
    if type(model).__name__ in _NO_STEP:
        return _NO_STEP[type(model).__name__]
    if "cross" in (layer or ""):
        return "q and k rotate by different tables"
    attention = attention_of(model, layer)
    if getattr(attention, "is_amplify_history", False):
        return "the history's keys have a learned factor"
    heads = attention.heads if "LTX" in type(model).__name__ else 1  # Its head is the whole row.
    return stated(attention, head_dim, (head_dim / heads) ** -0.5)
