import pytest
import torch
from support.backends import backend, default_settings, needs_gpu  # noqa: F401


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])])
def device(request):
    """With its default kernel: the operators are the same above every kernel."""
    return torch.device(request.param)
