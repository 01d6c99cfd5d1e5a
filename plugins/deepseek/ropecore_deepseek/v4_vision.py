"""The tower of DeepSeek V4 and V4.1: images row by row. V4 keeps its keys at the config's top."""

from ropecore import Attention, AxialInputs, Config, Names, Positions, VisionTower, hookimpl

FLAT_KEYS = {
    "hidden_size": "vision_dim",
    "num_attention_heads": "vision_n_heads",
    "num_hidden_layers": "vision_n_layers",
    "rope_theta": "vision_rope_theta",
}


class Tower(VisionTower):
    def section(self, config: Config) -> Config:
        tower = super().section(config)
        flat = {
            key: (config.number if key == "rope_theta" else config.integer)(own, default=None)
            for key, own in FLAT_KEYS.items()
            if config.get(own) != 0
        }
        if not tower and not flat.get("num_hidden_layers"):
            raise config.error("vision_n_layers", "is missing or 0, so this model has no tower.")
        return tower.with_defaults(**flat)

    def layer_count(self, tower: Config) -> int:
        tower.integer("num_hidden_layers")  # By default there is no tower.
        return super().layer_count(tower)

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        inputs.images()
        return super().axial_input_positions(config, inputs)


tower = Tower(hidden_size=1024, heads=16, layers=1, attention=Attention())

NAMES = Names(
    tower,
    "deepseek_v41.vision DeepseekV41ForCausalLM.vision",
    "deepseek_v4.vision DeepseekV4ForConditionalGeneration.vision",
    verified="run",
)
