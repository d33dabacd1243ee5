"""What stands in for a layer's method in the engine, and the one for linear layers."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from typing import Any, ClassVar

import torch

import thinmm

from .weights import SKIP_VARIABLE, Engine, LayerPlan, packed_like, plan_of

# On a Hopper the engines have kernels of their own for these. docs/serving.md says what each is.
READ_DIRECTLY = thinmm.Rules(
    skip=(
        *("*.gate", "*.gate.*", "*.router", "*.router.*", "*.conv1d"),
        *("*.kv_b_proj", "*.fused_qkv_a_*", "*.wk", "*.weights_proj", "*.wk_weights_proj", "*.wkv_index", "*.wq_index"),
        *("*.fc1_latent_proj", "*.routed_expert_up_proj", "*.markov_w2", "*.injection.*"),
    )
)
_FUSED_QUERY_SHAPES = (2048, 2048), (4096, 2048)


class Method(ABC):
    """Of one layer. `reason_to_leave` says why it was never packed."""

    replaced: ClassVar[tuple[str, ...]]

    def __init__(self, name: str, engine: Engine, reason_to_leave: str | None = None) -> None:
        self.name, self.engine, self.reason_to_leave = name, engine, reason_to_leave
        skip = [pattern.strip() for pattern in os.environ.get(SKIP_VARIABLE, "").split(",")]
        self.rules = thinmm.Rules(skip=list(filter(None, skip)))

    def take_over(self, method: Any) -> None:
        """The object keeps its class, by which the engines choose checks and fast paths."""
        vars(method).update({name: getattr(self, name) for name in self.replaced if hasattr(method, name)})

    def is_in_charge_of(self, layer: Any) -> bool:
        return getattr(getattr(layer.quant_method, "apply", None), "__self__", None) is self

    @abstractmethod
    def plans(self, layer: Any) -> list[Any]:
        """Those behind the layer's parameters."""

    @abstractmethod
    def reason_after_loading(self, layer: Any, tied: Container[int]) -> str | None:
        """Proves the load, and says why the layer should go back to the engine. `tied` has the ids of parameters."""

    @abstractmethod
    def hand_back(self, layer: Any) -> None:
        """Gives the layer plain weights and the engine's method."""


class PackedLinear(Method):
    """What a linear layer's method does while its weights are packed. `stock` is that method as the engine made it."""

    replaced = "process_weights_after_loading", "apply", "apply_into", "apply_with_addend"

    def __init__(self, stock: Any, name: str, engine: Engine, reason_to_leave: str | None = None) -> None:
        super().__init__(name, engine, reason_to_leave)
        self.stock = stock

    def create_weights(self, others: Iterable[Any], layer: Any, *args: Any, **kwargs: Any) -> None:
        """`others` are the model's layers so far."""
        device = torch.empty(0).device
        with torch.device("meta"):
            self.stock.create_weights(layer, *args, **kwargs)
        outline = layer.weight
        self.reason_to_leave = self.reason_to_leave or self._reason_before_loading(outline, device)
        if self.reason_to_leave:
            self.stock.create_weights(layer, *args, **kwargs)
        else:
            zeros = _shared_zeros(outline.numel(), device, others).view(outline.shape)
            layer.weight = packed_like(outline, LayerPlan(zeros, self.name, self.engine))

    def process_weights_after_loading(self, layer: Any) -> None:
        """The engine's would lay the weights out for its own kernels."""
        if plan_of(layer) is None:
            self.stock.process_weights_after_loading(layer)

    def apply(self, layer: Any, x: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        # The weight is looked up in each call, since a draft model is given the target's head after it has loaded.
        plan = plan_of(layer)
        return self.stock.apply(layer, x, bias) if plan is None else thinmm.linear(x, plan, bias)

    def apply_into(self, layer: Any, x: torch.Tensor, output: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        """SGLang's, for an all-reduce buffer."""
        plan = plan_of(layer)
        return (
            self.stock.apply_into(layer, x, output, bias) if plan is None else thinmm.linear(x, plan, bias, out=output)
        )

    def apply_with_addend(self, layer: Any, x: torch.Tensor, addend: torch.Tensor, bias: Any = None) -> Any:
        """SGLang's."""
        return self.apply(layer, x, bias).add_(addend)

    def plans(self, layer: Any) -> list[Any]:
        return [] if (plan := plan_of(layer)) is None else [plan]

    def hand_back(self, layer: Any) -> None:
        if self.is_in_charge_of(layer):
            layer.quant_method.__dict__ = vars(self.stock)
        if isinstance(plan := plan_of(layer), LayerPlan) and plan.updates is None:  # Or it is another model's.
            layer.weight._unpack_in_place()
            if layer.quant_method is not None:
                layer.quant_method.process_weights_after_loading(layer)

    def _reason_before_loading(self, outline: torch.Tensor, device: torch.device) -> str | None:
        if self.rules.skips(self.name):
            return f"named in {SKIP_VARIABLE}"
        is_fused_query = self.name.endswith(".q_b_proj") and tuple(outline.shape) in _FUSED_QUERY_SHAPES
        if READ_DIRECTLY.skips(self.name) or is_fused_query:
            return "the engine's kernels read the weights directly"
        if device.type != self.engine.device_type:
            return f"the weights are created on {device}"
        return self.rules.reason_to_leave(outline.shape, outline.dtype, device)

    def reason_after_loading(self, layer: Any, tied: Container[int]) -> str | None:
        """Unpacking proves the load. Its writes stayed packed while they fitted, so a fresh plan judges the values."""
        plan = plan_of(layer)
        if plan is None or id(layer.weight) in tied:
            return self.reason_to_leave or "the weights are tied to another tensor"
        if not self.is_in_charge_of(layer):
            return "the model has given it another method"
        with plan._lock:
            plan._current()
        if plan._loan is not None:
            return "the model has taken the weights' address"
        return self.rules.reason_to_discard(thinmm.pack(plan._decode()))


def _shared_zeros(count: int, device: torch.device, layers: Iterable[Any]) -> torch.Tensor:
    """All layers are packed from the same zeros.

    If each freed its own, PyTorch's allocator would put the next plans into those larger blocks, and the gaps would
    cost much of the saving.
    """
    for layer in layers:
        zeros: torch.Tensor | None = getattr(plan_of(layer), "zeros", None)
        if zeros is not None and zeros.numel() >= count and zeros.device == device:
            return zeros.view(-1)[:count]
    return torch.zeros(count, dtype=torch.bfloat16, device=device)
