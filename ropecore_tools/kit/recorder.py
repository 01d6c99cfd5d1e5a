"""Records vectors: generates configs from an example, and stores a reference's answers to them."""

import copy
import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

from ropecore.config.log import ReadLog
from ropecore.config.view import Config
from ropecore.errors import ConfigError, PluginError, RopeWarning, show
from ropecore.plugin_system import resolver
from ropecore_tools.kit.answers import answers, plain
from ropecore_tools.kit.gaps import STAND_IN, find_gaps
from ropecore_tools.kit.reference import Reference
from ropecore_tools.kit.subject import Rule
from ropecore_tools.kit.trials import Gap
from ropecore_tools.kit.variants import NULL, SCALINGS, Json, edited, has_scaling, variants
from ropecore_tools.kit.vectors import FORMAT, TABLES, Sample, Unproven, load_as, parse_vectors

# The example holds every prompt or call. The other samples hold the first few.
_FEW_INPUTS = 2
# A sample that closes one gap may show keys that only it reads.
_ROUNDS = 4


@dataclass
class Recording:
    """What `write_vectors` stores."""

    samples: list[Json] = field(default_factory=list)
    unproven: list[Unproven] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """The generated configs that the reference or the plugin refused, each with its reason."""


def record(
    architecture: str,
    example: Mapping[str, Any],
    reference: Callable[[Json], Reference],
    *,
    oracle: str,
    configs: Mapping[str, Mapping[str, Any]] | None = None,
    scalings: Sequence[str] = ("yarn", "linear"),
    unproven: Mapping[str, str] | None = None,
) -> Recording:
    """Samples for the hooks that serve `architecture`, with the answers of `reference(config)`.

    `example` is a small config with values unlike the defaults. It is recorded with other values,
    without its keys, and with the first of `scalings` that changes the answers. `reference` raises
    for a config that its model does not take, which is then left out. `configs` are further ones,
    by name. `oracle` says where the answers come from. `unproven` maps each gap that no
    independent source can close to the reason.

    An installed plugin only steers the questions: configs that it refuses are left out, and those
    that would close its gaps are added. A reference that calls ropecore raises `PluginError`.
    """
    if unknown := set(scalings) - SCALINGS.keys():
        raise ConfigError(f"scalings has {show(unknown)}; choose from {', '.join(SCALINGS)}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RopeWarning)
        recorder = _Recorder(architecture, oracle, reference)
        recorder.found.unproven += declare_unproven(architecture, **unproven or {}).unproven
        example = plain(example)
        first = recorder.add("example", example, answers_of(reference, example, None))
        for name, config in (configs or {}).items():
            recorder.add(name, plain(config), answers_of(reference, plain(config), _FEW_INPUTS))
        is_axial, is_scaled = '"calls"' in json.dumps(first), False
        for name, config in variants(example, scalings, is_axial, recorder.accepts):
            if not name.startswith("scaled"):
                recorder.offer(name, config)
            elif not is_scaled:
                is_scaled = recorder.offer(name, config, unlike=first)
        recorder.add_nulls(example)
        recorder.close_gaps(first)
    return recorder.found


def declare_unproven(architecture: str, /, **reasons: str) -> Recording:
    """Say that no independent source answers for these gaps, or for `everything`, and why."""
    return Recording(unproven=[Unproven(architecture, *each) for each in reasons.items()])


def write_vectors(path: str | os.PathLike[str], *recordings: Recording) -> None:
    """Write one file of vectors, with one spec or sample on each line."""
    data = _file(*recordings)
    parse_vectors(data, str(path))
    parts = [f'{{"format":{data.pop("format")}']
    for key, entries in data.items():
        if entries:
            lines = (json.dumps(entry, separators=(",", ":")) for entry in entries)
            parts.append(f'"{key}":[\n' + ",\n".join(lines) + "\n]")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(",".join(parts) + "}\n", encoding="utf-8")


def answers_of(reference: Callable[[Json], Reference], config: Json, inputs: int | None) -> Json:
    with _without_ropecore():
        return answers(reference(copy.deepcopy(config)), inputs)


def sample_of(sample: Sample, answered: Json) -> Sample:
    """The sample with other answers."""
    about = {"name": sample.name, "architecture": sample.architecture, "config": sample.config}
    return parse_vectors(_file(Recording([about | answered])), sample.name).samples[0]


class _Recorder:
    def __init__(self, name: str, oracle: str, reference: Callable[[Json], Reference]) -> None:
        self.name, self.oracle, self.reference = name, oracle, reference
        # A new plugin is not installed yet, and another may still serve its name.
        self.claim = None if oracle.startswith(STAND_IN) else resolver.owner(name)
        self.found = Recording()
        self.asked: dict[str, Json | str] = {}  # by config: the answers, or why there are none

    def add(self, name: str, config: Json, answered: Json) -> Json:
        about = {"architecture": self.name, "oracle": self.oracle, "config": config}
        self.found.samples.append({"name": f"{self.name}, {name}", **about, **answered})
        return answered

    def accepts(self, config: Json) -> bool:
        return not isinstance(self._ask(config), str)

    def offer(self, name: str, config: Json, unlike: Json | None = None) -> bool:
        """Add a generated config if it is new, and its rotations are not those of `unlike`."""
        if any(sample["config"] == config for sample in self.found.samples):
            return False
        answered = self._ask(config)
        if isinstance(answered, dict) and unlike and answered["layers"] == unlike["layers"]:
            answered = "the reference ignores the scaling"
        if isinstance(answered, str):
            if (note := f"{self.name}, {name}: {answered}") not in self.found.left_out:
                self.found.left_out.append(note)
            return False
        if unlike or has_scaling(config) > has_scaling(self.found.samples[0]["config"]):
            answered = {key: value for key, value in answered.items() if key != "context_length"}
        self.add(name, config, answered)
        return True

    def add_nulls(self, example: Json) -> None:
        """A null may mean something else than an absent key, such as "no sliding window"."""
        self._refusal(example, log := ReadLog())
        for path in sorted({read.path for read in log.reads if read.getter == "get"}):
            keys = tuple(path.split("."))
            self.offer(f"null {keys[-1]}", edited(example, {keys: NULL}))

    def close_gaps(self, first: Json) -> None:
        for _ in range(_ROUNDS if self.claim else 0):
            vectors = parse_vectors(_file(self.found), self.name)
            gaps = find_gaps(Rule(self.claim, vectors.samples, vectors.unproven))  # type: ignore[arg-type]
            if not any([self._close(gap, first) for gap in gaps]):  # noqa: C419
                return

    def _close(self, gap: Gap, first: Json) -> bool:
        unlike = first if gap.what == "scaling" else None
        if any(self.offer(f"for {gap.what}", config, unlike) for config in gap.configs):
            return True
        if gap.may_not_exist and all(isinstance(self._answers(c), str) for c in gap.configs):
            why = "The model's own code takes no such config."
            self.found.unproven.append(Unproven(self.name, gap.what, why))
        return False

    def _ask(self, config: Json) -> Json | str:
        key = json.dumps(config, sort_keys=True)
        if key not in self.asked:
            self.asked[key] = self._refusal(config) or self._answers(config)
        return self.asked[key]

    def _refusal(self, config: Json, log: ReadLog | None = None) -> str | None:
        """A refusal is no silent mistake, and a reference often takes what no model could have."""
        try:
            if self.claim:
                load_as(self.name, config, log=log)
        except ConfigError as error:
            return f"the plugin refuses it: {error}"
        return None

    def _answers(self, config: Json) -> Json | str:
        try:
            return answers_of(self.reference, config, _FEW_INPUTS)
        except PluginError:
            raise
        except Exception as error:
            return f"the reference raised {type(error).__name__}: {error}"


def _file(*recordings: Recording) -> Json:
    """The file's content. Each distinct spec and step stands once, and samples hold its index."""
    tables: dict[str, dict[str, int]] = {"specs": {}, "steps": {}}

    def index(table: dict[str, int], entry: Any) -> Any:
        if isinstance(entry, list):
            return [index(table, each) for each in entry]
        return None if entry is None else table.setdefault(json.dumps(entry), len(table))

    samples = [dict(sample) for recording in recordings for sample in recording.samples]
    for sample in samples:
        for name, (layers, named) in TABLES.items():
            if layers in sample:
                sample[layers] = index(tables[name], sample[layers])
            if named in sample:
                sample[named] = {n: index(tables[name], x) for n, x in sample[named].items()}
    return {
        "format": FORMAT,
        "unproven": [each._asdict() for recording in recordings for each in recording.unproven],
        **{name: [*map(json.loads, table)] for name, table in tables.items()},
        "samples": samples,
    }


@contextmanager
def _without_ropecore() -> Iterator[None]:
    """Every way to a plugin's answers, or to the core's, makes a `Config`."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise PluginError(
            "The reference calls ropecore, so the checks would compare the plugin with itself. "
            "Call the code that the model was trained with."
        )

    with mock.patch.object(Config, "__init__", refuse):
        yield
