"""Facts and IR as versioned JSON. Every earlier version is read too."""

from typing import TypeVar

import msgspec

from lanewise.core import facts, ir
from lanewise.core.errors import Error
from lanewise.core.ir.verify import verify
from lanewise.core.migration import with_zeroed_private_arrays

_FACTS = "lanewise-facts"
_IR = "lanewise-ir"
_VERSIONS = {_FACTS: 1, _IR: 2}

T = TypeVar("T")


class UnreadableDocument(Error):
    """The data is not the JSON that this version of Lanewise, or an earlier one, writes."""


class _Document(msgspec.Struct):
    """The content stays undecoded until its format and version are known to be ours."""

    format: str
    version: int
    content: msgspec.Raw


def dump_ir(kernel: ir.Kernel) -> bytes:
    return _dump(_IR, kernel)


def load_ir(data: bytes | str) -> ir.Kernel:
    kernel, version = _load(_IR, data, ir.Kernel)
    verify(kernel)
    return with_zeroed_private_arrays(kernel) if version == 1 else kernel


def dump_facts(module: facts.Module) -> bytes:
    return _dump(_FACTS, module)


def load_facts(data: bytes | str) -> facts.Module:
    module, _ = _load(_FACTS, data, facts.Module)
    return module


def _dump(format: str, content: object) -> bytes:
    return msgspec.json.encode(_Document(format, _VERSIONS[format], msgspec.Raw(msgspec.json.encode(content))))


def _load(format: str, data: bytes | str, type: type[T]) -> tuple[T, int]:
    """The content, and the version that it was written in."""
    try:
        document = msgspec.json.decode(data, type=_Document)
        if document.format != format:
            raise UnreadableDocument(f"expected a {format} document, but found {document.format!r}")
        if not 1 <= document.version <= _VERSIONS[format]:
            known = f"the newest that this Lanewise reads is {_VERSIONS[format]}"
            raise UnreadableDocument(f"this {format} document is version {document.version}, and {known}")
        return msgspec.json.decode(document.content, type=type), document.version
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UnreadableDocument(f"this is not a valid {format} document: {error}") from None
    except RecursionError:
        raise UnreadableDocument(f"this {format} document nests too deeply") from None
