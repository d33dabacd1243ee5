"""Swaps the linear layers of a whole model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch

from ._module import Linear

_MIB = 1 << 20
_HOPPER = 9
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class LayerReport:
    """What became of one linear layer."""

    name: str
    shape: tuple[int, int]
    reason: str


@dataclass(frozen=True)
class PatchReport:
    """What `patch` did. The sizes are those of the model's parameters, buffers and plans."""

    swapped: tuple[LayerReport, ...]
    left: tuple[LayerReport, ...]
    bytes_before: int
    bytes_after: int
    workspace_bytes: int

    def __str__(self) -> str:
        return "\n".join(
            (
                f"thinmm swapped {len(self.swapped)} of {len(self.swapped) + len(self.left)} linear layers",
                *_summarise("swapped", self.swapped),
                *_summarise("left", self.left),
                (
                    f"memory: {self.bytes_before / _MIB:,.1f} MiB before, {self.bytes_after / _MIB:,.1f} MiB after, "
                    f"and {self.workspace_bytes / _MIB:,.1f} MiB of workspace on each stream"
                ),
            )
        )


def patch(
    model: torch.nn.Module,
    *,
    compact: bool = True,
    batch_invariant: bool = False,
    skip: str | Sequence[str] = (),
    min_bytes: int = _MIB,
) -> PatchReport:
    """Replaces each torch.nn.Linear that gains from it by a thinmm.Linear, in place.

    Layers are packed and freed one at a time, so a compact model never needs much more memory than it had.

    Args:
        model: A model with its weights loaded, on the devices where it will run.
        compact: False keeps the plain weights beside the packed ones.
        batch_invariant: A row's result has the same bits whatever else is in the batch. A model has this property
            only if all its layers have it, so layers that gain no speed are then swapped too.
        skip: Shell-style patterns for the names of layers to leave, such as "lm_head" or "*.gate".
        min_bytes: Smaller matrices are left: the time of such a call is that of its launch.
    """
    if isinstance(model, torch.nn.Linear):
        raise TypeError("patch() replaces the layers inside a model: use thinmm.Linear.from_linear() for one layer")
    options = _Options(compact, batch_invariant, (skip,) if isinstance(skip, str) else tuple(skip), min_bytes)
    bytes_before = _model_bytes(model)
    tied = _tied_storages(model)
    swapped: list[LayerReport] = []
    left: list[LayerReport] = []
    for names in _linear_names(model):
        done, report = _swap(model, names, options, tied)
        (swapped if done else left).append(report)
    workspace = max((m.plan.workspace_bytes for m in model.modules() if isinstance(m, Linear)), default=0)
    return PatchReport(tuple(swapped), tuple(left), bytes_before, _model_bytes(model), workspace)


@dataclass(frozen=True)
class _Options:
    compact: bool
    batch_invariant: bool
    skip: tuple[str, ...]
    min_bytes: int


def _linear_names(model: torch.nn.Module) -> list[list[str]]:
    """All the names of each layer. Holding the layers themselves would keep their weights alive."""
    names = defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, torch.nn.Linear):
            names[id(module)].append(name)
    return list(names.values())


def _swap(model: torch.nn.Module, names: list[str], options: _Options, tied: set[int]) -> tuple[bool, LayerReport]:
    layer = model.get_submodule(names[0])
    assert isinstance(layer, torch.nn.Linear)
    shape = layer.out_features, layer.in_features
    reason = next(_reasons_to_leave(layer, names, options, tied), None)
    if reason is not None:
        return False, LayerReport(names[0], shape, reason)
    compact = options.compact and not _is_tied(layer, tied)
    packed = Linear.from_linear(layer, compact=compact, batch_invariant=options.batch_invariant)
    facts = packed.plan.facts
    if facts.format != "packed" and not options.batch_invariant:
        return False, LayerReport(names[0], shape, f"does not pack: {facts.reason}")
    for name in names:
        parent, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(parent), attribute, packed)
    slow = ", on the CPU route, which is for testing" if packed.plan.device.type == "cpu" else ""
    return True, LayerReport(names[0], shape, facts.format + slow)


def _reasons_to_leave(layer: torch.nn.Linear, names: list[str], options: _Options, tied: set[int]) -> Iterator[str]:
    if any(fnmatchcase(name, pattern) for name in names for pattern in options.skip):
        yield "skipped as asked"
    if type(layer) is not torch.nn.Linear:
        yield f"a subclass, {type(layer).__name__}, may compute something else"
    if layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer):
        yield "its hooks would be lost"
    weight = layer.weight
    if not _is_ordinary(weight):
        yield f"the weights are a {type(weight).__name__} on {weight.device}, with no values to pack"
    if weight.dtype != torch.bfloat16:
        yield f"the weights are {weight.dtype}, not torch.bfloat16"
    if options.batch_invariant:
        return
    if options.compact and _is_tied(layer, tied):
        yield "the weights are tied to another tensor, so packing would free nothing (compact=False swaps it)"
    if weight.nbytes < max(options.min_bytes, 1):
        yield f"under min_bytes ({options.min_bytes:,}), too small to gain"
    if weight.is_cuda and torch.cuda.get_device_capability(weight.device)[0] != _HOPPER:
        yield f"the packed kernels need a Hopper GPU, not {torch.cuda.get_device_name(weight.device)}"


def _is_tied(layer: torch.nn.Linear, tied: set[int]) -> bool:
    return layer.weight.untyped_storage().data_ptr() in tied


def _is_ordinary(tensor: torch.Tensor) -> bool:
    plain_type = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return plain_type and tensor.layout == torch.strided and tensor.device.type in ("cuda", "cpu")


def _tensors(model: torch.nn.Module) -> Iterator[torch.Tensor]:
    """Each module's own tensors: a tied one comes once for every module that has it."""
    for module in model.modules():
        yield from filter(_is_ordinary, (*module.parameters(recurse=False), *module.buffers(recurse=False)))
        if isinstance(module, Linear) and module.plan.plain is not None:
            yield module.plan.plain


def _tied_storages(model: torch.nn.Module) -> set[int]:
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in _tensors(model))
    return {address for address, count in users.items() if count > 1}


def _model_bytes(model: torch.nn.Module) -> int:
    storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage().nbytes() for tensor in _tensors(model)}
    plans = {module.plan for module in model.modules() if isinstance(module, Linear)}
    return sum(storages.values()) + sum(plan.facts.owned_bytes for plan in plans)


def _summarise(verb: str, layers: Sequence[LayerReport]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for layer in layers:
        by_reason[layer.reason].append(layer.name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        yield f"  {verb} {', '.join(names[:_NAMES_SHOWN])}{more}: {reason}"
