"""The GPU kernels, in Triton, and their launcher."""
