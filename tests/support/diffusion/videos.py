"""The video models, each called as its pipeline calls it."""

import math
from itertools import accumulate, pairwise
from types import SimpleNamespace

import diffusers
import torch
from diffusers.models.transformers import transformer_sana_wm, transformer_wan_animate_2
from diffusers.pipelines.consisid.pipeline_consisid import ConsisIDPipeline
from support.diffusion import kandinsky, timed
from support.diffusion.images import CPU, sized
from support.diffusion.probe import (
    POOLED,
    STEP,
    WIDTH,
    Family,
    axes,
    clip,
    grid,
    heads,
    input_of,
    keys,
    latents,
    mask,
    maybe,
    output_of,
    patch_of,
    streamed,
    text,
    turned,
)


def wan(model, head, layer, grid_thw):
    return keys(model, head, latents(grid_thw[0], patch_of(model)), STEP, text(3))


def wan_tables(model, head, layer, grid_thw):
    """For the models that need more inputs than Wan, or whose attention is linear."""
    cos, sin = model.rope(latents(grid_thw[0]))
    return turned(head, torch.complex(cos[..., ::2], sin[..., ::2]))


def anyflow(model, head, layer, grid_thw):
    steps = STEP.expand(1, grid_thw[0][0])
    return keys(model, head, latents(grid_thw[0]).transpose(1, 2), steps, steps, text(3))


def anyflow_far(
    model, head, layer, grid_thw, start_frame=0, clean_copy=False, compressed_frames=None
):
    """Its attention is flex attention, so the model is stopped once it has made its tables."""
    frames, rows, columns = grid_thw[0]
    frames, limit = start_frame + frames, model.config.full_chunk_limit
    x = latents([frames, rows, columns], patch_of(model)).transpose(1, 2)
    stops = sorted({min(stop, frames) for stop in accumulate(model.config.chunk_partition)})
    chunks = [stop - start for start, stop in pairwise([0, *stops])]
    if compressed_frames:
        chunks = [compressed_frames, frames - compressed_frames, *[0] * (limit - 1)]
    more = {"clean_hidden_states": x if clean_copy else None, "attention_mask": True}
    whole = turned(
        head, output_of(model.rope, model, x, STEP, STEP, text(3), chunks, **more)["key"]
    )
    _, height, width = model.config.compressed_patch_size
    early = sum(chunks[:-limit])
    sizes = [x.shape[3] // height * (x.shape[4] // width)] * early
    sizes += [rows * columns] * (frames - early) * (1 + clean_copy)
    numbers = [*range(frames), *range(early, frames)][: len(sizes)]
    return whole[torch.tensor(numbers).repeat_interleave(torch.tensor(sizes)) >= start_frame]


def anyflow_far_config(rng):
    chunks = {"chunk_partition": [1, 2, 1, 2], "full_chunk_limit": rng.randint(1, 4)}
    return heads(rng) | chunks | {"compressed_patch_size": [1, 4, rng.choice([4, 6])]}


def anyflow_far_inputs(rng, config):
    start = rng.choice([0, 0, 1, 4])
    grids = [[rng.randint(5, 6) - start, *rng.sample([6, 7, 13], 2)]]
    chosen = maybe(lambda *_: {}, clean_copy=[True], compressed_frames=[1, 3])(rng, config)
    return {"grid_thw": grids} | ({"start_frame": start} if start else {}) | chosen


def animate2(model, head, layer, grid_thw):
    """The attention takes the reference's tables and stride from the block that holds it."""
    x = [latents(grid_thw[1], channels=2)[0]]
    cache = SimpleNamespace(get=lambda index: SimpleNamespace(store=lambda key, value: None))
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
    return {"grid_thw": grids, "history_frames": frames} | rng.choice(
        [{}, {"start_frame": rng.randint(1, 20)}]
    )


def helios(model, head, layer, grid_thw, history_frames, start_frame=0):
    model.blocks[0].attn1.is_amplify_history = False  # That factor is the step's, and no rotation.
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
        x = latents(grid_thw[0], patch_of(model)).transpose(1, 2)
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
    x = latents(grid_thw[0], patch_of(model))
    return keys(model, head, x, STEP, None, text(text_length))


def allegro(model, head, layer, grid_thw):
    x = latents(grid_thw[0])
    host = SimpleNamespace(transformer=model, vae_scale_factor_spatial=1)
    make = diffusers.AllegroPipeline._prepare_rotary_positional_embeddings
    tables = make(host, 1, *x.shape[3:], x.shape[2], CPU)
    return keys(model, head, x, text(3), STEP, image_rotary_emb=tables, source="to_k")


def allegro_config(rng):
    scales = {f"interpolation_scale_{axis}": rng.choice([0.7, 1.5, 3.0]) for axis in "thw"}
    return scales | {"attention_head_dim": rng.choice([12, 24]), "cross_attention_dim": WIDTH}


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
    "AllegroTransformer3DModel": Family(allegro_config, clip, allegro),
    "WanModel": Family(
        sized("dim", 24, 40), clip, lambda model, *args, **inputs: wan(model.port, *args, **inputs)
    ),
    **timed.FAMILIES,
    **kandinsky.FAMILIES,
}
# These take no `start_frame`, or have it in their own inputs.
_WHOLE = (
    "KandinskyS2VTransformer3DModel",
    "HeliosTransformer3DModel",
    "AnyFlowFARTransformer3DModel",
)
_AHEAD = {
    **dict.fromkeys(
        [
            "CogVideoXTransformer3DModel",
            "ConsisIDTransformer3DModel",
            "EasyAnimateTransformer3DModel",
            "Cosmos3OmniTransformer",
        ],
        lambda inputs, total: inputs["text_length"],
    ),
    "MiniMaxH3Transformer3DModel": lambda inputs, total: total - math.prod(inputs["grid_thw"][0]),
}
FAMILIES |= {
    name: streamed(family, _AHEAD.get(name, lambda inputs, total: 0))
    for name, family in FAMILIES.items()
    if name not in _WHOLE
}
