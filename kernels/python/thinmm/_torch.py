"""The private names of PyTorch that the package uses, but for those of tensor subclasses and of operators.

CI tests them on the oldest and the newest PyTorch that the package supports.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch._compile import _disable_dynamo
from torch._guards import TracingContext
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["tree_leaves", "tree_map_only"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_C: Any = torch._C

# For speed: the public ways take several times as long, and torch.empty fills in deterministic mode.
empty_on_host: Callable[..., torch.Tensor] = _C._dynamo.guards._empty_strided_cpu
empty_on_current_gpu: Callable[..., torch.Tensor] = _C._dynamo.guards._empty_strided_cuda

_use_count, _swap, _set_data = _C._storage_Use_Count, _C._swap_tensor_impl, _C.TensorBase.data.__set__
_dispatch_modes, _function_modes = _C._len_torch_dispatch_stack, _C._len_torch_function_stack
_transforms, _tracer, _profiler = (
    _C._are_functorch_transforms_active,
    _C._get_tracing_state,
    _C._autograd._profiler_enabled,
)


def current_gpu() -> int:
    """torch.cuda.current_device(), in a fraction of its time."""
    return torch._C._cuda_getDevice()


def current_stream(gpu: int) -> int:
    """The handle of a GPU's current stream."""
    return torch._C._cuda_getCurrentRawStream(gpu)


def untraced(function: _Function) -> _Function:
    """torch.compiler.disable, which leaves the compiler's slow import to the first call."""
    return cast("_Function", _disable_dynamo(function))


def is_watched() -> bool:
    """Whether a mode, a transform, a tracer or the profiler expects to see operators."""
    return bool(_dispatch_modes() or _function_modes() or _transforms() or _tracer() or _profiler())


def compiler_is_at_work() -> bool:
    """Whether this is torch.compile's own code, which looks at a tensor's storage but not into it."""
    return TracingContext.try_get() is not None


def takes_forward_derivatives() -> bool:
    """Whether some tensor may carry a tangent, which an operator without a rule for it drops in silence."""
    return forward_ad._current_level >= 0


def is_transformed() -> bool:
    """Whether this runs under vmap, grad or their like, or takes forward derivatives."""
    return bool(torch._C._are_functorch_transforms_active() or takes_forward_derivatives())


def shares_storage(tensor: torch.Tensor) -> bool:
    """Whether another tensor has this one's storage."""
    storage = tensor.untyped_storage()
    return bool(_use_count(storage._cdata) > 2)  # The tensor and `storage` count one each.


def refuse_pointer(tensor: torch.Tensor, message: str) -> None:
    """Makes C++ code that asks for the tensor's address raise. Only PyTorch's builds for GPUs take a message."""
    if torch.version.cuda:
        _C._set_storage_data_ptr_access_error_msg(_C.TensorBase.untyped_storage(tensor)._cdata, message)
    else:
        _C._set_throw_on_mutable_data_ptr(tensor)


def point_at(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """`tensor.data = other`, whatever a subclass makes of that."""
    _set_data(tensor, other)


def become(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """Gives a tensor the class, attributes and memory of another, which is used up. All references to it follow.

    torch.utils.swap_tensors does the same, but refuses a tensor that has a view or was seen by the compiler.
    """
    _swap(tensor, other)
    tensor.__class__, other.__class__ = type(other), type(tensor)
    tensor.__dict__, other.__dict__ = other.__dict__, tensor.__dict__
