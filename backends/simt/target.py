"""What lowering needs to know about a target. Whatever a target lacks is built from what it has."""

from collections.abc import Container
from dataclasses import dataclass

from lanewise.core import ir
from lanewise.core.dtypes import DType

Signature = tuple[str, DType, DType]
"""An operation, the dtype of its last operand, and that of its result."""


@dataclass(frozen=True)
class Target:
    """`operations` and `atomics` hold those that the target spells with just the meaning that Lanewise gives them.

    | Field | Meaning |
    |---|---|
    | `warps` | It has shuffles and votes over 32 threads. Otherwise they go through shared memory |
    | `narrow_memory` | It can address 8 and 16 bits. Otherwise such elements are parts of 32-bit words |
    | `wide_offsets` | An offset may have 64 bits. Otherwise no tensor may need that |
    | `unrolls_private` | Its compiler keeps private arrays in registers by itself, unrolling loops to do so |
    | `predicts_branches` | It goes on past a loop's test before it has the answer, as a CPU does |
    | `most_blocks` | The limit on each axis of a launch |
    | `most_threads`, `most_shared_bytes` | What a free kernel's block may use on any device |
    """

    operations: Container[Signature]
    atomics: Container[tuple[str, DType]]
    warps: bool = False
    narrow_memory: bool = True
    wide_offsets: bool = True
    unrolls_private: bool = True
    predicts_branches: bool = False
    most_blocks: ir.Triple = (65535, 65535, 65535)
    most_threads: int = 256
    most_shared_bytes: int = 16 * 1024
