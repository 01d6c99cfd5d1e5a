"""The kernels: a torch reference, a native one for CPUs and a Triton one for GPUs."""

from ropecore.kernels.backends import backend_for

__all__ = ["backend_for"]
