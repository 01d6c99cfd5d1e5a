"""Draft heads in the format of the speculators library, which nests their layer's config."""

from collections.abc import Callable
from dataclasses import replace

from ropecore import Attention, Config, Names, RopeLayout, hookimpl

from .dense import DenseHead, as_in_dflash, with_norm, without_norm
from .head import own_section

SECTION = "transformer_layer_config"


class Speculator(DenseHead):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        if not config.section(SECTION):
            raise config.error(SECTION, "is missing. It describes the draft head's layers.")
        kind = config.string("speculators_model_type", default="eagle")
        step = STEPS.get(kind, lambda text, layer: "its speculators_model_type is not known.")
        return replace(self, attention=step).layout(own_section(config))


def _as_in_eagle3(text: Config, layer: int) -> Attention:
    return (with_norm if text.get("model_type") == "qwen3" else without_norm)(text, layer)


STEPS: dict[str, Callable[[Config, int], Attention | str]] = {
    "eagle": without_norm,
    **dict.fromkeys(("eagle3", "peagle"), _as_in_eagle3),
    **dict.fromkeys(("dflash", "dflash2", "dspine", "dspark"), as_in_dflash),
}
speculator = Speculator("llama", without_norm)

# With a naming key among the marks, the format also serves class names that no plugin knows.
MARKS = f"speculators_model_type-{SECTION}"
NAMES = [
    Names(speculator, "speculators EagleSpeculator Eagle3Speculator"),
    Names(speculator, MARKS, f"{MARKS}-architectures", f"{MARKS}-model_type", group="format"),
]
