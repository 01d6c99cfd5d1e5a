"""Watches a transformers text model rotate, in a forward pass that needs no weights.

The model is built at full size on the meta device, every weight becomes a view of one zero, and
matrix products are skipped. What remains is the model's own control flow: which layer calls its
apply function, on which channels, with which cos and sin. One pass sees every layer, where
`ropecore.testing.transformers_rotary` takes a pass for each, which is too slow for 60 deep models.
"""

import importlib
import re
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from unittest import mock

import torch
from transformers import CONFIG_MAPPING
from transformers.initialization import no_init_weights
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from ropecore.testing.transformers_model import language_config

SAME_CODE = {"sarvam_mla": "deepseek_v3"}
TEXT_MODELS = {
    "diffusion_gemma_text": "DiffusionGemmaEncoderTextModel",
    "t5gemma2_decoder": "T5Gemma2Decoder",
    "t5gemma2_text": "T5Gemma2TextEncoder",
}


@dataclass
class Rotation:
    out: torch.Tensor
    """`[tokens, head_dim]`: the rotation of `linspace(-1, 1, head_dim)`."""
    softmax_factor: float = 1.0


def modeling_module(model_type):
    source = CONFIG_MAPPING[SAME_CODE.get(model_type, model_type)].__module__
    return importlib.import_module(source.replace("configuration_", "modeling_"))


class Probe:
    def __init__(self, config):
        self.config = language_config(config)
        self.config.hc_sinkhorn_iters = 1  # Slow, and far from the rotation.
        kind = type(self.config)
        self.module = modeling_module(kind.model_type)
        name = TEXT_MODELS.get(kind.model_type) or MODEL_MAPPING_NAMES.get(kind.model_type)
        with torch.device("meta"), no_init_weights():
            self.model = getattr(self.module, name or kind.__name__[:-6] + "Model")(self.config)
        for module in self.model.eval().modules():
            self._materialize(module)

    def _materialize(self, module):
        name = type(module).__name__
        if re.search("Rotary|Sinusoidal", name):
            self.model._init_weights(module.to_empty(device="cpu"))
            return
        for tensors in (module._parameters, module._buffers):
            for key, meta in tensors.items():
                if meta is not None:
                    tensors[key] = torch.zeros((), dtype=meta.dtype).expand(meta.shape)
        if name.endswith("Experts"):
            module.forward = lambda hidden, *args, **kwargs: torch.zeros_like(hidden)

    def rotations(self, positions):
        """Each layer's `Rotation` or None, by index, and under "indexer" that of any indexer."""
        self.found = dict.fromkeys(range(self.config.num_hidden_layers))
        self.tokens = len(positions)
        ids = torch.zeros(1, self.tokens, dtype=torch.long)
        inputs = {"attention_mask": torch.ones_like(ids), "use_cache": False}
        if self.config.model_type == "t5gemma2_decoder":
            inputs["encoder_hidden_states"] = torch.zeros(1, 1, self.config.hidden_size)
        with ExitStack() as stack, torch.no_grad():
            stack.enter_context(mock.patch("torch.nn.functional.linear", _linear))
            stack.enter_context(mock.patch("torch.nn.functional.embedding", _embedding))
            if self.config.model_type == "roformer":
                self._watch_roformer(stack, positions)
            else:
                inputs["position_ids"] = torch.tensor([positions])
                for name, function in list(vars(self.module).items()):
                    if name.startswith("apply_rotary"):
                        spy = self._spy(function, splits_pairs=name.endswith("_interleave"))
                        stack.enter_context(mock.patch.object(self.module, name, spy))
                    elif re.match("(torch_)?chunk_", name):  # Linear attention's slow recurrence.
                        stack.enter_context(mock.patch.object(self.module, name, _recurrence))
            self.model(input_ids=ids, **inputs)
        return self.found

    def _watch_roformer(self, stack, positions):
        """RoFormer takes no positions, and its apply function is a method, with q second."""
        table = self.model.encoder.embed_positions
        stack.enter_context(mock.patch.object(table, "forward", lambda *_: table.weight[positions]))
        attention, name = self.module.RoFormerSelfAttention, "apply_rotary_position_embeddings"
        spy = self._spy(getattr(attention, name), query_at=1)
        stack.enter_context(mock.patch.object(attention, name, staticmethod(spy)))

    def _spy(self, apply, query_at=0, splits_pairs=False):
        def spy(*args, **kwargs):
            caller = sys._getframe(1).f_locals["self"]
            query = args[query_at]
            key = "indexer" if type(caller).__name__.endswith("Indexer") else caller.layer_idx
            # A layer's first call for all tokens is the query's. Later ones may undo a rotation.
            if self.found.get(key) is None and self.tokens in query.shape[1:3]:
                width = query.shape[-1]
                head_dim = caller.head_dim if key == "indexer" else width
                start = query.storage_offset() if head_dim > width else 0
                head = torch.linspace(-1, 1, head_dim).repeat(self.tokens, 1)
                probe = head[0, start : start + width].expand(query.shape).contiguous()
                out = apply(*args[:query_at], probe, *args[query_at + 1 :], **kwargs)
                out = out[0] if isinstance(out, tuple) else out
                out = out[0, :, 0] if query.shape[1] == self.tokens else out[0, 0]
                if splits_pairs:  # It returns all first channels, then all second ones.
                    out = out.unflatten(-1, (2, -1)).mT.flatten(-2)
                head[:, start : start + width] = out
                self.found[key] = Rotation(head, _softmax_factor(caller))
            return apply(*args, **kwargs)

        return spy


def _softmax_factor(attention):
    latent_head = getattr(attention, "qk_head_dim", None)
    return attention.scaling * latent_head**0.5 if latent_head else 1.0


def _recurrence(query, key, value, *args, **kwargs):
    return torch.zeros_like(value), None


def _linear(x, weight, bias=None):
    return x.new_zeros(*x.shape[:-1], len(weight))


def _embedding(ids, weight, *args, **kwargs):
    return weight.new_zeros(*ids.shape, weight.shape[1])
