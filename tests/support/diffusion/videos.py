"""The video models, each called as its pipeline calls it."""

import math
from types import SimpleNamespace

import diffusers
import torch
from diffusers.models.transformers import transformer_sana_wm, transformer_wan_animate_2
from diffusers.modular_pipelines.minimax_h3 import before_denoise as h3_steps
from diffusers.pipelines.consisid.pipeline_consisid import ConsisIDPipeline
from support.diffusion import kandinsky
from support.diffusion.images import CPU, h3_config, h3_turned, sized
from support.diffusion.probe import (
    POOLED,
    STEP,
    WIDTH,
    Family,
    axes,
    clip,
    grid,
    input_of,
    keys,
    latents,
    mask,
    output_of,
    prompt,
    text,
    tokens,
    turned,
)


def wan(model, head, layer, grid_thw):
    return keys(model, head, latents(grid_thw[0]), STEP, text(3))


def wan_tables(model, head, layer, grid_thw):
    """For the models that need more inputs than Wan, or whose attention is linear."""
    cos, sin = model.rope(latents(grid_thw[0]))
    return turned(head, torch.complex(cos[..., ::2], sin[..., ::2]))


def anyflow(model, head, layer, grid_thw):
    steps = STEP.expand(1, grid_thw[0][0])
    return keys(model, head, latents(grid_thw[0]).transpose(1, 2), steps, steps, text(3))


def anyflow_far(model, head, layer, grid_thw, clean_copy):
    """Its attention is flex attention, so the model is stopped once it has made its tables."""
    x, chunks = latents(grid_thw[0]).transpose(1, 2), model.config.chunk_partition
    clean = x[:, sum(chunks[: -model.config.full_chunk_limit]) :] if clean_copy else None
    more = {"clean_hidden_states": clean, "attention_mask": True}
    return turned(head, output_of(model.rope, model, x, STEP, STEP, text(3), chunks, **more)["key"])


def anyflow_far_config(rng):
    chunks = {"chunk_partition": [1, 2, 1, 2], "full_chunk_limit": rng.randint(1, 4)}
    return heads(rng) | chunks | {"compressed_patch_size": [1, 4, rng.choice([4, 6])]}


def anyflow_far_inputs(rng, config):
    return {
        "grid_thw": [[6, rng.randint(2, 7), rng.randint(3, 7)]],
        "clean_copy": rng.random() < 0.5,
    }


def animate2(model, head, layer, grid_thw):
    """The attention takes the reference's tables and stride from the block that holds it."""
    x = [latents(grid_thw[1], channels=2)[0]]
    cache = SimpleNamespace(get=lambda index: None)
    inputs = x, STEP, text(3), x, cache, "extract", math.prod(grid_thw[1])
    grids = torch.tensor(grid_thw)
    attention = model.blocks[0].self_attn
    given = input_of(attention, model, *inputs, offset_grid_sizes=grids[1:])["kwargs"]
    turns = [(model._rope_freqs((0, 0, 0), CPU), 1), (given["rotary_emb"], given["rope_stride"])]
    apply = transformer_wan_animate_2.rope_apply
    parts = (
        apply(head.repeat(1, math.prod(each), 1, 1), each[None], *turn)[0, :, 0]
        for each, turn in zip(grids, turns, strict=True)
    )
    return torch.cat(list(parts))


def animate2_config(rng):
    offsets = {f"refer_offset_{axis}": rng.randint(-2, 2) for axis in "thw"}
    sizes = {"dim": rng.choice([32, 48]), "in_dim": 4, "text_len": 4, "use_img_emb": False}
    return sizes | offsets | {"refer_stride": rng.randint(1, 3)}


def sana_wm(model, head, layer, grid_thw):
    tables = model.rope(grid_thw[0], CPU)
    if layer == "default":
        return turned(head, tables)
    count = tables.shape[2]
    tables = transformer_sana_wm._slice_rope_for_cam(tables, len(head), len(head) // 2)
    x, cameras = head.repeat(1, 1, count, 1), torch.eye(4).expand(1, count, 4, 4)
    return transformer_sana_wm._apply_ucpe_transform(x, cameras, tables)[0, 0]


def with_history(rng, config):
    target = grid(rng, (1, 4))
    frames = [rng.randint(0, 20) for _ in range(rng.randint(1, 3))]
    grids = [target, [len(frames), *target[1:]]]
    return {"grid_thw": grids, "history_frames": frames, "start_frame": rng.randint(0, 20)}


def helios(model, head, layer, grid_thw, history_frames, start_frame):
    target, history = map(latents, grid_thw)
    frames = start_frame + torch.arange(grid_thw[0][0])[None], torch.tensor([history_frames])
    return keys(model, head, target, STEP, text(3), *frames, latents_history_short=history)


def hunyuan(model, head, layer, grid_thw, text_length):
    inputs = latents(grid_thw[0]), STEP, text(text_length), mask(text_length), POOLED, STEP
    return keys(model, head, *inputs)


def hunyuan15(model, head, layer, grid_thw, text_length):
    x, first = latents(grid_thw[0], (1, 1, 1)), text_length - 2
    return keys(model, head, x, STEP, text(first), mask(first), None, text(1), mask(1), text(1))


def video_and_text(model, head, layer, grid_thw, text_length):
    return keys(model, head, latents(grid_thw[0]), STEP, text(text_length))


def cogvideox(pipeline):
    def rotated(model, head, layer, grid_thw, text_length):
        x = latents(grid_thw[0], (model.config.get("patch_size_t") or 1, 2, 2)).transpose(1, 2)
        host = SimpleNamespace(transformer=model, vae_scale_factor_spatial=1)
        make = pipeline._prepare_rotary_positional_embeddings
        tables = make(host, *x.shape[3:], x.shape[1], CPU)
        return keys(model, head, x, text(text_length), STEP, image_rotary_emb=tables)

    return rotated


def cogvideox_config(rng):
    sizes = {"sample_height": rng.randint(18, 40), "sample_width": rng.randint(18, 40)}
    return sizes | {
        "attention_head_dim": rng.choice([16, 32]),
        "use_rotary_positional_embeddings": True,
    }


def easyanimate(model, head, layer, grid_thw, text_length):
    x = latents(grid_thw[0], (1, *[model.config.patch_size] * 2))
    return keys(model, head, x, STEP, None, text(text_length))


def ltx(model, head, layer, grid_thw, fps, causal):
    pipeline = diffusers.LTXConditionPipeline
    more = {"rope_interpolation_scale": (8 / fps, 32, 32)}
    if causal:
        ids = pipeline._scale_video_ids(pipeline._prepare_video_ids(1, *grid_thw[0])).float()
        more = {"video_coords": ids / torch.tensor([fps, 1, 1])[:, None]}
    return keys(model, head, tokens(grid_thw), text(3), STEP, None, *grid_thw[0], **more)


def ltx2(model, head, layer, grid_thw=([2, 2, 2],), fps=24, audio_length=3):
    inputs = tokens(grid_thw), torch.zeros(1, audio_length, 4), text(3), text(3), STEP
    sizes = dict(zip(("num_frames", "height", "width"), grid_thw[0], strict=True))
    sizes["num_frames"] *= model.config.patch_size_t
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


def cosmos(model, head, layer, grid_thw, fps):
    return keys(model, head, latents(grid_thw[0]), STEP, text(3), fps=fps)


def cosmos_config(rng):
    scales = [rng.choice([0.5, 1.0, 3.0]) for _ in range(3)]
    return heads(rng) | {"rope_scale": scales, "concat_padding_mask": False}


def cosmos3(model, head, layer, grid_thw, text_length, fps, audio_length, action_length):
    pipeline = diffusers.Cosmos3OmniPipeline
    host = SimpleNamespace(transformer=model, vae_scale_factor_temporal=4)
    words = pipeline._prepare_text_segment(host, [0] * text_length, CPU)
    origin, rate = words["vision_start_temporal_offset"], model.config.sound_latent_fps
    video = pipeline._prepare_vision_segment(host, latents(grid_thw[0]), False, origin, fps, 0, CPU)
    sound = pipeline._prepare_sound_segment(
        host, torch.zeros(1, audio_length), origin, rate, 0, CPU
    )
    action = pipeline._prepare_action_segment(
        host, torch.zeros(action_length), [], origin, fps, 0, CPU
    )
    parts = words | video | sound | action
    ids = torch.cat(
        [parts[f"{kind}_mrope_ids"] for kind in ("text", "vision", "sound", "action")], 1
    )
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
    lengths = {f"{kind}_length": rng.randint(1, 4) for kind in ("text", "audio", "action")}
    return timed(rng, config) | lengths


def h3(model, head, layer, grid_thw, text_length, audio_length, reference_audio_lengths=(), **ends):
    sizes = *latents(grid_thw[0]).shape[2:], audio_length, (1, 2, 2), 2, 0, 0
    if len(grid_thw) == 1:
        anchors = [end for end in ("first", "last") if ends[f"{end}_keyframe"]]
        make = h3_steps.MiniMaxH3PrepareLayoutStep.build_packed_sequence
        return h3_turned(model, head, make(torch.zeros(text_length), *sizes, anchors)[0])
    references = [
        SimpleNamespace(kind="image" if each[0] == 1 else "video", has_audio=bool(sound))
        for each, sound in zip(grid_thw[1:], reference_audio_lengths, strict=True)
    ]
    sounds = [torch.zeros(2 * sound) for sound in reference_audio_lengths if sound]
    given = references, list(map(latents, grid_thw[1:])), sounds
    make = h3_steps.MiniMaxH3Ref2VAPrepareLayoutStep.build_ref2va_packed_sequence
    return h3_turned(model, head, make(torch.zeros(text_length), *given, *sizes)[0])


def h3_inputs(rng, config):
    inputs = prompt((2, 8))(rng, config) | {"audio_length": rng.randint(1, 5)}
    if rng.random() < 0.5:
        return inputs | {f"{end}_keyframe": rng.random() < 0.7 for end in ("first", "last")}
    inputs["grid_thw"] += [grid(rng, (2, 3)), grid(rng), grid(rng, (2, 3))]
    return inputs | {"reference_audio_lengths": [rng.choice([2, 30]), 0, 0]}


def heads(rng):
    return {"attention_head_dim": rng.choice([12, 16, 20, 32])}


def hunyuan_config(**more):
    return lambda rng: axes(rng, "rope_axes_dim", base="rope_theta") | more


def video_prompt(least=1):
    return lambda rng, config: clip(rng, config) | {"text_length": rng.randint(least, 9)}


_ANIMATE = {
    "latent_channels": 2,
    "in_channels": 8,
    "motion_encoder_size": 4,
    "motion_style_dim": 4,
    "motion_encoder_dim": 4,
    "face_encoder_hidden_dim": 4,
    "motion_encoder_channel_sizes": {"4": 4},
}
FAMILIES = {
    "WanTransformer3DModel": Family(heads, clip, wan),
    "SkyReelsV2Transformer3DModel": Family(heads, clip, wan),
    "WanVACETransformer3DModel": Family(
        lambda rng: heads(rng) | {"vace_layers": [0]}, clip, wan_tables
    ),
    "WanAnimateTransformer3DModel": Family(lambda rng: heads(rng) | _ANIMATE, clip, wan_tables),
    "SanaVideoTransformer3DModel": Family(
        lambda rng: heads(rng) | {"cross_attention_dim": WIDTH}, clip, wan_tables
    ),
    "ChronoEditTransformer3DModel": Family(
        sized("attention_head_dim", 12, 32, rope_temporal_skip_len=6),
        lambda rng, config: {"grid_thw": [grid(rng, (2, 3))]},
        wan,
    ),
    "AnyFlowTransformer3DModel": Family(
        lambda rng: heads(rng) | {"image_dim": None}, clip, anyflow
    ),
    "AnyFlowFARTransformer3DModel": Family(anyflow_far_config, anyflow_far_inputs, anyflow_far),
    "WanAnimate2Transformer3DModel": Family(
        animate2_config,
        lambda rng, config: {"grid_thw": [grid(rng, (1, 4)), grid(rng, (1, 4))]},
        animate2,
    ),
    "SanaWMTransformer3DModel": Family(
        lambda rng: {
            "linear_head_dim": (size := rng.choice([16, 24, 40])),
            "hidden_size": 2 * size,
        },
        clip,
        sana_wm,
        ("default", "camera"),
    ),
    "HeliosTransformer3DModel": Family(
        lambda rng: axes(rng, "rope_dim", base="rope_theta"), with_history, helios
    ),
    "HunyuanVideoTransformer3DModel": Family(hunyuan_config(), video_prompt(), hunyuan),
    "HunyuanVideo15Transformer3DModel": Family(hunyuan_config(), video_prompt(3), hunyuan15),
    "MotifVideoTransformer3DModel": Family(hunyuan_config(), video_prompt(), video_and_text),
    "PAN2Transformer3DModel": Family(
        hunyuan_config(rope_temporal_scale=0.4), video_prompt(), video_and_text
    ),
    "CogVideoXTransformer3DModel": Family(
        lambda rng: cogvideox_config(rng) | {"patch_size_t": rng.choice([None, None, 2])},
        video_prompt(),
        cogvideox(diffusers.CogVideoXPipeline),
    ),
    "ConsisIDTransformer3DModel": Family(
        cogvideox_config, video_prompt(), cogvideox(ConsisIDPipeline)
    ),
    "EasyAnimateTransformer3DModel": Family(
        sized("patch_size", 2, 4, attention_head_dim=16, out_channels=4),
        video_prompt(),
        easyanimate,
    ),
    # LTX's angles are float32, and reach 15,708 radians.
    "LTXVideoTransformer3DModel": Family(
        lambda rng: (size := heads(rng)) | {"cross_attention_dim": 2 * size["attention_head_dim"]},
        lambda rng, config: timed(rng, config) | {"causal": rng.random() < 0.5},
        ltx,
        tolerance=5e-3,
    ),
    "LTX2VideoTransformer3DModel": Family(
        ltx2_config, timed, ltx2, ("video", "video_cross", "audio", "audio_cross"), 2e-3
    ),
    "SanaWMLTX2RefinerTransformer3DModel": Family(ltx2_config, timed, refiner, ("video",), 2e-3),
    "CosmosTransformer3DModel": Family(
        cosmos_config,
        lambda rng, config: clip(rng, config) | {"fps": rng.choice([None, 10, 30])},
        cosmos,
    ),
    "Cosmos3OmniTransformer": Family(cosmos3_config, cosmos3_inputs, cosmos3),
    "MiniMaxH3Transformer3DModel": Family(h3_config, h3_inputs, h3),
    **kandinsky.FAMILIES,
}
