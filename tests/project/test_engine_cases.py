"""A draft head is marked as compared by running only if a case builds it in an engine."""

import importlib

from support.engines import draft_cases, text_cases

import ropecore
from ropecore.plugin_system import resolver

CASES = draft_cases.CASES + text_cases.CASES
BUILT = {name for case in CASES for name in (case.architecture, *case.file()["architectures"])}


def test_each_case_has_a_name_of_its_own_and_a_plugin():
    assert len({case.name for case in CASES}) == len(CASES)
    assert [case.name for case in CASES if not ropecore.registry.supports(case.architecture)] == []


def test_the_heads_that_are_marked_as_run_are_those_with_a_case():
    modules = {resolver.owner(case.architecture).target.split(":")[0] for case in draft_cases.CASES}
    for module in modules:
        declared = importlib.import_module(module).NAMES
        for names in declared if isinstance(declared, list) else [declared]:
            for name in (name for name in names.names if name[0].isupper()):
                assert (names.verified == "run") == (name in BUILT), name
