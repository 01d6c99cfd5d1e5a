"""Record the vectors of the vision towers that only the engines have, by running vLLM's.

Run it in the environment of scripts/test_engine_models.sh:

    ROPECORE_TEST_ENGINE=vllm PYTHONPATH=tests python scripts/record/engine_towers.py [NAME ...]
"""

import sys
from collections import defaultdict
from functools import partial

from engine_models import vectors_of
from support.engines.towers import TOWERS, reference

from ropecore.testing import record, write_vectors


def main(prefixes):
    files = defaultdict(list)
    for tower in TOWERS:
        files[vectors_of(tower.name)].append(tower)
    for path, towers in files.items():
        if any(tower.name.startswith(tuple(prefixes) or "") for tower in towers):
            write_vectors(path, *map(record_tower, towers))
            print("recorded", path.name, flush=True)


def record_tower(tower):
    answers = partial(reference, tower)
    return record(tower.name, tower.example, answers, oracle="vLLM 0.36, run", configs=tower.also)


if __name__ == "__main__":
    main(sys.argv[1:])
