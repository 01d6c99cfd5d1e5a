"""The values that a plugin took from a config, and which of them explain a difference."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ropecore.config.log import OVERRIDE, ReadLog
from ropecore.config.rope_block import BASE_KEYS, ORIGINAL_LENGTH
from ropecore.config.source import NAMING_KEYS
from ropecore.frequencies.scalings import SCALING_KEYS
from ropecore.model import Model

MAX_POSITION = "max_position_embeddings"

_SIZES = ("head_dim", "hidden_size", "num_attention_heads")
_MAGNITUDES = ("attention_factor", "mscale", "mscale_all_dim", "short_mscale", "long_mscale")
_SCALING = ("rope_type", "factor", ORIGINAL_LENGTH, MAX_POSITION)
# What the keys that the core reads can change. Any other key is a plugin's, and may change all.
_CAUSES = {
    "head_dim": {*_SIZES},
    "rotary_dim": {*_SIZES, "partial_rotary_factor", "rope_type"},
    "scale": {*_MAGNITUDES, "rope_type", "factor"},
    "softmax_factor": {"mscale_all_dim", "rope_type", "factor"},
    "inv_freq": {*BASE_KEYS, *_SCALING, "partial_rotary_factor"}.union(*SCALING_KEYS.values())
    - {*_MAGNITUDES},
    "axes": {"mrope_section", "mrope_interleaved"},
    "softmax_scale": {*_SIZES, "mscale_all_dim", "rope_type", "factor"},
    "eps": {"rms_norm_eps", "layer_norm_eps"},
    "q_weight": {*_SIZES},
    "k_weight": {*_SIZES, "num_key_value_heads"},
    "layer count": {"num_hidden_layers"},
    "query scale": {ORIGINAL_LENGTH},
}
_CAUSES["second_axes"], _CAUSES["second_inv_freq"] = _CAUSES["axes"], _CAUSES["inv_freq"]
_CAUSES["number of axes"], _CAUSES["v_norm_eps"] = _CAUSES["axes"], _CAUSES["eps"]
_OURS = set(NAMING_KEYS).union(*_CAUSES.values())
_ALSO_OWN = ("query scale", "softmax_scale")  # A plugin's keys count for these in any case.
# What the core takes an absent key for.
_ABSENT = {
    "rope_type": "default",
    "partial_rotary_factor": 1.0,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
    "truncate": True,
}

# By key: each value that was used, with its path.
Reads = dict[str, dict[Any, str]]


class Change(NamedTuple):
    key: str
    path: str
    """Where the key stands: in A if B lacks it, and otherwise in B."""
    a: Any
    b: Any
    is_written: bool = True


class Changes:
    """The keys that two models read with different values, whatever the files' spellings."""

    def __init__(self, a: Model, b: Model) -> None:
        self._reads = _by_scope(a._log), _by_scope(b._log)
        self._configs = a._config._data, b._config._data
        self._one_plugin = a._plugin.implementation is b._plugin.implementation
        mine, theirs = (reads[""] for reads in self._reads)
        self._shared = list(self._between(mine | theirs, mine, theirs))
        first, second = self._configs
        names = (Change(key, key, first.get(key), second.get(key)) for key in NAMING_KEYS)
        self._names = [change for change in names if change.a != change.b]
        trained = [
            {
                spec.scaling.trained_length
                for spec in model.specs.values()
                if spec.scaling and spec.scaling.rope_type not in ("default", "linear", "ntk")
            }
            for model in (a, b)
        ]
        self._length_matters = all(trained) and trained[0] != trained[1]
        built = {each.scaling.rope_type for model in (a, b) for each in model._log.built}
        self._scale_follows_lengths = "longrope" in built
        # Where the core built no scaling, a rope_type means whatever the plugin says.
        self._ours = _OURS if built else _OURS - {"rope_type"}

    def of(self, key: str) -> Change | None:
        return next((change for change in self._shared if change.key == key), None)

    def behind(self, what: str, spec_a: str | None, spec_b: str | None) -> list[Change]:
        """The changes that can cause a difference in the field `what` of two layers."""
        # What a layer type read for itself hides the outer key of that name, which is another's.
        first, second = self._reads
        mine, theirs = first[f"{spec_a}."], second[f"{spec_b}."]
        scoped = {**mine, **theirs}
        changes = [*self._between(scoped, first[""] | mine, second[""] | theirs)]
        changes += [change for change in self._shared if change.key not in scoped]
        causes = _CAUSES.get(what, set()) - (set() if self._length_matters else {MAX_POSITION})
        if what == "scale" and self._scale_follows_lengths:
            causes |= {ORIGINAL_LENGTH, MAX_POSITION}
        known = [change for change in changes if change.key in causes]
        written = [change for change in known if change.is_written]
        own = [change for change in changes if change.key not in self._ours and change.is_written]
        if not self._one_plugin:
            return known or self._names
        # A value that no file holds was derived by the plugin, from one of its own keys.
        is_explained = written and written == known and what not in _ALSO_OWN
        return written if is_explained else [*written, *own] or known

    def _between(self, keys: Iterable[str], a: Reads, b: Reads) -> Iterator[Change]:
        for key in keys:
            mine, theirs = _values(key, a), _values(key, b)
            if list(mine) != list(theirs):
                values = _first_own(mine, theirs), _first_own(theirs, mine)
                paths = mine[values[0]], theirs[values[1]]
                first, second = (value_at(data, paths[1] or paths[0]) for data in self._configs)
                if self._one_plugin and not all(paths) and first == second is not None:
                    continue  # Both files have it. Another key decided that only one was read.
                written = list(filter(None, map(_if_written, self._configs, paths)))
                yield Change(key, (written or [paths[1] or paths[0]])[-1], *values, bool(written))


def _by_scope(log: ReadLog) -> dict[str, Reads]:
    found: dict[str, Reads] = defaultdict(dict)
    for read in log.reads:
        if read.getter != "get":
            value = tuple(read.value) if isinstance(read.value, list) else read.value
            found[read.scope].setdefault(read.keys[0], {}).setdefault(value, read.path)
    return found


def value_at(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _if_written(data: Any, path: str) -> str | None:
    return path if value_at(data, path) is not None or path.startswith(OVERRIDE) else None


def _values(key: str, found: Reads) -> dict[Any, str]:
    """Each value that the key had, with its path."""
    values = found.get(key) or {None: ""}
    return {_ABSENT.get(key) if value is None else value: path for value, path in values.items()}


def _first_own(values: Mapping[Any, str], others: Mapping[Any, str]) -> Any:
    return next((value for value in values if value not in others), next(iter(values)))
