"""Finds what is to be checked: a plugin's claims, and the samples that it carries."""

import importlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ropecore.errors import PluginError, did_you_mean, show
from ropecore.plugin_system import resolver
from ropecore.plugin_system.discovery import Claim, canonical
from ropecore_tools.kit.vectors import Sample, Unproven, Vectors, read_vectors


class Rule(NamedTuple):
    """One set of hooks, under the first of its names, with what the vectors hold for any."""

    claim: Claim
    samples: list[Sample]
    unproven: list[Unproven]


@dataclass(frozen=True)
class Subject:
    claims: list[Claim]
    whole_plugin: bool  # else one architecture
    vectors: str | os.PathLike[str] | None

    @property
    def declares_mrope(self) -> bool:
        return any(claim.capability == "mrope" for claim in self.claims)

    @property
    def serving(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.capability != "unsupported"]

    @property
    def declares_axial(self) -> bool:
        return any(claim.capability == "axial" for claim in self.claims)

    @cached_property
    def carried(self) -> Vectors:
        """All the vectors at hand, for whichever names."""
        if self.vectors is not None:
            return read_vectors(Path(self.vectors).expanduser())
        return read_vectors(*sorted(set(filter(None, map(_vector_folder, self.serving)))))

    @cached_property
    def samples(self) -> list[Sample]:
        samples = self.carried.samples
        if self.whole_plugin:
            return samples
        # Its own samples, or else those of the other names that the same hooks serve.
        claim = self.claims[0]
        own = [sample for sample in samples if sample.architecture == claim.name]
        return own or served_alike(claim, samples)

    @cached_property
    def rules(self) -> list[Rule]:
        """Names that share their hooks share their samples too."""
        rules: dict[str, Rule] = {}
        for claim in self.serving:
            rules.setdefault(claim.target, Rule(claim, [], []))
        for sample in self.carried.samples:
            for target in _targets(sample.architecture) & rules.keys():
                rules[target].samples.append(sample)
        for declared in self.carried.unproven:
            for target in _targets(declared.architecture) & rules.keys():
                rules[target].unproven.append(declared)
        return list(rules.values())


def served_alike(claim: Claim, samples: list[Sample]) -> list[Sample]:
    """The samples of every name that has the same hooks as `claim`."""
    return [sample for sample in samples if claim.target in _targets(sample.architecture)]


def _targets(name: str) -> set[str]:
    return {claim.target for claim in resolver.winners(name)}


def find_subject(target: str, vectors: str | os.PathLike[str] | None) -> Subject:
    if claims := resolver.winners(target):
        return Subject(claims, False, vectors)
    scan = resolver.scanned()
    active = [claim for name in sorted(scan.claims) for claim in resolver.winners(name)]
    meant = canonical(target)
    if claims := [claim for claim in active if claim.plugin == meant]:
        return Subject(claims, True, vectors)
    if any(c.plugin == meant for claims in scan.claims.values() for c in claims):
        raise PluginError(
            f"Other plugins override every name of {target}. See `ropecore plugins`, and set "
            f"ROPECORE_PLUGINS={target} to check it."
        )
    known = {name for claim in active for name in (claim.name, claim.plugin)}
    raise PluginError(
        " ".join(
            [
                f"{show(target)} is neither an installed plugin nor a name that one serves."
                f"{did_you_mean(target, known, 3)} Install the plugin first, as in "
                "`pip install -e .`.",
                *scan.problems,
            ]
        )
    )


def _vector_folder(claim: Claim) -> Path | None:
    """The nearest `vectors` folder in the packages that hold the plugin's module."""
    if claim.name in resolver.registered:
        return None
    resolver.plugin_for(claim.name)  # Reports a plugin that cannot be imported.
    name = claim.target.partition(":")[0].strip()
    while name:
        for package in getattr(importlib.import_module(name), "__path__", ()):
            if (folder := Path(package, "vectors")).is_dir():
                return folder
        name = name.rpartition(".")[0]
    return None
