"""SGLang's plugin: M-RoPE positions from ropecore's plugins, and rotation by its kernels.

SGLang imports this module in every process, wanted or not, so it imports nothing heavy itself.
"""

import logging
import pkgutil
from collections.abc import Callable
from typing import Any

from ropecore_hosts.engines import is_set, reaching_into
from ropecore_hosts.patching.releases import Releases

__all__ = ["register"]

_RELEASES = Releases("sglang", "1.0", "1.0")
_SCHEDULER = "sglang.srt.managers.scheduler.Scheduler"
logger = logging.getLogger("sglang.ropecore")


def register() -> None:
    """The `sglang.srt.plugins` entry point. It does nothing unless a variable enables it.

    `ROPECORE_SGLANG=1` gives the positions, and `ROPECORE_SGLANG_ROTARY=1` the rotation.
    """
    if is_set("ROPECORE_SGLANG"):
        from ropecore_hosts.sglang import positions

        _after(f"{_SCHEDULER}.init_model_config", positions.start)
        # Not get_rope_index: the processor has a shortcut for images that never calls it.
        _after(f"{_SCHEDULER}._maybe_compute_mrope_positions", positions.place)
    if is_set("ROPECORE_SGLANG_ROTARY"):
        from ropecore_hosts.sglang import layers

        _after("sglang.srt.model_executor.model_runner.ModelRunner.load_model", layers.start)


def _after(target: str, action: Callable[..., None]) -> None:
    def hook(result: Any, *args: Any, **kwargs: Any) -> None:
        action(*args, **kwargs)

    _RELEASES.require()
    with reaching_into(_RELEASES):
        from sglang.srt.plugins.hook_registry import HookRegistry, HookType

        pkgutil.resolve_name(target)
        HookRegistry.register(target, hook, HookType.AFTER)
