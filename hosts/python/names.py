"""Python spellings for names that came from any language."""

import keyword
import re
import sys
import unicodedata
from collections.abc import Sequence
from importlib.metadata import requires

from lanewise.hosts.names import ascii_name


def identifier(name: str) -> str:
    # Python normalises identifiers, so two names that normalise alike are one name to it.
    spelled = "".join(char if f"_{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", name))
    if not spelled.isidentifier():
        spelled = f"_{spelled}"
    if keyword.iskeyword(spelled) or re.fullmatch(r"__.*[^_]__", spelled):
        spelled += "_"
    return spelled


def package_name(name: str, requirements: Sequence[str]) -> str:
    """It neither hides a module that the package needs, nor makes pip take it for one of its own requirements."""
    spelled = identifier(name)
    own = (each for each in requires("lanewise") or () if "extra ==" not in each)
    # A backend's wheels may share a folder that has their first word.
    folders = (re.split(r"\W", each)[0] for each in requirements)
    needed = {ascii_name(re.split(r"[^\w.-]", x)[0]).lower() for x in ("lanewise", *own, *requirements, *folders)}
    is_taken = spelled in sys.stdlib_module_names or ascii_name(spelled).lower() in needed
    return f"{spelled}_kernels" if is_taken else spelled
