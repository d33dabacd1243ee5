"""The operators torch.ops.thinmm.*, through which torch.compile sees the library."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch.utils.flop_counter import register_flop_formula

from ._memory import uninitialised
from ._plan import Plan, is_row_major, pitch
from ._torch import is_watched

NO_TRAINING = (
    "thinmm is for inference and has no gradients: run the model under torch.inference_mode() or torch.no_grad(), "
    "and train with torch.nn.Linear"
)
ORDINARY_TYPES = (torch.Tensor, torch.nn.Parameter)
_FAST_ALIGNMENT = 16


def _as_matrix(x: torch.Tensor) -> torch.Tensor:
    """x as rows that the fast kernels take. Copying a few of them costs less than the general kernel would."""
    rows = x.reshape(-1, x.shape[-1])
    aligned = rows.data_ptr() % _FAST_ALIGNMENT == 0 and rows.stride(0) * rows.element_size() % _FAST_ALIGNMENT == 0
    return rows if aligned and is_row_major(rows) else rows.clone(memory_format=torch.contiguous_format)


def _viewed_as_matrix(out: torch.Tensor) -> torch.Tensor | None:
    try:
        rows = out.view(-1, out.shape[-1])
    except RuntimeError:
        return None
    return rows if is_row_major(rows) else None


def _project(x: torch.Tensor, plan: Plan, bias: torch.Tensor | None, first_row: int, out: torch.Tensor) -> None:
    check_operands(x, plan, bias, out.shape[-1], out)
    if out.numel() == 0:
        return
    y = _viewed_as_matrix(out)
    if y is None:
        dense = uninitialised(out.shape, out.dtype, out.device)
        _project(x, plan, bias, first_row, dense)
        out.copy_(dense)
    else:
        x, (m, rows) = _as_matrix(x), y.shape
        bias = None if bias is None else bias.to(plan.out_dtype).contiguous()
        with plan._lock:
            if not _project_lent(x, plan, bias, first_row, y):
                plan._current().project(x.data_ptr(), m, pitch(x), y.data_ptr(), pitch(y), first_row, rows, bias)


def _project_lent(x: torch.Tensor, plan: Plan, bias: torch.Tensor | None, first_row: int, y: torch.Tensor) -> bool:
    """PyTorch's product on lent weights. A plan that promises more than that does packs them for each call instead."""
    if plan._loan is None or not plan._loan.is_in_use():
        return False
    plan._loan.warn_once()
    if plan.batch_invariant or plan.out_dtype != torch.bfloat16 or (lent := plan._lent_values()) is None:
        return False
    with torch.no_grad():
        y.copy_(torch.nn.functional.linear(x, lent[first_row : first_row + y.shape[1]], bias))
    return True


def _linear_out(
    x: torch.Tensor, key: torch.Tensor, bias: torch.Tensor | None, first_row: int, out: torch.Tensor
) -> None:
    _project(x, Plan.of(key), bias, first_row, out)
    if not out.is_inference():
        torch.autograd.graph.increment_version(out)


def _linear(
    x: torch.Tensor, key: torch.Tensor, bias: torch.Tensor | None, first_row: int, rows: int, dtype: torch.dtype
) -> torch.Tensor:
    plan = Plan.of(key)
    # Compiled code comes this way, and outside a CUDA graph, as in a prefill, the GPU may wait for it.
    is_whole = first_row == 0 and rows == plan.n and dtype is plan.out_dtype
    if is_whole and (y := _usual_linear(x, plan, bias)) is not None:
        return y
    out = uninitialised((*x.shape[:-1], rows), dtype, plan.device)
    _project(x, plan, bias, first_row, out)
    return out


def _fake_linear(
    x: torch.Tensor, key: torch.Tensor, _bias: torch.Tensor | None, _first_row: int, rows: int, dtype: torch.dtype
) -> torch.Tensor:
    if x.device != key.device:
        raise ValueError(f"x is on {x.device}, but the plan is on {key.device}")
    return x.new_empty((*x.shape[:-1], rows), dtype=dtype)


def _is_ready(tensor: torch.Tensor, dtype: torch.dtype, device: torch.device) -> bool:
    return (
        type(tensor) in ORDINARY_TYPES
        and tensor.dtype is dtype
        and tensor.device == device
        and tensor.is_contiguous()
        and not (tensor.requires_grad and torch.is_grad_enabled())
    )


def _usual_linear(x: torch.Tensor, plan: Plan, bias: torch.Tensor | None) -> torch.Tensor | None:
    """A call on all the weights' rows, with operands that need no conversion. None for any other."""
    if plan._loan is not None or not _is_ready(x, torch.bfloat16, plan.device):
        return None
    n, k, shape, address = plan.n, plan.k, tuple(x.shape), x.data_ptr()
    if not shape or shape[-1] != k or address % _FAST_ALIGNMENT:
        return None
    if bias is not None and not (_is_ready(bias, plan.out_dtype, plan.device) and bias.shape == (n,)):
        return None
    y = uninitialised((*shape[:-1], n), plan.out_dtype, plan.device)
    with plan._lock:
        plan._current().project(address, x.numel() // k, k, y.data_ptr(), n, 0, n, bias)
    return y


def linear_directly(x: torch.Tensor, plan: Plan, bias: torch.Tensor | None) -> torch.Tensor | None:
    """The usual eager call, or None for any other. The way through the dispatcher would double the host's time."""
    return None if torch.compiler.is_compiling() or is_watched() else _usual_linear(x, plan, bias)


def _no_backward(_context: object, _gradient: torch.Tensor) -> NoReturn:
    raise RuntimeError(NO_TRAINING)


def check_operands(x: torch.Tensor, plan: Plan, bias: torch.Tensor | None, rows: int, out: torch.Tensor | None) -> None:
    """Raises unless the tensors fit the plan. The library sees only their addresses, so it could not tell."""
    if x.dtype != torch.bfloat16:
        raise TypeError(f"thinmm takes x in torch.bfloat16, not {x.dtype}")
    if x.dim() == 0 or x.shape[-1] != plan.k:
        raise ValueError(f"x must have the shape [..., {plan.k}], not {list(x.shape)}")
    for name, tensor in (("x", x), ("bias", bias), ("out", out)):
        if tensor is not None and tensor.device != plan.device:
            raise ValueError(f"{name} is on {tensor.device}, but the plan is on {plan.device}")
    if bias is not None and bias.dtype not in (torch.bfloat16, plan.out_dtype):
        raise TypeError(f"bias must be in {plan.out_dtype}, as the result is, not {bias.dtype}")
    if bias is not None and bias.shape != (rows,):
        raise ValueError(f"bias must have the shape [{rows}], not {list(bias.shape)}")
    if out is not None and out.dtype != plan.out_dtype:
        raise TypeError(f"out is in {out.dtype}, but the plan gives {plan.out_dtype}: pack(out_dtype=...) chooses that")
    if out is not None and out.shape != (*x.shape[:-1], rows):
        raise ValueError(f"out must have the shape {[*x.shape[:-1], rows]}, not {list(out.shape)}")


_library = torch.library.Library("thinmm", "DEF")
_library.define("linear(Tensor x, Tensor key, Tensor? bias, SymInt first_row, SymInt rows, ScalarType dtype) -> Tensor")
_library.define("linear_out(Tensor x, Tensor key, Tensor? bias, SymInt first_row, Tensor(a!) y) -> ()")
_library.define("unpack(Tensor key, SymInt n, SymInt k, ScalarType dtype) -> Tensor")

for _backend in ("CPU", "CUDA"):
    _library.impl("linear", _linear, _backend)
    _library.impl("linear_out", _linear_out, _backend)
    _library.impl("unpack", lambda key, *_: Plan.of(key)._unpack(), _backend)

torch.library.register_fake("thinmm::linear", _fake_linear, lib=_library)
torch.library.register_fake("thinmm::linear_out", lambda *_: None, lib=_library)
torch.library.register_fake("thinmm::unpack", lambda key, n, k, dtype: key.new_empty((n, k), dtype=dtype), lib=_library)
torch.library.register_autograd("thinmm::linear", _no_backward, lib=_library)


@register_flop_formula([torch.ops.thinmm.linear, torch.ops.thinmm.linear_out])
def _flops(x: Sequence[int], _key: object, _bias: object, _first_row: int, y: Any, *_: object, **__: object) -> int:
    """`y` is the number of rows, or the shape of the result."""
    return 2 * math.prod(x) * int(y if isinstance(y, (int, torch.SymInt)) else y[-1])
