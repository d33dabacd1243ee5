"""Which of a model's layers are packed, and when.

A layer's weights are PackedWeights from the moment the engine creates them. Its loaders write to them as to any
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
import pkgutil
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import torch

import thinmm

from .experts import PackedExperts
from .hooks import wrap, wrapped
from .methods import Method, PackedLinear
from .updates import Updates
from .weights import Engine, LayerPlan, Watched

_MIB = 1 << 20
_PROBED_TOKENS = tuple(1 << power for power in range(14))


def load_packed(
    load: Callable[[], Any],
    engine: Engine,
    kinds: Mapping[type, Callable[[Any], str | None]],
    methods: Iterable[type],
    experts: str,
) -> tuple[Any, dict[Any, Method], Updates]:
    """Runs the engine's loader, and returns its model with the layers that were seen.

    Args:
        load: Builds the model and loads its weights.
        engine: The engine.
        kinds: The classes of layer to pack, each with what gives a reason to leave one.
        methods: The classes of the engine's methods for weights that are not quantized.
        experts: The engine's subclass of PackedExperts, as `module:class`. Without its hooks, experts are left.
    """
    # A model may drop some layers again, such as a head that it ties.
    loading: weakref.WeakKeyDictionary[Any, Method] = weakref.WeakKeyDictionary()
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
        packed = loading[layer] = PackedLinear(copy.copy(method), name, engine, reason)
        packed.create_weights(loading, layer, *args, **kwargs)
        if not packed.reason_to_leave:
            packed.take_over(method)

    def create_experts(create: Any, method: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
        packed = loading[layer] = packed_experts(method, layer, engine)
        packed.create_weights(create, layer, *args, **kwargs)

    with contextlib.ExitStack() as hooks:
        hooks.callback(loading.clear)
        try:
            packed_experts, remark = pkgutil.resolve_name(experts), ""
            hooks.enter_context(wrapped(packed_experts.method_class, "create_weights", create_experts))
        except (ImportError, AttributeError, KeyError) as error:
            remark = f"; left any experts: this engine lacks a hook: {error}"
        for kind in kinds:
            hooks.enter_context(wrapped(kind, "__init__", functools.partial(note_name, kind)))
        for method in methods:
            hooks.enter_context(wrapped(method, "create_weights", create_weights))
        model = load()
        gc.collect()  # A dropped layer lives on in a cycle, through its weight's loader.
        layers = dict(loading)
    updates = settle(model, layers, engine, remark)
    if hasattr(model, "load_weights"):
        wrap(model, "load_weights", updates.around_update)
    return model, layers, updates


def reason_from_class(layer: torch.nn.Module, engine_module: str) -> str | None:
    """A model's own forward may go round the method."""
    owner = type(layer).forward.__module__
    return None if owner == engine_module else f"a subclass, {type(layer).__name__}, may compute something else"


def settle(model: torch.nn.Module, methods: Mapping[Any, Method], engine: Engine, remark: str) -> Updates:
    """Gives each layer that gains nothing its plain weights and the engine's method, and logs the outcome."""
    tied = {id(w) for module in model.modules() if module not in methods for w in module.parameters(recurse=False)}
    reasons = {layer: method.reason_after_loading(layer, tied) for layer, method in methods.items()}
    plans = {plan for layer, reason in reasons.items() if reason is None for plan in methods[layer].plans(layer)}
    if _saving(plans) <= max((plan.workspace_bytes for plan in plans), default=0):
        reasons = {layer: reason or "the workspace would outweigh the saving" for layer, reason in reasons.items()}
    del plans  # Each is freed as soon as its layer has let go.
    for layer, reason in reasons.items():
        if reason is not None:
            methods[layer].hand_back(layer)

    plans = {plan for layer, method in methods.items() for plan in method.plans(layer) if isinstance(plan, Watched)}
    updates = Updates({plan: set(plan.written) for plan in plans})
    for plan in plans:
        plan.finish_loading(updates)
    linear: Counter[str | None] = Counter()
    experts: Counter[str | None] = Counter()
    for layer, reason in reasons.items():
        (experts if isinstance(methods[layer], PackedExperts) else linear)[reason] += 1
    engine.logger.info("%s%s%s", _describe(linear, experts, plans), remark, _describe_tables(plans))
    return updates


def _saving(plans: Iterable[thinmm.Plan]) -> int:
    return sum(plan.facts.original_bytes - plan.facts.owned_bytes for plan in plans)


def _describe(linear: Counter[str | None], experts: Counter[str | None], plans: Collection[Watched]) -> str:
    """The layers are counted by the reason to leave them."""
    counts = f"{linear[None]} of {sum(linear.values())} linear layers"
    counts += f" and {experts[None]} of {sum(experts.values())} layers of experts" if experts else ""
    before, saved = sum(plan.facts.original_bytes for plan in plans), _saving(plans)
    proof = "; each unpacks to the bits that were written to it" if before else ""
    unwritten = sum(plan.matrices - len(plan.written) for plan in plans)
    exception = f", but the checkpoint wrote nothing to {unwritten} of their matrices" if unwritten else ""
    left = "".join(f"; left {count}: {reason}" for reason, count in linear.items() if reason)
    left += "".join(f"; left the experts of {count}: {reason}" for reason, count in experts.items() if reason)
    return (
        f"thinmm packed {counts}, from {before / _MIB:,.1f} to {(before - saved) / _MIB:,.1f} MiB, which saves "
        f"{saved / _MIB:,.1f} MiB{proof}{exception}{left}"
    )


def _describe_tables(plans: Iterable[Watched]) -> str:
    """Asks the plans for their routes, since a table that is named may be refused, or list other shapes."""
    shapes = {(plan.n, plan.k): plan for plan in plans if isinstance(plan, LayerPlan)}
    tables = sorted({table for plan in shapes.values() for m in _PROBED_TOKENS if (table := plan._table(m))})
    sources = " and ".join(map(_printable, tables)) or "no table"
    named = os.environ.get("THINMM_TABLE")
    is_idle = named and not any(named.startswith(table) for table in tables)  # The library cuts a long path short.
    return f"; routes from {sources}" + (
        f", and none from THINMM_TABLE={_printable(named)}" if named and is_idle else ""
    )


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
