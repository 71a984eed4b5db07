"""What the backends share whose toolchain is a Python package."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import ClassVar

from lanewise.core.errors import PluginError


class PackagedToolchain:
    """`requirement` is that of the extra named like the backend, and `package` its import name."""

    id: ClassVar[str]
    requirement: ClassVar[str]
    package: ClassVar[str]

    def has_toolchain(self) -> bool:
        return find_spec(self.package) is not None

    def require_toolchain(self) -> None:
        if not self.has_toolchain():
            raise PluginError(
                f"the {self.id} backend needs the package {self.requirement}: "
                f"install Lanewise with its `{self.id}` extra, lanewise[{self.id}]"
            )


@contextmanager
def importing(package: str) -> Iterator[None]:
    """A package that is installed may still lack a library of the system's."""
    try:
        yield
    except (ImportError, OSError) as error:
        raise PluginError(f"the package {package} is installed, but cannot be loaded: {error}") from error
