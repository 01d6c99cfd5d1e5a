"""vLLM's MTP and DFly heads for HY-V4. They have three axes where their target has vision."""

from dataclasses import replace

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    nested_layout,
    rope_block,
    text_config,
    with_attention,
)

from . import MODEL

SPARSE = "deepseek_sparse_attention"
# vLLM gives the latent's norm rms_norm_eps, where transformers' HY-V4 has 1e-6 written in.
STEP = Attention(v_norm=True, eps=1e-5, nope_head_dim=192)


class Head:
    def __init__(self, *count_keys: str) -> None:
        self.count_keys = count_keys

    def rope_config(self, config: Config) -> RopeLayout:
        """The head's layers are like the target's sparse ones."""
        config.ignore("model_type")
        text = text_config(config)
        counts = (
            section.integer(key, default=None, minimum=0, maximum=1024)
            for key in self.count_keys
            for section in (config, text)
        )
        count = next(filter(None, counts), 1)
        if str(text.get("model_type")).startswith("hy_v4_flash"):
            layout, name = nested_layout(config.with_values(model_type="hy_v4_flash")), SPARSE
        elif config.get("vision_config") is not None or "mrope_section" in rope_block(text):
            layout, name = MODEL.rope_config(config), "default"
        else:
            layout, name = nested_layout(text.with_values(model_type="hy_v4")), "default"
            layout = with_attention(text, layout, {name: STEP})
        specs = {key: spec for key, spec in layout.specs.items() if key in (name, "indexer")}
        return replace(layout, specs=specs, layers=[name] * count)


mtp = replace(MODEL, text=Head("num_nextn_predict_layers"))
# Once vLLM has derived the head's own config, the second key counts its layers.
dfly = replace(MODEL, text=Head("dfly_num_hidden_layers", "num_hidden_layers"))

NAMES = [Names(mtp, "HYV4MTPModel"), Names(dfly, "HYV4DFlyModel")]
