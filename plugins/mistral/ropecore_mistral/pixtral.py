"""Pixtral, alone or as another model's tower: images row by row, one after another.

One ladder of frequencies spans the head. Rows take its even steps, and columns its odd ones.
"""

from dataclasses import replace

from ropecore import (
    Attention,
    AxialInputs,
    Config,
    Names,
    Positions,
    RotarySpec,
    VisionTower,
    axial_spec,
    hookimpl,
)


class Pixtral(VisionTower):
    def section(self, config: Config) -> Config:
        if "." not in config.architecture and "text_config" in config:
            raise config.error(
                "text_config",
                f"shows a whole model, but {config.architecture} is only its tower. Name the whole "
                "model in architectures.",
            )
        return super().section(config)

    def spec(self, tower: Config) -> RotarySpec:
        spec = super().spec(tower)
        ladder = axial_spec(spec.head_dim, [spec.head_dim], self.theta(tower), pairing="half")
        return spec.replace(inv_freq=[*ladder.inv_freq[::2], *ladder.inv_freq[1::2]])

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        inputs.images()
        return super().axial_input_positions(config, inputs)


class InLarge4(Pixtral):
    def section(self, config: Config) -> Config:
        tower = super().section(config)
        # The larger sizes stand in for a missing section, and not for its missing keys.
        if config.get("vision_config") is None:
            return tower.with_defaults(hidden_size=2048, num_hidden_layers=30)
        return tower


class InLlava(Pixtral):
    def section(self, config: Config) -> Config:
        default = {"model_type": "clip_vision_model"}
        return super().section(config.with_defaults(vision_config=default))


pixtral = Pixtral(
    hidden_size=1024, heads=16, layers=24, model_types=("pixtral",), attention=Attention()
)
# Its checkpoint pairs adjacent channels. transformers permutes them into halves while it loads.
large4 = replace(InLarge4(**vars(pixtral)), pairing="adjacent")
llava = InLlava(**vars(pixtral))

NAMES = [
    Names(
        pixtral,
        "mistral3.vision lighton_ocr.vision Mistral3ForConditionalGeneration.vision",
        "Mistral3Model.vision LightOnOcrForConditionalGeneration.vision LightOnOcrModel.vision",
        "pixtral PixtralVisionModel",
        verified="run",
    ),
    Names(pixtral, "Nemotron4ForConditionalGeneration.vision"),
    Names(
        large4,
        "mistral_large4.vision MistralLarge4ForConditionalGeneration.vision",
        "MistralLarge4Model.vision",
        verified="run",
    ),
    Names(
        llava, "llava.vision LlavaForConditionalGeneration.vision LlavaModel.vision", verified="run"
    ),
]
