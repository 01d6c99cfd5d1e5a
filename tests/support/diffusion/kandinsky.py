"""Kandinsky's models. Their attention rounds to bfloat16 or is sparse, so its tables are read."""

import diffusers
import torch
from diffusers.modular_pipelines.kandinsky_s2v import before_denoise as s2v_steps
from diffusers.modular_pipelines.kandinsky_s2v.modular_pipeline import audio_rope_pos
from support.diffusion.images import CPU
from support.diffusion.probe import (
    POOLED,
    STEP,
    Family,
    axes,
    dims,
    grid,
    input_of,
    latents,
    maybe,
    text,
    turned,
)

_SCALES = [[1, 1, 1], [2, 1.5, 3]]


def _tables(model, head, block, *args, **kwargs):
    given = input_of(model.get_submodule(block), model, *args, **kwargs)
    return turned(head, given["rope" if "rope" in given else "rotary_emb"])


def _channels_last(each):
    return latents(each).movedim(1, -1)


def five(model, head, layer, grid_thw=([1, 8, 8],), text_length=3, scale_factor=None):
    x = latents(grid_thw[0], model.config.patch_size).movedim(1, -1)
    pixels = (8 * size for size in x.shape[2:4])
    scale = scale_factor or diffusers.Kandinsky5T2VPipeline._get_scale_factor(None, *pixels)
    sparse = {"to_fractal": True} if model.config.attention_type == "nabla" else None
    places = list(map(torch.arange, grid_thw[0])), torch.arange(text_length)
    inputs = x, text(text_length), STEP, POOLED, *places, scale, sparse
    block = f"{'text' if layer == 'text' else 'visual'}_transformer_blocks.0"
    return _tables(model, head, block, *inputs)


def five_inputs(rng, config):
    sides = [8, 16, 32, 40] if config["attention_type"] == "nabla" else [2, 29, 30, 53, 54]
    frames, *size = rng.randint(1, 2), rng.choice(sides), rng.choice(sides)
    scale = {"scale_factor": _SCALES[0]} if frames == 1 else {}  # It might be an image model's.
    return {"grid_thw": [[frames, *size]]} | scale


def six(model, head, layer, grid_thw=([1, 2, 2],), text_length=3, audio_length=3):
    places = list(map(torch.arange, grid_thw[0]))
    places[0] = torch.cat([places[0], torch.zeros(len(grid_thw) - 1, dtype=torch.long)])
    x = _channels_last(map(len, places))
    block = {
        "video": "visual_transformer_blocks.0.video_dec_block.self_attention",
        "audio": "visual_transformer_blocks.0.audio_dec_block.self_attention",
        "text": "video_text_transformer_blocks.0",
        "audio_text": "audio_text_transformer_blocks.0",
    }[layer]
    return _tables(
        model, head, block, x, text(text_length), POOLED, STEP, text(audio_length), places
    )


def six_inputs(rng, config):
    video = grid(rng, (1, 4))
    return {"grid_thw": [video, [1, *video[1:]]][: rng.randint(1, 2)]}


def super_resolution(model, head, layer, grid_thw):
    x = latents(grid_thw[0], (1, 1, 1), 9).movedim(1, -1)
    return _tables(model, head, "visual_transformer_blocks.0", x, STEP)


def speech(
    model,
    head,
    layer,
    grid_thw=None,
    text_length=3,
    audio_length=9,
    scale_factor=(1, 2, 2),
    chunk_frames=2,
):
    grid_thw = grid_thw or [[chunk_frames, 4, 4]]
    x, config = _channels_last(grid_thw[0]), model.config
    frames, *sides = map(torch.arange, grid_thw[0])
    memory = s2v_steps.init_memory(config, *x.shape[2:4], x.dtype, CPU)
    inputs = (
        *(x, text(text_length), text(audio_length), x[:, :1]),
        *([each[None] for each in memory[::-1]], STEP, POOLED),
        *([frames, *sides], [torch.tensor([config.index_rope_ref_image]), *sides]),
        s2v_steps.memory_rope_pos(config, memory, CPU)[::-1],
        *(torch.arange(text_length), audio_rope_pos(audio_length, len(frames), CPU), scale_factor),
    )
    block = f"{'visual' if layer == 'video' else layer}_transformer_blocks.0"
    return _tables(model, head, block, *inputs)


def _config(rng, **more):
    return axes(rng, "axes_dims", head="model_dim", heads=2) | {"in_visual_dim": 4} | more


def _scaled(rng, **more):
    return _config(rng, scale_factor=[rng.choice([1.0, 1.5, 3.16]) for _ in range(3)], **more)


def _six_config(rng):
    audio = dims(rng)
    more = {"axes_dims_a": audio, "model_dim_a": 2 * sum(audio), "audio_freqs_scaling": 0.3}
    return _scaled(rng, visual_cond=False, ca_rope=True, **more)


def _speech_config(rng):
    memory = {"frame_buckets": [1, 2, rng.choice([4, 8])], "enable_framepack": rng.random() < 0.7}
    memory["patch_proj4x_coef"] = [rng.choice([2, 4]), 3, 4]
    return _config(rng, index_rope_ref_image=rng.randint(5, 40), **memory)


FAMILIES = {
    "Kandinsky5Transformer3DModel": Family(
        lambda rng: _config(rng, attention_type=rng.choice(["regular", "regular", "nabla"])),
        maybe(five_inputs, scale_factor=_SCALES),
        five,
        ("video", "text"),
    ),
    "Kandinsky6Transformer3DModel": Family(
        _six_config, six_inputs, six, ("video", "text", "audio", "audio_text")
    ),
    "Kandinsky6SRTransformer3DModel": Family(
        _scaled,
        lambda rng, config: {"grid_thw": [[2, *rng.sample([8, 16], 2)]]},
        super_resolution,
        ("video",),
    ),
    "KandinskyS2VTransformer3DModel": Family(
        _speech_config,
        maybe(
            lambda rng, config: {"grid_thw": [[rng.randint(2, 5), *rng.sample(range(4, 10), 2)]]},
            scale_factor=_SCALES,
        ),
        speech,
        ("video", "text", "audio"),
    ),
}
