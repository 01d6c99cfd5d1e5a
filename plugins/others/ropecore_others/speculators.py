"""Draft heads in the format of the speculators library, which nests their layer's config."""

from dataclasses import replace

from ropecore import Config, Names, Pairing, RopeLayout, Wrapper, hookimpl

SECTION = "transformer_layer_config"


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if not config.section(SECTION):
        raise config.error(SECTION, "is missing. It describes the draft head's layers.")
    layout = Wrapper(language_model="llama", keys=[SECTION]).rope_config(config)
    if (is_half := config.section(SECTION).flag("is_neox_style", default=None)) is None:
        return layout
    pairing: Pairing = "half" if is_half else "adjacent"
    specs = {name: spec and spec.replace(pairing=pairing) for name, spec in layout.specs.items()}
    return replace(layout, specs=specs)


# The marks include the naming keys, because these files also name the engines' draft classes.
MARKS = f"speculators_model_type-{SECTION}"
NAMES = [
    Names(__name__, "speculators EagleSpeculator Eagle3Speculator"),
    Names(__name__, MARKS, f"{MARKS}-architectures", f"{MARKS}-model_type", group="format"),
]
