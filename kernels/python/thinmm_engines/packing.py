"""Which of a model's layers are packed, and when.

A layer's `weight` is a PackedWeight from the moment the engine creates it. The engine's loaders write to it as to any
parameter, at the start and in every later update, so nothing here has to know their paths. Once the checkpoint is in,
`settle` proves it, and hands the layers that gain nothing back to the engine.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import gc
import inspect
import os
import weakref
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import torch

import thinmm

from .hooks import wrap, wrapped
from .updates import Updates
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
_REPLACED = "process_weights_after_loading", "apply", "apply_into", "apply_with_addend"
_MIB = 1 << 20

# The layers of the model that is loading. A model may drop some again, such as a head that it ties.
_loading: weakref.WeakKeyDictionary[torch.nn.Module, PackedMethod] = weakref.WeakKeyDictionary()


class PackedMethod:
    """What one layer's method does while its weights are packed. `stock` is that method as the engine made it."""

    def __init__(self, stock: Any, name: str, engine: Engine, reason_to_leave: str | None = None) -> None:
        self.stock, self.name, self.engine, self.reason_to_leave = stock, name, engine, reason_to_leave
        skip = [pattern.strip() for pattern in os.environ.get(SKIP_VARIABLE, "").split(",")]
        self.rules = thinmm.Rules(skip=list(filter(None, skip)))

    def create_weights(self, layer: Any, *args: Any, **kwargs: Any) -> None:
        device, _loading[layer] = torch.empty(0).device, self
        with torch.device("meta"):
            self.stock.create_weights(layer, *args, **kwargs)
        outline = layer.weight
        self.reason_to_leave = self.reason_to_leave or self._reason_before_loading(outline, device)
        if self.reason_to_leave:
            self.stock.create_weights(layer, *args, **kwargs)
        else:
            zeros = _shared_zeros(outline.numel(), device).view(outline.shape)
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

    def take_over(self, method: Any) -> None:
        """The object keeps its class, by which the engines choose checks and fast paths."""
        vars(method).update({name: getattr(self, name) for name in _REPLACED if hasattr(method, name)})

    def is_in_charge_of(self, layer: Any) -> bool:
        return getattr(getattr(layer.quant_method, "apply", None), "__self__", None) is self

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


def _shared_zeros(count: int, device: torch.device) -> torch.Tensor:
    """All layers are packed from the same zeros.

    If each freed its own, PyTorch's allocator would put the next plans into those larger blocks, and the gaps would
    cost much of the saving.
    """
    for layer in _loading:
        zeros: torch.Tensor | None = getattr(plan_of(layer), "zeros", None)
        if zeros is not None and zeros.numel() >= count and zeros.device == device:
            return zeros.view(-1)[:count]
    return torch.zeros(count, dtype=torch.bfloat16, device=device)


def load_packed(
    load: Callable[[], Any], engine: Engine, kinds: Mapping[type, Callable[[Any], str | None]], methods: Iterable[type]
) -> tuple[Any, dict[Any, PackedMethod], Updates]:
    """Runs the engine's loader, and returns its model with the layers that were seen.

    Args:
        load: Builds the model and loads its weights.
        engine: The engine.
        kinds: The classes of layer to pack, each with what gives a reason to leave one.
        methods: The classes of the engine's methods for weights that are not quantized.
    """
    begun: weakref.WeakKeyDictionary[Any, tuple[str, str | None]] = weakref.WeakKeyDictionary()

    def note_name(kind: type, initialise: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
        name = inspect.signature(initialise).bind(layer, *args, **kwargs).arguments.get("prefix", "")
        begun[layer] = name, kinds[kind](layer)
        initialise(layer, *args, **kwargs)

    def create_weights(create: Any, method: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
        if layer not in begun or type(method) not in methods:
            create(method, layer, *args, **kwargs)
            return
        name, reason = begun.pop(layer)  # So its own calls come to the branch above.
        packed = PackedMethod(copy.copy(method), name, engine, reason)
        packed.create_weights(layer, *args, **kwargs)
        if not packed.reason_to_leave:
            packed.take_over(method)

    with contextlib.ExitStack() as hooks:
        hooks.callback(_loading.clear)
        for kind in kinds:
            hooks.enter_context(wrapped(kind, "__init__", functools.partial(note_name, kind)))
        for method in methods:
            hooks.enter_context(wrapped(method, "create_weights", create_weights))
        model = load()
        gc.collect()  # A dropped layer lives on in a cycle, through its weight's loader.
        layers = dict(_loading)
    updates = settle(model, layers, engine)
    if hasattr(model, "load_weights"):
        wrap(model, "load_weights", updates.around_update)
    return model, layers, updates


def reason_from_class(layer: torch.nn.Module, engine_module: str) -> str | None:
    """A model's own forward may go round the method."""
    owner = type(layer).forward.__module__
    return None if owner == engine_module else f"a subclass, {type(layer).__name__}, may compute something else"


def settle(model: torch.nn.Module, methods: Mapping[Any, PackedMethod], engine: Engine) -> Updates:
    """Gives each layer that gains nothing its plain weights and the engine's method, and logs the outcome."""
    tied = {id(w) for module in model.modules() if module not in methods for w in module.parameters(recurse=False)}
    reasons = {layer: method.reason_after_loading(layer, tied) for layer, method in methods.items()}
    plans = {layer.weight.plan for layer, reason in reasons.items() if reason is None}
    if _saving(plans) <= max((plan.workspace_bytes for plan in plans), default=0):
        reasons = {layer: reason or "the workspace would outweigh the saving" for layer, reason in reasons.items()}
    del plans  # Each is freed as soon as its layer has let go.
    for layer, reason in reasons.items():
        if reason is not None:
            methods[layer].hand_back(layer)

    plans = {plan for layer in methods if isinstance(plan := plan_of(layer), LayerPlan)}
    loaded = [plan for plan in plans if plan.written is not None]
    updates = Updates(loaded)
    for plan in plans:
        plan.updates, plan.zeros = plan.updates or updates, None
    engine.logger.info("%s", _describe(Counter(reasons.values()), plans, len(plans) - len(loaded)))
    return updates


def _saving(plans: Iterable[thinmm.Plan]) -> int:
    return sum(plan.facts.original_bytes - plan.facts.owned_bytes for plan in plans)


def _describe(layers_by_reason: Counter[str | None], plans: Iterable[thinmm.Plan], unwritten: int) -> str:
    before, saved = sum(plan.facts.original_bytes for plan in plans), _saving(plans)
    proof = "; each unpacks to the bits that were written to it" if before else ""
    exception = f", but the checkpoint wrote nothing to {unwritten}" if unwritten else ""
    left = "".join(f"; left {count}: {reason}" for reason, count in layers_by_reason.items() if reason)
    return (
        f"thinmm packed {layers_by_reason[None]} of {sum(layers_by_reason.values())} linear layers, from "
        f"{before / _MIB:,.1f} to {(before - saved) / _MIB:,.1f} MiB, which saves {saved / _MIB:,.1f} MiB"
        f"{proof}{exception}{left}"
    )
