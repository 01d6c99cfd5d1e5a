"""Exact rotary position embeddings for any model, from its config.

Names load on first use, so that a registry query imports neither torch nor numpy.
"""

import lazy_loader

# Not lazy: a fork while another thread's first query imports it would hang the child's import.
from ropecore import registry as registry
from ropecore.forking import importing as _importing

__version__ = "0.3.0"

_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _importing()(_import)
