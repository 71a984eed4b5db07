"""The plugin contract: what this backend claims, how it lowers a kernel, and how it runs one."""

import itertools
from collections.abc import Sequence

from lanewise.core import ir
from lanewise.core.checked import CheckedKernel
from lanewise.core.errors import KernelFault
from lanewise.core.launch import reports
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.launch.views import Device, Geometry
from lanewise.core.plugins.capabilities import ASSERT, BRANCH, CONDITIONAL_LOOP, COUNTED_LOOP, IEEE_FLOATS, derive
from lanewise.core.plugins.contract import Artifact, Artifacts, Capabilities, Executable, Launcher
from lanewise.core.serialise import dump_ir, load_ir
from lanewise_serial import library
from lanewise_serial.printer import ATOMICS, SPELLINGS, Printer

_FEATURES = {BRANCH, COUNTED_LOOP, CONDITIONAL_LOOP, ASSERT, IEEE_FLOATS}


class SerialBackend:
    """It is its own executor and connection too, since there is no device to keep state for."""

    # Python nests at most 20 loops.
    capabilities = Capabilities(derive(library.C_TYPES, SPELLINGS, ATOMICS) | _FEATURES, most_nested_loops=20)

    def lower(self, kernel: CheckedKernel, specialisation: Specialisation) -> Artifacts:
        """Nothing is fused or reordered, so `exact` changes nothing. The IR goes along for the wording of faults."""
        modules = Artifact(".py", Printer(kernel.ir).source().encode()), Artifact(".ir.json", dump_ir(kernel.ir))
        return Artifacts("serial", modules, dependencies=("lanewise-serial",))

    def require_toolchain(self) -> None:
        pass

    def connect(self, device: Device) -> "SerialBackend":
        return self

    def synchronize(self) -> None:
        """A launch has ended by the time it returns."""

    def load(self, artifacts: Artifacts) -> Executable:
        source, stored = artifacts.modules
        kernel, names = load_ir(stored.content), dict(vars(library))
        exec(source.content, names)

        def prepare(geometry: Geometry) -> Launcher:
            def launch(addresses: Sequence[int], scalars: Sequence[float], stream: int) -> None:
                dtypes = (tensor.dtype for tensor in kernel.tensors)
                tensors = list(map(library.Tensor, dtypes, addresses, geometry.layouts))
                for thread in itertools.product(*map(range, geometry.grid)):
                    try:
                        names["run"](thread, geometry.grid, *tensors, *scalars)
                    except library.Fault as fault:
                        raise _reported(fault, kernel, thread[: kernel.thread_rank]) from None

            return launch

        return prepare


def _reported(fault: library.Fault, kernel: ir.Kernel, thread: Sequence[int]) -> KernelFault:
    site, *place = fault.args
    statement = list(ir.walk(kernel.body))[site]
    if isinstance(statement, ir.Access):
        return reports.out_of_bounds(statement, thread, *place)
    assert isinstance(statement, ir.Check)
    return reports.failed_check(statement, thread)
