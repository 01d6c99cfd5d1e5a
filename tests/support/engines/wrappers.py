"""Builds a multimodal model without its towers, whose configs would dwarf the cases."""

import importlib
import re
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib.machinery import ModuleSpec
from unittest import mock

import torch
from torch import nn

from .observe import observe

_TOWER = re.compile(
    "Vision|Visual|Vi[tT]|Siglip|CLIP|SAM|Whisper|Audio|Encoder(?!Only)|Perce|Projector|Resampler"
    "|Abstractor|Connector|Adapt[eo]r|VQ|JointSchema"
)
_TOWER_FUNCTIONS = ("build_sam_vit_b", "build_clip_l", "build_qwen2_decoder_as_encoder")
_TOWER_METHODS = ("_init_vision_module", "build_audio_encoder")
# Only towers and processors use these.
_LIBRARIES = ("timm", "torchaudio", "mistral_common")


class _StandInLibraries:
    """An import finder, for the end of `sys.meta_path`."""

    def find_spec(self, name, path, target=None):
        is_missing = name.partition(".")[0] in _LIBRARIES
        return ModuleSpec(name, self, is_package=True) if is_missing else None

    def create_module(self, spec):
        return mock.MagicMock(__path__=[], __spec__=spec)

    def exec_module(self, module):
        pass


class _Absent(nn.Module):
    def __init__(self, *args, **kwargs):
        super().__init__()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return 8 if name.endswith(("dim", "size")) else mock.MagicMock()

    def __setattr__(self, name, value):
        object.__setattr__(self, name, value)


@cache
def model_class(engine, architecture):
    if engine == "sglang":
        from sglang.srt.models.registry import ModelRegistry

        return ModelRegistry.resolve_model_cls([architecture])[0]
    from vllm import ModelRegistry

    with mock.patch.object(sys, "meta_path", [*sys.meta_path, _StandInLibraries()]):
        model = ModelRegistry.models[architecture].load_model_cls()
    for name in [name for name, each in sys.modules.items() if isinstance(each, mock.Mock)]:
        del sys.modules[name]
    return model


def observe_model(case):
    """The engine's model, and the rotations of its language model."""
    engine = importlib.import_module(f"support.engines.in_{case.engine}")
    with _without_towers(model_class(case.engine, case.architecture)):
        torch.set_default_dtype(getattr(torch, case.options.get("dtype", "float32")))
        try:
            model, config = engine.build(case)
        finally:
            torch.set_default_dtype(torch.float32)
    if case.engine == "sglang":
        _use_layers_with_axes(model)
    with mock.patch.object(engine, "build", return_value=(model, config)):
        observed = observe(case)
    if case.architecture.startswith(("DeepseekV4", "HYV4Flash")):
        observed = replace(observed, indexer=_indexer(model, observed))
    return model, observed


def _indexer(model, observed):
    """These indexers' kernels take their layer's table, and by our reading rotate a head's end."""
    attentions = [
        each
        for each in model.modules()
        if "rotary_emb" in each._modules and hasattr(each, "indexer")
    ]
    indexers = [each.indexer for each in attentions]
    sparse = [each is not None and "Window" not in type(each).__name__ for each in indexers]
    if not any(sparse):
        return None
    layer = observed.layers[sparse.index(True)]
    head_dim = observed.config.get("text_config", observed.config)["index_head_dim"]

    def rotate(positions, q):
        wide = nn.functional.pad(q, (layer.head_dim, 0))
        wide[:, -layer.head_dim :] = layer.rotate(
            positions, wide[:, -layer.head_dim :].contiguous()
        )
        return wide[:, -head_dim:]

    return replace(layer, head_dim=head_dim, rotate=rotate)


@contextmanager
def _without_towers(model):
    modules = {sys.modules[base.__module__] for base in model.__mro__}
    stand_ins = dict.fromkeys(_TOWER_FUNCTIONS + _TOWER_METHODS, _Absent) | {
        "model_name_to_cls": lambda name: _Absent,
        "cached_tokenizer_from_config": mock.MagicMock(),
        "_resolve_vision_token_id": lambda *arguments: 0,
    }
    with ExitStack() as stack:
        for owner in (model, *(each for each in modules if ".models." in each.__name__)):
            towers = [name for name, value in vars(owner).items() if _is_tower(name, value, model)]
            for name, stand_in in (stand_ins | dict.fromkeys(towers, _Absent)).items():
                if hasattr(owner, name):
                    stack.enter_context(mock.patch.object(owner, name, stand_in))
        for target, stand_in in _IN_ENGINE[model.__module__.partition(".")[0]].items():
            stack.enter_context(mock.patch(target, stand_in))
        yield


def _is_tower(name, value, model):
    is_layer = isinstance(value, type) and issubclass(value, nn.Module)
    return is_layer and value not in model.__mro__ and _TOWER.search(name) and "For" not in name


def _if_possible(*args, **kwargs):
    """vLLM marks the lines that build a tower. They may fail for want of its config."""
    return suppress(AttributeError, KeyError, TypeError, NotImplementedError, OSError)


_IN_ENGINE = {
    "vllm": {
        "vllm.models.hy_v4_flash.nvidia.attention.FlashCompressedIndexer": _Absent,
        "vllm.models.hy_v4_flash.nvidia.model.validate_platform": lambda: None,
        "vllm.config.ModelConfig._supports_multimodal_inputs": lambda self: False,
        "vllm.model_executor.models.interfaces.SupportsMultiModal._mark_tower_model": _if_possible,
    },
    "sglang": {
        "sglang.srt.layers.rotary_embedding.bailing_mrope.get_device": lambda: "cpu",
        "sglang.srt.models.points_v15_chat.Qwen2VisionTransformerForNavitPOINTS": _Absent,
    },
}


def _use_layers_with_axes(model):
    """Two of SGLang's models keep their axes elsewhere than in `forward_native`."""
    from sglang.kernels.ops.attention import rotary_triton
    from triton.runtime.interpreter import InterpretedFunction

    for layer in list(model.modules()):
        rope = getattr(layer, "rotary_emb", None)
        if type(rope).__name__ == "_FlashMRotaryEmbedding":
            layer.rotary_emb = rope.mrope
        elif "BailingMRotary" in type(rope).__name__:
            rope.forward_native = rope.forward
            kernel = rotary_triton._triton_ernie45_rope_qk_fused
            rotary_triton._triton_ernie45_rope_qk_fused = InterpretedFunction(kernel.fn)
