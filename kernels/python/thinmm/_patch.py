"""Swaps the linear layers and the fused experts of a whole model, and swaps them back."""

from __future__ import annotations

import math
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ._experts import pack_experts
from ._fused import STACKS, activation_of, is_fused_experts, plan_of_module, reason_from_formula
from ._module import Linear, trainable_in
from ._ops import ORDINARY_TYPES
from ._overrides import change_class, has_foreign_hooks, packed_weights, refresh_overrides
from ._plan import Plan
from ._report import LayerReport, PatchReport  # Pickles of the first layout look for them here.
from ._rules import MIN_BYTES, Rules
from ._stack import Stack
from ._torch import become, shares_storage
from ._weight import PackedWeight

_FUSED_PARENT = torch.nn.TransformerEncoderLayer


def patch(
    model: torch.nn.Module,
    *,
    compact: bool = True,
    batch_invariant: bool = False,
    skip: str | Sequence[str] = (),
    min_bytes: int = MIN_BYTES,
) -> PatchReport:
    """Makes each torch.nn.Linear that gains from it a thinmm.Linear. Layers and parameters stay the same objects.

    Transformers' fused experts are packed too, and are always compact.

    Layers are packed and freed one at a time, so a compact model never needs much more memory than it had. If one
    fails, those before it are put back, and the error names any for which there is no room.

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
    changed: list[str] = []
    for weight in packed_weights(model.parameters()):
        _take_back_loan(weight)
    try:
        for layer, names in _unpacked_layers(model).items():
            reason = "skipped as asked" if rules.skips(*names) else None
            if isinstance(layer, torch.nn.Linear):
                reason = reason or _obstacle(model, layer, names) or _swap(layer, rules, _is_tied(layer.weight, tied))
            else:
                reason = (
                    reason or _obstacle_to_experts(layer) or _swap_experts(layer, rules, _are_tied(model, layer, tied))
                )
            (left if reason else swapped).extend(_reports(layer, names[0], reason))
            changed += [] if reason else names[:1]
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # They hold the failed layer's memory.
        _roll_back(model, changed, error)
        raise
    finally:
        refresh_overrides(model)
    stacks, others = _other_parameters(model, min_bytes)
    workspace = max((weight.plan.workspace_bytes for weight in packed_weights(model.parameters())), default=0)
    return PatchReport(tuple(swapped), (*left, *stacks), bytes_before, _model_bytes(model), workspace, tuple(others))


def unpatch(model: torch.nn.Module) -> None:
    """Makes each packed weight an ordinary parameter and each thinmm.Linear a torch.nn.Linear, one at a time."""
    try:
        for module in model.modules():
            _restore(module)
    finally:
        refresh_overrides(model)


def _take_back_loan(weight: PackedWeight) -> None:
    weight._hide_memory()
    with weight.plan._lock:
        if weight.plan._loan is not None:
            weight.plan._current()


def _unpacked_layers(model: torch.nn.Module) -> dict[Any, list[str]]:
    """Each with all of its names."""
    names = defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        is_packed = (module._packed() if isinstance(module, Linear) else plan_of_module(module)) is not None
        if (isinstance(module, torch.nn.Linear) or is_fused_experts(module)) and not is_packed:
            names[module].append(name)
    return names


def _obstacle(model: torch.nn.Module, layer: torch.nn.Linear, names: list[str]) -> str | None:
    """Why a thinmm.Linear could not stand in for the layer."""
    if type(layer) not in (torch.nn.Linear, Linear):
        return f"a subclass, {type(layer).__name__}, may compute something else"
    if any(isinstance(model.get_submodule(name.rpartition(".")[0]), _FUSED_PARENT) for name in names):
        return f"{_FUSED_PARENT.__name__}'s fused kernel reads the weights itself"
    if has_foreign_hooks(layer):
        return "its hooks may read or replace the weights"
    if layer._buffers or layer._modules or set(layer._parameters) != {"weight", "bias"}:
        return "it holds more than a weight and a bias"
    weight = layer.weight
    if not _is_ordinary(weight) and not (isinstance(weight, PackedWeight) and weight._whole):
        return f"the weights are a {type(weight).__name__} on {weight.device}, with no values to pack"
    return None


def _obstacle_to_experts(layer: Any) -> str | None:
    if (reason := reason_from_formula(layer)) is not None:
        return reason
    if has_foreign_hooks(layer):
        return "its hooks may read or replace the weights"
    gate_up, down = (layer._parameters[name] for name in STACKS)
    for weight in (gate_up, down):
        if not _is_ordinary(weight) and not isinstance(weight, PackedWeight):
            return f"the weights are a {type(weight).__name__} on {weight.device}, with no values to pack"
    fit = down.dim() == 3 and gate_up.shape == (len(down), 2 * down.shape[2], down.shape[1])
    if not fit or (gate_up.dtype, gate_up.device) != (down.dtype, down.device):
        return "its two parameters do not fit each other"
    return None


def _fills_its_storage(weight: torch.Tensor) -> bool:
    return weight.is_contiguous() and weight.nbytes == weight.untyped_storage().nbytes()


def _is_tied(weight: torch.Tensor, tied: set[int]) -> bool:
    """To another tensor of the model, or as a view into someone's buffer."""
    if not _is_ordinary(weight):
        return False
    return weight.untyped_storage().data_ptr() in tied or (not _fills_its_storage(weight) and shares_storage(weight))


def _are_tied(model: torch.nn.Module, experts: Any, tied: set[int]) -> bool:
    """`tied` does not know packed weights."""
    weights = experts._parameters.values()
    plans = [weight.plan for weight in packed_weights(weights)]
    others = (w for module in model.modules() if plans and module is not experts for w in module._parameters.values())
    return any(_is_tied(w, tied) for w in weights) or any(w.plan in plans for w in packed_weights(others))


def _swap(layer: Any, rules: Rules, is_tied: bool) -> str | None:
    """Or returns the reason not to."""
    weight, trainable = layer.weight, trainable_in(layer)
    if not isinstance(weight, PackedWeight):  # Or it is tied to a layer that was swapped before it.
        if (reason := rules.reason_to_leave(weight.shape, weight.dtype, weight.device, tied=is_tied)) is not None:
            return reason
        compact = rules.compact and not is_tied
        plan = Linear.from_linear(layer, compact=compact, batch_invariant=rules.batch_invariant, grow=True).plan
        if (reason := rules.reason_to_discard(plan)) is not None:
            return reason
        _pack_in_place(weight, plan)
    change_class(layer, Linear)
    layer._trainable, layer._out_dtype = (*getattr(layer, "_trainable", ()), *trainable), weight.plan.out_dtype
    layer.requires_grad_(False)
    return None


def _swap_experts(layer: Any, rules: Rules, are_tied: bool) -> str | None:
    """Or returns the reason not to. refresh_overrides then gives the layer its forward."""
    gate_up, down = weights = [layer._parameters[name] for name in STACKS]
    count, hidden, inner = down.shape
    if (reason := rules.reason_to_leave_experts(count, hidden, inner, down.dtype, down.device)) is not None:
        return reason
    if are_tied:
        return "the weights are tied to another tensor, so packing would free nothing"
    for weight in packed_weights(weights):  # The other has been replaced.
        weight._unpack_in_place()
    plan = pack_experts(gate_up, down, activation=str(activation_of(layer)), batch_invariant=rules.batch_invariant)
    if (reason := rules.reason_to_discard(plan)) is not None:
        return reason
    layer._trainable = (*getattr(layer, "_trainable", ()), *trainable_in(layer))
    for weight, stack in zip(weights, Stack.both_of(plan)):
        _pack_in_place(weight, stack)
    return None


def _pack_in_place(weight: torch.Tensor, plan: Plan) -> None:
    """Views that were taken of it keep the plain weights alive, which are then a loan."""
    if plan.compact and _fills_its_storage(weight):
        plan._open_loan(weight.view(plan.n, plan.k).data)
    packed = PackedWeight.of(plan)
    vars(packed).update(vars(weight))
    become(weight, packed)
    del packed
    plan._end_loan()


def _reports(layer: Any, name: str, reason: str | None) -> list[LayerReport]:
    if not is_fused_experts(layer):
        return [LayerReport(name, (layer.out_features, layer.in_features), reason or _describe(layer.plan))]
    weights = {f"{name}.{stack}".lstrip("."): layer._parameters[stack] for stack in STACKS}
    return [LayerReport(name, _as_rows(weight), reason or _describe(weight.plan)) for name, weight in weights.items()]


def _as_rows(weight: torch.Tensor) -> tuple[int, int]:
    return math.prod(weight.shape[:-1]), weight.shape[-1]


def _describe(plan: Plan) -> str:
    lent = "" if plan._loan is None else ", but plain and no faster while other tensors share its memory"
    slow = ", on the CPU route, which is for testing" if plan.device.type == "cpu" else ""
    return plan.facts.format + lent + slow


def _restore(module: torch.nn.Module) -> None:
    for weight in packed_weights(module.parameters(recurse=False)):
        weight._unpack_in_place()
    if isinstance(module, Linear) or is_fused_experts(module):
        trainable = vars(module).pop("_trainable", ())
        for name, parameter in module.named_parameters():
            if name in trainable and not parameter.is_inference():
                parameter.requires_grad_()
    if isinstance(module, Linear):
        del module._out_dtype
        change_class(module, torch.nn.Linear)


def _roll_back(model: torch.nn.Module, names: list[str], error: BaseException) -> None:
    """From the last layer to the first, so that it needs no more memory than the way there did."""
    while names:
        try:
            _restore(model.get_submodule(names[-1]))
        except torch.OutOfMemoryError:
            raise torch.OutOfMemoryError(
                f"thinmm.patch failed, and there is no room to put back these layers, which stay packed and give the "
                f"right results: {', '.join(names)}. Free some memory, then call patch or thinmm.unpatch(model). "
                f"The failure: {error}"
            ) from error
        names.pop()


def _other_parameters(model: torch.nn.Module, min_bytes: int) -> tuple[list[LayerReport], list[LayerReport]]:
    """The large parameters outside linear layers and fused experts: the stacks of matrices, and the rest."""
    stacks, others = [], []
    seen = {id(module._parameters.get("weight")) for module in model.modules() if isinstance(module, torch.nn.Linear)}
    seen |= {id(module._parameters[name]) for module in model.modules() if is_fused_experts(module) for name in STACKS}
    for name, parameter in model.named_parameters():
        if id(parameter) in seen or torch.nn.parameter.is_lazy(parameter) or parameter.dim() == 0:
            continue
        if parameter.numel() * parameter.element_size() < max(min_bytes, 1):
            continue
        owner = model.get_submodule(name.rpartition(".")[0])
        shape = _as_rows(parameter)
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
