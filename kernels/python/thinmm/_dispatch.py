"""Where each of PyTorch's operators goes when one of its arguments is a packed weight.

a view                 is another packed weight, and costs nothing
x @ weight.T           runs the kernel
any other read         gets the plain or lent weights, or an unpacked copy
a write                goes to an unpacked copy, which is packed again before the operator returns

Of a layer's experts, only the matrices from the first that a view reaches to the last are unpacked.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from . import _effects
from ._memory import capturing, refuse_capture, uninitialised
from ._plan import Plan
from ._torch import tree_leaves, tree_map_only
from ._view import UNPATCH, View, same_place

_aten = torch.ops.aten
_COPY_IN_ANOTHER_PROCESS = (
    "thinmm sent a copy of these weights between processes, where PyTorch shares them, so a write would reach only "
    "this one. To share them, call thinmm.unpatch(model) before sending; for separate copies, send pickle.dumps(model)."
)


def _weights_in(tree: Any) -> list[View]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, View)]


def dispatch(op: Any, args: Any, kwargs: Any) -> Any:
    """Runs an operator that has a View among its arguments."""
    # In inference mode, linear(), reshape() and their like arrive whole.
    is_nested = bool(args) and getattr(args[0], "is_nested", False)
    if op.namespace == "aten" and not is_nested and (parts := op.decompose(*args, **kwargs)) is not NotImplemented:
        return parts
    if op.is_view and isinstance(base := args[0], View):
        views = op(base._window(base._contents.outline()), *args[1:], **kwargs)
        return tree_map_only(torch.Tensor, base._part, views)
    if op in _SHORTCUTS and (result := _SHORTCUTS[op](*args, **kwargs)) is not NotImplemented:
        return result
    return _on_values(op, args, kwargs)


def _on_values(op: Any, args: Any, kwargs: Any) -> Any:
    written = _weights_in(_effects.written_arguments(op, args, kwargs))
    weights = _weights_in((args, kwargs))
    if any(weight.plan is None for weight in weights):
        if written or _effects.is_collective(op):  # To torch.compile, this error means: end the graph, and run it.
            raise NotImplementedError(
                "thinmm cannot write packed weights inside a compiled graph: write them outside the compiled "
                "function, or compile it without fullgraph=True"
            )
        return _read(op, args, kwargs)
    if _effects.is_collective(op) or written:
        refuse_capture("write or send packed weights")
    could_miss_a_write = _effects.may_write_unannounced(op) and any(weight.plan._loan is None for weight in weights)
    if written or (could_miss_a_write and not capturing()):
        return _write(op, args, kwargs, weights, written)
    return _read(op, args, kwargs)


def _product(x: torch.Tensor, transposed: Any, bias: torch.Tensor | None = None, out: Any = None) -> Any:
    """x @ transposed + bias, if that is a BF16 product with consecutive rows of the weights."""
    if not isinstance(transposed, View) or transposed.dim() != 2 or x.dim() != 2 or isinstance(out, View):
        return NotImplemented
    (_, k, dtype, out_dtype, depth), rows = transposed._contents.matrix, transposed.shape[1]
    first_row, column = transposed.storage_offset() // k, transposed.storage_offset() % k
    fits = transposed.stride() == (1, k) and transposed.shape[0] == x.shape[1] == k and column == 0 and rows > 0
    if depth or not fits or {x.dtype, transposed.dtype, dtype, out_dtype} != {torch.bfloat16}:
        return NotImplemented
    if bias is not None and (bias.shape != (rows,) or bias.dtype != dtype):
        return NotImplemented
    if out is None:
        return torch.ops.thinmm.linear.default(x, transposed._key, bias, first_row, rows, dtype)
    if (out.dtype, out.shape) != (dtype, (len(x), rows)):
        return NotImplemented
    torch.ops.thinmm.linear_out.default(x, transposed._key, bias, first_row, out)
    return out


def _to_meta(weight: View, **options: Any) -> Any:
    is_meta = options.get("device") == torch.device("meta")
    return _aten._to_copy(weight._window(weight._contents.outline()), **options) if is_meta else NotImplemented


def _new_empty(weight: View, size: Any, **options: Any) -> Any:
    """With the weights' shape it gets their values: torch.distributed.checkpoint stores it in their place."""
    empty = _aten.new_empty(weight._key.new_empty(0, dtype=weight.dtype), size, **options)
    return empty.copy_(weight) if empty.shape == weight.shape else empty


def _copy_by_expert(target: torch.Tensor, source: torch.Tensor, _non_blocking: bool = False) -> Any:
    """So that a load needs room for one expert at a time."""
    if not isinstance(target, View) or target.plan is None or not target.plan._depth or target._is_alias_of(source):
        return NotImplemented
    if isinstance(source, View) and source.plan is target.plan:
        return target.copy_(source.clone())
    if target.dim() != 3 or target.stride(0) != target._row_length * target.plan.n // target.plan._depth:
        return NotImplemented
    with target.plan._writing():
        for part, values in zip(target.unbind(), source.expand(target.shape).unbind()):
            part.copy_(values)
    return target


# Each may answer NotImplemented.
_SHORTCUTS: dict[Any, Callable[..., Any]] = {
    _aten.mm.default: _product,
    _aten.mm.out: _product,
    _aten.addmm.default: lambda bias, x, weight, **scales: NotImplemented if scales else _product(x, weight, bias),
    _aten._to_copy.default: _to_meta,
    _aten.copy_.default: _copy_by_expert,
    _aten.new_empty.default: _new_empty,
    _aten.set_.source_Tensor: lambda to, source: NotImplemented if isinstance(to, View) else to.set_(source._borrow()),
    _aten.record_stream.default: lambda *_: None,  # The plan records the streams that use it.
}


def _may_stray(op: Any) -> bool:
    """Whether the operator can reach a storage beyond the view that it is given."""
    return "as_strided" in op.name()


def _in_all_values(view: View) -> torch.Tensor:
    return view._window(view._contents.values())


def _read(op: Any, args: Any, kwargs: Any) -> Any:
    plain_args, plain_kwargs = tree_map_only(View, _in_all_values if _may_stray(op) else View._values, (args, kwargs))
    if op is _aten._to_copy.default:  # Module.to() packs the result at once.
        plain_kwargs.pop("non_blocking", None)
    results = op(*plain_args, **plain_kwargs)
    if op.name().startswith(("aten::_unsafe_view", "aten::unsafe_split")):  # Views that do not say so.
        return tree_map_only(torch.Tensor, args[0]._part, results)
    return results


def _write(op: Any, args: Any, kwargs: Any, weights: list[View], written: list[View]) -> Any:
    """Runs the operator on unpacked copies and packs those that it changed. If it fails, they are dropped."""
    if op is _aten.copy_.default and args[0]._is_alias_of(args[1]):
        return args[0]
    plans = sorted({weight.plan for weight in weights}, key=id)  # One order for all threads.
    with contextlib.ExitStack() as locks:
        for plan in plans:
            locks.enter_context(plan._writing())
        rows = {plan: _rows_of(plan, weights) for plan in plans}
        copies = {plan: _working_copy(plan, rows[plan], op, weights) for plan in plans}

        def window_of(weight: View) -> torch.Tensor:
            return weight._window(copies[weight.plan], rows[weight.plan].start if weight.numel() else 0)

        windows = {id(weight): window_of(weight) for weight in weights}
        plain_args, plain_kwargs = tree_map_only(View, lambda weight: windows[id(weight)], (args, kwargs))
        results = _effects.run_to_completion(op, plain_args, plain_kwargs)
        for weight in weights:
            window, before = windows[id(weight)], window_of(weight)
            if not same_place(before, window) or window.untyped_storage() is not before.untyped_storage():
                raise RuntimeError(
                    f"{op} would change the shape or the storage of packed weights: assign to weight.data instead, "
                    f"or {UNPATCH}"
                )
        changed = {weight.plan for weight in written}
        if _effects.may_write_unannounced(op):
            changed |= {plan for plan in plans if plan not in changed and _differs(copies[plan], plan, rows[plan])}
        if any(plan._has_copy_in_another_process for plan in changed):
            raise RuntimeError(_COPY_IN_ANOTHER_PROCESS)
        for plan in filter(changed.__contains__, plans):
            plan._update_rows(rows[plan], copies[plan])
    originals = {id(windows[id(weight)]): weight for weight in weights}
    return tree_map_only(torch.Tensor, lambda result: originals.get(id(result), result), results)


def _rows_of(plan: Plan, weights: list[View]) -> range:
    spans = [rows for weight in weights if weight.plan is plan and (rows := weight._rows())]
    return range(min((rows.start for rows in spans), default=0), max((rows.stop for rows in spans), default=0))


def _working_copy(plan: Plan, rows: range, op: Any, weights: list[View]) -> torch.Tensor:
    """Weights that are about to be replaced are not read: after an engine's sleep, their memory holds anything."""
    target, *others = weights
    is_as_large = target.nbytes == len(rows) * plan.k * plan.dtype.itemsize
    fills_rows = target.plan is plan and target.is_contiguous() and is_as_large
    replaced = _effects.overwrites_first_argument(op) and fills_rows
    if replaced and all(other.plan is not plan for other in others):
        return uninitialised((len(rows), plan.k), plan.dtype, plan.device)
    return plan._copy_rows(rows)


def _differs(values: torch.Tensor, plan: Plan, rows: range) -> bool:
    return not torch.equal(values.view(torch.int16), plan._copy_rows(rows).view(torch.int16))


def _may_share_memory(target: torch.Tensor, source: torch.Tensor) -> Any:
    """`target.data = source` asks this and then takes the source's storage, so that must hold the values by then."""
    if isinstance(source, View) and source.plan is not None and not isinstance(target, View):
        source._show_memory()
    return _aten._has_compatible_shallow_copy_type.default.decompose(target, source)


# Only subclasses of Tensor carry this key, so ordinary tensors never come here.
_library = torch.library.Library("aten", "IMPL")
_library.impl("_has_compatible_shallow_copy_type", _may_share_memory, "PythonTLSSnapshot")
