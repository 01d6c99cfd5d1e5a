"""Makes one loaded transformers model take its rotation and its positions from ropecore."""

from ropecore_hosts.patching.releases import Releases

RELEASES = Releases("transformers", "5.16", "5.27")
RELEASES.require()  # First, because an older release fails the imports below.

from ropecore_hosts.transformers.packing import PackingCollator  # noqa: E402
from ropecore_hosts.transformers.patching import describe, patch, restore, unpatch  # noqa: E402

__all__ = ["PackingCollator", "describe", "patch", "restore", "unpatch"]
