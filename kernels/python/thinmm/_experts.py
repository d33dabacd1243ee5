"""The tensor-level interface to a layer of experts, and its operators."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch.utils.flop_counter import register_flop_formula

from ._experts_plan import ExpertsPlan, packed_experts
from ._keys import plan_of
from ._memory import on_device, uninitialised
from ._ops import NO_TRAINING, _as_matrix, _library, _no_backward
from ._plan import pitch
from ._torch import takes_forward_derivatives, untraced


@untraced
def pack_experts(
    gate_up: torch.Tensor, down: torch.Tensor, *, activation: str = "silu", batch_invariant: bool = False
) -> ExpertsPlan:
    """Packs a layer's BF16 experts on their device. The plan keeps neither tensor.

    Args:
        gate_up: [experts, 2 * inner, hidden]: each expert's gate, then its up.
        down: [experts, hidden, inner].
        activation: "silu", "gelu" or "gelu_tanh".
        batch_invariant: A token's result has the same bits whatever else is in the batch.
    """
    return packed_experts(gate_up, down, activation, batch_invariant)


def experts(x: torch.Tensor, plan: ExpertsPlan, topk_ids: torch.Tensor, topk_weights: torch.Tensor) -> torch.Tensor:
    """Computes the sum over each token's slots of `weight * down(activation(gate(x)) * up(x))`, on the current stream.

    Args:
        x: BF16 [..., hidden], with any strides.
        plan: The packed experts.
        topk_ids: Each slot's expert, as int32 or int64 [..., top_k]. One that the plan lacks, as -1, adds nothing.
        topk_weights: Each slot's weight, of the same shape and any floating-point type.
    """
    if not isinstance(plan, ExpertsPlan):
        raise TypeError(f"plan must be what thinmm.pack_experts() returns, not {type(plan).__name__}")
    if takes_forward_derivatives():
        raise RuntimeError(NO_TRAINING)
    _check_operands(x, plan, topk_ids, topk_weights)
    if topk_ids.dtype == torch.int64:  # Narrowed as it is, a huge id could become a valid one.
        topk_ids = topk_ids.clamp(-1, plan.experts).int()
    y: torch.Tensor = torch.ops.thinmm.experts.default(x, plan.key, topk_ids, topk_weights.float(), plan.inner)
    return y


@untraced
def update_expert(
    plan: ExpertsPlan,
    expert: int,
    *,
    gate: torch.Tensor | None = None,
    up: torch.Tensor | None = None,
    down: torch.Tensor | None = None,
) -> None:
    """Repacks these matrices in place, so CUDA graphs captured earlier give the new result. Synchronises the device."""
    given = {"gate": gate, "up": up, "down": down}
    plan._update(expert, {name: values for name, values in given.items() if values is not None})


def _check_operands(x: torch.Tensor, plan: ExpertsPlan, ids: torch.Tensor, weights: torch.Tensor) -> None:
    """The library sees only addresses, so it could not tell."""
    if x.dtype != torch.bfloat16:
        raise TypeError(f"thinmm takes x in torch.bfloat16, not {x.dtype}")
    if x.dim() == 0 or x.shape[-1] != plan.hidden:
        raise ValueError(f"x must have the shape [..., {plan.hidden}], not {list(x.shape)}")
    if ids.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"topk_ids must be in torch.int32 or torch.int64, not {ids.dtype}")
    if not weights.is_floating_point():
        raise TypeError(f"topk_weights must be of a floating-point type, not {weights.dtype}")
    if ids.dim() == 0 or ids.shape[:-1] != x.shape[:-1] or ids.shape[-1] == 0:
        raise ValueError(f"topk_ids must have one or more ids for each token of {list(x.shape)}, not {list(ids.shape)}")
    if weights.shape != ids.shape:
        raise ValueError(f"topk_weights must have the ids' shape {list(ids.shape)}, not {list(weights.shape)}")
    for name, tensor in (("x", x), ("topk_ids", ids), ("topk_weights", weights)):
        if tensor.device != plan.device:
            raise ValueError(f"{name} is on {tensor.device}, but the plan is on {plan.device}")


def _experts(x: torch.Tensor, key: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor, _inner: int) -> torch.Tensor:
    plan = plan_of(key, ExpertsPlan)
    _check_operands(x, plan, ids, weights)
    y = uninitialised(x.shape, x.dtype, x.device)
    if y.numel() > 0:
        rows, slots = _as_matrix(x), (-1, ids.shape[-1])
        ids, weights = ids.int().contiguous().view(slots), weights.float().contiguous().view(slots)
        with plan._lock, on_device(plan.device):
            for stack in tuple(plan._lenders):
                stack._current()
            plan._handle.run(rows, pitch(rows), ids, weights, y)
    return y


def _fake_unpack(key: torch.Tensor, count: int, hidden: int, inner: int) -> tuple[torch.Tensor, torch.Tensor]:
    gate_up = key.new_empty((count, 2 * inner, hidden), dtype=torch.bfloat16)
    return gate_up, gate_up.new_empty((count, hidden, inner))


_library.define("experts(Tensor x, Tensor key, Tensor ids, Tensor weights, SymInt inner) -> Tensor")
_library.define("unpack_experts(Tensor key, SymInt experts, SymInt hidden, SymInt inner) -> (Tensor, Tensor)")

for _backend in ("CPU", "CUDA"):
    _library.impl("experts", _experts, _backend)
    _library.impl("unpack_experts", lambda key, *_: plan_of(key, ExpertsPlan)._unpack(), _backend)

torch.library.register_fake("thinmm::experts", lambda x, *_: x.new_empty(x.shape), lib=_library)
torch.library.register_fake("thinmm::unpack_experts", _fake_unpack, lib=_library)
torch.library.register_autograd("thinmm::experts", _no_backward, lib=_library)


@register_flop_formula(torch.ops.thinmm.experts)
def _flops(x: Sequence[int], _key: object, ids: Sequence[int], _weights: object, inner: int, **_: object) -> int:
    """As if every slot had an expert."""
    return 2 * 3 * math.prod(ids) * x[-1] * inner
