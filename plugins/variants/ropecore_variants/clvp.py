"""CLVP, which is refused."""

from ropecore import Config, Names, RopeLayout, hookimpl


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    raise config.error(
        config.architecture,
        "is not supported: CLVP's encoders rotate their values too, and a rotary layer takes only "
        "queries and keys. Pass all three through ropecore.get_rope(head_dim=..., rotary_dim="
        "max(projection_dim // (2 * num_attention_heads), 32)).",
    )


NAMES = Names(
    __name__,
    "clvp clvp_encoder ClvpEncoder ClvpModel ClvpModelForConditionalGeneration",
    group="unsupported",
)
