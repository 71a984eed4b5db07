"""Reading source with a frontend alone, and showing the facts in a compact form."""

import textwrap

from msgspec import structs

from lanewise.core import facts
from lanewise.core.plugins import registry
from lanewise.core.source import Source

PYTHON_IMPORTS = "import math; from typing import *; from lanewise import *\n"
TYPESCRIPT_IMPORTS = (
    'import { kernel, device, gpu, Tensor, Index, int32, int64, uint32, float32, float64 } from "lanewise";\n'
)


def read(language, text, outer=None, first_line=1):
    return registry.frontend(language).read(Source("k", text, first_line), outer or {})


def python(text):
    return read("python", PYTHON_IMPORTS + textwrap.dedent(text))


def typescript(text):
    return read("typescript", TYPESCRIPT_IMPORTS + textwrap.dedent(text))


def python_kernel(body, above="", parameters="a, b, c, t"):
    return python(f"{above}\n@kernel\ndef k({parameters}):\n{textwrap.indent(body, '    ')}\n")


def typescript_kernel(body, above="", parameters="a, b, c, t"):
    return typescript(f"{above}\nconst k = kernel(function ({parameters}) {{\n{body}\n}});\n")


def diagnostics(module):
    functions = [each for each in module.bindings.values() if isinstance(each, facts.Function)]
    return [*module.diagnostics, *(each for function in functions for each in function.diagnostics)]


def codes(module):
    return [each.code for each in diagnostics(module)]


def marked(module):
    return {name: each.marker for name, each in module.bindings.items() if isinstance(each, facts.Function)}


def body(module):
    assert not diagnostics(module), diagnostics(module)
    return "; ".join(map(sketch, module.bindings["k"].body))


def sketch(node):
    """Facts without spans. A variable is `x` or `x#slot`, and a name from outside is `@x`."""
    match node:
        case tuple():
            return f"[{', '.join(map(sketch, node))}]"
        case facts.Number():
            return node.text
        case facts.Boolean():
            return str(node.value)
        case facts.Local():
            return f"{node.name}#{node.slot}" if node.slot else node.name
        case facts.Global():
            return "@" + ".".join(node.path)
        case facts.ScalarType():
            return str(node.dtype)
        case facts.Call():
            return f"{node.intrinsic}({sketch(node.arguments)[1:-1]})"
        case facts.Evaluate():
            return sketch(node.value)
        case facts.Subscript():
            return sketch(node.base) + sketch(node.index)
        case facts.Text():
            return repr("".join(part if isinstance(part, str) else f"<{sketch(part)}>" for part in node.parts))
        case facts.Assign():
            operator = f" {node.intrinsic or ''}= "
            return operator.join(map(sketch, (*node.targets, node.value)))
        case facts.Node():
            shown = [
                sketch(getattr(node, field.name))
                if field.required
                else f"{field.name}={sketch(getattr(node, field.name))}"
                for field in structs.fields(node)[1:]
                if getattr(node, field.name) != field.default
            ]
            return f"{type(node).__name__}({', '.join(shown)})"
    return str(node)
