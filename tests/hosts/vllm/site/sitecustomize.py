"""Lets torchvision import beside a build of torch that its compiled operators do not match.

vLLM's models import torchvision's transforms, which the tests never call. Only the module that
describes the compiled operators is left out. This is on PYTHONPATH so that it reaches the
processes that vLLM starts.
"""

import sys
import types

_NAME = "torchvision._meta_registrations"
sys.modules[_NAME] = types.ModuleType(_NAME)
