"""What `layer.weight` is when only the packed copy exists."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ._functional import unpack, update
from ._plan import Plan


class PackedWeight(torch.Tensor):
    """A plan's weights, or a view of them, with no storage: reading unpacks, and writing repacks.

    Model code often asks a layer for `weight.dtype`, which should cost nothing, and loaders write to `weight` or to
    slices of it, which on a plain copy would be lost.
    """

    plan: Plan
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def of(cls, plan: Plan, view: torch.Tensor | None = None) -> PackedWeight:
        """All the weights, or the part that `view` is of an unpacked copy."""
        if view is None:
            view = torch.empty(plan.n, plan.k, dtype=plan.dtype, device="meta")
        weight = torch.Tensor._make_wrapper_subclass(
            cls, view.shape, view.stride(), view.storage_offset(), dtype=view.dtype, device=plan.device
        )
        weight.plan = plan
        return weight

    def __repr__(self) -> str:  # type: ignore[override]
        return f"PackedWeight({list(self.shape)} of {self.plan!r})"

    @classmethod
    def __torch_dispatch__(cls, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        copies: dict[Plan, torch.Tensor] = {}

        def materialise(weight: PackedWeight) -> torch.Tensor:
            if weight.plan not in copies:
                copies[weight.plan] = unpack(weight.plan)
            elements = copies[weight.plan].view(-1).view(weight.dtype)
            return elements.as_strided(weight.shape, weight.stride(), weight.storage_offset())

        def tie_to_plan(result: torch.Tensor) -> torch.Tensor:
            for plan, copy in copies.items():
                if result.untyped_storage().data_ptr() == copy.data_ptr():
                    return cls.of(plan, result)
            return result

        plain_args, plain_kwargs = tree_map_only(cls, materialise, (args, kwargs or {}))
        results = op(*plain_args, **plain_kwargs)
        for written in _written_arguments(op, args, kwargs or {}):
            if isinstance(written, cls):
                update(written.plan, copies[written.plan])
        return tree_map_only(torch.Tensor, tie_to_plan, results)


def _written_arguments(op: Any, args: Any, kwargs: Any) -> list[Any]:
    written: list[Any] = []
    for position, argument in enumerate(op._schema.arguments):
        if argument.alias_info is not None and argument.alias_info.is_write:
            value = args[position] if position < len(args) else kwargs.get(argument.name)
            written += value if isinstance(value, (list, tuple)) else [value]
    return written
