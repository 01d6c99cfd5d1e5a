"""The documented path of `ropecore_tools.kit`."""

import ropecore.integrations  # noqa: F401  Opens old pickles.
from ropecore_tools.kit import *  # noqa: F403
from ropecore_tools.kit import __all__ as __all__
