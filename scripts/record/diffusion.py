"""Records the diffusion transformers' vectors from diffusers' own code.

Usage: python scripts/record/diffusion.py [CLASS_PREFIX ...]
Ideogram 4.6 is recorded only under diffusers 0.44 or later.
"""

import functools
import importlib
import math
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers.models.modeling_utils import no_init_weights

from ropecore.plugin_system import resolver
from ropecore.testing import Axial, Reference, record, write_vectors

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
support = importlib.import_module("support.diffusion")
steps = importlib.import_module("support.diffusion.attention")

Json = dict[str, Any]
# Keys that divide a width into heads. The tiny models' value would hide the class's default.
HEADS = ("num_attention_heads", "audio_num_attention_heads", "num_heads", "n_heads", "dit_heads")
# Inputs that fit sparse attention's tiles fit every config.
TILED = {"attention_type": "nabla"}
# Configs that make a key matter, which the drawn ones do not.
FURTHER = {
    "Ideogram4Transformer2DModel": {"rope_theta": 3},
    "Ideogram46Transformer2DModel": {"rope_theta": 3},
    "HunyuanImageTransformer2DModel": {"qk_norm": "layer_norm"},
    "HunyuanVideoTransformer3DModel": {"qk_norm": "layer_norm"},
    "Kandinsky5Transformer3DModel": {"axes_dims": [4, 8, 6], "patch_size": [1, 8, 4]},
}
# Inputs with which every key and default matters.
RICHER = {
    "AnyFlowFARTransformer3DModel": {
        "grid_thw": [[4, 6, 13]],
        "start_frame": 1,
        "compressed_frames": 3,
    },
    "BriaFibo2Transformer2DModel": {"text_length": [5, 1100]},
    "Cosmos3OmniTransformer": {"audio_length": 4, "action_length": 3},
    "LTXVideoTransformer3DModel": {"causal": True, "start_frame": 0},
}
UNPROVEN = {
    "ErnieImageTransformer2DModel": {"qk_layernorm": "diffusers cannot build it without the norm."}
}
KV_HEADS = ("num_kv_heads", "n_kv_heads", "num_key_value_heads")


def module_of(name: str) -> Path:
    distribution, module = resolver.owner(name).target.split(".")[-2:]
    return ROOT / "plugins" / distribution.removeprefix("ropecore_") / distribution / f"{module}.py"


@functools.cache
def source_of(name: str) -> str:
    """The text of the model's plugin and of what it imports, which shows the keys that it reads."""
    module = module_of(name)
    siblings = re.findall(r"from \.(?: import )?(\w+)", module.read_text())
    return "".join(module.with_stem(stem).read_text() for stem in (module.stem, *siblings))


def is_read(key: str, name: str) -> bool:
    stems = (key, key.removeprefix("audio_")) if "LTX" in name else (key,)
    return key.startswith(("refer_offset", "patch_proj")) or any(
        f'{s}"' in source_of(name) for s in stems
    )


def build(name: str, config: Json, scaffold: Json) -> Any:
    """The model, with the class's default for each absent key that bears on its rotation."""
    defaults = support.probe.arguments(name)
    if unknown := config.keys() - defaults.keys():
        raise KeyError(unknown)
    given = {key: defaults[key] for key in HEADS if key in defaults and is_read(key, name)}
    given = scaffold | given | config
    full = defaults | given
    # Sizes that must follow the head's, or the model cannot be built.
    if heads := next((given[key] for key in HEADS if key in given), None):
        given |= {key: heads for key in KV_HEADS if key in defaults}
    if "model_dim" in full:
        given["model_dim"] = 2 * sum(full["axes_dims"])
    if "model_dim_a" in full:
        given["model_dim_a"] = 2 * sum(full["axes_dims_a"] or full["axes_dims"])
    if "LTX" in name:
        given["cross_attention_dim"] = full["num_attention_heads"] * full["attention_head_dim"]
    if "linear_head_dim" in full:
        given["hidden_size"] = 2 * full["linear_head_dim"]
    if "HunyuanDiT" in name:
        given["hidden_size"] = 2 * full["attention_head_dim"]
    if "HunyuanImage" in name:
        given["patch_size"] = [1] * len(full["rope_axes_dim"])
    with no_init_weights():
        return support.tiny(name, **given)


def head_size(model: Any, layer: str | None) -> int:
    config = model.config
    if "LTX" in type(model).__name__:
        prefix = "audio_" if layer == "audio" else ""
        row = config[f"{prefix}num_attention_heads"] * config[f"{prefix}attention_head_dim"]
        return int(config.audio_cross_attention_dim if "cross" in (layer or "") else row)
    if "model_dim" in config:
        return sum(
            ((layer or "").startswith("audio") and config.get("axes_dims_a")) or config.axes_dims
        )
    for key in ("attention_head_dim", "linear_head_dim", "head_dim"):
        if key in config:
            return int(config[key])
    width = next(config[k] for k in ("hidden_size", "dim", "dit_dim", "embed_dim") if k in config)
    return int(width // next(config[key] for key in HEADS if key in config))


def features(inputs: Json) -> Iterator[object]:
    grids = inputs.get("grid_thw", [])
    for frames, rows, columns in grids[:1]:
        yield from (("frames", min(frames, 3)), ("tall", rows > columns), ("grids", len(grids) > 1))
        yield (
            "480p",
            30 <= min(rows, columns) <= max(rows, columns) <= 53 and "scale_factor" not in inputs,
        )
    # References often have a rule of their own, and so may the third item.
    yield "three", len(grids) > 2
    for frames, rows, columns in grids[1:]:
        yield from (("later frames", frames > 1), ("later tall", rows > columns))
        yield "later larger", max(rows, columns) // 2 > max(grids[0][1:]) // 2
    yield from (("given", key, bool(value)) for key, value in inputs.items())


def choose(name: str, layer: str | None, config: Json) -> list[Json]:
    """Few and small inputs, which between them have every feature, and two values of each input."""
    rng = random.Random(name)
    drawn = [support.inputs_for(name, layer, rng, config) for _ in range(400)]
    drawn = [d for d in drawn if all(1 < g[1] != g[2] > 1 for g in d.get("grid_thw", []))]
    drawn.sort(key=lambda each: sum(map(math.prod, each.get("grid_thw", []))))
    chosen: list[Json] = []
    seen: set[object] = set()

    def news(each: Json) -> set[object]:
        absent = {("absent", key) for other in drawn for key in other if key not in each}
        values = {("varied", k) for k in each if any(c.get(k, each[k]) != each[k] for c in chosen)}
        return (set(features(each)) | absent | values) - seen

    # Every sample holds the first two, so they are the richest and the plainest with frames.
    clips = [each for each in drawn if ("frames", 1) not in features(each)] or drawn
    richest = max(clips, key=lambda each: (len(each), ("later frames", True) in features(each)))
    for best in (richest | RICHER.get(name, {}), min(clips, key=len)):
        seen |= news(best)
        chosen += [best] * (best not in chosen)
    while news(best := max(drawn, key=lambda each: len(news(each)))):
        seen |= news(best)
        chosen.append(best)
    return chosen


def recording(name: str) -> Any:
    family = support.FAMILIES[name]
    drawn = [family.config(random.Random(f"{name} {seed}")) for seed in range(4)]
    scaffold = {key: value for key, value in drawn[0].items() if not is_read(key, name)}
    heads = {k: 2 for k in HEADS if k in support.probe.arguments(name) and is_read(k, name)}
    example, *others = (
        {k: v for k, v in each.items() if k not in scaffold} | heads for each in drawn
    )
    inputs = {layer: choose(name, layer, example | TILED) for layer in family.layers}

    def reference(config: Json) -> Reference:
        model = build(name, {k: v for k, v in config.items() if k != "_class_name"}, scaffold)

        own = {
            layer: steps.step_of(model, layer, head_size(model, layer)) for layer in family.layers
        }
        if not all(
            model.config.get(k, True) for k in ("use_rotary_positional_embeddings", "use_pe")
        ):
            return Reference(None, attention=own[family.layers[0]])

        def axial(layer: str | None) -> Axial:
            def rotate(q: torch.Tensor, **given: Any) -> torch.Tensor:
                return torch.stack([family.rotated(model, x, layer, **given) for x in q[0]], 1)

            return Axial(rotate, head_size(model, layer), inputs=inputs[layer])

        if family.layers != (None,):
            named = {layer: axial(layer) for layer in family.layers}
            return Reference([], named=named, named_attention=own)
        layer, step = axial(None), own[None]
        if isinstance(step, str | None) or not steps.text_norms(steps.attention_of(model, None)):
            return Reference(layer, attention=step)
        return Reference(
            layer,
            named={"stream": layer},
            attention=steps.TWO_STREAMS,
            named_attention={"stream": step},
        )

    named = {"_class_name": name}
    others += [FURTHER[name]] if name in FURTHER else []
    return record(
        name,
        named | example,
        reference,
        oracle=f"diffusers {diffusers.__version__}, run",
        scalings=(),
        unproven=UNPROVEN.get(name),
        configs={
            f"drawn {index}": named | each for index, each in enumerate(others) if each != example
        },
    )


def main(prefixes: list[str]) -> None:
    by_module = defaultdict(list)
    for name in support.FAMILIES:
        by_module[module_of(name)].append(name)
    for module, names in by_module.items():
        if any(name.startswith(tuple(prefixes or [""])) for name in names):
            found = recording(names[0])
            write_vectors(module.parent / "vectors" / f"{module.stem}.json", found)
            print(names[0], *found.left_out, sep="\n  ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
