"""PyTorch tensors. Its exchange protocols refuse tensors that require grad, and drop a pending negation."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from lanewise.core.dtypes import DType
from lanewise.core.errors import LaunchError
from lanewise.core.launch.views import HOST, Device, TensorView
from lanewise.runtime.tensors.adapter import Adapter, Borrowed, Guard, Unusable, dtype_named

_TRACKED = "it requires grad, and autograd would miss the write; pass its .detach(), or launch under torch.no_grad()"
_DUAL = "it has a forward-mode tangent, which would no longer match its values; pass a tensor that has none"
CAPTURED = "it comes from outside the function that torch.func differentiates, which would miss the write; pass it in"


def is_differentiating(torch: ModuleType) -> bool:
    """At each use of an outer tensor, `torch.func.grad` wraps it anew, and keeps a version that no write can raise.

    Only outer tensors can come to a plain launch, since the function's own have no address.
    """
    if not torch._C._are_functorch_transforms_active():
        return False
    functorch = torch._C._functorch
    return any(each.key() == functorch.TransformType.Grad for each in functorch.get_interpreter_stack() or ())


def raise_version(owner: object) -> None:
    """For a write to another library's array, whose memory may belong to a PyTorch tensor."""
    if (torch := sys.modules.get("torch")) and isinstance(owner, getattr(torch, "Tensor", ())):
        if is_differentiating(torch):
            raise LaunchError(f"the kernel writes an array that views a PyTorch tensor, but {CAPTURED}")
        torch.autograd.graph.increment_version(owner)


class TorchAdapter(Adapter):
    def __init__(self, torch: ModuleType) -> None:
        self._torch = torch
        self._is_grad_enabled = torch.is_grad_enabled
        self._forward_ad = torch.autograd.forward_ad
        self._dtypes = {getattr(torch, dtype): dtype for dtype in DType if hasattr(torch, dtype)}
        # A backward pass that saved the old values then fails, as after any other in-place operation.
        self.on_write = torch.autograd.graph.increment_version

    def glance(self, tensor: Any) -> tuple[int, Hashable]:
        tracked = self._why_read_only(tensor)
        return tensor.data_ptr(), (tensor.dtype, tensor.shape, tensor.stride(), tensor.device, tensor.is_neg(), tracked)

    def borrow(self, tensor: Any) -> Borrowed:
        # Only complex tensors are ever lazily conjugated, and their dtype is refused.
        dtype = self.dtype(tensor)
        if tensor.is_nested or tensor.layout is not self._torch.strided:
            raise Unusable(f"is {'nested' if tensor.is_nested else tensor.layout}, not a dense tensor")
        if tensor.is_neg():
            raise Unusable("is lazily negated, so its memory holds the opposite values; pass its .resolve_neg()")
        shape, device, why = tuple(tensor.shape), self._device(tensor), self._why_read_only(tensor)
        view = TensorView(tensor.data_ptr(), dtype, shape, tensor.stride(), device, why is None)
        return Borrowed(view, tensor, why) if why else Borrowed(view, tensor)

    def dtype(self, tensor: Any) -> DType:
        return self._dtypes.get(tensor.dtype) or dtype_named(str(tensor.dtype).removeprefix("torch."))

    def guard(self, tensors: Sequence[Any], written: Sequence[Any]) -> Guard | None:
        """The guard of `torch.compile` compares type, dtype, device, shape, strides, requires_grad and dispatch keys.

        The keys tell of a sparse, nested or negated tensor. What this uses is not public, so a release may lack it.
        """
        torch = self._torch
        if not {type(tensor) for tensor in tensors} <= {torch.Tensor, torch.nn.Parameter}:
            return None
        try:
            sizes, strides = [list(each.shape) for each in tensors], [list(each.stride()) for each in tensors]
            guards = torch._C._dynamo.guards.TensorGuards
            check = guards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check
            (on_writes := torch._C._increment_version)(())
        except (AttributeError, TypeError):
            return None
        # The guard sees neither tangents nor grad mode.
        premises = {"{}._current_level < 0": self._forward_ad}
        if any(tensor.requires_grad for tensor in written):
            premises["not {}()"] = self._is_grad_enabled
        return Guard(check, torch.Tensor.data_ptr, on_writes, premises)

    def current_stream(self, tensor: Any) -> Callable[[], int] | None:
        # The public `torch.cuda.current_stream` builds an object, which takes longer than the rest of a launch.
        return partial(self._torch._C._cuda_getCurrentRawStream, tensor.device.index) if tensor.is_cuda else None

    def _why_read_only(self, tensor: Any) -> str | None:
        if tensor.requires_grad and self._is_grad_enabled():
            return _TRACKED
        if is_differentiating(self._torch):
            return CAPTURED
        forward_ad = self._forward_ad
        return _DUAL if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None else None

    def _device(self, tensor: Any) -> Device:
        kind = "rocm" if tensor.is_cuda and self._torch.version.hip else tensor.device.type
        return HOST if kind == HOST.kind else Device(kind, tensor.device.index or 0)
