"""A package's `index.js` and `index.d.ts`. A user's text reaches them only through `_literal` or a `Namespace`."""

import json
from collections.abc import Mapping, Sequence

from lanewise.core.dtypes import DType
from lanewise.core.launch.plan import Plan, ScalarParameter, TensorParameter
from lanewise.core.plugins.contract import Export
from lanewise.hosts.names import Namespace
from lanewise.hosts.typescript.descriptions import description, log_layout
from lanewise.hosts.typescript.names import identifier
from lanewise.hosts.wording import NOTICE, summary

RUNTIME_FOLDER = "runtime"

_NOTICE = f"// {NOTICE}\n"
# A kernel hides anything of its name that this brings in.
_REEXPORT = f'export * from "./{RUNTIME_FOLDER}/api.js";\n'


def code(exports: Sequence[Export]) -> str:
    names, functions = _functions(exports)
    launcher, log = names.claim("launcher"), names.claim("log")
    imported = "launcher" if launcher == "launcher" else f"launcher as {launcher}"
    parts = [
        _NOTICE,
        f'import {{ {imported} }} from "./{RUNTIME_FOLDER}/launch.js";\n',
        _REEXPORT,
        f"const {log} = {_literal(log_layout())};\n",
    ]
    for export in exports:
        fields = "".join(f"  {name}: {_field(value)},\n" for name, value in description(export).items())
        function = functions[export.kernel.plan.kernel]
        parts.append(f"export const {function} = /* @__PURE__ */ {launcher}({{\n{fields}  log: {log},\n}});\n")
    return "\n".join(parts)


def declarations(exports: Sequence[Export]) -> str:
    names, functions = _functions(exports)
    api = names.claim("lanewise")
    signatures = (_signature(each.kernel.plan, functions[each.kernel.plan.kernel], api) for each in exports)
    return "\n".join([_NOTICE, f'import type * as {api} from "./{RUNTIME_FOLDER}/api.js";\n', _REEXPORT, *signatures])


def _functions(exports: Sequence[Export]) -> tuple[Namespace, Mapping[str, str]]:
    names = Namespace(identifier)
    return names, names.claim_all(export.kernel.plan.kernel for export in exports)


def _field(value: object) -> str:
    """A list of records or of lines has one on each line."""
    if isinstance(value, list) and any(isinstance(each, dict | str) for each in value):
        return "[\n" + "".join(f"    {_literal(each)},\n" for each in value) + "  ]"
    return _literal(value)


def _literal(value: object) -> str:
    """It is safe inside a page's script element too."""
    return json.dumps(value).replace("</", r"<\/").replace("<!", r"\u003c!")


def _signature(plan: Plan, function: str, api: str) -> str:
    names = Namespace(identifier)
    spelled = names.claim_all(each.name for each in plan.parameters)
    lines = [
        "/**",
        f" * Launches {function} on WebGPU, and resolves once it has ended and its outputs hold the results.",
        *(f" * @param {spelled[each.name]} {summary(each, identifier)}" for each in plan.parameters),
        " */",
        f"export function {function}(",
        *(f"  {spelled[each.name]}: {_type(each, api)}," for each in plan.parameters),
        f"  {names.claim('options')}?: {api}.LaunchOptions,",
        "): Promise<void>;\n",
    ]
    return "\n".join(lines)


def _type(parameter: TensorParameter | ScalarParameter, api: str) -> str:
    if isinstance(parameter, TensorParameter):
        return f'{api}.Tensor<"{parameter.dtype}", readonly [{", ".join("number" for _ in parameter.dimensions)}]>'
    dtype = parameter.var.dtype
    return "boolean" if dtype is DType.BOOL else "bigint | number" if dtype.bits == 64 else "number"
