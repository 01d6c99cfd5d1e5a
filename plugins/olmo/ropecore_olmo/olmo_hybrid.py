"""OLMo Hybrid. Its linear-attention layers have no rotary."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel


def _base_is_not_null(config: Config) -> bool:
    """Here a null base is not an absent one: it switches rotary off."""
    for part in (config.section("rope_scaling"), config.section("rope_parameters"), config):
        if "rope_theta" in part:
            return part["rope_theta"] is not None
    return True


olmo_hybrid = TextModel(
    hidden_size=3840,
    heads=30,
    layers=32,
    max_position=65536,
    layer_types={"full_attention": True, "linear_attention": False},
    pattern=LayerPattern(
        usual="linear_attention",
        at=lambda _, count: range(3, count, 4) or [count - 1],
        aliases={"attention": "full_attention", "mamba": "linear_attention"},
    ),
    rotates=_base_is_not_null,
    attention=Attention(norm="rms", across_heads=True),
)

NAMES = Names(olmo_hybrid, "olmo_hybrid OlmoHybridForCausalLM OlmoHybridModel", verified="run")
