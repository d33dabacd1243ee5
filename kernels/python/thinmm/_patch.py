"""Swaps the linear layers of a whole model, and swaps them back."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from ._module import Linear
from ._ops import ORDINARY_TYPES
from ._overrides import has_foreign_hooks, move_accelerate_hook, packed_weights, refresh_overrides
from ._report import LayerReport, PatchReport  # Version 0.1's pickles look for them here.
from ._rules import MIN_BYTES, Rules
from ._weight import PackedWeight


def patch(
    model: torch.nn.Module,
    *,
    compact: bool = True,
    batch_invariant: bool = False,
    skip: str | Sequence[str] = (),
    min_bytes: int = MIN_BYTES,
) -> PatchReport:
    """Replaces each torch.nn.Linear that gains from it by a thinmm.Linear, in place.

    Layers are packed and freed one at a time, so a compact model never needs much more memory than it had. If one
    fails, those before it are put back.

    Args:
        model: A model with its weights loaded, on the devices where it will run.
        compact: False keeps the plain weights beside the packed ones.
        batch_invariant: A row's result has the same bits whatever else is in the batch. A model has this property
            only if all its layers have it, so layers that gain no speed are then swapped too.
        skip: Shell-style patterns for the names of layers to leave, such as "lm_head" or "*.gate".
        min_bytes: Smaller matrices are left: the time of such a call is that of its launch.
    """
    if isinstance(model, torch.nn.Linear) and not isinstance(model, Linear):
        raise TypeError("patch() replaces the layers inside a model: use thinmm.Linear.from_linear() for one layer")
    rules = Rules(compact, batch_invariant, skip if isinstance(skip, str) else tuple(skip), min_bytes)
    bytes_before, tied = _model_bytes(model), _tied_storages(model)
    swapped: list[LayerReport] = []
    left: list[LayerReport] = []
    try:
        for names in _linear_names(model):
            done, report = _swap(model, names, rules, tied)
            (swapped if done else left).append(report)
    except BaseException:
        _restore(model, [model.get_submodule(layer.name) for layer in swapped])
        raise
    finally:
        refresh_overrides(model)
    stacks, others = _other_parameters(model, min_bytes)
    workspace = max((weight.plan.workspace_bytes for weight in packed_weights(model.parameters())), default=0)
    return PatchReport(tuple(swapped), (*left, *stacks), bytes_before, _model_bytes(model), workspace, tuple(others))


def unpatch(model: torch.nn.Module) -> None:
    """Makes each packed weight an ordinary parameter and each thinmm.Linear a torch.nn.Linear, one at a time."""
    try:
        _restore(model, list(model.modules()))
    finally:
        refresh_overrides(model)


def _linear_names(model: torch.nn.Module) -> list[list[str]]:
    """All the names of each unpacked layer. Holding the layers themselves would keep their weights alive."""
    names = defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, torch.nn.Linear) and not (isinstance(module, Linear) and module._packed() is not None):
            names[id(module)].append(name)
    return list(names.values())


def _swap(model: torch.nn.Module, names: list[str], rules: Rules, tied: set[int]) -> tuple[bool, LayerReport]:
    layer = model.get_submodule(names[0])
    assert isinstance(layer, torch.nn.Linear)
    shape, weight = (layer.out_features, layer.in_features), layer.weight
    reason = "skipped as asked" if rules.skips(*names) else _obstacle(layer)
    is_tied = reason is None and weight.untyped_storage().data_ptr() in tied
    reason = reason or rules.reason_to_leave(weight.shape, weight.dtype, weight.device, tied=is_tied)
    if reason is not None:
        return False, LayerReport(names[0], shape, reason)
    if isinstance(weight, PackedWeight):  # It is tied to a layer that was swapped before it.
        packed = Linear(weight.plan, layer.bias)._in_the_state_of(layer)
        packed._parameters["weight"] = weight  # type: ignore[assignment]
    else:
        compact = rules.compact and not is_tied
        packed = Linear.from_linear(layer, compact=compact, batch_invariant=rules.batch_invariant, grow=True)
        if (reason := rules.reason_to_discard(packed.plan)) is not None:
            return False, LayerReport(names[0], shape, reason)
    _take_along(layer, packed)
    for name in names:
        parent, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(parent), attribute, packed)
    if is_tied:  # A write through the embedding must come through the same door.
        _replace_parameter(model, weight, packed.weight)
    slow = ", on the CPU route, which is for testing" if packed.plan.device.type == "cpu" else ""
    return True, LayerReport(names[0], shape, packed.plan.facts.format + slow)


def _obstacle(layer: torch.nn.Linear) -> str | None:
    """Why a thinmm.Linear could not stand in for the layer."""
    if type(layer) not in (torch.nn.Linear, Linear):
        return f"a subclass, {type(layer).__name__}, may compute something else"
    if has_foreign_hooks(layer):
        return "its hooks would be lost"
    if layer._buffers or layer._modules or set(layer._parameters) != {"weight", "bias"}:
        return "it holds more than a weight and a bias, which would be lost"
    if not _is_ordinary(layer.weight) and not isinstance(layer.weight, PackedWeight):
        return f"the weights are a {type(layer.weight).__name__} on {layer.weight.device}, with no values to pack"
    return None


def _take_along(layer: torch.nn.Linear, packed: Linear) -> None:
    """Frameworks mark layers and parameters, as Transformers does those that it must not initialise again."""
    # A callable would be the old layer's, as after layer.compile().
    marks = {name: value for name, value in vars(layer).items() if not callable(value)}
    vars(packed).update({**marks, **vars(packed)})
    for name, parameter in packed.named_parameters():
        vars(parameter).update(vars(getattr(layer, name)))
    move_accelerate_hook(layer, packed)


def _replace_parameter(model: torch.nn.Module, old: torch.Tensor, new: Any) -> None:
    for module in model.modules():
        module._parameters.update({name: new for name, parameter in module._parameters.items() if parameter is old})


def _restore(model: torch.nn.Module, modules: Iterable[torch.nn.Module]) -> None:
    for module in modules:
        for weight in packed_weights(module.parameters(recurse=False)):
            _replace_parameter(model, weight, _as_ordinary(weight))
        if isinstance(module, Linear):
            for name, parameter in module.named_parameters():
                if name in module._trainable and not parameter.is_inference():
                    parameter.requires_grad_()
            del module._trainable, module._out_dtype
            module.__class__ = torch.nn.Linear  # type: ignore[assignment]
            move_accelerate_hook(module, module)


def _as_ordinary(weight: PackedWeight) -> torch.nn.Parameter:
    plain = weight.plan.plain if weight._whole else None
    with torch.inference_mode(False):
        parameter = torch.nn.Parameter(weight.detach().clone() if plain is None else plain, requires_grad=False)
        if weight.requires_grad and not parameter.is_inference():
            parameter.requires_grad_()
    vars(parameter).update(weight._attributes())
    return parameter


def _other_parameters(model: torch.nn.Module, min_bytes: int) -> tuple[list[LayerReport], list[LayerReport]]:
    """The large parameters outside linear layers: the stacks of matrices, and the rest."""
    stacks, others = [], []
    seen = {id(module._parameters.get("weight")) for module in model.modules() if isinstance(module, torch.nn.Linear)}
    for name, parameter in model.named_parameters():
        if id(parameter) in seen or torch.nn.parameter.is_lazy(parameter) or parameter.dim() == 0:
            continue
        if parameter.numel() * parameter.element_size() < max(min_bytes, 1):
            continue
        owner = model.get_submodule(name.rpartition(".")[0])
        shape = parameter.numel() // parameter.shape[-1], parameter.shape[-1]
        if parameter.dim() == 3 and not isinstance(owner, torch.nn.modules.conv._ConvNd):
            reason = f"{len(parameter)} matrices in one parameter, which {type(owner).__name__} multiplies itself"
            stacks.append(LayerReport(name, shape, reason))
        else:
            others.append(LayerReport(name, shape, f"a parameter of {type(owner).__name__}, which is no linear layer"))
    return stacks, others


def _is_ordinary(tensor: torch.Tensor) -> bool:
    return type(tensor) in ORDINARY_TYPES and tensor.layout == torch.strided and tensor.device.type in ("cuda", "cpu")


def _tensors(model: torch.nn.Module) -> Iterator[torch.Tensor]:
    """Each module's own plain tensors: a tied one comes once for every module that has it."""
    for module in model.modules():
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            plain = tensor.plan.plain if isinstance(tensor, PackedWeight) else tensor
            if plain is not None and _is_ordinary(plain):
                yield plain


def _tied_storages(model: torch.nn.Module) -> set[int]:
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in _tensors(model))
    return {address for address, count in users.items() if count > 1}


def _model_bytes(model: torch.nn.Module) -> int:
    storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage().nbytes() for tensor in _tensors(model)}
    plans = {weight.plan for weight in packed_weights(model.parameters())}
    return sum(storages.values()) + sum(plan.facts.owned_bytes for plan in plans)
