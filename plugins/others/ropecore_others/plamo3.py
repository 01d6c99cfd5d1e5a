"""PLaMo 3. Sliding layers have a base of their own, and only full-attention layers are scaled."""

from ropecore import Attention, Config, LayerPattern, LayerRope, Names, TextModel


def _from_remote_code(text: Config) -> Config:
    if text.section("rope_parameters"):
        text.ignore("rope_scaling_factor")  # The block was made from it.
        return text
    text.number("rope_theta")  # Releases of the model's code differ in their default.
    factor = text.number("rope_scaling_factor", default=1.0)
    if factor == 1 or text.section("rope_scaling"):
        return text
    yarn = {
        "rope_type": "yarn",
        "factor": factor,
        "original_max_position_embeddings": text.integer("initial_context_length"),
        "truncate": False,
    }
    return text.with_values(rope_scaling=yarn)


plamo3 = TextModel(
    head_dim=128,
    layer_types={
        "sliding_attention": LayerRope(base=10_000, base_key="rope_local_theta"),
        "full_attention": LayerRope(base=10_000, scaled=True),
    },
    pattern=LayerPattern(usual="sliding_attention", period=8, period_key="sliding_window_pattern"),
    prepare=_from_remote_code,
    attention=Attention(norm="rms", eps=None, weight_offset=1),
)

NAMES = Names(plamo3, "plamo3 Plamo3ForCausalLM", verified="run")
