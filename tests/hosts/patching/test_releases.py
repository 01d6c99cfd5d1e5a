import sys
from types import SimpleNamespace

import pytest

from ropecore import ConfigError
from ropecore_hosts.patching.releases import Releases

TESTED = Releases("acme", "0.9", "0.11")


@pytest.mark.parametrize("version", ["0.9.0.dev0", "0.10", "0.11.7+cpu"])
def test_a_tested_release_adds_nothing(version, monkeypatch):
    monkeypatch.setitem(sys.modules, "acme", SimpleNamespace(__version__=version))
    TESTED.require()
    assert TESTED.note() == ""


@pytest.mark.parametrize("version", ["0.12.0rc1", "1.0", "dev", "0.0.0.dev0"])
def test_another_release_is_named_and_tried(version, monkeypatch):
    monkeypatch.setitem(sys.modules, "acme", SimpleNamespace(__version__=version))
    TESTED.require()
    assert f"acme {version}, and ropecore was tested with acme 0.9 to 0.11" in TESTED.note()


def test_an_older_release_is_refused():
    with pytest.raises(ConfigError, match=r"Upgrade numpy\. This is numpy \d.* numpy 99\."):
        Releases("numpy", "99", "99").require()
