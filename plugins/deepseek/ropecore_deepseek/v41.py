"""DeepSeek V4.1, which rotates as V4 does. A layer with a ratio of 1 counts as compressing."""

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, nested_layout, text_config


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Only `compress_ratios` tells the layers apart. Those past its end do not compress."""
    text = text_config(config)
    ratios = text.integers("compress_ratios", maximum=2)
    rest = (0,) * ((layer_count(text) or 0) - len(ratios))
    text = text.with_values(
        compress_ratios=ratios + rest, layer_types=None, model_type="deepseek_v4"
    )
    layout = nested_layout(text.with_defaults(num_hidden_layers=len(ratios)))
    types = {spec.scaling.rope_type for spec in layout.specs.values() if spec and spec.scaling}
    if types - {"default", "yarn"}:
        key = "rope_scaling" if text.get("rope_scaling") else "rope_parameters"
        text.refuse(key, "must be YaRN, the only scaling of this model's code.")
    return layout


NAMES = Names(__name__, "deepseek_v41 deepseek_v41_text DeepseekV41ForCausalLM", verified="run")
