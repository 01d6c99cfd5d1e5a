"""Records the vision towers' vectors from transformers' own code.

Usage: python scripts/record/towers.py [NAME_PREFIX ...]
"""

import functools
import importlib
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
import transformers

from ropecore.plugin_system import resolver
from ropecore.testing import Axial, Reference, record, write_vectors

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
TOWERS = importlib.import_module("support.towers").TOWERS


def layers(tower: Any, data: dict[str, Any]) -> list[tuple[Axial | None, Any]]:
    network = tower.build(tower.config(data))
    grids = [[(2, 2, 3), (1, 3, 1)], [(1, 2, tower.wide)], [(3, 3, 2)]]
    calls = list({str(i): i for i in (tower.inputs(network.config, g) for g in grids)}.values())
    trace = functools.cache(lambda inputs: tower.trace(network, json.loads(inputs)))

    def rotate(index: int, q: torch.Tensor, **inputs: Any) -> Any:
        return trace(json.dumps(inputs))[index][0](q)

    # Layers that turn a probe alike are one object, and so are recorded once.
    distinct: dict[bytes, Axial] = {}
    found: list[tuple[Axial | None, Any]] = []
    attentions = tower.attentions(network)
    step = functools.cache(lambda x, size: x and tower.step(x, size))
    for index, layer in enumerate(trace(json.dumps(calls[0]))):
        if layer is None:
            found.append((None, None))
            continue
        turned = layer[0](torch.ones(1, 1, layer[1])).numpy().tobytes()
        own = Axial(functools.partial(rotate, index), layer[1], inputs=calls)
        found.append((distinct.setdefault(turned, own), step(attentions[index], layer[1])))
    return found


def reference(tower: Any, data: dict[str, Any]) -> Reference:
    found, steps = map(list, zip(*layers(tower, data), strict=True))
    named = {name: layers(other, data)[0] for name, other in tower.named.items()}
    is_head = getattr(tower, "layer_type", None)
    return Reference(
        found[0] if is_head else found,
        named={name: layer for name, (layer, _) in named.items()},
        attention=steps[0] if is_head else steps,
        named_attention={name: step for name, (_, step) in named.items()},
    )


def main(prefixes: tuple[str, ...]) -> None:
    transformers.logging.set_verbosity_error()
    # Names that share their hooks share their samples, which come from the first of them.
    modules: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, tower in TOWERS.items():
        target = resolver.winners(name)[0].target
        modules[target.partition(":")[0]].setdefault(target, tower)
    for module, towers in modules.items():
        if not any(tower.name.startswith(prefixes or "") for tower in towers.values()):
            continue
        recordings = [
            record(
                tower.name,
                tower.example,
                functools.partial(reference, tower),
                oracle=f"transformers {transformers.__version__}'s {tower.network}, run",
                configs=tower.also,
            )
            for tower in towers.values()
        ]
        source = Path(importlib.import_module(module).__file__ or "")
        write_vectors(source.parent / "vectors" / f"{source.stem}.json", *recordings)
        print(
            module,
            *(note[:200] for each in recordings for note in each.left_out),
            sep="\n  ",
            flush=True,
        )


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
