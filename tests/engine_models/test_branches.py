"""Each family of the engines, on each branch of its config: right, or refused."""

import pytest
from support.engines import for_each
from support.engines.sweep import CASES, Sweep


@pytest.fixture(scope="module")
def sweep(request):
    yield (found := Sweep())
    outcomes = ", ".join(f"{count} {name}" for name, count in found.outcomes.most_common())
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f"\n{len(found.swept)} families, {found.outcomes.total()} configs: {outcomes}")


@for_each(CASES)
def test_a_family_follows_its_engine_on_every_branch(case, sweep):
    faults = list(sweep.faults(case))
    assert not faults, "\n".join(faults)
