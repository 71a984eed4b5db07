"""Finding the files of a folder that may hold kernels, without parsing all the others."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

from lanewise.core import facts
from lanewise.core.plugins import registry
from lanewise.driver.modules import Program

# A marker is known by its import. Zero bytes may part the letters, so that a UTF-16 file is found and then refused.
_LANGUAGE_MODULES = re.compile("|".join(r"\0{0,3}".join(name) for name in ("lanewise", "@tsonic/")).encode())
# A decorator, or a call that is given a function.
_MARKER_USE = r"(?m)(?:^(?P<at>@)|= ?)(?P<name>(?:\w+\.)?(?:kernel|device))(?(at)\b|\(\s*(?:function\b|<|\(\s*\w+:))"


def sources_in(path: Path, *, sift: bool) -> Iterator[Path]:
    """A file that is named outright is taken whatever it holds, unless it is to be sifted as a folder's files are."""
    if not (sift or path.is_dir()):
        registry.frontend_for(path)
        yield path
        return
    suffixes = tuple(suffix.lower() for plugin in registry.plugins("frontend") for suffix in plugin.suffixes)
    for file in _files_under(path) if path.is_dir() else [path]:
        is_source = file.name.lower().endswith(suffixes) and os.path.isfile(file)
        if is_source and (names_the_language(file) or _holds(file, re.compile(_MARKER_USE.encode()))):
            yield file


def _files_under(path: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(path, onerror=_raise):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if name[0] != ".")


def names_the_language(file: Path) -> bool:
    return _holds(file, _LANGUAGE_MODULES)


def passed_on_markers(program: Program, file: Path) -> Iterator[str]:
    """A note on each name that is used like a marker but comes from another of the user's files, and so is none."""
    for name in dict.fromkeys(use["name"] for use in re.finditer(_MARKER_USE, program.source.text)):
        match program.unit.facts.bindings.get(name.partition(".")[0]):
            case facts.Import(module=module):
                is_passed_on = any(map(os.path.isfile, program.frontend.locate(module, file.resolve())))
            case binding:  # only a wildcard import gives a name without a binding
                is_passed_on = binding is None and not program.linker.diagnostics
        if is_passed_on:
            yield f"{file}: what `{name}` marks was not checked, because a marker must be imported from lanewise itself"


def _raise(error: OSError) -> None:
    raise error


def _is_foreign(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
    return is_environment or folder.name.startswith(".") or folder.name in ("node_modules", "site-packages")


def _holds(file: Path, pattern: re.Pattern[bytes]) -> bool:
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return bool(pattern.search(content))
    except ValueError:  # it is empty
        return False
    except OSError:  # reading it will say why
        return True
