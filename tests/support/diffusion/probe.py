"""Builds tiny diffusers models, and watches the keys that reach their attention."""

import contextlib
import inspect
import json
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import diffusers
import torch
from torch.overrides import TorchFunctionMode

WIDTH = 8  # of every text, pooled and hidden input
STEP = torch.ones(1)
POOLED = torch.zeros(1, WIDTH)
_SMALL = {
    1: "num_layers num_single_layers num_refiner_layers n_layers n_refiner_layers depth dit_depth "
    "num_hidden_layers num_text_blocks num_visual_blocks num_audio_blocks approximator_layers "
    "perceiver_num_layers mmdit_layers num_layerwise_text_blocks num_refiner_text_blocks "
    "num_text_layers",
    2: "num_attention_heads num_heads n_heads n_kv_heads num_kv_heads num_key_value_heads "
    "dit_heads audio_num_attention_heads num_key_value_attention_heads text_num_attention_heads "
    "text_num_key_value_heads num_experts num_cross_attention_heads",
    4: "in_channels cond_in_channels audio_in_channels",
    WIDTH: "joint_attention_dim pooled_projection_dim text_dim text_embed_dim text_embed_2_dim "
    "image_embed_dim ffn_dim ff_dim intermediate_size text_intermediate_size text_hidden_dim "
    "approximator_hidden_dim time_embed_dim time_dim adaln_lora_dim adaln_dim cap_feat_dim "
    "caption_channels context_in_dim in_text_dim in_text_dim2 text_in_dim ffn_hidden_size "
    "llm_features_dim condition_dim prior_vq_quantizer_codebook_size text_emb_dim multiple_of "
    "text_encoder_dim moe_intermediate_dim dit_text_dim ff_inner_dim time_embed_hidden_dim "
    "vocab_size cond_token_dim global_cond_dim in_audio_dim",
}
_BLOCKS = "transformer_blocks blocks layers double_stream_blocks double_blocks control_blocks"
_BLOCKS += " control_layers"
_KEY_NORM = re.compile(r"norm_(added_)?k|(\w+_)?k(ey)?_(rms_)?norm(_t)?")


class Family(NamedTuple):
    """How to try one class. `rotated(model, head, layer, **inputs)` is `[tokens, len(head)]`."""

    config: Callable  # (rng) -> the constructor's arguments
    inputs: Callable  # (rng, config) -> those of `axial_positions`
    rotated: Callable
    layers: tuple = (None,)
    tolerance: float = 5e-5


class WanModel(diffusers.ModelMixin, diffusers.ConfigMixin):
    """diffusers' port of Wan, under the keys and defaults of Wan's own repositories."""

    @diffusers.configuration_utils.register_to_config
    def __init__(self, dim=2048, num_heads=16, eps=1e-6, qk_norm=True):
        super().__init__()
        sizes = {"num_attention_heads": num_heads, "attention_head_dim": dim // num_heads}
        self.port = tiny("WanTransformer3DModel", eps=eps, **sizes)
        self.blocks, attention = self.port.blocks, self.port.blocks[0].attn1
        if not qk_norm:
            attention.norm_q, attention.norm_k = torch.nn.Identity(), torch.nn.Identity()


def _class(name):
    return WanModel if name == "WanModel" else getattr(diffusers, name)


def arguments(name):
    """The class's own defaults."""
    parameters = inspect.signature(_class(name).__init__).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def tiny(name, **config):
    small = {key: size for size, keys in _SMALL.items() for key in keys.split()}
    small = {key: small[key] for key in arguments(name) if key in small}
    torch.manual_seed(0)
    return _class(name)(**small | config).eval()


def saved(model):
    """The config as `save_pretrained` writes it."""
    return json.loads(model.to_json_string())


class _Reached(Exception):
    pass


class _StopAtAttention(TorchFunctionMode):
    is_armed = False
    operand = "key"

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if self.is_armed and function is torch.nn.functional.scaled_dot_product_attention:
            raise _Reached(
                (dict(zip(("query", "key"), args, strict=False)) | (kwargs or {}))[self.operand]
            )
        return function(*args, **kwargs or {})


def first_block(model):
    return next(f"{name}.0" for name in _BLOCKS.split() if hasattr(model, name))


def keys(model, head, *args, at=None, source=_KEY_NORM, operand="key", **kwargs):
    """The first sample's keys in the block `at`, when every key was `head` before its rotation."""
    at = first_block(model) if at is None else at
    block, mode = model.get_submodule(at), _StopAtAttention()
    mode.operand = operand

    def overwrite(module, args, output):
        return head.repeat(output.shape[-1] // len(head)).expand_as(output).clone()

    with contextlib.ExitStack() as stack, torch.no_grad(), mode:
        arm = block.register_forward_pre_hook(lambda *_: setattr(mode, "is_armed", True))
        stack.callback(arm.remove)
        named = [(name.rpartition(".")[2], module) for name, module in block.named_modules()]
        found = [module for name, module in named if re.fullmatch(source, name)]
        for module in found or [x for name, x in named if name in ("to_k", "add_k_proj")]:
            stack.callback(module.register_forward_hook(overwrite).remove)
        try:
            model(*args, **kwargs)
        except _Reached as reached:
            return reached.args[0][0].transpose(0, 1).flatten(1)[:, : len(head)]
    raise AssertionError(f"{at} did not attend")


def _stopped(register, model, args, kwargs):
    def stop(module, *seen):
        raise _Reached(*seen)

    with register(stop, with_kwargs=True), torch.no_grad():
        try:
            model(*args, **kwargs)
        except _Reached as reached:
            return reached.args
    raise AssertionError("the module was not called")


def input_of(module, model, *args, **kwargs):
    """The arguments, by name, with which the model calls one of its modules."""
    args, kwargs = _stopped(module.register_forward_pre_hook, model, args, kwargs)
    return inspect.signature(module.forward).bind(*args, **kwargs).arguments


def output_of(module, model, *args, **kwargs):
    return _stopped(module.register_forward_hook, model, args, kwargs)[2]


def turned(head, tables):
    """`head` under a model's complex table `[..., pairs]`, or its matrices `[..., pairs, 2, 2]`."""
    if tables.is_complex():
        pairs = torch.view_as_complex(head.view(-1, 2)) * tables.reshape(-1, len(head) // 2)
        return torch.view_as_real(pairs).flatten(1).float()
    return (tables.reshape(-1, len(head) // 2, 2, 2) @ head.view(-1, 2, 1)).flatten(1)


def text(length, batch=1):
    return torch.zeros(batch, length, WIDTH)


def mask(length):
    return torch.ones(1, length, dtype=torch.bool)


def latents(grid, patch=(1, 2, 2), channels=4):
    return torch.zeros(1, channels, *(size * by for size, by in zip(grid, patch, strict=True)))


def patch_of(model):
    size = model.config.patch_size
    return (model.config.get("patch_size_t") or 1, size, size) if isinstance(size, int) else size


def tokens(grids, channels=4):
    return torch.zeros(1, sum(map(math.prod, grids)), channels)


def grid(rng, frames=(1, 1)):
    """As often tall as wide, and sometimes one token thick."""
    return [rng.randint(*frames), rng.randint(1, 9), rng.randint(1, 9)]


def dims(rng, count=3):
    return [2 * size for size in rng.sample(range(1, 8), count)]


def axes(rng, key, count=3, base=None, head="attention_head_dim", heads=1):
    """A config with random widths under `key`, the head size that fits, and a random base."""
    widths = dims(rng, count)
    config = {key: widths, head: heads * sum(widths)}
    return config | ({base: rng.choice([50, 777, 30_000])} if base else {})


def prompt(frames=(1, 1), grids=1):
    """Inputs with text, and up to `grids` grids."""
    return lambda rng, config: {
        "grid_thw": [grid(rng, frames) for _ in range(rng.randint(min(grids, 2), grids))],
        "text_length": rng.randint(1, 9),
    }


def maybe(inputs, **choices):
    """`inputs`, and now and then one of the `choices` for each optional input."""

    def draw(rng, config):
        chosen = {name: rng.choice(each) for name, each in choices.items() if rng.random() < 0.5}
        return inputs(rng, config) | chosen

    return draw


def streamed(family, before=lambda inputs, total: 0):
    """The family with `start_frame`, whose answer is the whole video's without the earlier frames.

    `before(inputs, total)` counts the tokens ahead of the video.
    """

    def rotated(model, head, layer, start_frame=0, **inputs):
        if not start_frame:
            return family.rotated(model, head, layer, **inputs)
        if "grid_thw" not in inputs:
            length = start_frame + inputs["audio_length"]
            return family.rotated(model, head, layer, audio_length=length)[start_frame:]
        (frames, rows, columns), *others = inputs["grid_thw"]
        inputs["grid_thw"] = [[start_frame + frames, rows, columns], *others]
        whole = family.rotated(model, head, layer, **inputs)
        first = before(inputs, len(whole))
        return torch.cat([whole[:first], whole[first + start_frame * rows * columns :]])

    return family._replace(inputs=maybe(family.inputs, start_frame=[1, 2, 5]), rotated=rotated)


def clip(rng, config):
    return {"grid_thw": [grid(rng, (1, 5))]}


def heads(rng):
    return {"attention_head_dim": rng.choice([12, 16, 20, 32])}
