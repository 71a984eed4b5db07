"""Facts and IR as versioned JSON."""

from typing import TypeVar

import msgspec

from lanewise.core import facts, ir
from lanewise.core.errors import Error
from lanewise.core.ir.verify import verify

VERSION = 1

T = TypeVar("T")


class UnreadableDocument(Error):
    """The data is not the JSON that this version of Lanewise writes."""


class _Document(msgspec.Struct):
    """The content stays undecoded until its format and version are known to be ours."""

    format: str
    version: int
    content: msgspec.Raw


def dump_ir(kernel: ir.Kernel) -> bytes:
    return _dump("lanewise-ir", kernel)


def load_ir(data: bytes | str) -> ir.Kernel:
    kernel = _load("lanewise-ir", data, ir.Kernel)
    verify(kernel)
    return kernel


def dump_facts(module: facts.Module) -> bytes:
    return _dump("lanewise-facts", module)


def load_facts(data: bytes | str) -> facts.Module:
    return _load("lanewise-facts", data, facts.Module)


def _dump(format: str, content: object) -> bytes:
    return msgspec.json.encode(_Document(format, VERSION, msgspec.Raw(msgspec.json.encode(content))))


def _load(format: str, data: bytes | str, type: type[T]) -> T:
    try:
        document = msgspec.json.decode(data, type=_Document)
        if document.format != format:
            raise UnreadableDocument(f"expected a {format} document, but found {document.format!r}")
        if document.version != VERSION:
            raise UnreadableDocument(f"this {format} document is version {document.version}; only {VERSION} is read")
        return msgspec.json.decode(document.content, type=type)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UnreadableDocument(f"this is not a valid {format} document: {error}") from None
    except RecursionError:
        raise UnreadableDocument(f"this {format} document nests too deeply") from None
