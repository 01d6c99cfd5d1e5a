"""BLT. The layers are the global stack's, and each other stack has a named spec."""

from ropecore import Attention, Names, TextModel, Wrapper

blt_global_transformer = TextModel(
    hidden_size=2048,
    heads=16,
    layers=25,
    max_position=4096,
    head_dim="derived",
    pairing="adjacent",
    base=500_000.0,
    attention=Attention(),
)
blt_local_decoder = TextModel(
    hidden_size=1024,
    heads=16,
    layers=9,
    max_position=24576,
    head_dim="derived",
    pairing="adjacent",
    base=500_000.0,
    attention=Attention(),
)
blt_local_encoder = TextModel(
    hidden_size=1024,
    heads=16,
    layers=1,
    max_position=24576,
    head_dim="derived",
    pairing="adjacent",
    base=500_000.0,
    attention=Attention(),
)
blt_patcher = TextModel(
    hidden_size=768,
    heads=12,
    layers=14,
    max_position=8192,
    head_dim="derived",
    pairing="adjacent",
    attention=Attention(),
)
blt = Wrapper(
    language_model="blt_global_transformer",
    keys=["global_config"],
    fixed=True,
    own_rope=True,
    others={
        "encoder": Wrapper(language_model="blt_local_encoder", keys=["encoder_config"], fixed=True),
        "decoder": Wrapper(language_model="blt_local_decoder", keys=["decoder_config"], fixed=True),
        "patcher": Wrapper(language_model="blt_patcher", keys=["patcher_config"], fixed=True),
    },
)

NAMES = [
    Names(blt_global_transformer, "blt_global_transformer", verified="run"),
    Names(blt_local_decoder, "blt_local_decoder", verified="run"),
    Names(blt_local_encoder, "blt_local_encoder", verified="run"),
    Names(blt_patcher, "blt_patcher", verified="run"),
    Names(blt, "blt BltForCausalLM BltModel", verified="run"),
]
