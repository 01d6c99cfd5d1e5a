"""Where each host lists its architectures, and where it keeps their code."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from source import ROTARY, Package, Symbol

# A name, the class that serves it, and the other names by which a config may reach a plugin.
Entry = tuple[str, list[Symbol], list[str]]
# A model that builds its language model from a section of its config rotates as that one does.
_DELEGATES = re.compile(r"init_vllm_registered_model")


@dataclass(frozen=True)
class Host:
    entries: Callable[[Package], Iterator[Entry]]
    models: str
    """Matches the modules that hold the code of particular models."""
    shared: str
    """Matches the modules that bear on many models: rotary layers and readers of configs."""

    def reach(self, package: Package, start: list[Symbol]) -> tuple[set[str], bool]:
        """The modules that a class is built from, and whether any of that code rotates."""
        seen, left, rotates = set(start), list(start), False
        while left:
            used, names = package.uses(left.pop())
            rotates = rotates or bool(ROTARY.search(names) or _DELEGATES.search(names))
            new = {each for each in used - seen if re.search(self.models, each[0])}
            seen |= new
            left += new
        return {module for module, _ in seen}, rotates


def _vllm(package: Package) -> Iterator[Entry]:
    folder = "vllm.model_executor.models"
    for node in package.tree(f"{folder}.registry").body:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Dict):
            for key, value in zip(node.value.keys, node.value.values, strict=True):
                if key and isinstance(value, ast.Tuple):
                    module, name = ast.literal_eval(value)
                    if module != "transformers":  # That back end runs transformers' own code.
                        module = module if module.startswith("vllm.") else f"{folder}.{module}"
                        yield ast.literal_eval(key), package.find(module, name), []


def _sglang(package: Package) -> Iterator[Entry]:
    for module, text in package.texts.items():
        if module.startswith("sglang.srt.models.") and "\nEntryClass" in text:
            for symbol in package.find(module, "EntryClass"):
                yield from ((each[1], [each], []) for each in package.uses(symbol)[0])


def _transformers(package: Package) -> Iterator[Entry]:
    types: dict[str, list[str]] = {}
    for node in ast.walk(package.tree("transformers.models.auto.modeling_auto")):
        match node:
            case ast.Tuple([ast.Constant(str(model_type)), ast.Constant(str(name))]):
                types.setdefault(name, []).append(model_type)
    for module, text in package.texts.items():
        if re.match(r"transformers\.models\.\w+\.modeling_", module) and ROTARY.search(text):
            for name in types.keys() & re.findall(r"^class (\w+)", text, re.MULTILINE):
                yield name, package.find(module, name), types[name]


def _diffusers(package: Package) -> Iterator[Entry]:
    for module, text in package.texts.items():
        if module.startswith("diffusers.models."):
            for name in re.findall(r"^class ([A-Z]\w+)\([^)]*\bModelMixin", text, re.MULTILINE):
                yield name, package.find(module, name), []


HOSTS = {
    "vllm": Host(
        _vllm,
        models=r"^vllm\.(models|model_executor\.models)\.(?!interfaces|utils|vision$|transformers)",
        shared=r"layers\.(rotary_embedding|mla$)|^vllm\.transformers_utils\.config|models\.config$",
    ),
    "sglang": Host(
        _sglang,
        models=r"^sglang\.srt\.models\.(?!utils|transformers)",
        shared=r"^sglang\.srt\.(layers\.rotary_embedding|configs\.|utils\.hf_transformers)",
    ),
    "transformers": Host(
        _transformers,
        models=r"^transformers\.models\.(?!auto)",
        shared=r"^transformers\.(modeling_rope_utils|conversion_mapping|vision_utils)$",
    ),
    "diffusers": Host(
        _diffusers,
        models=r"^diffusers\.models\.(transformers|controlnets|autoencoders|unets|\w+_embedders)\.",
        shared=r"^diffusers\.models\.embeddings$",
    ),
}
