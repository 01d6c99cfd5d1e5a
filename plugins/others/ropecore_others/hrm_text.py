"""HRM."""

from ropecore import Attention, Config, Names, TextModel, layer_count


def _count_passes(config: Config) -> Config:
    """Two stacks run in cycles, and each pass through a layer counts, as in the KV cache."""
    if config.get("num_layers_per_stack") is not None:
        return config
    cycles = config.integer("H_cycles", default=2) * (config.integer("L_cycles", default=3) + 1)
    return config.with_values(num_hidden_layers=cycles * (layer_count(config) or 1))


hrm_text = TextModel(
    hidden_size=1536,
    heads=12,
    layers=16,
    max_position=2048,
    head_dim=128,
    prepare=_count_passes,
    attention=Attention(),
)

NAMES = Names(hrm_text, "hrm_text HrmTextForCausalLM HrmTextModel", verified="run")
