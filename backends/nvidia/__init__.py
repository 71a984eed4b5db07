"""Runs compiled kernels through the CUDA driver, for any backend that makes NVIDIA binaries."""

MOST_ALTERNATIVES = 24
"""How many ways to lower a kernel a backend offers, for `tune=True` to time."""
