"""EXAONE 4, dense and MoE. Full-attention layers rotate only if `sliding_window` is null."""

from collections.abc import Iterable

from ropecore import Attention, Config, LayerPattern, Names, TextModel

KEY = "sliding_window_pattern"
ENGINES_NAME = "ExaoneMoEForCausalLM"


def _no_window(config: Config) -> bool:
    """An absent `sliding_window` is the family's default. Only a null turns it off."""
    return config.get("sliding_window", True) is None


def _full_layers(config: Config, count: int) -> Iterable[int]:
    """The pattern is a period's length, or its letters, such as "LLLG": local and global."""
    if _no_window(config):
        return range(count)
    letters = config.get(KEY)
    if isinstance(letters, str) and letters and set(letters) <= {"L", "G"}:
        return [i for i in range(count) if letters[i % len(letters)] == "G"]
    period = config.integer(KEY, default=4)
    return range(period - 1, count, period)


PATTERN = LayerPattern(usual="sliding_attention", at=_full_layers)


def _full_layers_rotate(config: Config) -> bool:
    """The engines ask whether any layer slides, and transformers whether there is a window."""
    if config.architecture != ENGINES_NAME:
        return _no_window(config)
    rotates = "sliding_attention" not in PATTERN.types(config)
    if rotates != _no_window(config):
        config.refuse(
            "sliding_window",
            "disagrees with the layer types, and transformers and the engines would rotate "
            "different layers. Make it null if no layer slides, and a number otherwise.",
        )
    return rotates


exaone4 = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    layer_types={"sliding_attention": True, "full_attention": _full_layers_rotate},
    pattern=PATTERN,
    attention=Attention(norm="rms", eps=1e-5),
)

NAMES = [
    Names(
        exaone4,
        "exaone4 exaone_moe Exaone4Model Exaone4ForCausalLM Exaone4ForSequenceClassification",
        "Exaone4ForTokenClassification Exaone4ForQuestionAnswering ExaoneMoeModel",
        "ExaoneMoeForCausalLM",
        verified="run",
    ),
    # SGLang misses a base in `rope_parameters`, and uses 1,000,000, as the checkpoints have it.
    Names(exaone4, ENGINES_NAME, verified="run"),
]
