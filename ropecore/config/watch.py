"""Finds the keys that a plugin left unread, in the sections that describe what it loaded."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ropecore.config.log import ReadLog
from ropecore.config.rope_block import BLOCK_KEYS, ORIGINAL_LENGTH
from ropecore.config.shape import TEXT_SECTIONS

# A key with one of these words belongs to another part of the model, even in a flat config.
_PART_WORDS = {"vision", "visual", "vit", "audio", "speech", "talker"}
# A section with one of these is another part, or holds names and not settings.
_OTHER_SECTION_WORDS = {
    *_PART_WORDS,
    *("image", "img", "video", "sound", "tts", "codec", "vq", "vae", "projector", "resampler"),
    *("wav", "protein", "atom"),
    *("label", "labels", "map", "tokens", "quantization", "quant", "compression"),
}
# A section with one of these keys cuts up pictures or sound, so it is a tower.
TOWER_KEYS = ("patch_size", "spatial_patch_size", "num_mel_bins", "input_feat_size")
_ROPE_WORD = re.compile(r"(m|xd|le|long)?rope.*|rotary.*|yarn|ntk|xpos|nope|alibi|neox|theta|logn")


class Unread(NamedTuple):
    prefix: str
    key: str
    section: Mapping[str, Any]
    in_block: bool = False

    @property
    def path(self) -> str:
        return self.prefix + self.key

    @property
    def value(self) -> Any:
        return self.section[self.key]


def words(key: str) -> list[str]:
    """The words of a key in any style: "ropeTheta" and "rope.theta" give rope and theta."""
    return [word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", key[:100])]


def names_rope(key: str) -> bool:
    return any(map(_ROPE_WORD.fullmatch, words(key)))


def names_another_part(section: str) -> bool:
    return not _OTHER_SECTION_WORDS.isdisjoint(words(section))


def is_scaling_block(value: object) -> bool:
    return (
        isinstance(value, dict) and "factor" in value and bool(value.keys() & {"type", "rope_type"})
    )


def is_extension(value: object) -> bool:
    """Whether a section says what to do past the trained length, which moves or scales q and k."""
    return isinstance(value, dict) and value.get(ORIGINAL_LENGTH) is not None


def sections(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str, Any]]:
    """The path, key and content of each section at any depth, the language model's first."""
    for key in sorted(data, key=lambda key: key not in TEXT_SECTIONS):
        if isinstance(section := data[key], dict) and section:
            yield prefix + key, key, section
            yield from sections(section, f"{prefix}{key}.")


def unread_keys(data: Mapping[str, Any], log: ReadLog, part: str | None) -> Iterator[Unread]:
    """Each unread key, outside the blocks that `rope_block` gathered. See `Origin` for `part`."""
    entered = {path[: dot.end()] for path in log.read for dot in re.finditer(r"\.", path)}
    own = _own_sections(data, log, entered, part)
    # Beside the language model's section, one that names a model is another part.
    wrappers = {outer._prefix for outer, _ in log.nested.values()}

    def walk(section: Mapping[str, Any], prefix: str, on: bool, in_block: bool) -> Iterator[Unread]:
        for key, value in section.items():
            path, inner = prefix + key, f"{prefix}{key}."
            if value is None or path in log.ignored or _read_for_a_layer(prefix, key, log):
                continue
            if isinstance(value, list) and value and isinstance(value[0], dict):
                for i, entry in enumerate(value if on and not names_another_part(key) else ()):
                    if isinstance(entry, dict) and not _is_tower(entry):
                        yield from walk(entry, f"{path}[{i}].", on, key in BLOCK_KEYS)
            elif not isinstance(value, dict):
                if path not in log.read and _is_own_key(key, on, part):
                    yield Unread(prefix, key, section, in_block)
            elif key in BLOCK_KEYS or in_block:
                if on and prefix not in log.blocks and path not in log.read:
                    yield from walk(value, inner, on, True)
            elif inner in entered or inner in own:
                watched = inner in own or (on and part is None and not names_another_part(key))
                yield from walk(value, inner, watched, names_rope(key))
            elif on and not names_another_part(key) and key not in TEXT_SECTIONS:
                if names_rope(key) or is_scaling_block(value) or is_extension(value):
                    yield Unread(prefix, key, section)
                elif not (_is_tower(value) or (prefix in wrappers and "model_type" in value)):
                    yield from walk(value, inner, on, False)

    return walk(data, "", "" in own, False)


def _own_sections(
    data: Mapping[str, Any], log: ReadLog, entered: set[str], part: str | None
) -> set[str]:
    """The prefixes of the sections that describe what was loaded, whatever their names."""
    if part is None:
        return {"", *log.sections}
    found = {"": ("", data)} | {f"{path}.": (key, each) for path, key, each in sections(data)}
    read = {p for p in entered | {""} if not names_rope(p.removesuffix(".").rpartition(".")[2])}
    own = {*log.blocks} if part else {"", *log.blocks}
    for prefix in read & found.keys():
        key, section = found[prefix]
        is_text = key in TEXT_SECTIONS or any(k in section for k in ("vocab_size", *TEXT_SECTIONS))
        only_passed = any(other != prefix and other.startswith(prefix) for other in read)
        if part in words(key) or not (is_text or only_passed):
            own.add(prefix)
    return own


def _is_own_key(key: str, watched: bool, part: str | None) -> bool:
    if part is None:
        return watched and _PART_WORDS.isdisjoint(words(key))
    return watched or part in words(key)


def _is_tower(section: Mapping[str, Any]) -> bool:
    return any(section.get(key) for key in TOWER_KEYS)


def _read_for_a_layer(prefix: str, key: str, log: ReadLog) -> bool:
    """`RopeLayout.per_layer` shows a layer's values to the plugin as if they were the model's."""
    model, found, _ = prefix.partition("per_layer_config.")
    return bool(found) and model + key in log.ignored
