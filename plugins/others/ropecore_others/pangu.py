"""openPangu. The config's keys choose among three kinds of attention.

vLLM drops the base from the one with attention sinks, and always uses 10,000 there. The config's
is used here.
"""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    hookimpl,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

LATENT_KEYS = ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim", "kv_lora_rank")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    block, step = rope_block(text), Attention()
    block.number("rope_theta")  # Its default is in the checkpoint's own code.
    if all(key in text for key in LATENT_KEYS):
        width = text.integer("qk_rope_head_dim")
        spec = rotary_spec(text, pairing="adjacent", head_dim=width, partial=False)
        step = Attention(v_norm=True, eps=None, nope_head_dim=0)
    elif text.integer("param_sink_number", default=None, minimum=0):
        width = text.integer("qk_rope_dim")
        head_dim = width + text.integer("qk_nope_dim", minimum=0)
        spec = rotary_spec(text, pairing="adjacent", head_dim=head_dim, rotary_dim=width)
        step = Attention(norm="rms", eps=None, only="k")
    elif any(key in text for key in ("qk_rope_head_dim", "qk_rope_dim", "attention_qk_rope_dim")):
        raise text.error(
            "qk_rope_head_dim",
            f"or a key like it is given, but there is neither all of {', '.join(LATENT_KEYS)} "
            "nor param_sink_number, so its kind of attention is unknown.",
        )
    else:
        spec = rotary_spec(text)
    if spec.pairing == "adjacent" and block.string("rope_type", default="default") != "default":
        block.refuse("rope_type", "is a scaling, which vLLM drops from this kind of attention.")
    return with_attention(text, RopeLayout.uniform(spec), step)


NAMES = Names(
    __name__,
    "PanguEmbedded PanguEmbeddedForCausalLM PanguProMoEV2ForCausalLM",
    "pangu_ultra_moe PanguUltraMoEForCausalLM",
    verified="run",
)
