"""Writes one kernel in either language. Where the two share a spelling, such as `t[i][j]`, a test gives it once."""

import re
import textwrap
from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

import lanewise
from lanewise.core.dtypes import DType

DTYPES = [np.dtype(bfloat16 if dtype is DType.BFLOAT16 else str(dtype)) for dtype in DType]


@dataclass(frozen=True)
class Language:
    name: str
    suffix: str
    template: str
    tensor: str
    any_extent: str

    def pick(self, python, typescript):
        return python if self is PYTHON else typescript

    def source(self, body, arguments, before="", block=None):
        """The kernel `probe` takes these arguments, then the index `i`. A body may be a pair, Python's first."""
        body = body if isinstance(body, str) else self.pick(*body)
        return self.template.format(
            before=before,
            block="" if block is None else self.pick(f"(block={block})", f", {{ block: {np.array(block).tolist()} }}"),
            parameters="".join(f"{name}: {self._type_of(value)}, " for name, value in arguments.items()),
            body=textwrap.indent(textwrap.dedent(body).strip("\n"), "    "),
        )

    def kernel(self, body, **arguments):
        return lanewise.parse(self.source(body, arguments), language=self.name).probe

    def run(self, backend, body, *, grid=None, exact=False, **arguments):
        backend.run(self.kernel(body, **arguments), *arguments.values(), grid=grid, exact=exact)

    def cooperative(self, block, body, before=("", ""), **arguments):
        """A kernel in which `t` is the thread's number in its block, and `b` is the block's along axis 0.

        A body may be written once for both languages: `const` is dropped for Python, and `gpu.names` are recased.
        """
        body = textwrap.dedent(body if isinstance(body, str) else self.pick(*body)).strip("\n")
        sizes = np.ravel(block)
        number = " + ".join(f"{sizes[:axis].prod()} * gpu.local_id({axis})" for axis in range(len(sizes)))
        body = f"const t = {number}; const b = gpu.block_id(0);\n{body}"
        camel_cased = re.sub(r"gpu\.\w+", lambda name: re.sub("_(.)", lambda part: part[1].upper(), name[0]), body)
        body = self.pick(body.replace("const ", ""), camel_cased)
        source = self.source(body, arguments, textwrap.dedent(self.pick(*before)), block)
        return lanewise.parse(source, language=self.name).probe

    def run_blocks(self, backend, block, body, *, before=("", ""), blocks=None, exact=False, **arguments):
        kernel = self.cooperative(block, body, before, **arguments)
        backend.run(kernel, *arguments.values(), blocks=blocks, exact=exact)

    def line(self, number):
        """Where a line of a cooperative kernel's body, counted from 1, is in its source."""
        return number + self.pick(6, 4)

    def _type_of(self, value):
        if isinstance(value, np.ndarray):
            return self.tensor.format(value.dtype.name, ", ".join([self.any_extent] * value.ndim))
        return value.dtype.name


PYTHON = Language(
    "python",
    ".py",
    "import math\nfrom lanewise import *\n{before}\n@kernel{block}\ndef probe({parameters}i: Index):\n{body}\n",
    "Tensor[{}, {}]",
    "int",
)
TYPESCRIPT = Language(
    "typescript",
    ".ts",
    f'import {{{{ device, gpu, kernel, type Index, type Tensor, {", ".join(DType)} }}}} from "lanewise";\n'
    "{before}\nexport const probe = kernel(({parameters}i: Index) => {{\n{body}\n}}{block});\n",
    "Tensor<{}, [{}]>",
    "number",
)
