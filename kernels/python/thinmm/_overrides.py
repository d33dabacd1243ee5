"""The methods of a patched model's other modules that have to know about packed weights, and a layer's hooks."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable
from typing import Any

import torch

from ._fused import PackedForward, is_fused_experts, reason_from_formula
from ._module import convert
from ._weight import Conversion, PackedWeight


def packed_weights(parameters: Iterable[torch.Tensor | None]) -> list[PackedWeight]:
    """Those of the parameters that are packed."""
    return [parameter for parameter in parameters if isinstance(parameter, PackedWeight)]


class _Tied(torch.nn.Module):
    """Mixed into the class of a module, such as an embedding or fused experts, that holds packed weights."""

    def _apply(self, fn: Conversion, recurse: bool = True) -> Any:
        return convert(self, super()._apply, fn, recurse)

    def __reduce_ex__(self, _protocol: Any) -> tuple[Any, ...]:
        arguments = type(self).__bases__[-1], isinstance(self, PackedForward)
        return _new_tied, arguments, self.__getstate__()  # type: ignore[no-untyped-call]


@functools.cache
def _tied_class(base: type, runs_experts: bool) -> Any:
    mixins = (_Tied, PackedForward) if runs_experts else (_Tied,)
    return type(base.__name__, (*mixins, base), {"__module__": base.__module__})


def _new_tied(base: type, runs_experts: bool = False) -> Any:
    return object.__new__(_tied_class(base, runs_experts))


def _memory_footprint(module: Any, *args: Any, **kwargs: Any) -> int:
    """Transformers counts two bytes for each weight."""
    total: int = type(module).get_memory_footprint(module, *args, **kwargs)
    for weight in packed_weights(module.parameters()):
        total += weight.plan.facts.owned_bytes - weight.nbytes * weight.plan.compact
    return total


def refresh_overrides(model: torch.nn.Module) -> None:
    """Gives the overrides to the modules that need them, and takes them from all others."""
    for module in model.modules():
        for name in ("get_memory_footprint", "_apply"):
            if getattr(vars(module).get(name), "func", None) in (_memory_footprint, _convert_all_or_nothing):
                del vars(module)[name]
        if isinstance(module, _Tied):
            change_class(module, type(module).__bases__[-1])
        if not isinstance(module, torch.nn.Linear) and packed_weights(module.parameters(recurse=False)):
            base: type = type(module)
            change_class(module, _tied_class(base, is_fused_experts(module) and not reason_from_formula(module)))
        if hasattr(type(module), "get_memory_footprint") and packed_weights(module.parameters()):
            # A shallow copy has the same tensors, and makes no cycle that would keep them alive.
            vars(module)["get_memory_footprint"] = functools.partial(_memory_footprint, copy.copy(module))


# Pickles of the second layout hold `_Method(function, module)` for this function and for _memory_footprint.
_Method = functools.partial


def _convert_all_or_nothing(module: Any, fn: Conversion, recurse: bool = True) -> Any:
    return convert(module, functools.partial(type(module)._apply, module), fn, recurse)


def has_foreign_hooks(layer: torch.nn.Module) -> bool:
    """Whether anything but accelerate has changed what the layer does."""
    forward = vars(layer).get("_old_forward" if "_hf_hook" in vars(layer) else "forward", layer.forward)
    hooked = any(hooks for name, hooks in vars(layer).items() if name.endswith("_hooks"))
    return hooked or getattr(forward, "__func__", None) is not type(layer).forward


def change_class(layer: torch.nn.Module, new: type[torch.nn.Module]) -> None:
    """accelerate's hook calls the forward that it found, also after it is removed."""
    old, layer.__class__ = type(layer), new
    name = "_old_forward" if "_hf_hook" in vars(layer) else "forward"
    if getattr(vars(layer).get(name), "__func__", None) is old.forward:
        vars(layer)[name] = new.forward.__get__(layer)
