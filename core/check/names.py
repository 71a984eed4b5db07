"""Follows a name through imports, re-exports and renamings to what it stands for."""

from dataclasses import dataclass
from itertools import chain

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.check.context import Refusal, Site
from lanewise.core.errors import CompileError
from lanewise.core.unit import Unit

_MAX_LINKS = 256


@dataclass(frozen=True)
class Found:
    """`binding` is an `Import` only where the module is no source file, or where the name is the module itself."""

    unit: Unit
    binding: facts.Binding
    members: tuple[str, ...] = ()


def spelling(name: facts.Global) -> str:
    return ".".join(name.path)


def resolve(at: Site, unit: Unit, name: facts.Global, variables: frozenset[str] = frozenset()) -> Found:
    """`variables` are the names in the function, for suggestions."""
    home, path = unit, name.path
    for _ in range(_MAX_LINKS):
        binding = unit.facts.bindings.get(path[0])
        match binding:
            case None if unit is home:
                help = at.suggestion(path[0], chain(variables, unit.facts.bindings))
                raise at.refusal(Problem.UNKNOWN_NAME, f"`{path[0]}` is not defined", help)
            case None:
                help = at.suggestion(path[0], unit.facts.bindings)
                raise at.refusal(Problem.UNRESOLVED_IMPORT, f"the imported module has no `{path[0]}`", help)
            case facts.Constant(value=facts.Global() as other):
                path = other.path + path[1:]
            case facts.Import():
                path = binding.path + path[1:]
                imported = _imported(unit, binding.module)
                if imported is None or not path:
                    return Found(unit, facts.Import(binding.span, binding.module, path))
                unit = imported
            case _:
                return Found(unit, binding, path[1:])
    message = f"`{spelling(name)}` leads in a circle, or through more than {_MAX_LINKS} other names"
    raise at.refusal(Problem.UNRESOLVED_IMPORT, message, "Define it in one file, and import it from there.")


def _imported(unit: Unit, module: str) -> Unit | None:
    try:
        imported = unit.imported(module)
    except CompileError as error:
        raise Refusal(*error.diagnostics) from None
    if imported and imported.facts.diagnostics:
        raise Refusal(*imported.facts.diagnostics)
    return imported


def what_is(found: Found) -> str:
    """Completes "`name` is ..."."""
    match found.binding:
        case _ if found.members:
            return "a member of an object"
        case facts.Function(marker=marker):
            return "a kernel" if marker == "kernel" else "a device function"
        case facts.Opaque(what=what):
            return what
        case facts.Import(module=module, path=path):
            return f"from `{module}`, which is not a source file of this project" if path else "a module"
        case facts.Alias():
            return "a type"
        case _:
            return "a constant"
