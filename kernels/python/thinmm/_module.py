"""A replacement for torch.nn.Linear."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ._functional import linear, pack, unpack, update
from ._ops import NO_TRAINING
from ._plan import Plan
from ._weight import PackedWeight


class Linear(torch.nn.Module):
    """A linear layer for inference over a plan. Its state_dict is that of a torch.nn.Linear."""

    bias: torch.nn.Parameter | None

    def __init__(self, plan: Plan, bias: torch.Tensor | None = None) -> None:
        super().__init__()
        self.plan = plan
        self.out_features, self.in_features = plan.n, plan.k
        self.register_parameter("bias", None if bias is None else torch.nn.Parameter(bias.detach(), False))

    @classmethod
    def from_linear(
        cls,
        layer: torch.nn.Linear,
        *,
        compact: bool = True,
        batch_invariant: bool = False,
        out_dtype: torch.dtype | None = None,
    ) -> Linear:
        """Packs a layer's weights and shares its bias. The layer is left as it is. The options are `pack`'s."""
        plan = pack(layer.weight, compact=compact, batch_invariant=batch_invariant, out_dtype=out_dtype)
        return cls(plan, layer.bias).train(layer.training)

    @property
    def weight(self) -> torch.Tensor:
        """The weights. In a compact layer, computing with them unpacks them and writing to them repacks them."""
        if self.plan.plain is not None:
            return self.plan.plain
        return unpack(self.plan) if torch.compiler.is_compiling() else PackedWeight.of(self.plan)

    def forward(self, input: torch.Tensor) -> torch.Tensor:  # noqa: A002 - torch.nn.Linear's name for it
        if self.training and torch.is_grad_enabled() and input.requires_grad:
            raise RuntimeError(NO_TRAINING)
        x = input.bfloat16() if input.dtype == torch.float32 and _autocasts_to_bf16(input.device.type) else input
        return linear(x, self.plan, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}, "
            f"format={self.plan.facts.format}, compact={self.plan.compact}"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            update(self.plan, value)
        else:
            super().__setattr__(name, value)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Linear:
        """Behind to(), cuda() and half(). A move packs the weights again on the new device."""
        old = self.plan
        target = fn(torch.empty(0, dtype=old.dtype, device=old.device))
        if target.dtype != old.dtype:
            raise TypeError(f"a thinmm.Linear cannot change from {old.dtype} to {target.dtype}: convert before packing")
        if target.device != old.device:
            self.plan = Plan(fn(unpack(old)), old.compact, old.batch_invariant, old.out_dtype)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = unpack(self.plan) if self.plan.plain is None else self.plan.plain
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        name = prefix + "weight"
        if name not in state_dict:
            missing_keys.append(name)
        else:
            try:
                update(self.plan, state_dict[name].to(self.plan.dtype))
            except (RuntimeError, ValueError) as error:
                error_msgs.append(f"{name}: {error}")
                return  # The old bias stays with the old weights.
        rest = {key: value for key, value in state_dict.items() if key != name}
        # Graphs captured earlier hold the bias's address, so it is copied even where the caller asks to assign.
        in_place = {**local_metadata, "assign_to_params_buffers": False}
        super()._load_from_state_dict(rest, prefix, in_place, strict, missing_keys, unexpected_keys, error_msgs)


def _autocasts_to_bf16(device_type: str) -> bool:
    return torch.is_autocast_enabled(device_type) and torch.get_autocast_dtype(device_type) == torch.bfloat16
