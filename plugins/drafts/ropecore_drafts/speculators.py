"""Draft heads in the format of the speculators library, which nests their layer's config."""

from ropecore import Config, Names, RopeLayout, hookimpl

from .dense import DenseHead

SECTION = "transformer_layer_config"


class Speculator(DenseHead):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        if not config.section(SECTION):
            raise config.error(SECTION, "is missing. It describes the draft head's layers.")
        return super().rope_config(config)


speculator = Speculator("llama")

# With a naming key among the marks, the format also serves class names that no plugin knows.
MARKS = f"speculators_model_type-{SECTION}"
NAMES = [
    Names(speculator, "speculators EagleSpeculator Eagle3Speculator"),
    Names(speculator, MARKS, f"{MARKS}-architectures", f"{MARKS}-model_type", group="format"),
]
