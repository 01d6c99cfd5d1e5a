"""What keys mean in the spellings of other runtimes and of models' original code.

Such a key is not followed, because the loaded model's own code does not follow it. Its meaning is
known, though, so it can be silent where it agrees with the specs, and refused where it does not.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from ropecore.config.values import to_flag, to_number, to_string
from ropecore.config.watch import words
from ropecore.spec import RotarySpec


class Fact(NamedTuple):
    """One property of a rotation."""

    name: str
    of: Callable[[RotarySpec], Any]


class Statement(NamedTuple):
    fact: Fact
    value: Any
    """None where the key has no bearing on this spec."""

    def holds_for(self, spec: RotarySpec) -> bool:
        used = self.fact.of(spec)
        if isinstance(self.value, float) and used is not None:
            return math.isclose(self.value, used, rel_tol=1e-6)
        return self.value in (None, used)


def _base(spec: RotarySpec) -> float | None:
    if spec.scaling:
        return spec.scaling.base
    first, second = (*spec.inv_freq, 0.0)[:2]
    pairs = spec.axes.count(spec.axes[0])  # Each axis may have a run of frequencies of its own.
    return second**-pairs if first == 1 and 0 < second < 1 and second**pairs > 1e-30 else None


def _type(spec: RotarySpec) -> str:
    return spec.scaling.rope_type if spec.scaling else "default"


ROTATES = Fact("rotary embeddings", lambda spec: "on")
_AXES = Fact("several position axes", lambda spec: "on" if spec.num_axes > 1 else "off")
_PAIRING = Fact("the pairing", lambda spec: spec.pairing)
_BASE = Fact("the base", _base)
_HEAD = Fact("the head size", lambda spec: spec.head_dim)
_WIDTH = Fact("the number of rotated channels", lambda spec: spec.rotary_dim)
_TYPE = Fact("the scaling", _type)
_SCALED = Fact("scaling", lambda spec: "off" if _type(spec) == "default" else "on")
_FACTOR = Fact("the factor", lambda spec: (spec.scaling and spec.scaling.factor) or 1.0)
_TRAINED = Fact("the trained length", lambda spec: spec.scaling and spec.scaling.trained_length)
_SCALE = Fact("the scale of cos and sin", lambda spec: spec.scale)

Reader = Callable[[Any, RotarySpec], Any]


def _flag(if_true: str | None, if_false: str | None) -> Reader:
    return lambda value, spec: if_true if to_flag(value) else if_false


def _number(value: Any, spec: RotarySpec) -> float:
    return to_number(value, positive=True)


def _name(**spellings: str) -> Reader:
    """Reads a name by its last word, so that "rotate_half" is "half"."""
    meanings = {name: meaning for meaning, names in spellings.items() for name in names.split()}
    return lambda value, spec: meanings[to_string(value).lower().rpartition("_")[2]]


def _length(value: Any, spec: RotarySpec) -> float | None:
    return None if _type(spec) == "default" else _number(value, spec)


_ROPE = "(rope|rotary)(_emb|_embed|_embeddings?|_pos_emb|_position_embeddings?)?"
_EMBEDDING = "pos(ition|itional)?_(emb|embed|embeddings?|encoding)(_type|_mode)?"
_STYLE = f"{_ROPE}_(style|mode|layout|format|type|impl)|{_EMBEDDING}"
_ON, _OFF = _flag("on", "off"), _flag("off", None)

# Each row: the fact, the spellings that may follow a prefix, those that may not, and the reader.
_SPELLINGS: tuple[tuple[Fact, str, str, Reader], ...] = (
    (_PAIRING, r"neox(_\w+)?|rotate_half", "", _flag("half", "adjacent")),
    (
        _PAIRING,
        f"{_ROPE}_(is_)?(interleaved?|traditional|adjacent_pairs)|(interleaved?|traditional)_{_ROPE}",
        r"((is|use)_)?(interleaved?|traditional|adjacent_pairs|rotate_every_two)",
        _flag("adjacent", "half"),
    ),
    (
        _PAIRING,
        "",
        f"{_STYLE}|({_ROPE}_)?(pairing|pair_layout)",
        _name(
            half="neox half",
            adjacent="interleaved interleave adjacent traditional norm normal",
        ),
    ),
    (
        ROTATES,
        "",
        _STYLE,
        _name(on="rope rotary", off="absolute alibi learned nope none sinusoidal"),
    ),
    (ROTATES, "", f"((use|enable|apply)_)?{_ROPE}", _ON),
    (ROTATES, "", f"(use_)?(alibi|nope)|(no|disable)_({_ROPE}|pos_emb)", _OFF),
    (_AXES, "", "(use_)?(mrope|[23]d_rope|rope_?[23]d)", _ON),
    (_SCALED, "", "(use|enable)_(scaled_rope|rope_scaling)", _ON),
    (_TYPE, "", "(use|enable)_yarn", _flag("yarn", None)),
    (_TYPE, "", "((use|enable)_)?dynamic_(ntk|scaling)", _flag("dynamic", None)),
    (
        _TYPE,
        f"{_ROPE}_scaling_type",
        "rope_type|scaling_type",
        lambda value, spec: re.sub("^(none|axial|mrope)$", "default", to_string(value).lower()),
    ),
    (
        _BASE,
        f"{_ROPE}_(theta|base|base_freq(uency)?|freq_base|max_(wavelength|timescale))",
        "theta|base|freq_base(_train)?|base_freq(uency)?|embedding_base|max_(wavelength|timescale)",
        _number,
    ),
    (
        _WIDTH,
        f"{_ROPE}_(pct|percent(age)?|fraction|proportion)|partial_{_ROPE}(_factor)?",
        "rot(ation|ated)?_(pct|frac|fraction)|partial_factor",
        lambda share, spec: float(int(spec.head_dim * _number(share, spec))),
    ),
    (
        _WIDTH,
        f"{_ROPE}_(n?dims?|head_dim|dimension_count)",
        "n_rot|rot(_emb|ated)?_dims?|dims",
        _number,
    ),
    (_HEAD, "", "kv_channels|head_size|attention_head_dim|d_head|dim_head|d_kv", _number),
    (
        _FACTOR,
        f"{_ROPE}_(scale|factor|scal(e|ing)_factor|condense_ratio)|interpolation_factor",
        "(linear_)?scal(e|ing)_factor|(linear|context|context_extension)_(scale|factor)"
        "|(compress|scale)_pos_emb|condense_ratio",
        _number,
    ),
    (
        _FACTOR,
        f"{_ROPE}_(freq|position)_scale",
        "freq_scale|pos(ition)?(_interpolation)?_scale",
        lambda value, spec: 1 / _number(value, spec),
    ),
    # These have no counterpart here, so only the value that changes nothing is understood.
    (
        _SCALED,
        "",
        "rope_ratio|(rope|ntk)_alpha|(scale_)?alpha_value|(yarn_)?(ext|extrapolation)_factor|inv_freq"
        "|scale_base|freq_factors|position_interpolation",
        lambda value, spec: {1.0: None}[_number(value, spec)],
    ),
    (
        _TRAINED,
        "(orig(inal)?|initial|old|(pre)?train(ed|ing)?)_(max_)?"
        "((ctx|context|seq|sequence)(_len(gth)?)?|len(gth)?|pos|positions?|position_embeddings)",
        "(n_ctx|max_position_embeddings)_(orig(inal|_yarn)?|train|base)"
        "|(base|native)_(seq|context)_len(gth)?",
        _length,
    ),
    # It multiplies the scale that the scaling gives, whereas attention_factor replaces it.
    (_SCALE, "attn_factor", "", lambda value, spec: spec.scale * _number(value, spec)),
)


def statement(key: str, value: Any, spec: RotarySpec) -> Statement | None:
    """What a key says of `spec`, or None where its name or its value is not known."""
    for fact, read in _readings(key):
        try:
            return Statement(fact, read(value, spec))
        except (ValueError, KeyError, OverflowError):
            continue
    return None


def is_known(key: str) -> bool:
    return bool(_readings(key))


def names_the_base(key: str) -> bool:
    return any(fact is _BASE for fact, _ in _readings(key))


@lru_cache(maxsize=256)
def _readings(key: str) -> list[tuple[Fact, Reader]]:
    name = key[:100] if key.islower() and key.isidentifier() else "_".join(words(key))
    return [
        (fact, read)
        for fact, suffixes, whole, read in (_SPELLINGS if name else ())
        if re.fullmatch(rf"(\w+?_)??({suffixes or '(?!)'})|{whole}", name)
    ]
