"""Lists what the newest vLLM, SGLang, transformers and diffusers have that the plugins may lack.

That is each rotating architecture that no plugin serves or refuses, and each file behind a plugin
whose rotation code is not that of fingerprints.json. Exits with 1 if there is any. Once you have
read a changed file and mended its plugins, `--accept` records its fingerprint. An architecture
that needs no plugin goes into unserved.toml, with the reason.
"""

import argparse
import gc
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from hosts import HOSTS, Host
from source import Package

HERE = Path(__file__).parent


class Survey(NamedTuple):
    version: str
    unknown: dict[str, str]
    """The rotating architectures that are not known, each with its file."""
    files: dict[str, str]
    """The fingerprints of the files behind those that are."""
    users: dict[str, list[str]]


def claimed_names() -> set[str]:
    """What the plugins of this checkout serve or refuse."""
    names = set()
    for path in HERE.parents[1].glob("plugins/*/pyproject.toml"):
        for group in tomllib.loads(path.read_text("utf-8"))["project"]["entry-points"].values():
            names |= group.keys()
    return names


def download(requirement: str, folder: str) -> Path:
    """Only a wheel: pip would run the code of a source distribution."""
    pip = [sys.executable, "-m", "pip", "download", "-q", "--disable-pip-version-check"]
    options = ["--no-deps", "--only-binary", ":all:", "--dest", folder]
    if subprocess.run([*pip, *options, requirement], check=False).returncode:
        raise LookupError(f"pip found no wheel of {requirement} for this machine.")
    return next(Path(folder).glob("*.whl"))


def survey(host: Host, package: Package, known: Collection[str]) -> Survey:
    unknown, users = {}, defaultdict(list)
    for name, symbols, other_names in host.entries(package):
        if not symbols:
            unknown[name] = "its class was not found"
        modules, rotates = host.reach(package, symbols)
        if any(each in known for each in (name, *other_names)):
            unknown.pop(name, None)
            for module in modules:
                users[package.paths[module]].append(name)
        elif rotates:
            unknown[name] = package.paths[symbols[0][0]]
    if not users:
        raise LookupError("No known architecture was found. Has the host moved its registry?")
    files = {
        path: fingerprint
        for module, path in sorted(package.paths.items())
        if (path in users or re.search(host.shared, module))
        and (fingerprint := package.fingerprint(module))
    }
    return Survey(package.version, unknown, files, users)


def findings(found: Survey, before: dict[str, str], unserved: Collection[str]) -> Iterator[str]:
    for name in sorted(found.unknown.keys() - set(unserved)):
        yield f"unknown  {name}  ({found.unknown[name]})"
    for path in sorted(found.files.keys() | before.keys()):
        if found.files.get(path) != before.get(path):
            state = "new" if path not in before else "changed" if path in found.files else "gone"
            names = sorted(found.users.get(path, ()))
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            yield f"{state:7}  {path}" + (f"  ({', '.join(names[:3])}{more})" if names else "")


def main() -> int:
    parser = argparse.ArgumentParser(prog="make drift ARGS=", description=__doc__)
    parser.add_argument("hosts", nargs="*", help="as in vllm, vllm==0.36.0, or a wheel's path")
    parser.add_argument("--accept", action="store_true", help="record these files' fingerprints")
    parser.add_argument("--fingerprints", type=Path, default=HERE / "fingerprints.json")
    options = parser.parse_args()
    gc.disable()  # It would spend most of the time on syntax trees that are all still needed.
    recorded = json.loads(options.fingerprints.read_text("utf-8"))
    reasons = tomllib.loads((HERE / "unserved.toml").read_text("utf-8"))["unserved"]
    unserved = {name for each in reasons for name in each["names"].split()}
    status = 0
    for given in options.hosts or HOSTS:
        if (name := re.split(r"\W", Path(given).name)[0]) not in HOSTS:
            parser.error(f"{given} is none of {', '.join(HOSTS)}.")
        try:
            with tempfile.TemporaryDirectory() as folder:
                wheel = Path(given) if given.endswith(".whl") else download(given, folder)
                found = survey(HOSTS[name], Package(wheel), claimed_names())
        except (LookupError, OSError, SyntaxError) as error:
            parser.exit(2, f"{given} could not be read: {error}\n")
        before = recorded.get(name, {"version": "nothing", "files": {}})
        lines = list(findings(found, found.files if options.accept else before["files"], unserved))
        print(f"{name} {found.version} against {before['version']}: {len(lines)} findings")
        print(*(f"  {line}\n" for line in lines), sep="", end="", flush=True)
        status |= bool(lines)
        if options.accept:
            recorded[name] = {"version": found.version, "files": found.files}
            options.fingerprints.write_text(json.dumps(recorded, indent=1) + "\n", "utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main())
