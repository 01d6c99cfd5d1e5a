"""Runs the engines' vision towers, to see what they do to q on its way to the attention."""

import importlib
import json
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace

import torch
from torch import nn

from ropecore import AttentionSpec
from ropecore.testing import Axial, Reference, grid_inputs

from .wrappers import model_class

_MODELS, _CONFIGS = "vllm.model_executor.models", "vllm.transformers_utils.configs"


@dataclass(frozen=True)
class Tower:
    name: str
    example: dict
    """The keys that bear on the rotation."""
    build: Callable
    """From a whole config to the tower, and to `run(grid_thw, ...)`."""
    inputs: Callable = lambda network: grid_inputs(merge=getattr(network, "spatial_merge_size", 1))
    also: dict = field(default_factory=dict)
    """Further configs, by name."""
    engine: str = "vllm"


class _Done(Exception):
    """The last layer has been reached."""


def reference(tower, config):
    from vllm.config import DeviceConfig, VllmConfig, set_current_vllm_config

    _prepare(tower.name.partition(".")[0])
    with set_current_vllm_config(VllmConfig(device_config=DeviceConfig("cpu"))):
        network, run = tower.build(config)
    kernels = [each for each in network.modules() if type(each).__name__ == "MMEncoderAttention"]
    size, calls = kernels[0].head_size, tower.inputs(network)
    head, reached = torch.zeros(size), []

    def project(name, width, x):
        """Each head of q is `head`. No weight is read, so a large tower costs little."""
        row = head.repeat(width // size) if "qkv" in name else torch.zeros(width)
        return row.expand(*x.shape[:-1], width).clone(), None

    def attend(query, *args, **kwargs):
        reached.append(query.flatten(2)[0, :, :size])
        if len(reached) == len(kernels):
            raise _Done
        return torch.zeros_like(query)

    for name, module in network.named_modules():
        if module in kernels:
            module.forward = attend
        elif hasattr(module, "output_partition_sizes"):
            module.forward = partial(project, name, sum(module.output_partition_sizes))
        elif name.endswith("mlp"):
            module.forward = torch.zeros_like
        elif hasattr(module, "forward_native") and not isinstance(module, nn.Conv2d | nn.Conv3d):
            module.forward = module.forward_native

    @cache
    @torch.no_grad()
    def trace(values, inputs):
        head.copy_(torch.tensor(values))
        reached.clear()
        try:
            run(**json.loads(inputs))
        except _Done:
            return list(reached)

    def rotate(index, q, **inputs):
        return torch.stack([trace((*row,), json.dumps(inputs))[index] for row in q[0].tolist()], 1)

    # Layers that turn a probe alike are one object, and so are measured once.
    probe, distinct = torch.linspace(1, 2, size)[None, None], {}

    def layer(index):
        turned = rotate(index, probe, **calls[0])
        found = None if (turned == probe).all() else Axial(partial(rotate, index), size)
        return distinct.setdefault(turned.numpy().tobytes(), found)

    steps = [AttentionSpec(head_dim=size, softmax_scale=each.scale) for each in kernels]
    return Reference([*map(layer, range(len(kernels)))], attention=steps, inputs=calls)


@cache
def _prepare(architecture):
    importlib.import_module("support.engines.in_vllm").start()
    model_class("vllm", architecture)
    for name, module in list(sys.modules.items()):
        if name.startswith("vllm") and "PIN_MEMORY" in vars(module):
            module.PIN_MEMORY = False  # It needs a GPU.


def _patches(grid_thw, *shape):
    return torch.zeros(sum(t * h * w for t, h, w in grid_thw), *shape)


def _on_grids(network, *shape, as_list=False):
    def run(grid_thw):
        return network(_patches(grid_thw, *shape), grid_thw if as_list else torch.tensor(grid_thw))

    return network, run


def _make(path, *arguments, **keys):
    return pkgutil.resolve_name(path)(*arguments, **keys)


def _images(network):
    return grid_inputs(video=False)


def _kimi_k3(config):
    keys = {"patch_size": 2, "vt_intermediate_size": 8} | config.get("vision_config", {})
    own = _make(f"{_CONFIGS}.kimi_k3:KimiK3VisionConfig", **keys)
    module = importlib.import_module(f"{_MODELS}.kimi_k25_vit")
    module.HAS_TRITON = False
    encoder = module.MoonViT3dPretrainedModel(own).encoder
    encoder.rope_2d.max_height = encoder.rope_2d.max_width = 128  # The table only has to fit.
    return _on_grids(encoder, own.hidden_size, as_list=True)


def _moonvit(config):
    keys = {"patch_size": 2, "intermediate_size": 8} | config.get("vision_config", {})
    own = _make(f"{_CONFIGS}.moonvit:MoonViTConfig", **keys)
    encoder = _make(f"{_MODELS}.moonvit:MoonVitPretrainedModel", own).encoder
    encoder.rope_2d.max_height = encoder.rope_2d.max_width = 128
    encoder.rope_2d.device = "cpu"

    def run(grid_thw):
        return encoder(_patches(grid_thw, own.hidden_size), torch.tensor(grid_thw)[:, 1:])

    return encoder, run


def _deepseek(config):
    """V4 has at its top the keys that V4.1's config class moves there."""
    section = config.get("vision_config", {}) | {"patch_size": 2, "intermediate_size": 8}
    own = _make(f"{_CONFIGS}.deepseek_v41:DeepseekV41Config", vision_config=section)
    if "vision_config" not in config:
        vars(own).update({key: config[key] for key in _DEEPSEEK_FLAT})
    network = _make("vllm.models.deepseek_v4.common.vision:DeepseekV4ViT", own)

    def run(grid_thw):
        sizes = [grid[1:] for grid in grid_thw]
        cos, sin, *rest = network.build_packed_vit_metadata(sizes, device="cpu").values()
        x = _patches(grid_thw, own.vision_dim)
        for block in network.blocks:
            block(x, cos, sin, *rest)

    return network, run


def _dots(config):
    keys = {"patch_size": 2, "intermediate_size": 8} | config.get("vision_config", {})
    own = _make(f"{_CONFIGS}.dotsocr:DotsVisionConfig", **keys)
    return _on_grids(_make(f"{_MODELS}.dots_ocr:DotsVisionTransformer", own), 12, as_list=True)


def _step(config):
    fixed = {"patch_size": 1, "image_size": 128, "mlp_ratio": 1, "ls_init_value": 0.1}
    off = ("output_dim", "use_abs_posemb", "use_cls_token", "use_ln_pre", "use_ln_post")
    keys = dict.fromkeys(off, False) | fixed | {"use_rope2d": True} | config["vision_config"]
    network = _make(f"{_MODELS}.step_vl:PerceptionEncoder", SimpleNamespace(**keys), nn.GELU)
    return network, lambda grid_thw: network(torch.zeros(1, 3, *grid_thw[0][1:]))


def _pixtral(config):
    section = config.get("vision_encoder") or config["vision_config"]
    fixed = {"num_channels": 3, "image_size": 128, "patch_size": 1, "intermediate_size": 8}
    own = _make(f"{_MODELS}.pixtral:VisionEncoderArgs", **fixed, **section, image_token_id=1)
    network = _make(f"{_MODELS}.pixtral:VisionTransformer", own)
    return network, lambda grid_thw: network([torch.zeros(3, h, w) for _, h, w in grid_thw])


def _mimo(config):
    keys = {"patch_size": 2, "intermediate_size": 8, "out_hidden_size": 8, "use_sink": False}
    keys |= {"num_key_value_heads": None} | config.get("vision_config", {})
    own = _make(f"{_CONFIGS}.mimo_v2_omni:Mimo_VLVisionConfig", **keys)
    own.kv_channels, own.fullatt_block_indexes = own.qk_channels, range(own.depth)
    return _on_grids(_make(f"{_MODELS}.mimo_v2_omni:MiMoVisionTransformer", own), 24)


def _onevision2(config):
    keys = {"patch_size": 2, "spatial_merge_size": 1, "intermediate_size": 8}
    own = SimpleNamespace(**keys | config["vision_config"])
    network = _make(f"{_MODELS}.llava_onevision2:LlavaOnevision2VisionTower", own, 8)

    def run(patch_positions):
        grid = [[1, 1, len(patch_positions)]]
        network(_patches(grid, 12), torch.tensor(grid), torch.tensor(patch_positions))

    return network, run


def _hy_v4(config):
    keys = {"patch_size": 2, "max_image_size": 256, "intermediate_size": 8, "out_hidden_size": 8}
    keys |= {"spatial_merge_size": 1} | config.get("vision_config", {})
    own = _make(f"{_CONFIGS}.hy_v4:HYV4VLVisionConfig", **keys)
    network = _make("vllm.models.hy_v4.common.vision:HYV4VisionTransformer", own)
    return _on_grids(network, 12, as_list=True)


def _qwen(path, config):
    keys = {"patch_size": 2, "temporal_patch_size": 1, "in_channels": 3, "intermediate_size": 8}
    keys |= {"hidden_size": 8, "out_hidden_size": 8, "mlp_ratio": 1, "hidden_act": "silu"}
    keys |= {"num_position_embeddings": 16, "deepstack_visual_indexes": []}
    keys |= {"fullatt_block_indexes": [0], "disable_merger_proj": False}
    own = SimpleNamespace(**keys | config["vision_config"])
    network = _make(f"{_MODELS}.{path}", own)
    if "kanana" in path:
        network.forward = partial(network.forward, return_dict=True)
    return _on_grids(network, 3 * own.patch_size**2, as_list=True)


def _section(**keys):
    return {"vision_config": keys}


_SIZES = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2}
_QWEN = {"num_heads": 2, "depth": 2, "spatial_merge_size": 3}
_DEEPSEEK_FLAT = {
    "vision_dim": 48,
    "vision_n_heads": 3,
    "vision_n_layers": 3,
    "vision_rope_theta": 70.0,
}
_PATCHES = [[[0, 0, 0], [0, 3, 1], [2, 0, 5], [9, 17, 4]], [[1, 2, 3], [40, 31, 57]]]
TOWERS = [
    Tower(
        "KimiK3ForConditionalGeneration.vision",
        _section(
            vt_hidden_size=48, qkv_hidden_size=64, vt_num_attention_heads=2, vt_num_hidden_layers=2
        ),
        _kimi_k3,
    ),
    Tower("KimiVLForConditionalGeneration.vision", _section(**_SIZES), _moonvit, _images),
    Tower(
        "DeepseekV41ForCausalLM.vision",
        _section(**_SIZES, rope_theta=300.0),
        _deepseek,
        _images,
        {"V4's keys": _DEEPSEEK_FLAT},
    ),
    Tower(
        "DotsOCRForCausalLM.vision",
        _section(embed_dim=64, num_attention_heads=2, num_hidden_layers=2, spatial_merge_size=3),
        _dots,
    ),
    Tower(
        "StepVLForConditionalGeneration.vision",
        _section(width=64, heads=2, layers=2),
        _step,
        lambda network: grid_inputs(video=False, several=False),
    ),
    Tower(
        "PixtralForConditionalGeneration.vision",
        {"vision_encoder": _SIZES | {"rope_theta": 300.0}},
        _pixtral,
        _images,
    ),
    Tower(
        "MiMoV2OmniForCausalLM.vision",
        _section(**_QWEN, hidden_size=32, qk_channels=24, vit_window_attn_types=[1, 0]),
        _mimo,
    ),
    Tower(
        "LlavaOnevision2ForConditionalGeneration.vision",
        _section(**_SIZES, rope_theta=300.0),
        _onevision2,
        lambda network: [{"patch_positions": each} for each in _PATCHES],
    ),
    Tower(
        "HYV4FlashVLForConditionalGeneration.vision",
        _section(**_SIZES, use_2d_rope=True, rope_2d_theta=300.0),
        _hy_v4,
        lambda network: grid_inputs(),
    ),
    Tower(
        "BailingMoeV3VLForConditionalGeneration.vision",
        _section(**_QWEN, hidden_size=64),
        partial(_qwen, "bailing_moe_v3_vl:BailingMoeV3VisionTransformer"),
    ),
    Tower(
        "KananaVForConditionalGeneration.vision",
        _section(**_QWEN, embed_dim=64),
        partial(_qwen, "kanana_v:CustomQwen2VLVE"),
    ),
    Tower(
        "OpenCUAForConditionalGeneration.vision",
        _section(**_QWEN, hidden_size=64, window_size=12, patch_size=2),
        partial(_qwen, "opencua:OpenCUAVisionTransformer"),
    ),
]
