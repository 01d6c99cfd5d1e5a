"""GigaChat 3.5 and 4, which mix latent attention with linear attention. Only 4 has an indexer."""

from ropecore import Indexer, LatentModel, LayerPattern, Names

PATTERN = LayerPattern(
    usual="linear_attention",
    at=lambda config, count: config.integers(
        "full_attention_layers", default=(), maximum=count - 1
    ),
    aliases={"attention": "full_attention"},
)

gigachat = LatentModel(
    layers=12,
    max_position=4096,
    defaults={"rope_theta": 100_000.0},
    pairing=None,
    assumes_mscale=True,
    only_yarn=True,
    type_aliases={"deepseek_yarn": "yarn"},
    pattern=PATTERN,
    indexer=Indexer(pairing=None, switch="index_topk"),
    attention="its latent's norm has a learned gate.",
)

NAMES = Names(
    gigachat, "gigachat3_5 gigachat4 GigaChat35ForCausalLM GigaChat4ForCausalLM", verified="run"
)
