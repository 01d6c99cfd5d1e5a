"""MiniCPM-V and MiniCPM-o up to 4.5. `version` tells whose keys stand at the top of the config."""

from ropecore import Config, Names, RopeLayout, hookimpl, nested_layout, rope_block

LANGUAGE_MODELS = {"2.0": "minicpm", "2.5": "llama", "2.6": "qwen2", "4.0": "llama", "4.5": "qwen3"}


class MiniCPM:
    def __init__(self, omni: bool) -> None:
        self.omni = omni

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        version = self._version(config)
        if version not in LANGUAGE_MODELS:
            raise config.error(
                "version",
                f"must be one of {', '.join(LANGUAGE_MODELS)}. Load a later model with "
                "architecture='minicpmv4_6' or 'minicpmv4_7'.",
            )
        name = LANGUAGE_MODELS[version]
        if name.startswith("qwen"):  # vLLM's defaults for these keys are not Qwen's.
            rope_block(config).number("rope_theta")
        if name == "qwen3":
            config.integer("head_dim")
        return nested_layout(config.with_values(model_type=name))

    def _version(self, config: Config) -> str:
        written = config.get("version")
        if written is not None:
            return f"{written}.0" if isinstance(written, int) else str(written)
        if self.omni:
            return "2.6"
        # The first two releases state no version.
        first = (config.get("hidden_size"), config.get("query_num")) == (2304, 64)
        return "2.0" if first else "2.5"


minicpmv = MiniCPM(omni=False)
minicpmo = MiniCPM(omni=True)

NAMES = [
    Names(minicpmv, "minicpmv MiniCPMV", verified="run"),
    Names(minicpmo, "minicpmo MiniCPMO", verified="run"),
]
