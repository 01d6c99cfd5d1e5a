"""Record the vectors of the language models that transformers has, and of their relatives.

Usage: python scripts/record/released [--verbose] [PREFIX ...]

A prefix picks files of vectors, as in "gemma" or "others/falcon". Each model is checked strictly
once it is recorded. --verbose lists the generated configs that were left out.
"""

import argparse
import gc
import itertools
import sys
from pathlib import Path

import transformers

from ropecore.plugin_system import resolver
from ropecore.testing import check_plugin, record, write_vectors

ROOT = Path(__file__).resolve().parents[3]
sys.path.insert(0, str(ROOT / "tests"))  # The differential tests' tables say what each model needs.

import grids  # noqa: E402
import language  # noqa: E402
import own_rules  # noqa: E402
import remote  # noqa: E402
import wrappers  # noqa: E402
from job import Job  # noqa: E402


def file_of(job: Job) -> str:
    """As "folder/module". Hooks in a package's `__init__` have the file "recorded"."""
    (claim,) = resolver.winners(job.name)
    _, package, *module = claim.target.partition(":")[0].split(".")
    return f"{package.removeprefix('ropecore_')}/{''.join(module) or 'recorded'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    jobs = [job for each in (language, wrappers, grids, own_rules, remote) for job in each.jobs()]
    gc.freeze()  # transformers' classes would be searched at every collection.
    failed = []
    for file, group in itertools.groupby(sorted(jobs, key=file_of), file_of):
        if file.startswith(tuple(options.prefixes)) and not record_file(file, [*group], options):
            failed.append(file)
    print("Failed:" if failed else "All pass.", *failed)
    return bool(failed)


def record_file(file: str, jobs: list[Job], options: argparse.Namespace) -> bool:
    recordings = []
    for job in jobs:
        try:
            recordings.append(record(job.name, job.example(), job.reference, **job.options()))
        except Exception as error:
            print(f"{file}: {job.name}: {type(error).__name__}: {error}", flush=True)
            return False
        if options.verbose:
            print(*(f"  left out: {each}" for each in recordings[-1].left_out), sep="\n")
    folder, name = file.split("/")
    path = ROOT / "plugins" / folder / f"ropecore_{folder}" / "vectors" / f"{name}.json"
    write_vectors(path, *recordings)
    results = (each for job in jobs for each in check_plugin(job.name, vectors=path, strict=True))
    failures = dict.fromkeys(each.detail for each in results if each.status == "failed")
    for failure in failures:
        print(f"{file}: {failure}", flush=True)
    return not failures


if __name__ == "__main__":
    sys.exit(main())
