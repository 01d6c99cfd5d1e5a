"""The documented path of `ropecore_hosts.diffusers`."""

from ropecore_hosts.diffusers import *  # noqa: F403
from ropecore_hosts.diffusers import __all__ as __all__
