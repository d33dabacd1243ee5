"""The tensor-level interface."""

from __future__ import annotations

from typing import Any, overload

import torch

from ._experts_plan import ExpertsPlan
from ._ops import NO_TRAINING, check_operands, linear_directly
from ._plan import NO_MATRIX, Plan
from ._torch import takes_forward_derivatives, untraced


def pack(
    weight: torch.Tensor,
    *,
    compact: bool = True,
    batch_invariant: bool = False,
    out_dtype: torch.dtype | None = None,
    grow: bool = False,
) -> Plan:
    """Packs a BF16 or FP32 matrix [n, k] on its device.

    Args:
        weight: The matrix, as in `torch.nn.Linear.weight`.
        compact: The plan owns all it needs, so `weight` can be freed. Otherwise it keeps `weight` too, as
            `plan.plain`, and reads whichever copy is faster.
        batch_invariant: A row's result has the same bits whatever else is in the batch.
        out_dtype: `torch.float32` for FP32 results from BF16 weights. By default the weights' type.
        grow: New weights that need more room get it, until a CUDA graph has captured the plan.
    """
    if not isinstance(weight, torch.Tensor):
        raise TypeError(f"weight must be a tensor, not {type(weight).__name__}")
    return Plan(weight, compact, batch_invariant, out_dtype or weight.dtype, grow)


def linear(
    x: torch.Tensor,
    plan: Plan,
    bias: torch.Tensor | None = None,
    *,
    out: torch.Tensor | None = None,
    rows: slice | None = None,
) -> torch.Tensor:
    """Computes `x @ weight[rows].T + bias` on the current stream, summed in FP32 and rounded once.

    Args:
        x: BF16 [..., k], with any strides.
        plan: The packed weights.
        bias: One value for each column of the result.
        out: Where to put the result. It must not overlap `x`.
        rows: Consecutive rows of the weights. By default all.
    """
    if not isinstance(plan, Plan):
        raise TypeError(f"plan must be what thinmm.pack() returns, not {type(plan).__name__}")
    if plan._depth:
        raise TypeError(NO_MATRIX)
    if takes_forward_derivatives():
        raise RuntimeError(NO_TRAINING)
    if out is None and rows is None and (direct := linear_directly(x, plan, bias)) is not None:
        return direct
    first_row, count = (0, plan.n) if rows is None else _row_range(rows, plan.n)
    if out is None:
        result: torch.Tensor = torch.ops.thinmm.linear.default(x, plan.key, bias, first_row, count, plan.out_dtype)
        return result
    if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in (x, bias, out)):
        raise RuntimeError(NO_TRAINING)
    check_operands(x, plan, bias, count, out)
    torch.ops.thinmm.linear_out.default(x, plan.key, bias, first_row, out)
    return out


@untraced
def update(plan: Plan, weight: torch.Tensor) -> None:
    """Repacks in place, so CUDA graphs captured earlier give the new result. Synchronises the plan's device.

    Raises:
        UnsupportedError: The new weights need more room than the plan has or may take. It keeps the old ones.
    """
    if weight.shape != (plan.n, plan.k):
        raise ValueError(f"the plan holds weights of the shape {[plan.n, plan.k]}, not {list(weight.shape)}")
    if weight.dtype != plan.dtype:
        raise TypeError(f"the plan holds weights in {plan.dtype}, not {weight.dtype}")
    plan._update(weight)


@overload
def unpack(plan: Plan) -> torch.Tensor: ...
@overload
def unpack(plan: ExpertsPlan) -> tuple[torch.Tensor, torch.Tensor]: ...
def unpack(plan: Plan | ExpertsPlan) -> Any:
    """A new tensor with the original weights, bit for bit. For experts, the pair `gate_up, down`."""
    if isinstance(plan, ExpertsPlan):
        return torch.ops.thinmm.unpack_experts.default(plan.key, plan.experts, plan.hidden, plan.inner)
    return torch.ops.thinmm.unpack.default(plan.key, plan.n, plan.k, plan.dtype)


def _row_range(rows: slice, n: int) -> tuple[int, int]:
    first = 0 if rows.start is None else rows.start
    stop = n if rows.stop is None else rows.stop
    if rows.step not in (None, 1) or not 0 <= first < stop <= n:
        raise ValueError(f"rows must be a non-empty slice of step 1 within 0:{n}, not {rows}")
    return first, stop - first
