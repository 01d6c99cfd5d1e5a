"""`Case`: one config, and the engine that builds a model from it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

# Small sizes under the names that most models read. None of these keys bears on the rotation,
# but for the head size, which is 32.
SIZES = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "num_hidden_layers": 2,
    "max_position_embeddings": 2048,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@dataclass(frozen=True)
class Case:
    engine: str
    """"vllm" or "sglang"."""
    architecture: str
    config: dict
    """What config.json holds. Without `architectures`, it gets `architecture`."""
    variant: str = ""
    """Tells the cases of one architecture and engine apart."""
    method: str | None = None
    """For a draft head: the engine's name for the kind of speculation, such as "eagle3"."""
    target: dict | None = None
    """For a draft head in a checkpoint of its own: the config.json of the model that it serves."""
    within: str = ""
    """The path of the language model, in a model that also has a tower."""
    rotates: Callable | None = None
    """Reads the attention's own switch, where it builds a rotary layer that it may not call."""
    rotate: Callable | None = None
    """`rotate(attention, positions, q)`, where the attention does more than call that layer."""
    permutes: bool = False
    """Whether `rotate` undoes a permutation of the weights that the engine makes as it loads."""
    query_scale: Callable | None = None
    """`query_scale(attention, config, positions)`: the engine's factor on each query, or None."""
    sliced: bool = False
    """Whether the engine gives its rotary layers only the channels that rotate."""
    files: dict = field(default_factory=dict)
    """The other JSON files that the engine wants in the model's folder, by name."""
    options: dict = field(default_factory=dict)
    """More arguments for the engine's `ModelConfig`."""

    @property
    def name(self):
        return "-".join(filter(None, (self.engine, self.architecture, self.variant)))

    def file(self):
        return {"architectures": [self.architecture], **copy.deepcopy(self.config)}


def small(model_type, **keys):
    """A config with `SIZES`. A key that is given as `...` is left out."""
    config = {"model_type": model_type, **SIZES, **keys}
    return {key: value for key, value in config.items() if value is not ...}


def both(architecture, config, *more, **options):
    return [Case(engine, architecture, config, *more, **options) for engine in ("vllm", "sglang")]
