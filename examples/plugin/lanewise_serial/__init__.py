"""An example backend. It prints a kernel as a plain Python function, and calls that once for each thread."""

from lanewise.core.plugins.contract import Plugin


def build() -> object:
    # Listing the backends imports this file, so the rest waits until this one is chosen.
    from lanewise_serial.backend import SerialBackend

    return SerialBackend()


plugin = Plugin("backend", 1, "serial", build, summary="Plain Python, one thread at a time")
