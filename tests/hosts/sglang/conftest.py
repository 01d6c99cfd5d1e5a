"""These tests need the real SGLang package. `make test-sglang-engine` installs it and runs them."""

import importlib.util
import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def sglang_environment():
    if importlib.util.find_spec("sglang") is None:
        pytest.skip("SGLang is not installed: run `make test-sglang-engine`")
    os.environ.update(HF_HUB_OFFLINE="1", SGLANG_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
