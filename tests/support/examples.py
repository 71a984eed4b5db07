"""The kernels in examples/."""

from pathlib import Path

import lanewise

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, suffix="py"):
    """The kernel that is named like its file."""
    return lanewise.load(EXAMPLES / f"{name}.{suffix}")[name]


def float32_ir(kernel, **options):
    """A kernel's IR, with float32 for any dtype that it leaves open."""
    return kernel.ir_for(dtypes=dict.fromkeys(kernel.origin.resolve().dtype_variables, "float32"), **options)
