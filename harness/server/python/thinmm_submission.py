"""Runs a Python candidate on the gate's memory and streams."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from thinmm_forms import ChallengeForm, FormError, PlainForm, Projection, forms_of
from thinmm_hooks import Call
from thinmm_imports import Program
from thinmm_tensors import DTYPES, GraphPool, GuardBands, bytes_held, poisoned_allocator, view

# After eight shapes, or with its errors suppressed, torch.compile would run the function uncompiled, and the gate
# would judge that. The first three options had other names before PyTorch 2.7.
_NO_EAGER_FALLBACK = {
    **dict.fromkeys(("recompile_limit", "cache_size_limit"), 1 << 30),
    **dict.fromkeys(("accumulated_recompile_limit", "accumulated_cache_size_limit"), 1 << 30),
    **dict.fromkeys(("fail_on_recompile_limit_hit", "fail_on_cache_limit_hit"), True),
    "suppress_errors": False,
}


def _forbid_eager_fallback() -> None:
    """Before each call: the options belong to a thread, and importing Dynamo ourselves would cost seconds."""
    if (config := sys.modules.get("torch._dynamo.config")) is not None:
        for name, value in _NO_EAGER_FALLBACK.items():
            if getattr(config, name, value) != value:
                setattr(config, name, value)


@dataclass(frozen=True)
class Result:
    y: torch.Tensor
    pool: GraphPool | None


@dataclass(frozen=True)
class BoundCall:
    """A candidate's function with the tensors of one call, and what it must return."""

    name: str
    run: Callable[[], object]
    cols: int
    dtype: torch.dtype


# Prepared weights, which bind a call on a device.
Layer = Callable[[Call, str], BoundCall]


def _bind_projection(name: str, projection: Projection, w: dict[str, Any], call: Call, device: str) -> BoundCall:
    dtype = DTYPES[w["dtype"]]
    function = projection(range(call.first_row, call.first_row + call.rows))
    x = view(call.x, (call.m, w["k"]), call.ldx, torch.bfloat16, device)
    bias = view(call.bias, (1, call.rows), call.rows, dtype, device)[0] if call.bias else None
    return BoundCall(name, lambda: function(x, bias), call.rows, dtype)


def _bind_experts(name: str, function: Callable[..., object], hidden: int, call: Call, device: str) -> BoundCall:
    x = view(call.x, (call.m, hidden), call.ldx, torch.bfloat16, device)
    ids = view(call.ids, (call.m, call.top_k), call.top_k, torch.int32, device)
    weights = view(call.weights, (call.m, call.top_k), call.top_k, torch.float32, device)
    return BoundCall(name, lambda: function(x, ids, weights), hidden, torch.bfloat16)


class Submission:
    def __init__(self, path: str, device: str, layers: list[dict[str, Any]]) -> None:
        if device == "cuda" and not (torch.cuda.is_available() and hasattr(torch.cuda, "use_mem_pool")):
            raise FormError(
                f"on a GPU it needs PyTorch 2.7 or later with CUDA, and {sys.executable} has {torch.__version__}; "
                "set THINMM_PYTHON to the interpreter to use"
            )
        self.device = device
        self.program = Program.load(Path(path))
        self._form, self._experts = forms_of(self.program.module, layers, device)
        # On a GPU the streams overlap, and the Python code that feeds them need not: Triton's is not thread-safe.
        self._turn = threading.Lock() if device == "cuda" else contextlib.nullcontext()
        self._held: weakref.WeakValueDictionary[int, Result] = weakref.WeakValueDictionary()

    def require_own_memory(self, function: str, result: Result) -> None:
        """The gate still holds earlier results, as a model holds k while it computes v. The challenge holds none."""
        if isinstance(self._form, ChallengeForm) or result.y.numel() == 0:
            return
        if self._held.setdefault(result.y.data_ptr(), result) is not result:
            raise FormError(f"{function} overwrote the result of an earlier call, which its caller still holds")

    def describe(self) -> dict[str, object]:
        return {
            **(self._form.traits if self._form else {"workload_only": False, "no_bias": True}),
            "has_projection": self._form is not None,
            "has_experts": self._experts is not None,
            "no_empty_slots": self._experts is not None and not self._experts.takes_empty_slots,
            "sha256": self.program.sha256(),
        }

    @contextlib.contextmanager
    def running(self, stream: int | None) -> Iterator[None]:
        on_stream = torch.cuda.stream(torch.cuda.ExternalStream(stream)) if stream else contextlib.nullcontext()
        with self._turn, on_stream, torch.no_grad():
            self.program.enter()
            _forbid_eager_fallback()
            yield

    def prepare(self, weights: dict[str, dict[str, Any]], stream: int) -> State:
        with self.running(stream):
            layers = self._prepare_projections({name: w for name, w in weights.items() if "experts" not in w})
            layers |= {name: self._prepare_experts(w) for name, w in weights.items() if "experts" in w}
        self.program.require_own_operators()
        return State(self, layers)

    def unpack(self, given: int, kept: int, n: int, k: int, dtype: str) -> int:
        """From one matrix on the host to another, through pack and unpack. Returns the bytes between the two."""
        assert isinstance(self._form, PlainForm)
        source, target = (view(address, (n, k), k, DTYPES[dtype], "cpu") for address in (given, kept))
        with self.running(None):
            weight = source.to(self.device, copy=True)
            packed = self._form.packed(weight)
            target.copy_(self._form.unpacked(packed, weight))
        return bytes_held(packed)

    def _prepare_projections(self, weights: dict[str, dict[str, Any]]) -> dict[str, Layer]:
        if not weights:
            return {}
        assert self._form is not None
        tensors = {
            name: view(w["data"], (w["n"], w["k"]), w["ld"], DTYPES[w["dtype"]], self.device)
            for name, w in weights.items()
        }
        return {
            name: functools.partial(_bind_projection, self._form.function, projection, weights[name])
            for name, projection in self._form.prepare(tensors).items()
        }

    def _prepare_experts(self, weights: dict[str, Any]) -> Layer:
        assert self._experts is not None
        count, hidden, inner = weights["experts"], weights["hidden"], weights["inner"]
        gate_up, down = (
            view(weights[name], (count * rows, cols), cols, torch.bfloat16, self.device).view(count, rows, cols)
            for name, rows, cols in (("gate_up", 2 * inner, hidden), ("down", hidden, inner))
        )
        function = self._experts.prepare(gate_up, down, weights["activation"])
        return functools.partial(_bind_experts, self._experts.function, function, hidden)


@dataclass(frozen=True)
class State:
    submission: Submission
    layers: dict[str, Layer]

    def project(self, call: Call) -> Result:
        submission, device = self.submission, self.submission.device
        with submission.running(call.stream), contextlib.ExitStack() as scope:
            bound = self.layers[call.layer.decode()](call, device)
            pool = GraphPool.of(call.capture) if call.capture else None
            if pool is not None:
                scope.enter_context(torch.cuda.use_mem_pool(pool.pool))
            elif call.poison:  # A graph stays as it will be timed: the gate poisons its y between replays.
                sizes = [call.m * bound.cols * size for size in (bound.dtype.itemsize, 4, bound.dtype.itemsize)]
                scope.enter_context(poisoned_allocator(device, sizes))
            # Only a first call may be waited for, and torch.compile would compile again without the bands.
            guarded = call.is_new and call.poison and pool is None and "torch._dynamo" not in sys.modules
            bands = GuardBands(call.m * bound.cols, device)
            with bands if guarded else contextlib.nullcontext():
                y = bound.run()
            y = _checked(y, bound.name, (call.m, bound.cols), bound.dtype, device)
            if guarded and (byte := bands.first_write_past(y)) is not None:
                raise FormError(f"{bound.name} wrote past the end of y, from byte {byte} after it")
        if call.is_new:
            submission.program.require_own_operators()
        result = Result(y, pool)
        if call.poison:
            submission.require_own_memory(bound.name, result)
        return result


def _checked(y: object, function: str, shape: tuple[int, int], dtype: torch.dtype, device: str) -> torch.Tensor:
    # A subclass could put off its work until someone looks at it.
    if type(y) is not torch.Tensor or y.layout != torch.strided or y.is_neg():
        raise FormError(f"{function} must return a plain, dense torch.Tensor, and this {type(y).__name__} is none")
    if (y.shape, y.dtype, y.device.type) != (shape, dtype, device):
        raise FormError(
            f"{function} returned {y.dtype} {list(y.shape)} on {y.device.type}, not {dtype} {list(shape)} on {device}"
        )
    return y
