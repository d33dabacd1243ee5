"""A replacement for torch.nn.Linear."""

from __future__ import annotations

from typing import Any

import torch

from ._functional import linear, pack
from ._ops import NO_TRAINING, ORDINARY_TYPES
from ._plan import Plan
from ._torch import is_transformed, untraced
from ._weight import Conversion, PackedWeight


class Linear(torch.nn.Linear):
    """A torch.nn.Linear for inference, whose `weight` is a PackedWeight."""

    def __init__(self, plan: Plan, bias: torch.Tensor | None = None) -> None:
        torch.nn.Module.__init__(self)  # torch.nn.Linear's would allocate plain weights.
        self._trainable: tuple[str, ...] = ()  # The parameters that get gradients again after unpatch().
        self.plan = plan
        self.register_parameter("bias", None if bias is None else torch.nn.Parameter(bias.detach(), False))

    @classmethod
    def from_linear(
        cls,
        layer: torch.nn.Linear,
        *,
        compact: bool = True,
        batch_invariant: bool = False,
        out_dtype: torch.dtype | None = None,
        grow: bool = False,
    ) -> Linear:
        """Packs a layer's weights and shares its bias. The layer is left as it is. The options are `pack`'s."""
        plan = pack(layer.weight, compact=compact, batch_invariant=batch_invariant, out_dtype=out_dtype, grow=grow)
        packed = cls(plan, layer.bias)
        packed._trainable = trainable_in(layer)
        return packed.train(layer.training)

    @property
    def plan(self) -> Plan:
        """The plan behind `weight`. Assigning another gives the layer that plan's weights."""
        return self.weight.plan  # type: ignore[attr-defined, no-any-return]

    @plan.setter
    def plan(self, plan: Plan) -> None:
        self._parameters["weight"] = PackedWeight.of(plan)  # type: ignore[assignment]
        self.out_features, self.in_features, self._out_dtype = plan.n, plan.k, plan.out_dtype

    def _packed(self) -> PackedWeight | None:
        """The weight, unless another tensor has taken its place."""
        weight: Any = self._parameters.get("weight")
        return weight if type(weight) is PackedWeight and weight._whole and weight.plan is not None else None

    def forward(self, input: torch.Tensor) -> torch.Tensor:  # noqa: A002 - torch.nn.Linear's name for it
        weight = self._packed()
        if weight is None or type(input) not in ORDINARY_TYPES or input.is_nested or is_transformed():
            return self._as_pytorch_would(input)
        if self.training and torch.is_grad_enabled() and (input.requires_grad or weight.requires_grad):
            raise RuntimeError(NO_TRAINING)
        x, device_type = input, "cuda" if input.is_cuda else "cpu"
        if torch.is_autocast_enabled(device_type):
            if torch.get_autocast_dtype(device_type) != torch.bfloat16:
                return self._as_pytorch_would(input)
            x = input.bfloat16() if input.dtype in (torch.float32, torch.float16) else input
        own = self._parameters  # Module.__getattr__ takes a microsecond.
        return linear(x, weight.plan, own["bias"] if "bias" in own else self.bias)  # noqa: SIM401

    def _as_pytorch_would(self, x: torch.Tensor) -> torch.Tensor:
        """Whatever part of this is a BF16 product with packed weights still comes to the kernel."""
        operands = x, self.weight, self.bias
        if self._out_dtype is torch.float32:
            return torch.nn.functional.linear(*(t if t is None else t.float() for t in operands))
        return torch.nn.functional.linear(*operands)

    def extra_repr(self) -> str:
        if self._packed() is None:
            return super().extra_repr()
        return f"{super().extra_repr()}, format={self.plan.facts.format}, compact={self.plan.compact}"

    @untraced
    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        """Behind assignments, ties and load_state_dict(assign=True)."""
        if (weight := self._packed()) is not None:
            if name == "weight" and not weight._is_alias_of(param):
                weight._before_replacement(param)
            elif name == "bias" and self._parameters.get(name, param) is not param:
                weight.plan._refuse_if_captured("give a layer another bias by assignment", "Use bias.copy_()")
        super().register_parameter(name, param)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "plan" in state:  # The first layout kept the plan itself, and no weight among the parameters.
            self._parameters = {"weight": None, **self._parameters}
            self.plan, self._trainable = vars(self).pop("plan"), ()

    def _apply(self, fn: Conversion, recurse: bool = True) -> Any:
        return convert(self, super()._apply, fn, recurse)


def trainable_in(layer: torch.nn.Module) -> tuple[str, ...]:
    """The names of the parameters that get gradients."""
    return tuple(name for name, parameter in layer.named_parameters() if parameter.requires_grad)


def convert(module: torch.nn.Module, convert_the_rest: Any, conversion: Conversion, recurse: bool) -> Any:
    """Behind to(), cuda() and half(): a module's own packed weights convert themselves, hidden from PyTorch.

    It would swap each for a new tensor, which fails while a view or compiled code refers to it.
    """
    own: dict[str, Any] = module._parameters
    packed = {name: weight for name, weight in own.items() if isinstance(weight, PackedWeight)}
    for weight in packed.values():
        weight._convert(conversion)
    own.update(dict.fromkeys(packed))
    try:
        return convert_the_rest(conversion, recurse)
    finally:
        own.update(packed)
