"""The methods of a patched model that have to know about packed weights, and the hooks that a layer takes along."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ._module import Conversion, Linear, converted_apart, destination
from ._weight import PackedWeight


class _Method:
    """A function bound to one module. Held weakly, the module is still freed as soon as its user drops it."""

    def __init__(self, function: Callable[..., Any], module: torch.nn.Module) -> None:
        self._function, self._module = function, weakref.ref(module)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(self._module(), *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Method, (self._function, self._module())


def packed_weights(parameters: Iterable[torch.Tensor]) -> list[PackedWeight]:
    """Those of the parameters that are packed."""
    return [parameter for parameter in parameters if isinstance(parameter, PackedWeight)]


def _convert_all_or_nothing(module: Any, fn: Conversion, recurse: bool = True) -> Any:
    """half() would convert the embedding before the first packed layer could refuse."""
    for weight in packed_weights(module.parameters(recurse)):
        destination(weight, fn)
    with converted_apart(module, fn):
        return type(module)._apply(module, fn, recurse)


def _memory_footprint(module: Any, *args: Any, **kwargs: Any) -> int:
    """Transformers counts two bytes for each weight."""
    total: int = type(module).get_memory_footprint(module, *args, **kwargs)
    for weight in packed_weights(module.parameters()):
        total += weight.plan.facts.owned_bytes - weight.nbytes * weight.plan.compact
    return total


def refresh_overrides(model: torch.nn.Module) -> None:
    """Gives the overrides to the modules above packed weights, and takes them from all others."""
    for module in model.modules():
        is_above = not isinstance(module, Linear) and packed_weights(module.parameters())
        for name, function in (("_apply", _convert_all_or_nothing), ("get_memory_footprint", _memory_footprint)):
            if is_above and hasattr(type(module), name):
                vars(module).setdefault(name, _Method(function, module))
            elif isinstance(vars(module).get(name), _Method):
                del vars(module)[name]


def has_foreign_hooks(layer: torch.nn.Module) -> bool:
    """Whether anything but accelerate has changed what the layer does."""
    forward = vars(layer).get("_old_forward" if "_hf_hook" in vars(layer) else "forward", layer.forward)
    hooked = any(hooks for name, hooks in vars(layer).items() if name.endswith("_hooks"))
    return hooked or getattr(forward, "__func__", None) is not type(layer).forward


def move_accelerate_hook(source: torch.nn.Module, target: torch.nn.Module) -> None:
    """Wraps the forward of target's class in source's hook, if there is one. The two may be the same layer."""
    hook = vars(source).get("_hf_hook")
    if hook is not None:
        from accelerate.hooks import add_hook_to_module  # noqa: PLC0415 - installed wherever one of its hooks is

        for name in ("forward", "_old_forward", "_hf_hook"):
            vars(target).pop(name, None)
        add_hook_to_module(target, hook)
