"""Builds the engines' own models on a CPU. `make test-engine-models` installs the engines."""

import os

import pytest

ENGINE = os.environ.get("ROPECORE_TEST_ENGINE")
"""The engine that this process may import: "vllm", "sglang" or None."""

if ENGINE:
    os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1", HF_HUB_OFFLINE="1")


def needs(engine):
    return pytest.mark.skipif(engine != ENGINE, reason=f"needs {engine}: `make test-engine-models`")


def for_each(cases):
    """Runs a test once for each `case` of this process's engine."""
    mine = [pytest.param(case, id=case.name) for case in cases if case.engine == ENGINE]
    return pytest.mark.parametrize("case", mine or [pytest.param(None, marks=needs("an engine"))])
