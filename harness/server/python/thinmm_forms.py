"""The forms that a Python candidate may have. Each turns weights into functions of x."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch
from thinmm_tensors import DTYPES


class FormError(Exception):
    """The file, or what it returned, is not in the form that the gate takes."""


class DeclinedError(Exception):
    """The candidate does not serve these weights or this call."""


# For some rows of the weights, the function of x and the bias that uses them.
Projection = Callable[[range], Callable[..., object]]


def _wait_for(weight: torch.Tensor) -> None:
    """What was made from it may be used on any stream."""
    if weight.is_cuda:
        torch.cuda.synchronize()


def _or_decline(function: Callable[..., object], *arguments: object, **keywords: object) -> object:
    try:
        return function(*arguments, **keywords)
    except NotImplementedError as error:
        raise DeclinedError from error


def _bias_parameter(linear: Callable[..., object]) -> inspect.Parameter | None:
    """The one named bias, or else a third that must be given."""
    try:
        parameters = inspect.signature(linear).parameters
    except ValueError:  # An extension's functions have no signature.
        return None
    required = [p for p in parameters.values() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    return parameters.get("bias", required[2] if len(required) > 2 else None)


class PlainForm:
    """linear(x, weight[, bias]), and perhaps pack(weight) and unpack(packed)."""

    function = "linear"

    def __init__(self, module: types.ModuleType) -> None:
        self._linear = module.linear
        self.pack = getattr(module, "pack", None)
        if self.pack is not None and not callable(self.pack):
            raise FormError("its pack is not a function")
        self.unpack = getattr(module, "unpack", None) if self.pack is not None else None
        if self.unpack is not None and not callable(self.unpack):
            raise FormError("its unpack is not a function")
        self._bias = _bias_parameter(self._linear)
        self.traits = {
            "workload_only": False,
            "no_bias": self._bias is None,
            "batch_invariant": bool(getattr(module, "BATCH_INVARIANT", False)),
            "changes_weights": self.unpack is not None,
        }

    def packed(self, weight: torch.Tensor) -> object:
        return weight if self.pack is None else _or_decline(self.pack, weight)

    def unpacked(self, packed: object, weight: torch.Tensor) -> torch.Tensor:
        """What linear is to compute with in place of `weight`."""
        assert self.unpack is not None
        kept = _or_decline(self.unpack, packed)
        if not isinstance(kept, torch.Tensor) or (kept.shape, kept.dtype) != (weight.shape, weight.dtype):
            found = f"{kept.dtype} {list(kept.shape)}" if isinstance(kept, torch.Tensor) else type(kept).__name__
            raise FormError(f"unpack returned {found}, not {weight.dtype} {list(weight.shape)}")
        # Such a row of the reference would let any result pass that is not finite either.
        if not torch.equal(kept.isfinite().all(1).cpu(), weight.isfinite().all(1).cpu()):
            raise FormError("unpack must return NaN or Inf in exactly the rows in which pack got one; is a scale zero?")
        return kept

    def prepare(self, weights: dict[str, torch.Tensor]) -> dict[str, Projection]:
        return {name: _PlainProjection(self, weight).select for name, weight in weights.items()}

    def call(self, weight: object, x: torch.Tensor, bias: torch.Tensor | None) -> object:
        if self._bias is None:
            if bias is not None:
                raise DeclinedError("linear has no parameter named bias")
            return _or_decline(self._linear, x, weight)
        if self._bias.kind == self._bias.POSITIONAL_ONLY:
            return _or_decline(self._linear, x, weight, bias)
        return _or_decline(self._linear, x, weight, **{self._bias.name: bias})


class _PlainProjection:
    """linear knows nothing of slices, so each is a weight of its own, packed on its first use."""

    def __init__(self, form: PlainForm, weight: torch.Tensor) -> None:
        self._form, self._weight = form, weight
        self._slices: dict[range, object] = {}
        self.select(range(len(weight)))

    def select(self, rows: range) -> Callable[[torch.Tensor, torch.Tensor | None], object]:
        if rows not in self._slices:
            weight = self._weight[rows.start : rows.stop]
            packed = self._form.packed(weight)
            if self._form.unpack is not None and len(weight) < len(self._weight):
                self._require_values_of_whole(rows, self._form.unpacked(packed, weight))
            self._slices[rows] = packed
            _wait_for(weight)
        return functools.partial(self._form.call, self._slices[rows])

    def _require_values_of_whole(self, rows: range, kept: torch.Tensor) -> None:
        """The reference has those."""
        whole = self._form.unpacked(self._slices[range(len(self._weight))], self._weight)
        if not torch.equal(kept.nan_to_num(), whole[rows.start : rows.stop].nan_to_num()):
            raise DeclinedError("pack gives a slice of rows other values than it gives them in the whole matrix")


class ChallengeForm:
    """prepare(weights) and kernel_fn(data, state), for the workload's layers."""

    function = "kernel_fn"

    def __init__(self, module: types.ModuleType, layers: list[dict[str, Any]], device: str) -> None:
        if not callable(getattr(module, "prepare", None)):
            raise FormError("it defines no function prepare(weights)")
        self._module, self._device = module, device
        self._layers = {layer["name"]: layer for layer in layers}
        self._stand_ins: dict[str, torch.Tensor] = {}
        self.traits = {"workload_only": True, "no_bias": True}

    def prepare(self, weights: dict[str, torch.Tensor]) -> dict[str, Projection]:
        """The file expects every layer, so those that the gate is not about to call get stand-ins."""
        state = self._module.prepare({n: weights[n] if n in weights else self._stand_in(n) for n in self._layers})
        _wait_for(next(iter(weights.values())))
        return {name: functools.partial(self._select, state, name) for name in weights}

    def _select(self, state: object, layer: str, rows: range) -> Callable[..., object]:
        def call(x: torch.Tensor, _bias: torch.Tensor | None) -> object:
            config = {"m": x.shape[0], "n": len(rows), "k": x.shape[1], "layer": layer}
            return self._module.kernel_fn({"x": x, "config": config}, state)

        return call

    def _stand_in(self, name: str) -> torch.Tensor:
        if name not in self._stand_ins:
            layer = self._layers[name]
            seeded = torch.Generator(self._device).manual_seed(0)
            weight = torch.empty(layer["n"], layer["k"], dtype=DTYPES[layer["dtype"]], device=self._device)
            self._stand_ins[name] = weight.normal_(std=layer["k"] ** -0.5, generator=seeded)
        return self._stand_ins[name]


def _takes_activation(function: Callable[..., object] | None) -> bool:
    try:
        return function is not None and "activation" in inspect.signature(function).parameters
    except ValueError:
        return False


class ExpertsForm:
    """experts(x, gate_up, down, topk_ids, topk_weights), and perhaps pack(gate_up, down)."""

    function = "experts"

    def __init__(self, module: types.ModuleType, *, owns_pack: bool) -> None:
        self._experts = module.experts
        self._pack = getattr(module, "pack_experts", getattr(module, "pack", None) if owns_pack else None)
        if self._pack is not None and not callable(self._pack):
            raise FormError("its pack is not a function")
        self.takes_empty_slots = bool(getattr(module, "TAKES_EMPTY_SLOTS", True))

    def prepare(self, gate_up: torch.Tensor, down: torch.Tensor, activation: str) -> Callable[..., object]:
        """Gives the function of x, the ids and the weights."""
        for_pack, for_experts = (
            {"activation": activation} if _takes_activation(function) else {}
            for function in (self._pack, self._experts)
        )
        if activation != "silu" and not (for_pack or for_experts):
            raise DeclinedError("neither experts nor pack has a parameter named activation")
        packed = (gate_up, down) if self._pack is None else _or_decline(self._pack, gate_up, down, **for_pack)
        _wait_for(down)
        weights = packed if isinstance(packed, tuple) else (packed,)
        return lambda x, *routing: _or_decline(self._experts, x, *weights, *routing, **for_experts)


def forms_of(
    module: types.ModuleType, layers: list[dict[str, Any]], device: str
) -> tuple[PlainForm | ChallengeForm | None, ExpertsForm | None]:
    """Of its projection and of its experts. A file in the challenge's form may well have helpers of any name."""
    if callable(getattr(module, "kernel_fn", None)):
        return ChallengeForm(module, layers, device), None
    plain = PlainForm(module) if callable(getattr(module, "linear", None)) else None
    if callable(getattr(module, "experts", None)):
        return plain, ExpertsForm(module, owns_pack=plain is None)
    if plain is None:
        raise FormError(
            "it defines neither linear(x, weight), nor experts(x, gate_up, down, topk_ids, topk_weights), "
            "nor prepare(weights) and kernel_fn(data, state)"
        )
    return plain, None
