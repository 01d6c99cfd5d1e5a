"""Compares a plugin with its engine on each branch of a case's config."""

from collections import Counter
from dataclasses import replace

import ropecore

from . import draft_cases, multimodal_cases, text_cases
from .branches import branches
from .compare import expect_same_rotations, expect_same_steps
from .disputes import dispute
from .observe import observe
from .wrappers import observe_model

CASES = text_cases.CASES + draft_cases.CASES + multimodal_cases.CASES
_WITH_TOWERS = {case.name for case in multimodal_cases.CASES}


def observed(case):
    return observe_model(case)[1] if case.name in _WITH_TOWERS else observe(case)


def load(case):
    return ropecore.load(case.file(), architecture=case.architecture if case.method else None)


def difference(case, model, seen, *, may_refuse=False):
    """How the plugin's answer differs from the engine's, if it does."""
    try:
        expect_same_rotations(model, seen, sliced=case.sliced)
        expect_same_steps(model, seen, may_refuse=may_refuse)
    except AssertionError as error:
        return str(error).partition("\n")[0]


class Sweep:
    """Remembers which classes have been through all their branches, and counts the outcomes."""

    def __init__(self):
        self.swept, self.outcomes = set(), Counter()

    def faults(self, case):
        seen = observed(case)
        family = (*seen.classes, seen.config_class)
        is_first = family not in self.swept
        self.swept.add(family)
        asked = [case.config]
        if found := self._fault(case, case, "as written", load(case), seen):
            yield found
        for label, config in branches(case, seen, is_first):
            if config not in asked:
                asked.append(config)
                if found := self._on_branch(case, replace(case, config=config), label):
                    yield found

    def _on_branch(self, start, case, label):
        try:
            model = load(case)
        except ropecore.ConfigError:
            return self.outcomes.update(["refused by the plugin"])
        try:
            seen = observed(case)
        except Exception:  # The engines have no one way to reject a config.
            return self.outcomes.update(["not built by the engine"])
        return self._fault(start, case, label, model, seen)

    def _fault(self, start, case, label, model, seen):
        found = difference(case, model, seen, may_refuse=case is not start)
        is_disputed = found and dispute(case, start.config, case.config, found)
        self.outcomes["disputed" if is_disputed else "wrong" if found else "alike"] += 1
        return f"{label}: {found}" if found and not is_disputed else None
