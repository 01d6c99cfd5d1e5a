"""GLM-5 Next, in which no layer rotates: linear attention alone tells the tokens' order."""

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, text_config


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config).with_defaults(num_hidden_layers=45)
    if text.integer("qk_rope_head_dim", default=0, minimum=0):
        raise text.error("qk_rope_head_dim", "must be 0: this model's attention has no rotary.")
    # Released configs keep these from GLM-5, and nothing reads them.
    text.ignore("rope_theta", "rope_parameters", "rope_scaling", "partial_rotary_factor")
    text.ignore("rope_interleave", "indexer_rope_interleave", "mla_use_nope", "mla_nope")
    return RopeLayout({"default": None}, ["default"] * (layer_count(text) or 1))


NAMES = Names(__name__, "glm5_next_text Glm5NextForCausalLM")
