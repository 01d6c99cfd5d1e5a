"""openPangu. The config's keys choose among three kinds of attention.

vLLM drops a scaling from the two kinds with adjacent pairs. It also drops the base from the one
with attention sinks, and so always uses 10,000 there. The config's values are used here.
"""

from ropecore import Config, Names, RopeLayout, hookimpl, rotary_spec, text_config

LATENT_KEYS = ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim", "kv_lora_rank")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    if all(key in text for key in LATENT_KEYS):
        width = text.integer("qk_rope_head_dim")
        spec = rotary_spec(text, pairing="adjacent", head_dim=width, partial=False)
    elif text.integer("param_sink_number", default=None, minimum=0):
        width = text.integer("qk_rope_dim")
        head_dim = width + text.integer("qk_nope_dim", minimum=0)
        spec = rotary_spec(text, pairing="adjacent", head_dim=head_dim, rotary_dim=width)
    elif any(key in text for key in ("qk_rope_head_dim", "qk_rope_dim", "attention_qk_rope_dim")):
        raise text.error(
            "qk_rope_head_dim",
            f"or a key like it is given, but there is neither all of {', '.join(LATENT_KEYS)} "
            "nor param_sink_number, so its kind of attention is unknown.",
        )
    else:
        spec = rotary_spec(text)
    return RopeLayout.uniform(spec)


NAMES = Names(
    __name__,
    "PanguEmbedded PanguEmbeddedForCausalLM PanguProMoEV2ForCausalLM",
    "pangu_ultra_moe PanguUltraMoEForCausalLM",
    verified="run",
)
