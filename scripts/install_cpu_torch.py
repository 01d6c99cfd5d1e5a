"""Installs a Linux release of PyPI's torch into a folder, for a CPU, without NVIDIA's gigabytes.

That build links to NVIDIA's libraries, and only needs them to load. So each is replaced by one that
has the same symbols, and whose functions all report that there is no GPU.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

CUDA_ERROR_NO_DEVICE = 100
NVIDIA_LIBRARY = re.compile(r"lib(cu|nv|nccl)")
NVIDIA_SYMBOL = re.compile(r"_*(cu|nv|p?nccl)[A-Za-z]")

# A library's name, to its symbols by their version. "" is no version.
Imports = dict[str, dict[str, set[str]]]


def install(release: str, folder: Path) -> None:
    pin = release if release.count(".") > 1 else f"{release}.*"
    options = ["--quiet", "--no-deps", "--no-compile", "--no-cache-dir", "--upgrade"]
    command = [sys.executable, "-m", "pip", "install", *options, "--target", str(folder)]
    # Constraints on the environment's own torch do not apply to this second one.
    subprocess.run(
        [*command, f"torch=={pin}"], check=True, env=os.environ | {"PIP_CONSTRAINT": os.devnull}
    )


def missing_imports(lib: Path) -> Imports:
    imports: Imports = defaultdict(lambda: defaultdict(set))
    for library in lib.glob("*.so"):
        command = ["readelf", "--wide", "--dynamic", "--dyn-syms", "--version-info", str(library)]
        listing = subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})
        needed = re.findall(r"\(NEEDED\).*\[(.+)\]", listing)
        for name in needed:
            imports[name].setdefault("", set())
        providers = {}
        for section in listing.split(" File: ")[1:]:
            providers |= dict.fromkeys(re.findall(r"Name: (\S+)", section), section.split()[0])
        # A symbol without a version may come from any library that is loaded.
        providers[""] = next((name for name in needed if name.startswith("libcudart")), "")
        for symbol, version in re.findall(r" UND ([^@\s]+)@?(\S*)", listing):
            if version or NVIDIA_SYMBOL.match(symbol):
                imports[providers[version]][version].add(symbol)
    return {
        name: symbols
        for name, symbols in imports.items()
        if NVIDIA_LIBRARY.match(name) and not (lib / name).exists()
    }


def build_stand_in(path: Path, symbols: dict[str, set[str]]) -> None:
    source = ""
    for name in set().union(*symbols.values()):
        # Those with underscores register kernels while torch loads, and must seem to succeed.
        status = 0 if name.startswith("_") else CUDA_ERROR_NO_DEVICE
        source += f"long {name}(void) {{ return {status}; }}\n"
    nodes = [f"{tag} {{ {'; '.join(names)}; }};" for tag, names in symbols.items() if tag]
    script = path.with_name(f"{path.name}.versions")
    script.write_text("\n".join(nodes) or "{ *; };")
    link = f"-Wl,-soname={path.name},--version-script={script}"
    command = ["cc", "-shared", "-fPIC", link, "-o", str(path), "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="such as 2.11 or 2.14.1")
    parser.add_argument("folder", type=Path, help="put this on PYTHONPATH afterwards")
    arguments = parser.parse_args()
    install(arguments.release, arguments.folder)
    lib = arguments.folder / "torch" / "lib"
    for name, symbols in missing_imports(lib).items():
        build_stand_in(lib / name, symbols)


if __name__ == "__main__":
    main()
