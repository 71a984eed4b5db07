"""The public functions of a package."""

from collections.abc import Sequence
from typing import NamedTuple

from lanewise.core.dtypes import DType
from lanewise.core.launch.plan import Plan, ScalarParameter, TensorParameter
from lanewise.hosts.c.initializers import braced
from lanewise.hosts.c.spelling import comment, identifier
from lanewise.hosts.names import Namespace
from lanewise.hosts.wording import summary


class Function(NamedTuple):
    declaration: str
    definition: str


# The result, the expression that gives it, and the comment of each function that every package has.
_SERVICES = {
    "synchronize": (
        "lw_status ",
        "lw_synchronize(lw_this_package)",
        "Waits for the current context, prints what this package's kernels printed, and reports their first fault.",
    ),
    "release": (
        "lw_status ",
        "lw_release(lw_this_package)",
        "Synchronizes, and frees all that this package holds in the current context. No other thread may be using it.",
    ),
    "last_error": (
        "const lw_error *",
        "&lw_last_error",
        "Why the last of this package's calls to fail on this thread did so.",
    ),
}


def functions_of(prefix: str, plans: Sequence[Plan]) -> list[Function]:
    namespace = Namespace(identifier, (f"{prefix}_{name}" for name in _SERVICES))
    names = namespace.claim_all(f"{prefix}_{plan.kernel}" for plan in plans)
    functions = [_launcher(names[f"{prefix}_{plan.kernel}"], number, plan) for number, plan in enumerate(plans)]
    for name, (result, expression, remark) in _SERVICES.items():
        signature = f"{result}{prefix}_{name}(void)"
        functions.append(Function(f"{comment([remark])}\n{signature};", f"{signature} {{ return {expression}; }}"))
    return functions


def _launcher(name: str, number: int, plan: Plan) -> Function:
    names = Namespace(identifier, ["options"]).claim_all(each.name for each in plan.parameters)
    parameters = [f"{_type_of(each)} {names[each.name]}" for each in plan.parameters] + ["const lw_options *options"]
    signature = f"lw_status {name}(\n    " + ",\n    ".join(parameters) + ")"
    remarks = [f"Launches {plan.kernel}.", *(f"  {each.name}: {summary(each)}" for each in plan.parameters)]
    tensors = ["{{{0}.data, {0}.shape, {0}.strides}}".format(names[each.name]) for each in plan.tensors]
    scalars = [f"{{.{'real' if each.var.dtype.is_float else 'whole'} = {names[each.name]}}}" for each in plan.scalars]
    arguments = ["lw_this_package", str(number), _array("lw_view", tensors), _array("lw_number", scalars), "options"]
    call = f"    return lw_run({', '.join(arguments)});".replace("\n", "\n    ")
    return Function(f"{comment(remarks)}\n{signature};", f"{signature} {{\n{call}\n}}")


def _array(type: str, items: Sequence[str]) -> str:
    return f"({type}[]){braced(items)}" if items else "NULL"


def _type_of(parameter: TensorParameter | ScalarParameter) -> str:
    if isinstance(parameter, TensorParameter):
        return f"lw_{parameter.dtype}_{len(parameter.dimensions)}d"
    # C would narrow an argument silently, so scalars are passed wide and then checked.
    dtype = parameter.var.dtype
    return "double" if dtype.is_float else {DType.BOOL: "bool", DType.UINT64: "uint64_t"}.get(dtype, "int64_t")
