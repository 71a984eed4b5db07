"""Writes one kernel in either language. Where the two share a spelling, such as `t[i][j]`, a test gives it once."""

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

    def source(self, body, arguments, before=""):
        """The kernel `probe` takes these arguments, then the index `i`. A body may be a pair, Python's first."""
        body = body if isinstance(body, str) else self.pick(*body)
        return self.template.format(
            before=before,
            parameters="".join(f"{name}: {self._type_of(value)}, " for name, value in arguments.items()),
            body=textwrap.indent(textwrap.dedent(body).strip("\n"), "    "),
        )

    def kernel(self, body, **arguments):
        return lanewise.parse(self.source(body, arguments), language=self.name).probe

    def run(self, backend, body, *, grid=None, exact=False, **arguments):
        backend.run(self.kernel(body, **arguments), *arguments.values(), grid=grid, exact=exact)

    def _type_of(self, value):
        if isinstance(value, np.ndarray):
            return self.tensor.format(value.dtype.name, ", ".join([self.any_extent] * value.ndim))
        return value.dtype.name


PYTHON = Language(
    "python",
    ".py",
    "import math\nfrom lanewise import *\n{before}\n@kernel\ndef probe({parameters}i: Index):\n{body}\n",
    "Tensor[{}, {}]",
    "int",
)
TYPESCRIPT = Language(
    "typescript",
    ".ts",
    f'import {{{{ gpu, kernel, type Index, type Tensor, {", ".join(DType)} }}}} from "lanewise";\n'
    "{before}\nexport const probe = kernel(({parameters}i: Index) => {{\n{body}\n}});\n",
    "Tensor<{}, [{}]>",
    "number",
)
