"""Short ways to write a kernel in a test."""

import textwrap

import numpy as np

import lanewise
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.launch.views import Geometry, Layout
from lanewise.core.lift.assume import assume
from lanewise.core.plugins import registry
from lanewise.core.plugins.negotiation import negotiate

# Each is a multiple of 16 where `i` is, given a round `n`, but is not made of runs of consecutive numbers.
BROKEN_RUNS = [
    "n - i",
    "i + i",
    "4 * i - i",
    "-i + n",
    "i << shift",
    "i if i % 3 else i + 16",
    "(i - 16) % n + i % 32",
    "i % 64 % 16",
]

_IMPORTS = "import math\nfrom typing import Literal\nfrom lanewise import *\n"


def python_kernel(parameters, body, name="probe", block=None):
    """Its body starts on line 7, and may use the dimensions M, N and K."""
    marker = f"@kernel(block={block})" if block else "@kernel"
    header = f"{_IMPORTS}\n{marker}\ndef {name}[M, N, K]({parameters}):\n"
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return lanewise.parse(header + body + "\n", language="python")[name]


def assumptions_for(kernel, shapes, grid, scalars=(), *, exact=False):
    """What a launch on contiguous tensors of these shapes lets a backend assume."""
    checked = CheckedKernel(kernel.ir)
    strides = (tuple(int(np.prod(shape[place + 1 :])) for place in range(len(shape))) for shape in shapes)
    layouts = tuple(Layout(shape, each, aligned=True) for shape, each in zip(shapes, strides, strict=True))
    return checked, assume(checked.lifted(exact=exact), Geometry(layouts, (*grid, 1, 1)[:3]), scalars)


def specialised(kernel, shapes, grid, scalars=(), *, exact=False, **options):
    """What a backend's `lower` takes for such a launch."""
    checked, assumptions = assumptions_for(kernel, shapes, grid, scalars, exact=exact)
    return checked, Specialisation(exact, tuple(options.items()), assumptions)


def refusals(kernel_ir, backend, *, exact=False):
    return negotiate(kernel_ir, backend, registry.backend(backend).capabilities, exact=exact)
