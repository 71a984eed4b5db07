"""Keeps `torch.compile` out of Lanewise's own code, without importing PyTorch or adding to the cost of a call.

It would otherwise trace the compiler and the simulator, and turn their NumPy calls into PyTorch's.
"""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_ADVICE = "to keep a Lanewise kernel in the graph, make it an op with lanewise.torch.custom_op"


def untraced(function: Function) -> Function:
    """Has the effect of `torch.compiler.disable`: a call breaks the graph, and runs as it is."""
    flag = _Disabled(function.__code__)
    flag.apply()
    vars(function).update(_torchdynamo_disable=flag, _torchdynamo_disable_msg=_ADVICE)
    return function


class _Disabled:
    """PyTorch may be imported later than Lanewise, but it tests this flag before it lets the function run."""

    def __init__(self, code: CodeType) -> None:
        self._code = code

    def __bool__(self) -> bool:
        self.apply()
        return True

    def apply(self) -> None:
        # What this uses is not public, so a release may lack it.
        frames = sys.modules.get("torch._C._dynamo.eval_frame")
        if frames and hasattr(frames, "_FrameExecStrategy"):
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(self._code, frames._FrameExecStrategy(skip, skip))
