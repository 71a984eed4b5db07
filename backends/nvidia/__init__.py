"""Runs compiled kernels through the CUDA driver, for any backend that makes NVIDIA binaries."""
