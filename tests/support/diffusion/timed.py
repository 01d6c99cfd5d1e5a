"""The video models that place frames by their time."""

from types import SimpleNamespace

import diffusers
import torch
from diffusers.modular_pipelines.minimax_h3 import before_denoise as h3_steps
from support.diffusion.images import CPU, h3_config, h3_turned
from support.diffusion.probe import (
    STEP,
    WIDTH,
    Family,
    clip,
    grid,
    heads,
    keys,
    latents,
    maybe,
    patch_of,
    prompt,
    text,
    tokens,
)


def ltx(model, head, layer, grid_thw, fps, causal=False, vae_scale_factors=(8, 32, 32)):
    pipeline = diffusers.LTXConditionPipeline
    time, side, _ = vae_scale_factors
    more = {"rope_interpolation_scale": (time / fps, side, side)}
    if causal:
        patch = patch_of(model)
        ids = pipeline._prepare_video_ids(1, *grid_thw[0]) * torch.tensor(patch)[:, None]
        ids = pipeline._scale_video_ids(ids, side, time).float()
        more = {"video_coords": ids / torch.tensor([fps, 1, 1])[:, None]}
    return keys(model, head, tokens(grid_thw), text(3), STEP, None, *grid_thw[0], **more)


def ltx2(model, head, layer, grid_thw=([2, 2, 2],), fps=24, audio_length=3):
    inputs = tokens(grid_thw), torch.zeros(1, audio_length, 4), text(3), text(3), STEP
    sizes = dict(zip(("num_frames", "height", "width"), grid_thw[0], strict=True))
    sizes = {name: size * model.config.patch_size for name, size in sizes.items()}
    sizes["num_frames"] = grid_thw[0][0] * model.config.patch_size_t
    audio_length *= model.config.audio_patch_size_t
    attention = {"video": "attn1", "audio": "audio_attn1", "video_cross": "video_to_audio_attn"}
    at = f"transformer_blocks.0.{attention.get(layer, 'audio_to_video_attn')}"
    return keys(model, head, *inputs, **sizes, fps=fps, audio_num_frames=audio_length, at=at)


def ltx2_config(rng):
    video, audio = rng.choice([8, 12, 16]), rng.choice([4, 10])
    return {
        "attention_head_dim": video,
        "cross_attention_dim": 2 * video,
        "audio_attention_head_dim": audio,
        "audio_cross_attention_dim": 2 * audio,
        "rope_type": rng.choice(["interleaved", "split"]),
        "rope_theta": rng.choice([100.0, 2000.0]),
        "pos_embed_max_pos": rng.randint(10, 30),
        "audio_pos_embed_max_pos": rng.randint(10, 30),
        "base_height": 1024,
        "vae_scale_factors": [rng.choice([4, 8]), 16, 32],
        "causal_offset": rng.randint(0, 2),
        "patch_size_t": rng.randint(1, 2),
        "audio_hop_length": 200,
    }


def refiner(model, head, layer, grid_thw, fps):
    frames, rows, columns = grid_thw[0]
    frames = list(range(frames * model.config.patch_size_t))
    tables = model.build_rotary_emb_for_absolute_positions(1, frames, rows, columns, CPU, fps)
    return keys(
        model,
        head,
        tokens(grid_thw),
        text(3),
        STEP.expand(1, tokens(grid_thw).shape[1]),
        tables,
        at="transformer_blocks.0.attn1",
    )


def timed(rng, config):
    return clip(rng, config) | {"fps": rng.choice([16, 24, 29.97])}


def cosmos(model, head, layer, grid_thw, fps=None):
    return keys(model, head, latents(grid_thw[0]), STEP, text(3), fps=fps)


def cosmos_config(rng):
    scales = [rng.choice([0.5, 1.0, 3.0]) for _ in range(3)]
    return heads(rng) | {"rope_scale": scales, "concat_padding_mask": False}


def cosmos3(model, head, layer, grid_thw, text_length, fps, audio_length=0, action_length=0):
    pipeline = diffusers.Cosmos3OmniPipeline
    host = SimpleNamespace(transformer=model, vae_scale_factor_temporal=4)
    words = pipeline._prepare_text_segment(host, [0] * text_length, CPU)
    origin, rate = words["vision_start_temporal_offset"], model.config.sound_latent_fps
    video = pipeline._prepare_vision_segment(host, latents(grid_thw[0]), False, origin, fps, 0, CPU)
    parts = words | video
    if audio_length:
        sound = torch.zeros(1, audio_length)
        parts |= pipeline._prepare_sound_segment(host, sound, origin, rate, 0, CPU)
    if action_length:
        action = torch.zeros(action_length)
        parts |= pipeline._prepare_action_segment(host, action, [], origin, fps, 0, CPU)
    names = (f"{kind}_mrope_ids" for kind in ("text", "vision", "sound", "action"))
    ids = torch.cat([parts[name] for name in names if name in parts], 1)
    cos, sin = model.rotary_emb(ids[:, None], CPU, torch.float32)
    rotate_half = diffusers.models.transformers.transformer_cosmos3._rotate_half
    return (head * cos + rotate_half(head) * sin)[0]


def cosmos3_config(rng):
    return {
        "head_dim": 24,
        "hidden_size": WIDTH,
        "rope_theta": 900.0,
        "rope_scaling": {"mrope_section": [5, rng.randint(1, 6), 3], "mrope_interleaved": True},
        "base_fps": rng.choice([16, 24]),
        "enable_fps_modulation": rng.random() < 0.7,
        "unified_3d_mrope_reset_spatial_ids": rng.random() < 0.5,
        "unified_3d_mrope_temporal_modality_margin": rng.randint(0, 30),
    }


def cosmos3_inputs(rng, config):
    inputs = maybe(timed, audio_length=[1, 2, 4], action_length=[1, 2, 3])(rng, config)
    return inputs | {"text_length": rng.randint(1, 4)}


def h3(model, head, layer, grid_thw, text_length, audio_length, reference_audio_lengths=(), **ends):
    patch = model.config.patch_size
    sizes = *latents(grid_thw[0], patch).shape[2:], audio_length, patch, 2, 0, 0
    if len(grid_thw) == 1:
        anchors = [end for end in ("first", "last") if ends[f"{end}_keyframe"]]
        make = h3_steps.MiniMaxH3PrepareLayoutStep.build_packed_sequence
        return h3_turned(model, head, make(torch.zeros(text_length), *sizes, anchors)[0])
    references = [
        SimpleNamespace(kind="image" if each[0] == 1 else "video", has_audio=bool(sound))
        for each, sound in zip(grid_thw[1:], reference_audio_lengths, strict=True)
    ]
    sounds = [torch.zeros(2 * sound) for sound in reference_audio_lengths if sound]
    given = references, [latents(each, patch) for each in grid_thw[1:]], sounds
    make = h3_steps.MiniMaxH3Ref2VAPrepareLayoutStep.build_ref2va_packed_sequence
    return h3_turned(model, head, make(torch.zeros(text_length), *given, *sizes)[0])


def h3_inputs(rng, config):
    inputs = prompt((2, 8))(rng, config) | {"audio_length": rng.randint(1, 5)}
    if rng.random() < 0.5:
        return inputs | {f"{end}_keyframe": rng.random() < 0.7 for end in ("first", "last")}
    inputs["grid_thw"] += [grid(rng, (2, 3)), grid(rng), grid(rng, (2, 3))]
    return inputs | {"reference_audio_lengths": [rng.choice([2, 30]), 0, 0]}


FAMILIES = {
    # LTX's angles are float32, and reach 15,708 radians.
    "LTXVideoTransformer3DModel": Family(
        lambda rng: (size := heads(rng)) | {"cross_attention_dim": 2 * size["attention_head_dim"]},
        maybe(timed, causal=[True], vae_scale_factors=[[4, 16, 16], [2, 8, 8]]),
        ltx,
        tolerance=5e-3,
    ),
    "LTX2VideoTransformer3DModel": Family(
        ltx2_config, timed, ltx2, ("video", "video_cross", "audio", "audio_cross"), 2e-3
    ),
    "SanaWMLTX2RefinerTransformer3DModel": Family(ltx2_config, timed, refiner, ("video",), 2e-3),
    "CosmosTransformer3DModel": Family(
        cosmos_config,
        maybe(clip, fps=[10, 30]),
        cosmos,
    ),
    "Cosmos3OmniTransformer": Family(cosmos3_config, cosmos3_inputs, cosmos3),
    "MiniMaxH3Transformer3DModel": Family(h3_config, h3_inputs, h3),
}
