"""Pixtral and Voxtral Realtime, under the names that the engines give them from a `params.json`.

That file pairs adjacent channels. The config that an engine makes of it goes with weights that the
engine has permuted where its language model pairs halves.
"""

from ropecore import Config, Names, RopeLayout, hookimpl, nested_layout, text_config


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("model_type")  # The engines borrow the tower's.
    text = text_config(config)
    if text is config:
        config.ignore("dim", "n_heads")  # They have no bearing where head_dim is given.
        return nested_layout(config.with_values(model_type="mistral_params"))
    # The engines go by the architecture: Mistral Large 3's model type is another model's.
    if text.get("architectures"):
        text = text.with_values(model_type=None)
    return nested_layout(text, "mistral")


NAMES = Names(__name__, "PixtralForConditionalGeneration VoxtralRealtimeGeneration", verified="run")
