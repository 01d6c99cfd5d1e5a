"""Takes a case through its config's branches, which are found in the engine's own source."""

import ast
import contextlib
import inspect
import re
import sys
from functools import cache

from ropecore_tools.kit.variants import edited

from .text_cases import LLAMA3, YARN

BLOCKS = ("rope_parameters", "rope_scaling")
# Each family reads these, if only through code that the engine shares among its models.
USUAL = ("rope_theta", "head_dim", "partial_rotary_factor", "rms_norm_eps")
_ROTARY = re.compile("rope|rotary|neox|yarn|nope|head_dim")
# These size the rest of a model. Varying them would only multiply the time.
_ELSEWHERE = re.compile(
    "expert|moe|router|vocab|intermediate|token|quant|tie_|dropout|initializer|hidden_act|mlp|ffn"
    "|conv|dtype|^(model_type|architectures|use_cache|to_dict|get|n_group|topk_.*|scoring_func)$"
    "|_config$|bias$|swiglu|^linear_(num|key|value)|^hc_|logit|label|dense|lora_rank|^_|topk|^kda"
    "|^(use_)?sliding_window(_size)?$|vision|image|video|audio|^mamba|ngram|routed|^is_causal"
    "|v_head_dim"
)
_GUESSES = {
    "theta|base": 7000.0,
    "rotary_(factor|pct|percent)|fraction": 0.5,
    "^(use|is|has|enable|apply|add)_|interleave$|norm$": True,
    "(rope|rotary).*dim": 16,
    "dim$": 96,
    "layers$": [1],
    "factor|scal|multiplier|clip": 2.5,
    "eps": 1e-3,
}
_SECTIONS = ("text_config", "llm_config", "language_config", "thinker_config", "vlm_config", "lfm")


def branches(case, observed, is_first):
    """Labels, each with a config. A family's later cases only lose their usual keys."""
    path, text = language_section(case.config)
    known = dict.fromkeys(USUAL)
    if is_first:
        known |= _keys_read(observed)
    block = next((key for key in BLOCKS if text.get(key)), BLOCKS[1])
    scalings = dict(_scalings(text, block))
    is_scaled = "factor" in str(text.get(block))
    toggled = "no scaling" if is_scaled else "yarn"

    def with_edits(*edits):
        config = case.config
        for edit in edits:
            config = edited(config, {(*path, *key): value for key, value in edit.items()})
        return config

    for name in scalings if is_first else [toggled]:
        yield name, with_edits(scalings[name])
    parsed = language_section(observed.config)[1]
    for key, default in known.items():
        place = (block, key) if key in (text.get(block) or ()) else (key,)
        written = text[block][key] if len(place) > 1 else text.get(key)
        edits = {f"no {key}": {place: None}} if written is not None else {}
        present = next((v for v in (written, parsed.get(key), default) if v is not None), None)
        for value in _others(key, present, observed) if is_first else ():
            edits[f"{key}={value}"] = {place: value}
        for label, edit in edits.items():
            yield label, with_edits(edit)
            if is_first and present is not None and _ROTARY.search(key):
                yield f"{label}, {toggled}", with_edits(scalings[toggled], edit)


def language_section(config):
    is_flat = "mm_hidden_size" in config  # The first LLaVA's text_config only sizes its projector.
    for key in () if is_flat else (*_SECTIONS, "config", "text"):
        if isinstance(config.get(key), dict):
            path, section = language_section(config[key])
            return (key, *path), section
    return (), config


def _scalings(text, block):
    written = text.get(block) or {}
    kept = {k: v for k, v in written.items() if re.search("theta|mrope|partial|llama_4", k)}
    if any(isinstance(each, dict) for each in written.values()):
        kept = {"rope_theta": 50_000.0}
    choices = {"yarn": YARN, "linear": {"rope_type": "linear", "factor": 3.0}, "llama3": LLAMA3}
    choices["yarn with mscale"] = YARN | {"mscale": 0.9, "mscale_all_dim": 0.6}
    yield "no scaling", {(block,): {"rope_type": "default"} | kept if kept else None}
    for name, scaling in choices.items():
        yield name, {(block,): scaling | kept}
    inside = {"rope_theta": 30_000.0} | kept
    flat = dict.fromkeys([("rope_theta",), *((key,) for key in BLOCKS)])
    yield "yarn, base inside", flat | {(BLOCKS[0],): YARN | inside}
    if types := list(dict.fromkeys(text.get("layer_types") or ())):
        for name, scaling in (("plain", {"rope_type": "default"}), ("yarn", YARN)):
            keyed = {
                kind: scaling | kept | {"rope_theta": 20_000.0 * (place + 1)}
                for place, kind in enumerate(types)
            }
            yield f"{name} by layer type", flat | {(BLOCKS[0],): keyed}


def _others(key, value, observed):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int) and value > 0:
        return [value + 1 if value < 8 and "head" not in key else value * 2]
    if isinstance(value, float) and value:
        return [1e-3 if "eps" in key else value / 2]
    if isinstance(value, list) and value:
        return [value[::-1]] if value != value[::-1] else []
    if isinstance(value, str):
        pattern = rf"""{key}\b["')]* (?:==|!=|in|not in) \(?["']([\w-]+)"""
        sources = "".join(_source(each) for each in _modules(observed))
        return sorted(set(re.findall(pattern, sources)) - {value})[:3]
    return [guess for pattern, guess in _GUESSES.items() if re.search(pattern, key)][:1]


def _modules(observed):
    return {sys.modules[each.__module__] for each in _classes(observed)}


def _classes(observed):
    bases = (base for each in (*observed.classes, observed.config_class) for base in each.__mro__)
    own = re.compile(r"\.(models|configs)\.(?!interfaces|utils)")
    return [base for base in dict.fromkeys(bases) if own.search(base.__module__)]


@cache
def _source(module):
    return inspect.getsource(module)


def _keys_read(observed):
    """Each key that these classes read, and each rotary key in their files, with its default."""
    keys = {}
    for each in _classes(observed):
        for owner, key, default in _reads(sys.modules[each.__module__]):
            is_relevant = owner == each.__name__ or (owner is None and _ROTARY.search(key))
            if is_relevant and not _ELSEWHERE.search(key) and keys.get(key) is None:
                keys[key] = default
    return {key: keys[key] for key in sorted(keys) if key not in BLOCKS}


@cache
def _reads(module):
    """The class that reads a key, or None for a function, the key, and the default there."""
    found = []
    for top in ast.parse(_source(module)).body:
        owner = top.name if isinstance(top, ast.ClassDef) else None
        is_config = (owner or "").endswith("Config")
        for node in ast.walk(top):
            match node:
                case ast.Attribute(holder, key, ast.Load()) if _is_config(holder):
                    found.append((owner, key, None))
                case ast.Call(ast.Name(), [holder, ast.Constant(str(key)), *default]):
                    found += [(owner, key, _literal(*default[:1]))] * _is_config(holder)
                case ast.AnnAssign(ast.Name(key), _, default) if is_config:
                    found.append((owner, key, _literal(default)))
                case ast.FunctionDef("__init__", arguments) if is_config:
                    found += [(owner, each.arg, None) for each in arguments.args[1:]]
    return found


def _is_config(node):
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    return bool(re.fullmatch("(hf_|text_|hf_text_|draft_|llm_)?(config|cfg)", name))


def _literal(node=None):
    with contextlib.suppress(ValueError):
        return ast.literal_eval(node)
