"""A replacement for torch.nn.Linear."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ._functional import linear, pack, untraced, update
from ._ops import NO_TRAINING
from ._plan import Plan
from ._weight import PackedWeight

Conversion = Callable[[torch.Tensor], torch.Tensor]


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
        return cls(plan, layer.bias)._in_the_state_of(layer)

    def _in_the_state_of(self, layer: torch.nn.Linear) -> Linear:
        self._trainable = tuple(name for name, parameter in layer.named_parameters() if parameter.requires_grad)
        return self.train(layer.training)

    @property
    def plan(self) -> Plan:
        """The plan behind `weight`. Assigning another gives the layer that plan's weights."""
        return self.weight.plan  # type: ignore[attr-defined, no-any-return]

    @plan.setter
    def plan(self, plan: Plan) -> None:
        self._parameters["weight"] = PackedWeight.of(plan)  # type: ignore[assignment]
        self.out_features, self.in_features, self._out_dtype = plan.n, plan.k, plan.out_dtype

    def _packed(self) -> PackedWeight | None:
        """The weight, unless functional_call or a framework has put another tensor in its place."""
        weight: Any = self._parameters.get("weight")
        return weight if type(weight) is PackedWeight and weight._whole and weight.plan is not None else None

    def forward(self, input: torch.Tensor) -> torch.Tensor:  # noqa: A002 - torch.nn.Linear's name for it
        weight = self._packed()
        if weight is None:
            operands = (input, self.weight, self.bias)
            return torch.nn.functional.linear(*(t if t is None else t.to(self._out_dtype) for t in operands))
        if self.training and input.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(NO_TRAINING)
        x = input.bfloat16() if input.dtype is torch.float32 and _autocasts_to_bf16(input.device.type) else input
        own = self._parameters  # Module.__getattr__ takes a microsecond.
        return linear(x, weight.plan, own["bias"] if "bias" in own else self.bias)  # noqa: SIM401

    def extra_repr(self) -> str:
        if self._packed() is None:
            return super().extra_repr()
        return f"{super().extra_repr()}, format={self.plan.facts.format}, compact={self.plan.compact}"

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and self._packed() is not None:
            self._replace_weight(value)
        else:
            super().__setattr__(name, value)

    @untraced
    def _replace_weight(self, values: torch.Tensor) -> None:
        old = self._packed()
        assert old is not None
        if not old._is_alias_of(values):
            plan = old.plan
            old._replace_values(values, keep_views=True)
            self.plan = plan

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "plan" in state:  # Version 0.1 kept the plan itself, and no weight among the parameters.
            self._parameters = {"weight": None, **self._parameters}
            self.plan, self._trainable = vars(self).pop("plan"), ()

    def _apply(self, fn: Conversion, recurse: bool = True) -> Linear:
        """Behind to(), cuda() and half()."""
        with converted_apart(self, fn):
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self._packed() is None and self._out_dtype != torch.float32:
            self._out_dtype = self.weight.dtype
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not keep_vars and (weight := self._packed()) is not None:
            destination[prefix + "weight"] = weight._for_state_dict()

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
        name, weight = prefix + "weight", self._packed()
        if weight is not None:
            if name in state_dict:
                try:
                    update(weight.plan, state_dict[name].to(weight.dtype))
                except (RuntimeError, ValueError) as error:
                    error_msgs.append(f"{name}: {error}")
                    return  # The old bias stays with the old weights.
                state_dict = {**state_dict, name: weight}  # Copying it to itself does nothing.
            # Graphs captured earlier hold the bias's address, so it is copied even where the caller asks to assign.
            local_metadata = {**local_metadata, "assign_to_params_buffers": False}
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )


@contextlib.contextmanager
def converted_apart(module: torch.nn.Module, conversion: Conversion) -> Iterator[None]:
    """Packs a module's own packed weights again where the conversion takes them, and hides them from PyTorch's.

    That would swap each for a new tensor, which fails while a view or compiled code refers to it.
    """
    own: dict[str, Any] = module._parameters
    packed = {name: weight for name, weight in own.items() if isinstance(weight, PackedWeight)}
    for weight in packed.values():
        weight.data = weight.to(destination(weight, conversion))
    own.update(dict.fromkeys(packed))
    try:
        yield
    finally:
        own.update(packed)


def destination(weight: PackedWeight, conversion: Conversion) -> torch.device:
    """Where one of Module.to()'s conversions takes a weight. Raises if the weight could not stay packed."""
    target = conversion(torch.empty(0, dtype=weight.dtype, device=weight.device))
    advice = "convert before packing, or call thinmm.unpatch(model) first"
    if target.dtype != weight.dtype:
        raise TypeError(f"packed weights cannot change from {weight.dtype} to {target.dtype}: {advice}")
    if target.device.type not in ("cuda", "cpu"):
        raise ValueError(f"packed weights must be on a CUDA device or the CPU, not on {target.device}: {advice}")
    return target.device


def _autocasts_to_bf16(device_type: str) -> bool:
    return torch.is_autocast_enabled(device_type) and torch.get_autocast_dtype(device_type) == torch.bfloat16
