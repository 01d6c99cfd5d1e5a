"""The documented path of `ropecore_hosts.transformers`."""

from ropecore_hosts.transformers import *  # noqa: F403
from ropecore_hosts.transformers import __all__ as __all__
