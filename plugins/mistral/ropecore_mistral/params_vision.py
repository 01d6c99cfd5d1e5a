"""Pixtral as a `params.json` describes it, with adjacent pairs. The engines use it as stored."""

from ropecore import Attention, Config, Names

from .pixtral import Pixtral

SECTIONS = ("vision_encoder", "multimodal", "vision_config")


class InParams(Pixtral):
    def section(self, config: Config) -> Config:
        if (tower := next(filter(None, map(config.section, SECTIONS)), None)) is None:
            only = "Only Pixtral's tower is read from a params.json. For another, load config.json"
            raise config.error(SECTIONS[0], f"is missing. {only}.")
        tower = tower.section("vision_encoder_args") or tower
        for key in ("hidden_size", "num_attention_heads", "num_hidden_layers", "rope_theta"):
            tower.number(key)  # This format has no defaults.
        tower.ignore("model_type")
        return tower


tower = InParams(hidden_size=1024, heads=16, layers=24, pairing="adjacent", attention=Attention())

NAMES = Names(
    tower,
    "mistral_params.vision llama_params.vision PixtralForConditionalGeneration.vision",
    verified="run",
)
