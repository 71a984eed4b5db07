"""Packages kernels as an installable Python distribution."""

from lanewise.core.plugins.contract import CONTRACT_VERSION, Host, Plugin


def _build() -> Host:
    from lanewise.hosts.python.package import PythonHost

    return PythonHost()


plugin = Plugin("host", CONTRACT_VERSION, "python", _build, "an installable package with one function for each kernel")
