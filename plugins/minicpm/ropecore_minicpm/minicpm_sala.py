"""MiniCPM-SALA. Sparse attention and lightning attention each have a switch for their rotary."""

from itertools import cycle, islice

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    TextModel,
    head_size,
    hookimpl,
    layer_count,
    with_attention,
)

SPARSE, LIGHTNING = "minicpm4", "lightning-attn"
ALIASES = dict.fromkeys(("minicpm", "standard", "attention", "attn"), SPARSE)
ALIASES |= dict.fromkeys(("lightning", "lightning_attn"), LIGHTNING)
MODEL = TextModel(hidden_size=4096, heads=32, layers=32, max_position=32768)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """A list of mixers that is shorter than the model repeats."""
    text = MODEL.text(config)
    text.ignore("sparse_use_nope", "sparse_config")  # They concern the choice of blocks.
    mixers = text.strings("mixer_types", default=None) or (SPARSE,)
    layers = [ALIASES.get(name, name) for name in islice(cycle(mixers), layer_count(text))]
    lightning_head = text.integer("lightning_head_dim", default=head_size(text))
    kinds = {
        SPARSE: ("attn_use_rope", text),
        LIGHTNING: ("lightning_use_rope", text.with_values(head_dim=lightning_head)),
    }
    specs = {
        name: MODEL.spec(sizes) if text.flag(switch, default=True) and name in layers else None
        for name, (switch, sizes) in kinds.items()
    }
    layout = RopeLayout.per_layer(text, layers, specs, "mixer_types")
    return with_attention(text, layout, {SPARSE: Attention(), LIGHTNING: None})


NAMES = Names(__name__, "minicpm_sala MiniCPMSALAForCausalLM", verified="run")
