"""The audio models."""

import torch
from diffusers.models.embeddings import get_1d_rotary_pos_embed
from support.diffusion.images import sized
from support.diffusion.probe import (
    POOLED,
    STEP,
    WIDTH,
    Family,
    keys,
    mask,
    text,
)


def ace_step(model, head, layer, audio_length):
    x = torch.zeros(1, 2 * audio_length, 2)
    return keys(model, head, x, STEP, STEP, text(3), x)


def longcat(model, head, layer, audio_length=5, text_length=None):
    x, words = torch.zeros(1, audio_length, model.config.latent_dim), text_length or 3
    at = "blocks.0.cross_attn" if text_length else None
    return keys(model, head, x, text(words), mask(words), STEP, at=at)


def stable_audio(model, head, layer, audio_length):
    tables = get_1d_rotary_pos_embed(
        len(head) // 2, audio_length, use_real=True, repeat_interleave_real=False
    )
    inputs = torch.zeros(1, 4, audio_length - 1), STEP, text(3), text(1), tables
    return keys(model, head, *inputs, source="to_k")


def stable_audio3(model, head, layer, audio_length):
    x = torch.zeros(1, 4, audio_length - model.config.num_memory_tokens)
    return keys(model, head, x, STEP, text(3), POOLED)


def music3(model, head, layer, audio_length):
    x = torch.zeros(1, 4, audio_length - 1)
    return keys(model, head, x, STEP, text(audio_length - 1), source="to_k")


def sound(rng, config):
    return {"audio_length": rng.randint(5, 40)}


def sound_or_text(rng, config):
    return {rng.choice(["audio_length", "text_length"]): rng.randint(5, 40)}


_CROSS = dict.fromkeys(
    ["cross_attention_dim", "cross_attention_input_dim", "global_states_input_dim"], WIDTH
)
FAMILIES = {
    "AceStepTransformer1DModel": Family(
        sized("head_dim", 12, 16, hidden_size=WIDTH, rope_theta=900), sound, ace_step
    ),
    "LongCatAudioDiTTransformer": Family(sized("dit_dim", 24, 32), sound_or_text, longcat),
    "StableAudioDiTModel": Family(
        sized("attention_head_dim", 12, 16, **_CROSS), sound, stable_audio
    ),
    "StableAudio3DiTModel": Family(
        sized("embed_dim", 24, 32, io_channels=4, num_memory_tokens=3), sound, stable_audio3
    ),
    "MiniMaxMusic3Transformer1DModel": Family(
        sized("rotary_dim", 6, 16, attention_head_dim=16), sound, music3
    ),
}
