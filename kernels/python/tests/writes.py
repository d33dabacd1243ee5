"""Ways to write a layer's weights, each as a function of the layer and a matrix of the same shape."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch

_library = torch.library.Library("thinmm_tests", "DEF")
_library.define("add_unannounced(Tensor target, Tensor addend) -> ()")
_library.impl("add_unannounced", lambda target, addend: [target.add_(addend), None][1], "CompositeExplicitAutograd")


def _add_through_data(layer: Any, w: torch.Tensor) -> None:
    layer.weight.data += w


def _through_older_views(layer: Any, w: torch.Tensor) -> None:
    first, second = layer.weight[:4], layer.weight.T
    first.copy_(w[:4])
    second.mul_(2)


def _after_a_conversion(layer: Any, w: torch.Tensor) -> None:
    weight = layer.weight
    layer.to(w.device, torch.bfloat16)
    weight.copy_(w)


def _seeded(write: Callable[[torch.Tensor], object]) -> Callable[[Any, torch.Tensor], object]:
    return lambda layer, _: (torch.manual_seed(1), write(layer.weight))


def _index(w: torch.Tensor, *indices: int) -> torch.Tensor:
    return torch.tensor(indices, device=w.device)


WRITES: dict[str, Callable[[Any, torch.Tensor], object]] = {
    "copy_": lambda layer, w: layer.weight.copy_(w),
    "copy_ from FP32 on the host": lambda layer, w: layer.weight.copy_(w.cpu().float()),
    "copy_ of one row to all": lambda layer, w: layer.weight.copy_(w[0]),
    "zero_": lambda layer, _: layer.weight.zero_(),
    "chained": lambda layer, w: layer.weight.zero_().add_(w).neg_(),
    "with itself": lambda layer, _: layer.weight.add_(layer.weight),
    "addmm_": lambda layer, w: layer.weight.addmm_(w[:, :1], w[:1]),
    "masked_fill_": lambda layer, w: layer.weight.masked_fill_(w > 0, 0),
    "init": _seeded(torch.nn.init.kaiming_uniform_),
    "init of rows": _seeded(lambda weight: torch.nn.init.normal_(weight[2:5])),
    "data.copy_": lambda layer, w: layer.weight.data.copy_(w),
    "data +=": _add_through_data,
    "detach": lambda layer, w: layer.weight.detach().sub_(w),
    "parameters()": lambda layer, w: next(layer.parameters()).data.lerp_(w, 0.5),
    "rows": lambda layer, w: operator.setitem(layer.weight, slice(3, 9), w[:6]),
    "one element": lambda layer, _: operator.setitem(layer.weight, (1, 2), 0.5),
    "indices": lambda layer, w: operator.setitem(layer.weight, _index(w, 5, 1), w[:2]),
    "narrow": lambda layer, w: layer.weight.data.narrow(1, 8, 16).copy_(w[:, :16]),
    "transposed": lambda layer, w: layer.weight.T.copy_(w.T),
    "diagonal": lambda layer, _: layer.weight.diagonal().fill_(1),
    "reshape": lambda layer, w: layer.weight.reshape(-1).index_copy_(0, _index(w, 7, 300), w[0, :2]),
    "chunk": lambda layer, w: layer.weight.chunk(2)[1].copy_(w.chunk(2)[0]),
    "unsafe_chunk": lambda layer, w: layer.weight.unsafe_chunk(2)[1].copy_(w.chunk(2)[0]),
    "as bits": lambda layer, _: layer.weight.view(torch.int16).bitwise_xor_(1),
    "as bytes": lambda layer, w: layer.weight.view(torch.uint8).copy_(w.view(torch.uint8)),
    "contiguous and to": lambda layer, w: layer.weight.contiguous().to(torch.bfloat16).copy_(w),
    "a copy, which is no write": lambda layer, w: layer.weight.T.contiguous().copy_(w.T),
    "older views": _through_older_views,
    "after a conversion": _after_a_conversion,
    "out=": lambda layer, w: torch.add(layer.weight, w, out=layer.weight),
    "out= of cat": lambda layer, w: torch.cat(w.chunk(2)[::-1], out=layer.weight.data),
    "out= of mm, to rows": lambda layer, w: torch.mm(w[:2, :1], w[:1], out=layer.weight[:2]),
    "foreach": lambda layer, w: torch._foreach_add_([layer.weight], [w]),
    "foreach, two views": lambda layer, w: torch._foreach_copy_(layer.weight.chunk(2), w.chunk(2)[::-1]),
    "state_dict": lambda layer, w: layer.state_dict()["weight"].copy_(w),
    "state_dict, data": lambda layer, w: layer.state_dict()["weight"].data[1:].add_(w[1:]),
    "load_state_dict": lambda layer, w: layer.load_state_dict({"weight": w}, strict=False),
    "an operator that does not say so": lambda layer, w: torch.ops.thinmm_tests.add_unannounced(layer.weight, w),
    "functional_call": lambda layer, w: torch.func.functional_call(layer, {"weight": w}, w[:2]),
}


def _swap_and_put_back(layer: Any, w: torch.Tensor) -> None:
    saved = layer.weight.data
    layer.weight.data = w
    layer.weight.data = saved


def _replace_and_put_back(layer: Any, w: torch.Tensor) -> None:
    saved = layer.weight
    layer.weight = torch.nn.Parameter(w)
    layer.weight = saved


def _load_and_put_back(layer: Any, w: torch.Tensor) -> None:
    saved = layer.state_dict()
    layer.load_state_dict(saved | {"weight": w}, assign=True)
    layer.load_state_dict(saved, assign=True)


# These give the layer other memory.
ASSIGNMENTS: dict[str, Callable[[Any, torch.Tensor], object]] = {
    "data =": lambda layer, w: setattr(layer.weight, "data", w),
    "data = a transposed view": lambda layer, w: setattr(layer.weight, "data", w.view(w.shape[::-1]).T),
    "data = its own rows, flipped": lambda layer, _: setattr(layer.weight, "data", layer.weight.data.flip(0)),
    "data swapped and put back": _swap_and_put_back,
    "weight =": lambda layer, w: setattr(layer, "weight", torch.nn.Parameter(w)),
    "weight replaced and put back": _replace_and_put_back,
    "assign=True": lambda layer, w: layer.load_state_dict({"weight": w}, strict=False, assign=True),
    "assign=True, and put back": _load_and_put_back,
    "vector_to_parameters": lambda layer, w: torch.nn.utils.vector_to_parameters(w.view(-1), [layer.weight]),
}
