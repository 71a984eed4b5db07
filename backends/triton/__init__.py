"""The Triton backend: prints the lifted form as tiles, and runs it on NVIDIA GPUs."""

from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin


def _build() -> object:
    from lanewise.backends.triton.backend import TritonBackend

    return TritonBackend()


plugin = Plugin("backend", CONTRACT_VERSION, "triton", _build, "Lifts kernels to Triton tiles, and runs them on a GPU")
