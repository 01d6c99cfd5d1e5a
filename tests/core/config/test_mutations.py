"""Any mutation of any plugin's sample configs gives a result or a ConfigError."""

import copy
import json
import math
import os
import random
from pathlib import Path

import pytest

import ropecore
from ropecore_tools.kit.vectors import load_as

PLUGINS = sorted(
    {path.parents[2] for path in Path(__file__).parents[3].glob("plugins/*/*/vectors/*")}
)
MUTANTS = int(os.environ.get("MUTANTS", 400))
VALUES = [
    *(None, True, False, 0, 1, 2, 3, -1, 7, 64, 0.5, 1e-320, 1e308, 2**53, 10**30, 10**400),
    *(math.nan, math.inf, "", "x", "4", "yarn", "dynamic", "longrope", "full_attention"),
    *([], [0], [1, 2, 3], [-1], [None], ["x"], [[1]], [{}], [10**9] * 3, {}, {"x": 1}, {"x": {}}),
    {"type": "yarn", "factor": 1e308},
    {"type": "linear", "factor": 1e-320},
    {"rope_type": "dynamic", "factor": 2, "alpha": 1e308},
    {"full_attention": {"rope_type": "yarn", "factor": 2}, "sliding_attention": None},
]


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for entry in value.values() if isinstance(value, dict) else value:
            yield from containers(entry)


def mutate(config, keys, rng):
    container = rng.choice([each for each in containers(config) if each or each is config])
    if isinstance(container, list):
        key = rng.randrange(len(container))
    else:
        key = rng.choice(list(container) if container and rng.random() < 0.6 else keys)
    if rng.random() < 0.2 and (isinstance(container, list) or key in container):
        del container[key]
    else:
        container[key] = copy.deepcopy(rng.choice(VALUES))


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda path: path.name)
def test_mutated_configs_load_or_are_refused(plugin):
    files = sorted(plugin.glob("ropecore_*/vectors/*.json"))
    samples = [
        sample for file in files for sample in json.loads(file.read_text()).get("samples", ())
    ]
    if not samples:
        pytest.skip("It has no samples.")
    sections = [c for s in samples for c in containers(s["config"]) if isinstance(c, dict)]
    keys = sorted({"rope_scaling", "rope_theta", "head_dim"}.union(*sections))
    rng, loaded = random.Random(plugin.name), 0
    for _ in range(MUTANTS):
        sample = rng.choice(samples)
        config = copy.deepcopy(sample["config"])
        for _ in range(rng.randint(1, 3)):
            mutate(config, keys, rng)
        try:
            length = rng.choice([None, 10**6])
            model = load_as(sample["architecture"], config, fixed_length=length)
            loaded += 1
            if "." in sample["architecture"] or "_class_name" in config:
                model.axial_positions([[1, 4, 6]], layer=0)
            elif cases := sample.get("cases"):
                case = rng.choice(cases)
                model.positions(case["input_ids"], **case["inputs"])
        except (ropecore.ConfigError, ropecore.PromptError):
            continue
        except Exception as error:
            error.add_note(f"{sample['architecture']}: {config}")
            raise
    assert 0 < loaded < MUTANTS
