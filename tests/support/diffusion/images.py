"""The image models, each called as its pipeline calls it."""

import math

import diffusers
import torch
from diffusers.models.embeddings import get_2d_rotary_pos_embed, get_2d_rotary_pos_embed_lumina
from diffusers.modular_pipelines.flux3 import before_denoise as flux3_steps
from diffusers.modular_pipelines.minimax_h3_image import before_denoise as h3_steps
from diffusers.pipelines.hunyuandit.pipeline_hunyuandit import get_resize_crop_region_for_grid
from diffusers.pipelines.longcat_image.pipeline_longcat_image import prepare_pos_ids
from support.diffusion.probe import (
    POOLED,
    STEP,
    WIDTH,
    Family,
    axes,
    grid,
    keys,
    latents,
    mask,
    maybe,
    patch_of,
    prompt,
    text,
    tokens,
    turned,
)

CPU, FLOAT = torch.device("cpu"), torch.float32


def by_ids(model, head, grids, text_ids, image_ids, **more):
    inputs = tokens(grids), text(len(text_ids))
    return keys(model, head, *inputs, timestep=STEP, img_ids=image_ids, txt_ids=text_ids, **more)


def planes(pipeline, plane=lambda index: index, **more):
    def rotated(model, head, layer, grid_thw, text_length):
        make = getattr(diffusers, pipeline)._prepare_latent_image_ids
        ids = [make(1, *each[1:], CPU, FLOAT).reshape(-1, 3) for each in grid_thw]
        for index, each in enumerate(ids):
            each[:, 0] = plane(index)
        text_ids = torch.zeros(text_length, 3)
        if pipeline == "OvisImagePipeline":
            text_ids[:, 1:] = torch.arange(text_length)[:, None]
        if pipeline == "BriaFiboEditPipeline":
            more["text_encoder_layers"] = [text(text_length)] * 2
        return by_ids(model, head, grid_thw, text_ids, torch.cat(ids), **more)

    return rotated


def krea2(model, head, layer, grid_thw, text_length):
    ids = diffusers.Krea2Pipeline.prepare_position_ids(text_length, *grid_thw[0][1:], CPU)
    return keys(model, head, tokens(grid_thw), text(text_length)[:, :, None], STEP, ids)


def longcat(model, head, layer, grid_thw, text_length):
    ids = [
        prepare_pos_ids(1 + index, "image", (text_length,) * 2, height=rows, width=columns)
        for index, (_, rows, columns) in enumerate(grid_thw)
    ]
    return by_ids(model, head, grid_thw, prepare_pos_ids(num_token=text_length), torch.cat(ids))


def flux2(model, head, layer, grid_thw, text_length):
    pipeline = diffusers.Flux2Pipeline
    target, *references = (torch.zeros(1, *each) for each in grid_thw)
    ids = torch.cat(
        [pipeline._prepare_latent_ids(target), pipeline._prepare_image_ids(references)], 1
    )
    text_ids = pipeline._prepare_text_ids(text(text_length))[0]
    return by_ids(model, head, grid_thw, text_ids, ids, guidance=STEP)


def flux3(model, head, layer, grid_thw, text_length, image_rope_scale=0.5):
    target, *rest = (
        flux3_steps._prepare_image_ids(*each[1:], image_rope_scale, -index)
        for index, each in enumerate(grid_thw)
    )
    text_ids = flux3_steps.Flux3TextRoPEInputsStep._prepare_text_ids(text(text_length))
    more = {"image_cond_hidden_states": tokens(grid_thw[1:]), "image_cond_ids": torch.cat(rest)}
    return by_ids(
        model, head, grid_thw[:1], text_ids, target, at="single_transformer_blocks.0", **more
    )


def qwen_image(model, head, layer, grid_thw, text_length):
    shapes = [list(map(tuple, grid_thw))]
    more = {"encoder_hidden_states": text(text_length), "timestep": STEP, "img_shapes": shapes}
    return keys(model, head, tokens(grid_thw), **more)


def qwen_image21(model, head, layer, grid_thw, text_length, reference_offsets):
    grids = [*grid_thw[1:], grid_thw[0]]
    is_image = [False] * text_length
    for each, offset in reversed(list(zip(grids, [*reference_offsets, text_length], strict=True))):
        is_image[offset:offset] = [True] * math.prod(each)
    return turned(head, model.pos_embed(grids, torch.tensor(is_image), CPU))


def qwen_image21_inputs(rng, config):
    inputs = prompt(grids=3)(rng, config)
    offsets = (rng.randint(0, inputs["text_length"]) for _ in inputs["grid_thw"][1:])
    return inputs | {"reference_offsets": sorted(offsets)}


def hunyuan_image(model, head, layer, grid_thw, text_length):
    x = latents(grid_thw[0], (1, 1, 1))
    x = x[:, :, 0] if len(model.config.patch_size) == 2 else x
    return keys(model, head, x, STEP, text(text_length), mask(text_length))


def hunyuan_image_config(rng):
    count = rng.choice([2, 3])
    return axes(rng, "rope_axes_dim", count, "rope_theta") | {"patch_size": [1] * count}


def joy_config(rng):
    config = axes(rng, "rope_dim_list", base="theta", head="hidden_size", heads=2)
    if rng.random() < 0.3:
        config |= {"rope_dim_list": None, "hidden_size": 36}
    return config | {"rope_type": rng.choice(["rope", "mrope", "mrope"])}


def joy(model, head, layer, grid_thw, text_length):
    return keys(model, head, latents(grid_thw[0]), STEP, text(text_length))


def joy_plus(model, head, layer, grid_thw, text_length, padded_length=None):
    patches = torch.zeros(1, padded_length or tokens(grid_thw).shape[1], 4, 1, 2, 2)
    return keys(model, head, patches, STEP, text(text_length), shape_list=[grid_thw])


def joy_plus_inputs(rng, config):
    inputs = prompt((1, 2), grids=3)(rng, config)
    padded = {"padded_length": tokens(inputs["grid_thw"]).shape[1] + rng.randint(0, 3)}
    return inputs | rng.choice([{}, padded])


def image(each):
    return latents(each)[:, :, 0]


def ragged(rng, config):
    inputs = prompt()(rng, config)
    unpadded = {"unpadded_text_length": rng.randint(1, inputs["text_length"])}
    return inputs | rng.choice([{}, unpadded, unpadded])


def lumina_next(model, head, layer, grid_thw, linear_factor=None):
    x = latents(grid_thw[0], patch_of(model))[:, :, 0]
    factor = linear_factor or math.sqrt(x.shape[2] * x.shape[3] / model.config.sample_size**2)
    tables = get_2d_rotary_pos_embed_lumina(model.head_dim, 16, 16, linear_factor=factor)
    return keys(model, head, x, STEP, text(3), mask(3), tables, cross_attention_kwargs={})


def lumina2(
    model, head, layer, grid_thw, text_length, unpadded_text_length=None, padded_length=None
):
    lengths = [unpadded_text_length or text_length, text_length if padded_length else 1]
    kept = torch.arange(text_length) < torch.tensor(lengths)[:, None]
    x = image(grid_thw[0]).expand(2, -1, -1, -1)
    return keys(model, head, x, STEP.expand(2), text(text_length, 2), kept)


def lumina2_inputs(rng, config):
    inputs = ragged(rng, config)
    longest = inputs["text_length"] + math.prod(inputs["grid_thw"][0])
    return inputs | rng.choice([{}, {"padded_length": longest}])


def z_image(model, head, layer, grid_thw, text_length):
    return keys(model, head, [latents(grid_thw[0])[0]], STEP, [text(text_length)[0]])


def fibo2(model, head, layer, grid_thw, text_length):
    batch, width = len(text_length), max(text_length)
    x, *context = (image(each).expand(batch, -1, -1, -1) for each in grid_thw)
    kept = torch.arange(width) < torch.tensor(text_length)[:, None]
    return keys(model, head, x, STEP.expand(batch), text(width, batch)[:, None], kept, context)


def fibo2_config(rng):
    gist = {"min_num_gist_tokens": 2, "max_num_gist_tokens": rng.randint(5, 9), "gist_step": 2}
    gist |= {"gist_min_text_len": 2, "gist_max_text_len": 8, "injection_layer_ids": []}
    return axes(rng, "axes_dims", base="rope_theta", head="dim", heads=2) | gist


def fibo2_inputs(rng, config):
    lengths = [rng.randint(1, 9) for _ in range(rng.randint(1, 2))]
    return prompt(grids=3)(rng, config) | {"text_length": lengths}


def ernie(model, head, layer, grid_thw, text_length, unpadded_text_length=None):
    x = latents(grid_thw[0], (1, 1, 1))[:, :, 0]
    lengths = torch.tensor([unpadded_text_length or text_length])
    return keys(model, head, x, STEP, text(text_length), lengths)


def glm_image(model, head, layer, grid_thw, text_length):
    prior = torch.zeros(1, math.prod(grid_thw[0]), dtype=torch.long)
    inputs = image(grid_thw[0]), text(text_length), prior, prior.bool(), STEP
    return keys(model, head, *inputs, torch.ones(1, 2), torch.ones(1, 2))


def cogview4(model, head, layer, grid_thw, text_length):
    sizes = [torch.ones(1, 2)] * 3
    return keys(model, head, image(grid_thw[0]), text(text_length), STEP, *sizes)


def cogview4_config(rng):
    spans = [rng.randint(3, 40), rng.randint(3, 40)]
    return {"attention_head_dim": rng.choice([12, 32]), "rope_axes_dim": spans}


def hunyuan_dit(model, head, layer, grid_thw, is_controlled=False):
    sides, x = grid_thw[0][1:], latents(grid_thw[0], patch_of(model))[:, :, 0]
    crop = get_resize_crop_region_for_grid(sides, 512 // 8 // model.config.patch_size)
    tables = get_2d_rotary_pos_embed(len(head), crop, sides)
    inputs = (x, STEP, x, 1.0) if is_controlled else (x, STEP)
    return keys(model, head, *inputs, *[text(2), mask(2)] * 2, image_rotary_emb=tables)


def hunyuan_dit_config(rng):
    size = rng.choice([12, 16])
    sizes = {"attention_head_dim": size, "hidden_size": 2 * size, "patch_size": rng.choice([2, 4])}
    sizes |= dict.fromkeys(["cross_attention_dim", "cross_attention_dim_t5"], WIDTH)
    return sizes | {"text_len": 2, "text_len_t5": 2, "use_style_cond_and_image_meta_size": False}


def prx(model, head, layer, grid_thw, text_length):
    return keys(model, head, image(grid_thw[0]), STEP, text(text_length))


def hidream(model, head, layer, grid_thw, text_length):
    llama = text(1)[None].expand(2, -1, -1, -1)
    x = latents(grid_thw[0], patch_of(model))[:, :, 0]
    inputs = x, STEP, text(text_length - 2), llama, POOLED
    # The model zeroes the keys of its padding, so the queries are read.
    return keys(model, head, *inputs, source="q_rms_norm(_t)?", operand="query")


def hidream_config(rng):
    config = axes(rng, "axes_dims_rope", heads=rng.choice([1, 2]))
    sizes = {"patch_size": 2, "max_resolution": [18, rng.choice([18, 20])]}
    return config | sizes | {"caption_channels": [WIDTH] * 2, "llama_layers": [0, 1]}


def ideogram(model, head, layer, grid_thw, text_length, unpadded_text_length=None):
    make = diffusers.Ideogram4Pipeline._prepare_ids
    ids = make([unpadded_text_length or text_length], *grid_thw[0][1:], text_length, CPU)
    length = ids[0].shape[1]
    return keys(model, head, torch.zeros(1, length, 4), STEP, text(length), *ids)


def ideogram46(model, head, layer, grid_thw, text_length, unpadded_text_length=None):
    target, *references = (each[1:] for each in grid_thw)
    before = text_length + sum(map(math.prod, references))
    make = diffusers.Ideogram46Pipeline._prepare_ids
    ids = make([unpadded_text_length or text_length], [references], *target, before, CPU)
    length = ids[0].shape[1]
    latents = torch.zeros(1, before, model.ref_in_channels)
    return keys(model, head, torch.zeros(1, length, 4), STEP, text(length), *ids, latents)


def ideogram46_inputs(rng, config):
    inputs = ideogram_inputs(rng, config)
    return inputs | {"grid_thw": inputs["grid_thw"] + [grid(rng) for _ in range(rng.randint(0, 3))]}


def ideogram_config(rng):
    sections = [rng.randint(1, 9), rng.randint(1, 4), rng.randint(1, 4)]
    return {
        "attention_head_dim": rng.choice([24, 32]),
        "mrope_section": sections,
        "rope_theta": 900,
    }


def ideogram_inputs(rng, config):
    """Long sides, so that a wrong axis stands out from the model's rounding."""
    return ragged(rng, config) | {"grid_thw": [[1, *rng.sample([2, rng.randint(30, 40)], 2)]]}


def h3_config(rng):
    config = {"attention_head_dim": rng.choice([24, 32]), "rope_freq_dim": rng.randint(2, 4)}
    config["patch_size"] = [1, rng.randint(1, 3), 4]
    return config | {"hidden_size": WIDTH, "rope_theta": rng.choice([100, 10_000])}


def h3_turned(model, head, ids):
    apply = diffusers.models.transformers.transformer_minimax_h3._apply_rotary_emb
    return apply(head.expand(1, len(ids), 1, -1), *model.rope(ids))[0, :, 0]


def h3_image(model, head, layer, grid_thw, text_length):
    patch = model.config.patch_size
    target, *references = (latents(each, patch).shape[3:] for each in grid_thw)
    make = h3_steps.build_image_packed_sequence
    return h3_turned(model, head, make(torch.zeros(text_length), references, *target, patch, 0)[0])


def omnigen(model, head, layer, grid_thw, text_length):
    length = text_length + math.prod(grid_thw[0])
    ids = torch.zeros(1, text_length - 1, dtype=torch.long)
    inputs = (
        image(grid_thw[0]),
        STEP,
        ids,
        [],
        {},
        torch.ones(1, length, length),
        torch.arange(length),
    )
    return keys(model, head, *inputs, source="to_k")


def omnigen_config(rng):
    factors = {
        key: [rng.uniform(1, 4) for _ in range(6)] for key in ("short_factor", "long_factor")
    }
    lengths = {
        "original_max_position_embeddings": rng.choice([4, 100]),
        "max_position_embeddings": 90,
    }
    sizes = {"hidden_size": 24, "pad_token_id": 0, "pos_embed_max_size": 12, "rope_base": 500}
    return sizes | lengths | {"rope_scaling": factors | {"type": "su"}}


def with_text(least):
    return lambda rng, config: prompt()(rng, config) | {"text_length": rng.randint(least, 9)}


def flux(count=3, base=None, **more):
    return lambda rng: axes(rng, "axes_dims_rope", count, base) | more


def wide(key, base=None, head="hidden_size", count=3):
    return lambda rng: axes(rng, key, count, base, head, heads=2)


def sized(key, *sizes, **more):
    return lambda rng: {key: rng.choice(sizes)} | more


FAMILIES = {
    "FluxTransformer2DModel": Family(
        flux(), prompt(grids=3), planes("FluxKontextPipeline", bool, pooled_projections=POOLED)
    ),
    "ChromaTransformer2DModel": Family(flux(), prompt(), planes("ChromaPipeline")),
    "BriaTransformer2DModel": Family(flux(3, "rope_theta"), prompt(), planes("BriaPipeline")),
    "BriaFiboTransformer2DModel": Family(
        flux(3, "rope_theta"), prompt(grids=3), planes("BriaFiboEditPipeline")
    ),
    "OvisImageTransformer2DModel": Family(flux(), prompt(), planes("OvisImagePipeline")),
    "Krea2Transformer2DModel": Family(flux(3, "rope_theta"), prompt(), krea2),
    "LongCatImageTransformer2DModel": Family(flux(), prompt(grids=2), longcat),
    "Flux2Transformer2DModel": Family(flux(4, "rope_theta"), prompt(grids=3), flux2),
    "Flux3Transformer2DModel": Family(
        flux(4, "rope_theta"), maybe(prompt(grids=3), image_rope_scale=[1, 0.3]), flux3
    ),
    "QwenImageTransformer2DModel": Family(
        lambda rng: flux(use_layer3d_rope=rng.random() < 0.5)(rng), prompt(grids=7), qwen_image
    ),
    "NucleusMoEImageTransformer2DModel": Family(
        flux(moe_enabled=False), prompt((1, 2), grids=3), qwen_image
    ),
    "QwenImage21Transformer2DModel": Family(flux(), qwen_image21_inputs, qwen_image21),
    "HunyuanImageTransformer2DModel": Family(hunyuan_image_config, prompt(), hunyuan_image),
    "JoyImageEditTransformer3DModel": Family(joy_config, prompt((1, 4)), joy),
    "JoyImageEditPlusTransformer3DModel": Family(joy_config, joy_plus_inputs, joy_plus),
    "LuminaNextDiT2DModel": Family(
        sized("hidden_size", 24, 48, sample_size=12, cross_attention_dim=WIDTH),
        maybe(lambda rng, config: {"grid_thw": [grid(rng)]}, linear_factor=[1, 2.5]),
        lumina_next,
    ),
    "Lumina2Transformer2DModel": Family(wide("axes_dim_rope"), lumina2_inputs, lumina2),
    "ZImageTransformer2DModel": Family(
        wide("axes_dims", "rope_theta", "dim"),
        lambda rng, config: prompt((1, 2))(rng, config) | {"text_length": rng.choice([3, 32, 41])},
        z_image,
    ),
    "BriaFibo2Transformer2DModel": Family(fibo2_config, fibo2_inputs, fibo2),
    "ErnieImageTransformer2DModel": Family(wide("rope_axes_dim", "rope_theta"), ragged, ernie),
    "GlmImageTransformer2DModel": Family(sized("attention_head_dim", 12, 32), prompt(), glm_image),
    "PRXTransformer2DModel": Family(wide("axes_dim", "theta", count=2), prompt(), prx),
    "HiDreamImageTransformer2DModel": Family(hidream_config, with_text(3), hidream),
    # Its angles are float32, at positions past 65,536.
    "Ideogram4Transformer2DModel": Family(
        ideogram_config, ideogram_inputs, ideogram, tolerance=1e-2
    ),
    "MiniMaxH3ImageTransformer2DModel": Family(h3_config, prompt(grids=3), h3_image),
    "OmniGenTransformer2DModel": Family(omnigen_config, with_text(2), omnigen),
    "CogView4Transformer2DModel": Family(cogview4_config, prompt(), cogview4),
    "HunyuanDiT2DModel": Family(
        hunyuan_dit_config, lambda rng, config: {"grid_thw": [grid(rng)]}, hunyuan_dit
    ),
}
if hasattr(diffusers, "Ideogram46Transformer2DModel"):  # since diffusers 0.44
    FAMILIES["Ideogram46Transformer2DModel"] = Family(
        ideogram_config, ideogram46_inputs, ideogram46, tolerance=1e-2
    )
