"""Refuses a file whose sizes a plugin replaced by its defaults, because it reads other keys."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ropecore.config.log import ReadLog
from ropecore.config.shape import TEXT_SECTIONS
from ropecore.config.values import same
from ropecore.config.view import Config, printable
from ropecore.config.watch import TOWER_KEYS, names_another_part, names_rope, sections
from ropecore.errors import ConfigError, show

# Each size under transformers' key, which a plugin may have no need to read, and then the others.
_SIZES = {
    "hidden_size": "dim d_model n_embd n_embed embed_dim embedding_dim embedding_length emb_dim "
    "model_dim width hidden_dim decoder_embed_dim",
    "num_attention_heads": "n_heads n_head num_heads heads attention_heads head_count "
    "num_query_heads num_q_heads encoder_attention_heads decoder_attention_heads",
    "head_dim": "kv_channels head_size attention_head_dim d_head dim_head d_kv head_width",
    "num_hidden_layers": "n_layers n_layer num_layers layers depth block_count num_blocks "
    "encoder_layers",
}
_SIZE_OF = {key: size for size, keys in _SIZES.items() for key in (size, *keys.split())}
_BY_LETTERS = {key.replace("_", ""): key for key in _SIZE_OF}
# Weaker signs of a tower than TOWER_KEYS: they count only where there is no vocabulary.
_SIGNALS = (
    *("num_channels", "in_channels", "channels", "audio_channels", "conv_dim", "do_pooling"),
    *("input_dim", "sample_rate", "patch_sizes"),
)
_TOKENS = re.compile("_token_id|tie_word_embeddings")


def refuse_foreign(config: Config, log: ReadLog, known_format: str | None) -> None:
    """`known_format` is the name that serves the file's keys, unless that is the plugin's own."""
    is_text = config._origin.part is None
    # Beside a width that was read, hidden_dim is the MLP's.
    known = {_SIZE_OF.get(key) for key in config._data if key in log.read}
    stated = [key for key, size in _unread_sizes(config._data, "", log) if size not in known]
    if is_text and known_format and stated and "hidden_size" not in config:
        looks = f"another format's, which {known_format} reads. Load it as that architecture"
        raise _refusal(config, stated, "does not read them", looks)

    for prefix, text in {"": config, **log.sections}.items() if is_text else ():
        if _is_a_tower(text._data, prefix, log) and not _holds_the_text(prefix, log):
            stated = [prefix + key for key in text._data if key in _SIZE_OF]
            looks = (
                "a vision or audio tower's. Load the whole model's config, with part='vision' for "
                "its vision tower"
            )
            raise _refusal(config, stated, "is read as a language model", looks)

    found = {"": config._data} | {f"{path}.": each for path, _, each in sections(config._data)}
    found |= {f"{name}.": {} for name in TEXT_SECTIONS if config._data.get(name) == {}}
    for path, default in log.assumed.items():
        key = path.rpartition(".")[2]
        prefix = path.removesuffix(key)
        if key not in _SIZE_OF or (section := found.get(prefix)) is None:
            continue
        if prefix[:-1] in TEXT_SECTIONS and (stated := _sizes_beside(config._data, section, log)):
            looks = f"a flat one, with {prefix[:-1]} added. Move that section's keys to the top"
            prefix = ""
        else:
            stated = list(_rivals(section, prefix, log, key, default, is_text))
            looks = f"another format's, or another model's. If the model is right, add {key}"
        if stated:
            assumed = f"would assume {show(default)} for {printable(path)}"
            raise _refusal(config, [prefix + each for each in stated], assumed, looks)


def _refusal(config: Config, stated: list[str], problem: str, looks: str) -> ConfigError:
    return ConfigError(
        f"{config._origin.source}: states its sizes as {printable(', '.join(stated[:6]))}, but "
        f"{config.architecture} {problem}. The config looks like {looks}."
    )


def _unread_sizes(section: Mapping[str, Any], prefix: str, log: ReadLog) -> list[tuple[str, str]]:
    """Each unread key that states a size under another name than transformers', and that name."""
    # As in general.block_count, hiddenSize or hidden-size.
    names = {key: _BY_LETTERS.get(_letters(key), "") for key in section}
    return [
        (key, _SIZE_OF[name])
        for key, name in names.items()
        if name in _SIZE_OF
        and key not in _SIZES
        and _is_size(section[key])
        and prefix + key not in log.read
    ]


def _sizes_beside(top: Mapping[str, Any], section: Mapping[str, Any], log: ReadLog) -> list[str]:
    """The unread sizes of an attention at the top, where the section that is read has none."""
    stated = [key for key in _SIZES if _is_size(top.get(key)) and key not in log.read]
    return stated if "num_attention_heads" in top and not _has_sizes(section) else []


def _letters(key: str) -> str:
    return key.rpartition(".")[2].lower().replace("_", "").replace("-", "")


def _rivals(
    section: Mapping[str, Any], prefix: str, log: ReadLog, key: str, default: Any, is_text: bool
) -> Iterator[str]:
    """The unread keys that give another value to the size which a default supplied."""
    size = _SIZE_OF[key]
    for other, its_size in _unread_sizes(section, prefix, log):
        if its_size == size and not same(section[other], default):
            yield other
        elif is_text and (size, its_size) == ("head_dim", "num_attention_heads"):
            yield from [other] if section.get(its_size) is None else ()
    if is_text and not _has_sizes(section):
        for name, inner in section.items():
            sizes = [k for k in inner if k in _SIZE_OF] if isinstance(inner, dict) else []
            if len(sizes) < 2 or name in TEXT_SECTIONS:
                continue
            is_read = any(path.startswith(prefix + name) for path in log.read)
            if not (is_read or names_another_part(name) or names_rope(name)):
                yield from (f"{name}.{each}" for each in sizes)


def _is_a_tower(section: Mapping[str, Any], prefix: str, log: ReadLog) -> bool:
    has_vocabulary = "vocab_size" in section and "vocab_offset" not in section  # Not of text.
    signs = TOWER_KEYS if has_vocabulary else (*TOWER_KEYS, *_SIGNALS)
    cuts = any(key in section and prefix + key not in log.read for key in signs)
    # A vocab_size alone is no sign: transformers writes one into many towers' sections.
    has_tokens = has_vocabulary and any(
        _TOKENS.search(k) for k, v in section.items() if v is not None
    )
    has_text = has_tokens or "vision_config" in section or any(map(section.get, TEXT_SECTIONS))
    return cuts and not has_text and _has_sizes(section)


def _holds_the_text(prefix: str, log: ReadLog) -> bool:
    return any(outer._prefix == prefix and inner for outer, inner in log.nested.values())


def _has_sizes(section: Mapping[str, Any]) -> bool:
    return any(_is_size(section.get(key)) for key in _SIZE_OF)


def _is_size(value: object) -> bool:
    if isinstance(value, float | str):
        return str(value).removesuffix(".0").isdecimal()
    return type(value) is int and value >= 0
