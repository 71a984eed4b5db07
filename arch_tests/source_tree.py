"""Reads the source as the scanners see it."""

import ast
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).parents[1]
# These are the real folders. A walk of lanewise/ silently skips its links to the other five.
FOLDERS = ("lanewise", "core", "frontends", "simulator", "backends", "hosts")


@dataclass(frozen=True)
class Source:
    path: str  # from the root of the checkout
    text: str

    @property
    def module(self):
        parts = PurePosixPath(self.path).with_suffix("").parts
        return ".".join(parts if parts[0] == "lanewise" else ("lanewise", *parts)).removesuffix(".__init__")

    def nodes(self):
        return ast.walk(ast.parse(self.text, self.path))


def sources_in(folder, root=ROOT):
    paths = sorted(path for path in (root / folder).rglob("*") if path.suffix in (".py", ".pyi"))
    assert paths, f"found no source in {root / folder}"
    return [Source(path.relative_to(root).as_posix(), path.read_text(encoding="utf-8")) for path in paths]


def violations(scanner, folder, root=ROOT):
    """Runs a scanner, which yields `(line, problem)` for one source, over a folder."""
    sources = sources_in(folder, root)
    return [f"{source.path}:{line}: {problem}" for source in sources for line, problem in sorted(scanner(source))]


def plugin_packages():
    """The package of each built-in plugin, such as `lanewise.backends.triton`."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["entry-points"]
    return {target.partition(":")[0] for group in groups.values() for target in group.values()}


def is_within(module, package):
    return module == package or module.startswith(f"{package}.")


def qualified_calls(source):
    """Each call, with its function's dotted name as imported: `np.save(...)` comes with `numpy.save`."""
    origins = {}
    for node in source.nodes():
        if isinstance(node, ast.Import):
            origins |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            origins |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    for node in source.nodes():
        if isinstance(node, ast.Call):
            first, dot, rest = ast.unparse(node.func).partition(".")
            yield origins.get(first, first) + dot + rest, node
