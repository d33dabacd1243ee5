"""What one of PyTorch's operators does to its arguments."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist

from ._torch import tree_leaves, tree_map_only

_aten = torch.ops.aten
_OVERWRITERS = {_aten.copy_, _aten.zero_, _aten.fill_, _aten.uniform_, _aten.normal_}


def written_arguments(op: Any, args: Any, kwargs: Any) -> list[Any]:
    """Those that the operator's schema says it writes."""
    written = []
    for position, argument in enumerate(op._schema.arguments):
        if argument.alias_info is not None and argument.alias_info.is_write:
            written += tree_leaves(args[position] if position < len(args) else kwargs.get(argument.name))
    return written


def may_write_unannounced(op: Any) -> bool:
    """Collectives and running statistics are missing from their schemas, and an extension's writes may be."""
    if op.namespace == "aten":
        return "batch_norm" in op.name()
    return op.namespace != "prim" and str(op.name()) != "c10d::send"


def is_collective(op: Any) -> bool:
    """Whether the operator communicates, and may do so after it has returned."""
    return op.namespace in ("c10d", "_c10d_functional")


def overwrites_first_argument(op: Any) -> bool:
    """Whether the operator sets all of its first argument and reads none of it."""
    return op.overloadpacket in _OVERWRITERS


def run_to_completion(op: Any, args: Any, kwargs: Any) -> Any:
    """Runs the operator so that later work on the current stream, or on the host, sees all that it wrote."""
    if op.name() == "aten::copy_":
        return op(*args[:2])  # Without non_blocking.
    if not is_collective(op):
        return op(*args, **kwargs)
    if op.name() == "c10d::recv_any_source_" or dist.distributed_c10d._world.pg_coalesce_state:
        raise RuntimeError(
            "thinmm cannot wait for a batched transfer of packed weights, or for one from any source: "
            "use an ordinary tensor for it, then weight.copy_() that"
        )
    results = op(*args, **kwargs)
    if op.namespace == "c10d":
        return tree_map_only(torch.ScriptObject, _finished, results)
    return tree_map_only(torch.Tensor, torch.ops._c10d_functional.wait_tensor, results)


def _finished(boxed: Any) -> Any:
    """Waits, and gives the caller other work to wait for: Gloo would take a second wait for a second message."""
    work = dist.Work.unbox(boxed)
    if work is None:  # NCCL has put it on the current stream.
        return boxed
    work.wait()
    done: torch.futures.Future[Any] = torch.futures.Future()
    done.set_result([])
    return torch._C._distributed_c10d._create_work_from_future(done).boxed()  # type: ignore[attr-defined]
