"""Heads that are stored in their target's checkpoint, and are described by its config.

Their layers are like some of the target's. SGLang builds one, and runs it for each draft token.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ropecore import Config, ConfigError, Names, RopeLayout, hookimpl, layer_count, rope_block

from .head import as_model, own_section, plain

SLIDING, FULL = "sliding_attention", "full_attention"
COUNT = "num_nextn_predict_layers"
MOST_LAYERS = 64
Values = Callable[[Config, int], Mapping[str, Any]]


def _each(key: str, value: object) -> Values:
    return lambda text, count: {key: [value] * count}


def counted_by(*keys: str, default: int = 1) -> Callable[[Config], int]:
    """The first key that is not 0 decides. A list counts by its entries."""

    def count(text: Config) -> int:
        for key in keys:
            if isinstance(listed := text.get(key), tuple) and listed:
                return len(listed)
            if written := text.integer(key, default=None, minimum=0, maximum=MOST_LAYERS):
                return written
        return default

    return count


_NEXT_N = counted_by(COUNT)


@dataclass(frozen=True, eq=False)
class Mtp:
    target: str | Callable[[Config], str]
    values: Values = lambda text, count: {}
    """The changes that turn the target's config into that of `count` such layers."""
    count: Callable[[Config], int] = _NEXT_N
    has_indexer: bool = True
    """Whether the head has the indexer, if the changed config has one."""
    checkpoint: str | None = None
    """The model that the config describes, if that is not `target`."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        text = own_section(config)
        moved = text.section("rope_parameters").get("rope_theta")
        if text.get("rope_theta") is None and isinstance(moved, int | float):
            text = text.with_values(rope_theta=moved)  # An engine has moved it into the block.
        count = self.count(text)
        name = self.target if isinstance(self.target, str) else self.target(text)
        # This reads the keys for the target's other layers. An engine may have removed some.
        with suppress(ConfigError):
            as_model(text, self.checkpoint or name)
        layout = as_model(text, name, **{"num_hidden_layers": count, **self.values(text, count)})
        layers = (layout.layers or ())[-count:]
        kept = {*layers, "indexer"} if self.has_indexer else set(layers)
        specs = {name: spec for name, spec in layout.specs.items() if name in kept}
        if not any(spec and spec.scaling and spec.scaling.factor for spec in specs.values()):
            _refuse_unused_argument(text)
        scales = {name: scale for name, scale in layout.query_scales.items() if name in kept}
        first = len(layout.layers or ()) - count
        steps = {
            place - first if isinstance(place, int) else place: step
            for place, step in layout.attention.items()
            if place in kept or (isinstance(place, int) and place >= first)
        }
        return RopeLayout(specs or layout.specs, layers, layout.context_length, scales, steps)


def _refuse_unused_argument(text: Config) -> None:
    """The file's scaling may be for the target's other layers. One given to `load` is not."""
    argument = rope_block(text.section("no keys of the file"), FULL)
    if argument.get("rope_type") not in (None, "default"):
        argument.refuse("rope_type", "would be ignored: layers of this head's type are not scaled.")


def _deepseek(otherwise: str) -> Callable[[Config], str]:
    """These names serve several models, and vLLM overwrites the model type that told them apart."""

    def target(text: Config) -> str:
        if (name := text.get("model_type")) in ("deepseek_v32", "glm_moe_dsa", "xing4_0"):
            return str(name)
        if text.get("index_topk") is None:
            return otherwise
        interleaves = text.flag("indexer_rope_interleave", default=False)
        return "glm_moe_dsa" if interleaves else "deepseek_v32"

    return target


def _uncompressed(text: Config, count: int) -> dict[str, Any]:
    return {"layer_types": None, "compress_ratios": [0] * count}


def _ernie5_5_dspark(text: Config, count: int) -> dict[str, Any]:
    return _uncompressed(text, count) | {"hybrid_mla_qk_rope_head_dim": None}  # No layer is latent.


def _after_target(text: Config, entries: Sequence[Any], count: int) -> list[Any]:
    """The head's entries in a list that goes on past the target's last layer."""
    start = layer_count(text) or 0
    return list(plain(entries[start : start + count]))


def _deepseek_v41(text: Config, count: int) -> dict[str, Any]:
    ratios = _after_target(text, text.integers("compress_ratios", default=()), count)
    return _uncompressed(text, count) | {"compress_ratios": ratios + [0] * (count - len(ratios))}


def _dots3(text: Config, count: int) -> dict[str, Any]:
    types = text.strings("mtp_layer_types", default=None) or (SLIDING,) * count
    values: dict[str, Any] = {"layer_types": list(types)}
    if per_layer := text.section("per_layer_config"):  # It holds the sliding layers' sizes.
        like = dict(zip(text.strings("layer_types"), range(layer_count(text) or 0), strict=False))
        sizes = {int(key): each for key, each in plain(per_layer).items() if key.isdecimal()}
        values["per_layer_config"] = {
            str(i): sizes.get(like.get(name, -1), {}) for i, name in enumerate(types)
        }
    return values


def _exaone_moe(text: Config, count: int) -> dict[str, Any]:
    types = text.strings("layer_types", default=None) or ()
    if SLIDING in types and types[0] != SLIDING:
        differ = "the head then rotates in vLLM, and not in SGLang"
        text.refuse("layer_types", f"does not start with {SLIDING}: {differ}.")
    return {"layer_types": [SLIDING] * count}


def _exaone4_5(text: Config, count: int) -> dict[str, Any]:
    """In vLLM, every layer rotates if none of the target's slides, whatever the window is."""
    types = text.strings("layer_types", default=None)
    return {"layer_types": [SLIDING] * count} if types and SLIDING not in types else {}


def _step(text: Config, count: int) -> dict[str, Any]:
    """The lists of the original config end with the head's entries. transformers moves those."""
    key = "layer_types_with_mtp" if text.get("layer_types_with_mtp") else "layer_types"
    types = text.strings(key) if text.get("yarn_only_types") else text.strings(key, default=())
    own = _after_target(text, types, count)
    moved = text.strings("mtp_layer_types", default=())
    values: dict[str, Any] = {"layer_types": own or list(moved) or [FULL] * count}
    for key in ("rope_theta", "partial_rotary_factors", "use_rope_layers"):
        if isinstance(entries := text.get(key), tuple) and entries:
            values[key] = _after_target(text, entries, count)
            if len(values[key]) < count:
                raise text.error(key, "has no entries for the MTP layers, after the model's own.")
            if len(set(zip(types, entries, strict=False))) > len(set(types)) and "use" not in key:
                text.refuse(key, "differs within one type of layer, and vLLM goes by the type.")
    return values


def _mistral_large4(text: Config, count: int) -> dict[str, Any]:
    """Its layers lack the target's learned frequencies, indexer, NoPE and query scale."""
    absent = ("lerope", "nope", "nope_layer_flags", "indexer_nope_layer_flags", "dsa")
    return dict.fromkeys((*absent, "n_layers", "llama_4_scaling", "ssmax_scaling"))


def _mistral_large4_count(text: Config) -> int:
    own = text.section("mtp") or text.section("mtp_config")
    return (
        own.integer("n_layers", maximum=MOST_LAYERS) if own else text.integer("num_hidden_layers")
    )


deepseek_v3 = Mtp(_deepseek("deepseek_v3"))
deepseek_v32 = Mtp(_deepseek("deepseek_v32"))
deepseek_v4 = Mtp("deepseek_v4", _uncompressed, has_indexer=False)
deepseek_v4_dspark = replace(deepseek_v4, count=counted_by("dspark_target_layer_ids", COUNT))
deepseek_v41_dspark = Mtp(
    "deepseek_v4", _deepseek_v41, counted_by("n_mtp_layers", COUNT, default=3), has_indexer=False
)
dots3 = Mtp("dots3_note", _dots3)
ernie4_5 = Mtp("ernie4_5_moe")
ernie5_5_dspark = replace(deepseek_v4_dspark, values=_ernie5_5_dspark, checkpoint="ernie5_5_moe")
ernie5_5 = Mtp("ernie5_5_moe", _each("checkpoint_compress_ratios", -2))
exaone_moe = Mtp("exaone_moe", _exaone_moe)
exaone4_5 = Mtp("exaone4", _exaone4_5)
gigachat = Mtp("gigachat4", _each("layer_types", FULL))
glm4_moe = Mtp("glm4_moe")
glm4_moe_lite = Mtp("glm4_moe_lite")
glm_moe_dsa = Mtp("glm_moe_dsa")
glm5_next = Mtp("glm5_next_text", _each("layer_types", FULL))
hy_v3 = Mtp("hy_v3")
hy_v4 = Mtp("hy_v4")
ling2_5 = Mtp("BailingMoeV2_5ForCausalLM", lambda text, count: {"layer_group_size": 1})
longcat_flash = Mtp("longcat_flash", count=counted_by())
mimo = Mtp("mimo")
mimo_v2 = Mtp("mimo_v2", _each("hybrid_layer_pattern", 1), counted_by())
minimax_m3 = Mtp(
    "minimax_m3", _each("layer_types", "minimax_m3_sparse"), counted_by("num_mtp_modules")
)
mistral_large4 = Mtp("MistralLarge3ForCausalLM", _mistral_large4, _mistral_large4_count)
pangu = Mtp("pangu_ultra_moe")
qwen3_moe = Mtp("qwen3_moe")
qwen3_next = Mtp("qwen3_next", _each("layer_types", FULL))
step3p5 = Mtp("step3p5", _step)
step5 = Mtp("step5", _step)

NAMES = [
    Names(deepseek_v3, "DeepSeekMTPModel DeepseekV3ForCausalLMNextN", verified="run"),
    Names(deepseek_v32, "DeepseekV32MTPModel", verified="run"),
    Names(deepseek_v4, "DeepseekV4ForCausalLMNextN", verified="run"),
    Names(deepseek_v4, "DeepSeekV4MTPModel"),
    Names(deepseek_v4_dspark, "DeepseekV4ForCausalLMDSpark", verified="run"),
    Names(ernie5_5_dspark, "Ernie5_5_MoeForCausalLMDSpark", verified="run"),
    Names(deepseek_v41_dspark, "DSparkV41DraftModel"),
    Names(dots3, "Dots3NoteMTPModel Dots3NoteForCausalLMNextN"),
    Names(ernie4_5, "ErnieMTPModel Ernie4_5_MoeForCausalLMMTP", verified="run"),
    Names(ernie5_5, "Ernie5_5_MoeForCausalLMNextN", verified="run"),
    Names(exaone_moe, "ExaoneMoeMTP ExaoneMoEForCausalLMMTP", verified="run"),
    Names(exaone4_5, "Exaone4_5_MTP", verified="run"),
    Names(gigachat, "GigaChat35ForCausalLMNextN GigaChat4ForCausalLMNextN", verified="run"),
    Names(glm4_moe, "Glm4MoeMTPModel Glm4MoeForCausalLMNextN", verified="run"),
    Names(glm4_moe_lite, "Glm4MoeLiteMTPModel Glm4MoeLiteForCausalLMNextN", verified="run"),
    Names(glm_moe_dsa, "GlmMoeDsaForCausalLMNextN", verified="run"),
    Names(glm5_next, "Glm5NextMTPModel Glm5NextForConditionalGenerationNextN"),
    Names(hy_v3, "HYV3MTPModel HYV3ForCausalLMNextN", verified="run"),
    Names(hy_v4, "HYV4ForCausalLMNextN", verified="run"),
    Names(ling2_5, "BailingMoeV25MTPModel", verified="run"),
    Names(longcat_flash, "LongCatFlashMTPModel LongcatFlashForCausalLMNextN", verified="run"),
    Names(mimo, "MiMoMTPModel MiMoMTP", verified="run"),
    Names(mimo_v2, "MiMoV2MTPModel MiMoV2OmniMTPModel MiMoV2MTP", verified="run"),
    Names(minimax_m3, "MiniMaxM3MTP"),
    Names(mistral_large4, "MistralLarge4DSparkModel"),
    Names(pangu, "OpenPanguMTPModel", verified="run"),
    Names(qwen3_moe, "Qwen3MoeForCausalLMMTP", verified="run"),
    Names(qwen3_next, "Qwen3NextMTP Qwen3NextForCausalLMMTP", verified="run"),
    Names(step3p5, "Step3p5MTP", verified="run"),
    Names(step5, "Step5MTP", verified="run"),
]
