"""The documented path of `ropecore_hosts.vllm`."""

from ropecore_hosts.vllm import *  # noqa: F403
from ropecore_hosts.vllm import __all__ as __all__
