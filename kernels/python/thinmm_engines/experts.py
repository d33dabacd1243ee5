"""What a layer of fused experts does while it is packed, in either engine."""

from __future__ import annotations

import dataclasses
import inspect
from abc import abstractmethod
from collections.abc import Container, Mapping
from typing import Any, ClassVar

import torch

import thinmm
from thinmm._stack import experts_of

from .methods import Method
from .weights import SKIP_VARIABLE, Engine, LayerStack, packed_like

PARAMETERS = "w13_weight", "w2_weight"
_ACTIVATIONS = "silu", "gelu", "gelu_tanh"


class PackedExperts(Method):
    """The parameters keep the checkpoint's layout, which the engine would change for some of its own kernels."""

    method_class: ClassVar[Any]
    layer_class: ClassVar[Any]
    known_subclasses: ClassVar[Container[str]] = ()  # Those that compute what their base does, by their full names.
    apply: ClassVar[Any]  # With the arguments of the engine's own.

    def __init__(self, method: Any, layer: Any, engine: Engine) -> None:
        super().__init__(getattr(layer, "layer_name", ""), engine)
        self.method, self._owes_processing = method, False

    @abstractmethod
    def activation(self, layer: Any) -> str:
        """The engine's name for it."""

    @abstractmethod
    def reason_from_engine(self, layer: Any) -> str | None:
        """Why the engine's own `apply` may compute something else than `thinmm.experts`, or needs plain weights."""

    def create_weights(self, create: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
        """`create` is the engine's."""
        device, others = torch.empty(0).device, set(layer._parameters)
        self.reason_to_leave = self._reason_from_layer(layer)
        if self.reason_to_leave is None:
            with torch.device("meta"):
                create(self.method, layer, *args, **kwargs)
            self.reason_to_leave = self._reason_from_outline(layer, others, device)
        if self.reason_to_leave:
            create(self.method, layer, *args, **kwargs)
            return
        count, hidden, inner = layer.w2_weight.shape
        plan = thinmm.ExpertsPlan(count, hidden, inner, device, self.activation(layer), self.engine.batch_invariant)
        for name, stack in zip(PARAMETERS, LayerStack.both_of(plan)):
            stack.watch(f"{self.name}.{name}", self.engine)
            setattr(layer, name, packed_like(getattr(layer, name), stack))
        self.take_over(self.method)

    def process_weights_after_loading(self, _layer: Any) -> None:
        """Nor for the plain tensors that a reload stages, as those are then copied into the packed ones."""
        self._owes_processing = True

    def plan_of(self, layer: Any) -> thinmm.ExpertsPlan:
        plan = experts_of(layer.w13_weight, layer.w2_weight)
        if plan is None:
            raise RuntimeError(
                f"thinmm: the packed weights of {self.name} were replaced by other tensors. Write to them with "
                f"copy_(), or name the layer in {SKIP_VARIABLE}."
            )
        return plan

    def plans(self, layer: Any) -> list[Any]:
        return [weight.plan for weight in _packed_weights(layer)]

    def hand_back(self, layer: Any) -> None:
        if self.reason_to_leave:
            return
        for name in self.replaced:
            vars(self.method).pop(name, None)
        for weight in _packed_weights(layer):
            if weight.plan.updates is None:  # Or it is another model's.
                weight._unpack_in_place()
        if self._owes_processing:
            self.method.process_weights_after_loading(layer)

    def reason_after_loading(self, layer: Any, tied: Container[int]) -> str | None:
        """The model may have changed the layer since it made it."""
        if reason := self.reason_to_leave:
            return reason
        if not self.is_in_charge_of(layer):
            return "the model has given it another method"
        weights = [getattr(layer, name, None) for name in PARAMETERS]
        if (plan := experts_of(*weights)) is None or any(id(weight) in tied for weight in weights):
            return "the weights are tied to another tensor"
        for stack in self.plans(layer):
            with stack._lock:
                stack._current()
            if stack._loan is not None:
                return "the model has taken the weights' address"
            stack.prove()
        if (reason := self._reason_from_layer(layer)) is None and self.activation(layer) != plan.activation:
            return "the model has given it another activation"
        return reason or self.rules.reason_to_discard(plan)

    def reason_from_class(self, instance: object, expected: type) -> str | None:
        kind = type(instance)
        if kind is expected or f"{kind.__module__}.{kind.__qualname__}" in self.known_subclasses:
            return None
        return f"a subclass, {kind.__name__}, may compute something else"

    def _reason_from_layer(self, layer: Any) -> str | None:
        if self.rules.skips(self.name):
            return f"named in {SKIP_VARIABLE}"
        for instance, kind in ((layer, self.layer_class), (self.method, self.method_class)):
            if reason := self.reason_from_class(instance, kind):
                return reason
        try:
            if layer.quant_method is not self.method:
                return "the engine has wrapped its method in another"
            if _arguments(type(self.method).apply) != _arguments(type(self).apply):
                raise AttributeError("its method's apply() takes other arguments")
            activation = self.activation(layer)
            return self.reason_from_engine(layer) if activation in _ACTIVATIONS else f"the activation is {activation}"
        except AttributeError as error:
            return f"this engine lacks a hook: {error}"

    def _reason_from_outline(self, layer: Any, others: set[str], device: torch.device) -> str | None:
        shapes = {name: tuple(weight.shape) for name, weight in layer.named_parameters() if name not in others}
        count, hidden, inner = down = (*shapes.get(PARAMETERS[1], ()), 0, 0, 0)[:3]
        if shapes != dict(zip(PARAMETERS, ((count, 2 * inner, hidden), down))):
            return "its parameters are not just a gate, an up and a down for each expert"
        if device.type != self.engine.device_type:
            return f"the weights are created on {device}"
        return self.rules.reason_to_leave_experts(count, hidden, inner, layer.w2_weight.dtype, device)


def reason_from_settings(config: Any, harmless: Container[str], reasons: Mapping[str, str]) -> str | None:
    """Of an engine's dataclass. Any other field must have its default, also one that a newer engine adds."""
    for field in dataclasses.fields(config):
        if field.name in harmless:
            continue
        value = getattr(config, field.name)
        is_default = (
            not value if field.default is False else value == field.default
        )  # A switch that is off may be None.
        if not is_default:
            return reasons.get(field.name, f"the layer sets {field.name}")
    return None


def _packed_weights(layer: Any) -> list[Any]:
    return [weight for weight in layer.parameters(recurse=False) if isinstance(weight, thinmm.PackedWeight)]


def _arguments(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)
