"""Source text, places in it, and the limits on it."""

from msgspec import Struct

MAX_SOURCE_BYTES = 2 << 20
MAX_BLOCK_DEPTH = 32
MAX_EXPRESSION_DEPTH = 100


class Source(Struct, frozen=True):
    """Decoded text with no byte-order mark and "\\n" line ends. `first_line` places an excerpt in its file."""

    file: str
    text: str
    first_line: int = 1


class Span(Struct, frozen=True, array_like=True, order=True):
    """Lines and columns count from 1, columns in characters. The end is exclusive."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"
