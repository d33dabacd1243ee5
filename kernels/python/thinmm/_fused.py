"""Transformers' fused experts: which of them compute thinmm's formula, and their forward on packed weights."""

from __future__ import annotations

from typing import Any

import torch

from ._experts import experts
from ._experts_plan import ExpertsPlan
from ._ops import NO_TRAINING, ORDINARY_TYPES
from ._stack import experts_of
from ._torch import is_transformed, untraced
from ._weight import PackedWeight

STACKS = "gate_up_proj", "down_proj"
_INTERFACE = "transformers.integrations.moe"
_PLAIN_IMPLEMENTATIONS = None, "eager", "auto", "batched_mm", "grouped_mm"
_ACTIVATIONS = {
    "torch.nn.functional.silu": "silu",
    "torch.nn.modules.activation.SiLU": "silu",
    "transformers.activations.SiLUActivation": "silu",
    "transformers.activations.GELUActivation": "gelu",
    "transformers.activations.GELUTanh": "gelu_tanh",
    "transformers.activations.NewGELUActivation": "gelu_tanh",
}


def is_fused_experts(module: torch.nn.Module) -> bool:
    """Whether Transformers describes the module to its own kernels for experts."""
    return "is_concatenated" in vars(module) and all(name in module._parameters for name in STACKS)


def activation_of(module: Any) -> str | None:
    """thinmm's name for it, if nothing watches it."""
    function = getattr(module, "act_fn", None)
    if isinstance(function, torch.nn.Module) and (function._forward_hooks or function._forward_pre_hooks):
        return None
    kind = function if function is torch.nn.functional.silu else type(function)
    return _ACTIVATIONS.get(f"{kind.__module__}.{kind.__name__}")


def reason_from_formula(module: Any) -> str | None:
    """Why the module may compute something else than `thinmm.experts`."""
    own_class: Any = type(module).__bases__[-1] if isinstance(module, PackedForward) else type(module)
    forward_is_own = getattr(own_class.forward, "__globals__", {}).get("__name__") != _INTERFACE
    holds_more = module._buffers or set(module._parameters) != set(STACKS) or set(module._modules) - {"act_fn"}
    is_laid_out_plainly = module.has_gate and module.is_concatenated and not module.is_transposed
    is_gated_plainly = getattr(module._apply_gate, "__module__", None) == _INTERFACE and activation_of(module)
    implementation = module.config._experts_implementation
    obstacles = {
        f"{own_class.__name__} has a forward of its own": forward_is_own,
        "the experts hold more than their matrices, such as biases": module.has_bias or holds_more,
        "each expert ends in a norm": getattr(module, "has_post_expert_norm", False),
        "the experts' matrices are transposed or interleaved": not is_laid_out_plainly,
        "the activation is no plain SiLU or GELU": not is_gated_plainly,
        f"the experts' implementation was chosen: {implementation}": implementation not in _PLAIN_IMPLEMENTATIONS,
    }
    return next(filter(obstacles.get, obstacles), None)


def plan_of_module(module: Any) -> ExpertsPlan | None:
    """The plan, unless other tensors have taken the parameters' places."""
    return experts_of(module._parameters.get(STACKS[0]), module._parameters.get(STACKS[1]))


class PackedForward(torch.nn.Module):
    """Mixed into the class of fused experts. Whatever the kernel does not serve goes to their own forward."""

    def forward(self, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor) -> Any:
        plan, operands = plan_of_module(self), (hidden_states, top_k_index, top_k_weights)
        if plan is None or not _serves(self, plan, hidden_states):
            return super().forward(*operands)
        if self.training and torch.is_grad_enabled() and any(t.requires_grad for t in (*operands, *self.parameters())):
            raise RuntimeError(NO_TRAINING)
        return experts(hidden_states, plan, top_k_index, top_k_weights)

    @untraced
    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        """Behind assignments, ties and load_state_dict(assign=True)."""
        weight = self._parameters.get(name)
        if isinstance(weight, PackedWeight) and weight.plan is not None and not weight._is_alias_of(param):
            weight._before_replacement(param)
        super().register_parameter(name, param)


def _serves(module: Any, plan: ExpertsPlan, x: torch.Tensor) -> bool:
    if type(x) not in ORDINARY_TYPES or x.dtype != torch.bfloat16 or is_transformed():
        return False
    if torch.is_autocast_enabled(x.device.type) and torch.get_autocast_dtype(x.device.type) != torch.bfloat16:
        return False
    if activation_of(module) != plan.activation or module.config._experts_implementation not in _PLAIN_IMPLEMENTATIONS:
        return False
    return torch.compiler.is_compiling() or plan.batch_invariant or not _is_lent(plan)


def _is_lent(plan: ExpertsPlan) -> bool:
    """The kernel would have to pack the lent weights for each call."""
    loans = [stack._loan for stack in plan._lenders if stack._loan is not None and stack._loan.is_in_use()]
    for loan in loans:
        loan.warn_once()
    return bool(loans)
