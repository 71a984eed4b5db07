"""The simulator: a backend that runs kernels on the CPU with NumPy."""

from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin


def _build() -> object:
    from lanewise.simulator.backend import Simulator

    return Simulator()


plugin = Plugin("backend", CONTRACT_VERSION, "simulator", _build, summary="NumPy on the CPU, with checks for races")
