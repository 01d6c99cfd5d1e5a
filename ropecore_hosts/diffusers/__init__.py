"""Makes one loaded diffusers transformer normalise and rotate q and k with ropecore's kernel."""

from ropecore_hosts.diffusers.patching import describe, patch, rescale, unpatch

__all__ = ["describe", "patch", "rescale", "unpatch"]
