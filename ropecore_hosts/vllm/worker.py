"""The steps of a worker's start: add the pass, try the layers, try the caches, and report."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, wraps
from typing import Any

from vllm import envs
from vllm.config import CompilationMode, get_layers_from_vllm_config, set_current_vllm_config
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.layers.attention_layer_base import AttentionLayerBase
from vllm.platforms import current_platform
from vllm.v1.worker.worker_base import WorkerBase

import ropecore
from ropecore_hosts.engines import summary
from ropecore_hosts.engines.trial import NotReproducedError, prove, table_subject
from ropecore_hosts.vllm import cache, fusion, marks, step, transformers_layers
from ropecore_hosts.vllm.mixin import logger

_VARIABLE = "ROPECORE_VLLM_ROTARY"
# Before vLLM's own passes, so that none of them meets a mark. A CPU engine has only this place.
_PASS = "post_grad_custom_pre_pass"
_WRITE = "vllm::unified_kv_cache_update"


def register() -> None:
    if _VARIABLE in envs.environment_variables:  # vLLM may load its plugins again.
        return
    # vLLM keys its compiled graphs by this table. Otherwise, it would reuse one made without us.
    envs.environment_variables[_VARIABLE] = lambda: [ropecore.__version__, *sorted(marks.ROTARIES)]
    if not (current_platform.is_cuda_alike() or current_platform.is_cpu()):
        logger.warning("ropecore has no kernel for this platform, and leaves vLLM's layers alone.")
        return
    init = WorkerBase.__init__

    # vLLM has no hook for a worker's start, and every kind of worker passes through here.
    @wraps(init)
    def init_and_watch(worker: Any, *args: Any, **kwargs: Any) -> None:
        init(worker, *args, **kwargs)
        start = Start(worker.vllm_config)
        worker.load_model = partial(_load_model, start, worker, worker.load_model)
        worker.compile_or_warm_up_model = partial(_warm_up, start, worker.compile_or_warm_up_model)

    WorkerBase.__init__ = init_and_watch


def _load_model(start: Start, worker: Any, load_model: Any, *args: Any, **kwargs: Any) -> None:
    load_model(*args, **kwargs)
    start.try_layers(worker.get_model())


def _warm_up(start: Start, warm_up: Any, *args: Any, **kwargs: Any) -> Any:
    start.try_caches()  # Before CUDA graphs are captured.
    result = warm_up(*args, **kwargs)
    logger.info("%s", start.report())
    return result


class Start:
    """Make it before the model, which copies the compiler's options when it is built."""

    def __init__(self, config: Any) -> None:
        self.config = config
        self.obstacle = _compiler_obstacle(config.compilation_config)
        self.rotations: list[str | None] = []
        for record in (fusion.REASONS, step.RAN, step.LAYOUTS):
            record.clear()
        if not self.obstacle:
            config.compilation_config.inductor_compile_config[_PASS] = fusion.FusionPass()

    def try_layers(self, model: Any) -> None:
        """After the weights are loaded, since some models rewrite their tables then."""
        layers, compiler = self._layers(Attention).values(), self.config.compilation_config
        can_fuse = not self.obstacle and not all(map(cache.obstacle, layers))
        with set_current_vllm_config(self.config):
            self.rotations = list(_take_over(model, can_fuse))
            settings = self.config.model_config
            if settings is not None and settings.using_transformers_backend():
                decoder, sizes = model.model.get_decoder(), {layer.head_size for layer in layers}
                self.rotations += transformers_layers.take_over(decoder, settings, sizes, can_fuse)
        if not can_fuse or None not in self.rotations:
            return
        if not compiler.ir_enable_torch_wrap:
            marks.mark_norms()
        for layer in layers:
            if (quantise := layer.query_quant) is not None:
                quantise._forward_method = marks.Quantisation(quantise._forward_method)
        # Otherwise vLLM cuts the graph between the rotation and the write.
        compiler.splitting_ops = [op for op in compiler.splitting_ops or () if op != _WRITE]

    def try_caches(self) -> None:
        if not self.obstacle:
            layers = self._layers(Attention)
            step.LAYOUTS.update({name: cache.proved_layout(each) for name, each in layers.items()})

    def report(self) -> str:
        layers = self._layers(AttentionLayerBase)
        # State-space layers are in that table too.
        reasons = [self._reason(*item) for item in layers.items() if hasattr(item[1], "impl")]
        line = summary("fuses the norm, rotation and cache write of", "attention", reasons)
        if any(reasons):
            line += " " + summary("takes the uncompiled calls of", "rotary", self.rotations)
        return line

    def _reason(self, name: str, layer: Any) -> str | None:
        if name in step.RAN and step.LAYOUTS.get(name):
            return None
        if name in step.RAN:
            backend = layer.attn_backend.get_name()
            return f"{backend} lays out its cache in a way that we cannot, and writes it itself"
        if not isinstance(layer, Attention):
            return f"{type(layer).__name__} has a cache write of its own"
        unseen = "no rotation was found beside the write in a compiled graph"
        in_graph = "; or ".join(sorted(fusion.REASONS)) or unseen
        return self.obstacle or cache.obstacle(layer) or in_graph

    def _layers(self, kind: type) -> dict[str, Any]:
        return dict(get_layers_from_vllm_config(self.config, kind))


def _compiler_obstacle(compiler: Any) -> str | None:
    modes = (CompilationMode.VLLM_COMPILE, CompilationMode.DYNAMO_TRACE_ONCE)
    if compiler.mode not in modes or compiler.backend != "inductor":
        return "vLLM does not compile this model with Inductor, as under --enforce-eager"
    for name in ("fuse_qk_norm_rope_kvcache", "fuse_rope_kvcache"):
        if getattr(compiler.pass_config, name):
            return f"vLLM's own {name} is on"
    other = compiler.inductor_compile_config.get(_PASS)
    if other is not None and not isinstance(other, fusion.FusionPass):
        return f"another pass holds {_PASS}"
    return None


def _take_over(model: Any, marked: bool) -> Iterator[str | None]:
    """For each of the model's rotary layers, None or why it was left alone."""
    for layer in model.modules():
        if not hasattr(layer, "_compute_cos_sin_cache"):
            continue
        own: Any = getattr(layer, "_forward_method", None)
        own = own.own if isinstance(own, marks.Rotation) else own  # vLLM reuses its layers.
        try:
            proof = prove(table_subject(layer, own))
        except NotReproducedError as reason:
            yield f"{type(layer).__name__}: {reason}"
        else:
            key = marks.key_for(proof.rotary) if marked else None
            layer._forward_method = marks.Rotation(proof, key, own)
            yield None
