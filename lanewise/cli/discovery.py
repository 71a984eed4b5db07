"""Finding the files of a folder that may hold kernels, without parsing all the others."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

from lanewise.cli.markers import MARKER_USE
from lanewise.core.plugins import registry

# Files of these languages are mostly host code. Any file of a plugin's language is read.
_HOST_LANGUAGES = ("python", "typescript")
# A marker is known by its import. Zero bytes may part the letters, so that a UTF-16 file is found and then refused.
_LANGUAGE_MODULES = "|".join(r"\0{0,3}".join(name) for name in ("lanewise", "@tsonic/"))
_SIGNS = re.compile(_LANGUAGE_MODULES.encode()), re.compile(MARKER_USE.encode())


def sources_in(path: Path, *, sift: bool) -> Iterator[Path]:
    """A file that is named outright is taken whatever it holds, unless it is to be sifted as a folder's files are."""
    if not (sift or path.is_dir()):
        registry.frontend_for(path)
        yield path
        return
    languages = {suffix.lower(): plugin.id for plugin in registry.plugins("frontend") for suffix in plugin.suffixes}
    for file in _files_under(path) if path.is_dir() else [path]:
        named = {language for suffix, language in languages.items() if file.name.lower().endswith(suffix)}
        if named and os.path.isfile(file) and (named.difference(_HOST_LANGUAGES) or _shows_a_sign(file)):
            yield file


def _files_under(path: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(path, onerror=_raise):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if name[0] != ".")


def _raise(error: OSError) -> None:
    raise error


def _is_foreign(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
    return is_environment or folder.name.startswith(".") or folder.name in ("node_modules", "site-packages")


def _shows_a_sign(file: Path) -> bool:
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(sign.search(content) for sign in _SIGNS)
    except ValueError:  # it is empty
        return False
    except OSError:  # reading it will say why
        return True
