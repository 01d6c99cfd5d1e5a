"""vLLM's plugin: M-RoPE positions from ropecore's plugins, and the fused step from its kernels.

vLLM imports this module in every process, wanted or not, so it imports nothing heavy itself.
"""

from ropecore_hosts.engines import is_set, reaching_into
from ropecore_hosts.patching.releases import Releases
from ropecore_hosts.vllm.mixin import MRoPEMixin

__all__ = ["MRoPEMixin", "register"]

_RELEASES = Releases("vllm", "0.36", "0.36")


def register() -> None:
    """The `vllm.general_plugins` entry point. It does nothing unless a variable enables it.

    `ROPECORE_VLLM=1` gives the positions, and `ROPECORE_VLLM_ROTARY=1` the fused step.
    """
    if is_set("ROPECORE_VLLM"):
        with reaching_into(_RELEASES):
            from ropecore_hosts.vllm import registry

            registry.register()
    if is_set("ROPECORE_VLLM_ROTARY"):
        _RELEASES.require()
        with reaching_into(_RELEASES):
            from ropecore_hosts.vllm import worker

            worker.register()
