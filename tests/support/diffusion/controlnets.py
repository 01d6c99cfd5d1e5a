"""The ControlNets, which rotate as their transformers do."""

from functools import partial

import diffusers
import torch
from support.diffusion import images, timed
from support.diffusion.probe import POOLED, STEP, Family, keys, latents, text, tiny, tokens


def flux(model, head, layer, grid_thw, text_length):
    more = {"pooled_projections": POOLED, "controlnet_cond": tokens(grid_thw)}
    make = diffusers.FluxControlNetPipeline._prepare_latent_image_ids
    ids = make(1, *grid_thw[0][1:], images.CPU, images.FLOAT)
    more |= {"img_ids": ids, "txt_ids": torch.zeros(text_length, 3), "timestep": STEP}
    return keys(model, head, tokens(grid_thw), encoder_hidden_states=text(text_length), **more)


def qwen_image(model, head, layer, grid_thw, text_length):
    x, shapes = tokens(grid_thw), [list(map(tuple, grid_thw))]
    return keys(model, head, x, x, 1.0, text(text_length), None, STEP, shapes)


def cosmos(model, head, layer, grid_thw, fps=None):
    """Its forward pass needs torchvision, so its rope module and its attention are run."""
    attention = model.control_blocks[0].attn1
    tables = model.rope(latents(grid_thw[0]), fps=fps)
    x = tokens(grid_thw, attention.query_dim)
    return keys(attention, head, x, image_rotary_emb=tables, at="")


def z_image(model, head, layer, grid_thw, text_length):
    half = model.config.dim // 2
    sizes = {"dim": model.config.dim, "axes_dims": [half // 4, half // 8 * 3, half // 8 * 3]}
    type(model).from_transformer(model, tiny("ZImageTransformer2DModel", **sizes))
    x = [latents(grid_thw[0])[0]]
    return keys(model, head, x, STEP, [text(text_length)[0]], x)


_Z_IMAGE = {"dim": 256, "control_layers_places": [0], "control_in_dim": 4}
_DIT = images.FAMILIES["HunyuanDiT2DModel"]
FAMILIES = {
    "FluxControlNetModel": Family(images.flux(), images.prompt(), flux),
    "QwenImageControlNetModel": Family(images.flux(), images.prompt(), qwen_image),
    "CosmosControlNetModel": Family(
        lambda rng: (
            {k: v for k, v in timed.cosmos_config(rng).items() if "mask" not in k}
            | {"n_controlnet_blocks": 1, "model_channels": 8}
        ),
        timed.FAMILIES["CosmosTransformer3DModel"].inputs,
        cosmos,
    ),
    "ZImageControlNetModel": Family(
        lambda rng: _Z_IMAGE, images.FAMILIES["ZImageTransformer2DModel"].inputs, z_image
    ),
    "HunyuanDiT2DControlNetModel": _DIT._replace(
        config=lambda rng: _DIT.config(rng) | {"transformer_num_layers": 4},
        rotated=partial(images.hunyuan_dit, is_controlled=True),
    ),
}
