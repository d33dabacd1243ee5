"""The linear method that both engines get.

A layer's `weight` is a PackedWeight from the moment the engine creates it. The engine's loaders write to it as to any
parameter, at the start and in every later update, so nothing here has to know their paths. Once the checkpoint is in,
`settle` hands the layers that gain nothing back to the engine's own method.
"""

from __future__ import annotations

import gc
import logging
import math
import os
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

import thinmm

SKIP_VARIABLE = "THINMM_SKIP"
# Routers, MLA's absorbed and fused projections, and convolutions that are stored as linear layers.
READ_DIRECTLY = thinmm.Rules(
    skip=("*.gate", "*.router", "*.router.*", "*.kv_b_proj", "*.fused_qkv_a_proj*", "*.conv1d")
)
_MIB = 1 << 20

# The layers of the model that is loading. A model may drop some again, such as a head that it ties.
_loading: weakref.WeakKeyDictionary[torch.nn.Module, PackedMethod] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Engine:
    """What the method has to know of the engine that runs it."""

    logger: logging.Logger
    device_type: str
    batch_invariant: bool


class PackedMethod:
    """Each layer has its own. `stock` is the method that the layer would have had."""

    def __init__(self, stock: Any, name: str, engine: Engine, reason_to_leave: str | None = None) -> None:
        self.stock, self.name, self.engine, self.reason_to_leave = stock, name, engine, reason_to_leave
        self.own_attributes: frozenset[str] = frozenset()
        self._zeros: torch.Tensor | None = None
        skip = [pattern.strip() for pattern in os.environ.get(SKIP_VARIABLE, "").split(",")]
        self.rules = thinmm.Rules(skip=list(filter(None, skip)))

    def create_weights(
        self,
        layer: Any,
        input_size_per_partition: int,
        output_partition_sizes: Sequence[int],
        input_size: int,
        output_size: int,
        params_dtype: torch.dtype,
        **attributes: Any,
    ) -> None:
        shape, device = (sum(output_partition_sizes), input_size_per_partition), torch.empty(0).device
        self.reason_to_leave = self.reason_to_leave or self._reason_before_loading(shape, params_dtype, device)
        _loading[layer] = self
        if self.reason_to_leave:
            sizes = input_size_per_partition, output_partition_sizes, input_size, output_size
            self.stock.create_weights(layer, *sizes, params_dtype, **attributes)
            return
        zeros = self._borrow_zeros(math.prod(shape), device).view(shape)
        weight = thinmm.PackedWeight.of(thinmm.pack(zeros, batch_invariant=self.engine.batch_invariant, grow=True))
        self.own_attributes = frozenset(vars(weight))
        vars(weight).update(attributes, input_dim=1, output_dim=0)
        layer.register_parameter("weight", weight)

    def process_weights_after_loading(self, layer: Any) -> None:
        """The engines call this for every layer once all are loaded, and again after some kinds of update."""
        if layer in _loading:
            gc.collect()  # A dropped layer lives on in a cycle, through its weight's loader.
            methods = dict(_loading)
            _loading.clear()
            for method in methods.values():
                method._zeros = None
            self.engine.logger.info("%s", settle(methods))
            self.after_settling(methods)
            if layer.quant_method is self.stock:
                self.stock.process_weights_after_loading(layer)

    def after_settling(self, methods: Mapping[Any, PackedMethod]) -> None:
        """Called once for a model, with all its layers."""

    def apply(self, layer: Any, x: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        # The weight is looked up in each call, since a draft model is given the target's head after it has loaded.
        plan = plan_of(layer.weight)
        return self.stock.apply(layer, x, bias) if plan is None else thinmm.linear(x, plan, bias)

    def as_plain_parameter(self, weight: torch.Tensor, values: torch.Tensor) -> torch.nn.Parameter:
        """`values`, with the attributes that the engine has given `weight`."""
        parameter = torch.nn.Parameter(values, requires_grad=False)
        vars(parameter).update({name: value for name, value in vars(weight).items() if name not in self.own_attributes})
        return parameter

    def _borrow_zeros(self, count: int, device: torch.device) -> torch.Tensor:
        """All layers are packed from the same zeros.

        If each freed its own, PyTorch's allocator would put the next plans into those larger blocks, and the gaps
        would cost much of the saving.
        """
        for method in _loading.values():
            if method._zeros is not None and len(method._zeros) >= count and method._zeros.device == device:
                return method._zeros[:count]
        self._zeros = torch.zeros(count, dtype=torch.bfloat16, device=device)
        return self._zeros

    def _reason_before_loading(self, shape: tuple[int, int], dtype: torch.dtype, device: torch.device) -> str | None:
        if self.rules.skips(self.name):
            return f"named in {SKIP_VARIABLE}"
        if READ_DIRECTLY.skips(self.name):
            return "the engine's kernels read the weights directly"
        if device.type != self.engine.device_type:
            return f"the weights are created on {device}"
        return self.rules.reason_to_leave(shape, dtype, device)

    def reason_after_loading(self, weight: torch.Tensor) -> str | None:
        """A loader's writes stay packed while they fit, so a fresh plan judges the values as `patch` would."""
        if plan_of(weight) is None:
            return self.reason_to_leave or "the weights are tied to another tensor"
        return self.rules.reason_to_discard(thinmm.pack(weight))


def plan_of(weight: torch.Tensor) -> thinmm.Plan | None:
    """The plan, if `weight` is all of its matrix."""
    if not isinstance(weight, thinmm.PackedWeight):
        return None
    plan = weight.plan
    return plan if weight.shape == (plan.n, plan.k) and weight.is_contiguous() else None


def reason_from_class(layer: torch.nn.Module, engine_module: str) -> str | None:
    """A model's own forward may go round the method."""
    owner = type(layer).forward.__module__
    return None if owner == engine_module else f"a subclass, {type(layer).__name__}, may compute something else"


def settle(methods: Mapping[Any, PackedMethod]) -> str:
    """Gives each layer that gains nothing its plain weights and the engine's method. Returns the line for the log."""
    reasons = {layer: method.reason_after_loading(layer.weight) for layer, method in methods.items()}
    plans = {layer.weight.plan for layer, reason in reasons.items() if reason is None}
    before = sum(plan.facts.original_bytes for plan in plans)
    after = sum(plan.facts.owned_bytes for plan in plans)
    if before - after <= max((plan.workspace_bytes for plan in plans), default=0):
        reasons = {layer: reason or "the workspace would outweigh the saving" for layer, reason in reasons.items()}
        before = after = 0
    del plans

    # Layers that share a weight go on sharing it, and a plan is freed as soon as its last layer has let go.
    unpacked: weakref.WeakKeyDictionary[thinmm.Plan, torch.nn.Parameter] = weakref.WeakKeyDictionary()
    for layer, reason in reasons.items():
        if reason is not None:
            method, weight = methods[layer], layer.weight
            layer.quant_method = method.stock
            if (plan := plan_of(weight)) is not None:
                if plan not in unpacked:
                    unpacked[plan] = method.as_plain_parameter(weight, thinmm.unpack(plan))
                layer.weight = unpacked[plan]
    return _describe(Counter(reasons.values()), before, after)


def _describe(layers_by_reason: Counter[str | None], before: int, after: int) -> str:
    left = "".join(f"; left {count}: {reason}" for reason, count in layers_by_reason.items() if reason)
    return (
        f"thinmm packed {layers_by_reason[None]} of {sum(layers_by_reason.values())} linear layers, from "
        f"{before / _MIB:,.1f} to {after / _MIB:,.1f} MiB, which saves {(before - after) / _MIB:,.1f} MiB{left}"
    )


def clear_discarded(parameters: Iterable[torch.Tensor]) -> None:
    """After a sleep that discarded them, packed bytes are no valid matrix, and loading one shard would decode them."""
    with torch.no_grad():
        for parameter in parameters:
            if isinstance(parameter, thinmm.PackedWeight):
                parameter.zero_()
