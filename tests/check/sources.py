"""Turns a few lines of source into a kernel, its diagnostics or its results."""

from textwrap import dedent, indent

import numpy as np
import pytest

import lanewise
from lanewise.core.plugins import registry
from lanewise.core.source import Source
from lanewise.core.unit import Unit

DTYPES = "int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64"
PYTHON = f"import math\nfrom lanewise import Index, Tensor, device, gpu, kernel, {DTYPES}\n"
TYPESCRIPT = f'import {{ type Index, type Tensor, device, gpu, kernel, {DTYPES} }} from "lanewise";\n'


def python(parameters, body, before="", generics="N", block=None):
    body = indent(dedent(body).strip(), "    ")
    marker = f"@kernel(block={block})" if block else "@kernel"
    return f"{PYTHON}{dedent(before)}\n{marker}\ndef k[{generics}]({parameters}):\n{body}\n", "python"


def typescript(parameters, body, before="", generics="N extends number", block=None):
    body = indent(dedent(body).strip(), "  ")
    head = f"export const k = kernel(function k<{generics}>({parameters}) {{"
    options = f", {{ block: {block} }}" if block else ""
    return f"{TYPESCRIPT}{dedent(before)}\n{head}\n{body}\n}}{options});\n", "typescript"


def kernel(source):
    return lanewise.parse(*source).k


def linked(source):
    """The unit and the function that the checker is given."""
    text, language = source
    module = registry.frontend(language).read(Source("k", text), {})
    return Unit(module), module.bindings["k"]


def launch(source, *arguments, **options):
    kernel(source).compile("simulator", reference=True)(*arguments, **options)


def diagnostics(source, **options):
    with pytest.raises(lanewise.CompileError) as raised:
        kernel(source).compile("simulator", **options)
    return raised.value.diagnostics


def codes(source, **options):
    return [diagnostic.code for diagnostic in diagnostics(source, **options)]


def spanned(source, span):
    """The text on the first line of a span."""
    line = source[0].splitlines()[span.line - 1]
    return line[span.column - 1 : span.end_column - 1 if span.end_line == span.line else None]


def evaluating(language, body, result, inputs, before=""):
    """A kernel in which each input is a loaded variable. The body's last line is an expression, which is stored."""
    *lines, expression = dedent(body).strip().splitlines()
    dtypes = {f"{name}_": value.dtype.name for name, value in inputs.items()} | {"out": result}
    if language is python:
        parameters = ", ".join(f"{name}: Tensor[{dtype}, N]" for name, dtype in dtypes.items())
        lines = [*(f"{name} = {name}_[0]" for name in inputs), *lines, f"out[0] = {expression}"]
    else:
        parameters = ", ".join(f"{name}: Tensor<{dtype}, [N]>" for name, dtype in dtypes.items())
        lines = [*(f"let {name} = {name}_[0];" for name in inputs), *lines, f"out[0] = {expression};"]
    return language(parameters, "\n".join(lines), before)


def value_of(language, body, result, before="", **inputs):
    out = np.zeros(1, result)
    source = evaluating(language, body, result, inputs, before)
    launch(source, *(np.array([value]) for value in inputs.values()), out, grid=(1,))
    return out[0].item()
