"""A layer's packed experts, and the calls into the library that read and write them."""

from __future__ import annotations

import pickle
import threading
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

from . import _abi
from ._keys import new_key
from ._memory import ExpertsHandle, on_device, refuse_capture, release_collected, uninitialised
from ._plan import Facts, Plan, _await_arrival, _row_major, _with_storage, pitch


def _index_of(word: str, words: tuple[str, ...], what: str) -> int:
    if word not in words:
        raise ValueError(f"{what} must be one of {', '.join(words)}, not {word!r}")
    return words.index(word)


def _check_values(name: str, values: object, shape: tuple[int, ...]) -> None:
    if not isinstance(values, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(values).__name__}")
    if values.dtype != torch.bfloat16:
        raise TypeError(f"{name} must be in torch.bfloat16, not {values.dtype}")
    if values.shape != shape:
        raise ValueError(f"{name} must have the shape {list(shape)}, not {list(values.shape)}")
    if values.layout != torch.strided or values.is_meta:
        raise TypeError(f"{name} must be a dense tensor that holds values, not a sparse or meta one")


class ExpertsPlan:
    """A layer's experts, made by `pack_experts`. It must outlive the CUDA graphs that use it.

    Made directly, it holds zeros, for a loader to replace one matrix at a time with `update_expert`.
    """

    def __init__(
        self,
        experts: int,
        hidden: int,
        inner: int,
        device: torch.device | str,
        activation: str = "silu",
        batch_invariant: bool = False,
    ) -> None:
        self.device = torch.empty(0, device=device).device  # With its index.
        if self.device.type not in ("cuda", "cpu"):
            raise ValueError(f"experts must be on a CUDA device or the CPU, not on {self.device}")
        self.experts, self.hidden, self.inner = experts, hidden, inner
        self.activation, self.batch_invariant = activation, batch_invariant
        self._lock = threading.RLock()
        self._lenders: weakref.WeakSet[Plan] = weakref.WeakSet()  # Its stacks that have lent plain weights.
        weights = _abi.ExpertsWeights(
            flags=_abi.HOST * (self.device.type == "cpu") | _abi.BATCH_INVARIANT * batch_invariant,
            experts=experts,
            hidden=hidden,
            inner=inner,
            activation=_index_of(activation, _abi.ACTIVATIONS, "activation"),
        )
        with on_device(self.device):
            refuse_capture("pack weights")
        release_collected()
        self.key = new_key(self, self.device)
        self._handle = ExpertsHandle(weights, self.key)
        weakref.finalize(self, self._handle.release).atexit = False  # type: ignore[misc]

    @property
    def blocks(self) -> tuple[torch.Tensor, ...]:
        """The bytes that the plan owns, for an engine that manages memory by address. An update may add to them."""
        return tuple(self._handle._allocator.blocks.values())

    @property
    def facts(self) -> Facts:
        """The sizes and escapes of all the matrices together."""
        raw = _abi.PlanFacts()
        with self._lock:
            _abi.check(_abi.lib.thinmm_experts_get_facts(self._handle.pointer, raw))
        return Facts.of(raw)

    def route(self, m: int, top_k: int) -> str:
        """The name of the kernels that serve m tokens."""
        name = _abi.lib.thinmm_experts_route(self._handle.pointer, m, top_k)
        _abi.check(_abi.INVALID_ARGUMENT if name is None else _abi.OK)
        return str(name.decode())

    def matrix(self, expert: int, name: str) -> torch.Tensor:
        """A new tensor with an expert's "gate", "up" or "down", bit for bit."""
        out = uninitialised(self._shape_of(name), torch.bfloat16, self.device)
        self._unpack_into(out, expert, name)
        return out

    def __repr__(self) -> str:
        return f"ExpertsPlan({self.experts} of {self.hidden}x{self.inner}, {self.activation}, {self.device})"

    def __reduce__(self) -> tuple[Any, ...]:
        return packed_experts, (*self._unpack(), self.activation, self.batch_invariant)

    def _shape_of(self, name: str) -> tuple[int, int]:
        return (self.hidden, self.inner) if name == "down" else (self.inner, self.hidden)

    def _unpack_into(self, out: torch.Tensor, expert: int, name: str) -> None:
        matrix, handle = _index_of(name, _abi.EXPERT_MATRICES, "an expert's matrix"), self._handle
        with self._lock, on_device(self.device):
            arguments = expert, matrix, out.data_ptr(), pitch(out), handle.enter_stream()
            _abi.check(_abi.lib.thinmm_experts_unpack(handle.pointer, *arguments))

    def _unpack(self) -> tuple[torch.Tensor, torch.Tensor]:
        gate_up = uninitialised((self.experts, 2 * self.inner, self.hidden), torch.bfloat16, self.device)
        down = uninitialised((self.experts, self.hidden, self.inner), torch.bfloat16, self.device)
        with self._lock:
            for expert in range(self.experts):
                for name, out in zip(_abi.EXPERT_MATRICES, (*gate_up[expert].chunk(2), down[expert]), strict=True):
                    self._unpack_into(out, expert, name)
        return gate_up, down

    def _update(self, expert: int, matrices: dict[str, torch.Tensor]) -> None:
        """Checks all the matrices before it writes one."""
        for name, values in matrices.items():
            _check_values(name, values, self._shape_of(name))
        with self._lock, on_device(self.device):
            refuse_capture("update weights")
            if self.device.type == "cuda":  # A graph may be replaying on any stream.
                torch.cuda.synchronize(self.device)
            for name, values in matrices.items():
                _await_arrival(values)
                source = _row_major(_with_storage(values).to(self.device))
                self._handle.update(expert, _abi.EXPERT_MATRICES.index(name), source.data_ptr(), pitch(source))


def packed_experts(gate_up: torch.Tensor, down: torch.Tensor, activation: str, batch_invariant: bool) -> ExpertsPlan:
    """Pickles name this function."""
    if not isinstance(down, torch.Tensor) or down.dim() != 3:
        raise TypeError("down must be a tensor of the shape [experts, hidden, inner]")
    experts, hidden, inner = down.shape
    _check_values("down", down, (experts, hidden, inner))
    _check_values("gate_up", gate_up, (experts, 2 * inner, hidden))
    if gate_up.device != down.device:
        raise ValueError(f"gate_up is on {gate_up.device}, but down is on {down.device}")
    plan = ExpertsPlan(experts, hidden, inner, down.device, activation, batch_invariant)
    for expert in range(experts):
        plan._update(expert, {"gate": gate_up[expert, :inner], "up": gate_up[expert, inner:], "down": down[expert]})
    return plan


# PyTorch would share the unpacked copies with the other process, and they are freed before they arrive.
ForkingPickler.register(ExpertsPlan, lambda plan: (pickle.loads, (pickle.dumps(plan),)))
