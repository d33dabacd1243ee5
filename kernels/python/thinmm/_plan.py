"""One packed matrix, and the calls into the library that use it."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

import torch

from . import _abi
from ._memory import Handle, aligned_block, capturing, on_device, release_collected

_DTYPES = {torch.bfloat16: _abi.BF16, torch.float32: _abi.F32}
_STALE = -1  # No tensor has this version.
_plans: weakref.WeakValueDictionary[int, Plan] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Facts:
    """How a plan stores its weights. The fields are those of thinmm_plan_facts."""

    format: str
    original_bytes: int
    packed_bytes: int
    owned_bytes: int
    escapes: int
    spilled: int
    reason: str


def is_row_major(matrix: torch.Tensor) -> bool:
    """Whether a pointer and a pitch describe the matrix."""
    rows, columns = matrix.shape
    return (columns == 1 or matrix.stride(1) == 1) and (rows == 1 or matrix.stride(0) >= columns)


def _row_major(matrix: torch.Tensor) -> torch.Tensor:
    return matrix if is_row_major(matrix) else matrix.contiguous()


def _pitch(matrix: torch.Tensor) -> int:
    return matrix.stride(0) if matrix.shape[0] > 1 else matrix.shape[1]


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _refuse_capture(action: str) -> None:
    if capturing():
        raise RuntimeError(f"thinmm cannot {action} during a CUDA graph capture: do it before the capture")


def _check_weight(weight: torch.Tensor, out_dtype: torch.dtype) -> None:
    if weight.dtype not in _DTYPES:
        raise TypeError(f"thinmm takes bfloat16 or float32 weights, not {weight.dtype}")
    if out_dtype not in (weight.dtype, torch.float32):
        raise TypeError(f"out_dtype must be the weights' {weight.dtype} or torch.float32, not {out_dtype}")
    if weight.dim() != 2 or weight.numel() == 0:
        raise ValueError(f"weight must be a matrix [n, k] with n, k >= 1, but its shape is {list(weight.shape)}")
    if weight.device.type not in ("cuda", "cpu"):
        raise ValueError(f"weight must be on a CUDA device or the CPU, not on {weight.device}")
    if weight.layout != torch.strided or weight.data_ptr() == 0:
        raise TypeError("weight must be a dense tensor with storage of its own, not a sparse or distributed one")


class Plan:
    """A packed matrix [n, k], made by `pack`. It must outlive the CUDA graphs that use it."""

    def __init__(self, weight: torch.Tensor, compact: bool, batch_invariant: bool, out_dtype: torch.dtype) -> None:
        _check_weight(weight, out_dtype)
        self.n, self.k = weight.shape
        self.dtype, self.out_dtype, self.device = weight.dtype, out_dtype, weight.device
        self.compact, self.batch_invariant = compact, batch_invariant
        with on_device(self.device):
            _refuse_capture("pack weights")
        release_collected()

        weight = _row_major(weight.detach())
        self.plain = None if compact else weight
        self._packed_version = _version(weight)
        self._handle = Handle(self._describe(weight), self.device, self.plain)
        weakref.finalize(self, self._handle.release).atexit = False  # type: ignore[misc]
        self.workspace_bytes = int(_abi.lib.thinmm_workspace_bytes(self._handle.pointer))

        # An operator takes tensors, so this one's address stands for the plan. Unlike a number, it lets layers share
        # compiled code; as a parameter, it is never copied by torch.compile's CUDA graphs.
        with torch.inference_mode(False):
            self.key = torch.nn.Parameter(torch.empty(1, device=self.device), requires_grad=False)
        _plans[self.key.data_ptr()] = self

    @staticmethod
    def of(key: torch.Tensor) -> Plan:
        """The plan whose `key` this is."""
        plan = _plans.get(key.data_ptr())
        if plan is None:
            raise RuntimeError("thinmm: this plan was released, or belongs to another process")
        return plan

    @property
    def facts(self) -> Facts:
        """The format, sizes and escapes."""
        raw = _abi.PlanFacts()
        _abi.check(_abi.lib.thinmm_get_facts(self._handle.pointer, raw))
        sizes = raw.original_bytes, raw.packed_bytes, raw.owned_bytes
        return Facts(_abi.FORMATS[raw.format], *sizes, raw.escapes, raw.spilled, raw.reason.decode())

    def route(self, m: int) -> str:
        """The name of the kernel that serves m contiguous rows of x."""
        choice = _abi.RouteChoice()
        call = _abi.Call(m=m, ldx=self.k, ldy=self.n, rows=self.n)
        with on_device(self.device):
            _abi.check(_abi.lib.thinmm_explain_route(self._handle.pointer, call, choice))
        return str(choice.name.decode())

    def __repr__(self) -> str:
        return f"Plan({self.n}x{self.k}, {self.dtype}, {self.device}, {self.facts.format}, compact={self.compact})"

    def __reduce__(self) -> tuple[Any, ...]:
        weight = self._unpack() if self.plain is None else self.plain
        return Plan, (weight, self.compact, self.batch_invariant, self.out_dtype)

    def _describe(self, weight: torch.Tensor) -> _abi.Weights:
        flags = (
            _abi.HOST * (self.device.type == "cpu")
            | _abi.COMPACT * self.compact
            | _abi.BATCH_INVARIANT * self.batch_invariant
            | _abi.Y_F32 * (self.out_dtype != self.dtype)
        )
        dtype = _DTYPES[self.dtype]
        return _abi.Weights(flags=flags, data=weight.data_ptr(), n=self.n, k=self.k, ld=_pitch(weight), dtype=dtype)

    def _project(self, x: torch.Tensor, y: torch.Tensor, bias: torch.Tensor | None, first_row: int) -> None:
        with on_device(self.device):
            release_collected()
            self._follow_plain()
            call = _abi.Call(x=x.data_ptr(), ldx=_pitch(x), y=y.data_ptr(), ldy=_pitch(y), first_row=first_row)
            call.m, call.rows = y.shape
            call.bias = None if bias is None else bias.data_ptr()
            if self.workspace_bytes:
                # libthinmm keeps nothing in it, so PyTorch's allocator can lend the same block to all the plans on a
                # stream, and to a graph a block from that graph's own pool.
                workspace = aligned_block(self.workspace_bytes, self.device)
                call.workspace, call.workspace_bytes = workspace.data_ptr(), self.workspace_bytes
            _abi.check(_abi.lib.thinmm_project(self._handle.pointer, call, self._handle.enter_stream()))

    def _unpack(self) -> torch.Tensor:
        with on_device(self.device):
            self._follow_plain()
            out = torch.empty(self.n, self.k, dtype=self.dtype, device=self.device)
            stream = self._handle.enter_stream()
            _abi.check(_abi.lib.thinmm_unpack(self._handle.pointer, out.data_ptr(), self.k, stream))
        return out

    def _update(self, weight: torch.Tensor) -> None:
        with on_device(self.device):
            _refuse_capture("update weights")
            release_collected()
            # A compact layer's weight has no storage, but its copy has.
            weight = weight.detach().to(self.device, copy=weight.data_ptr() == 0)
            if self.plain is None:
                self._repack(_row_major(weight))
            elif weight.is_set_to(self.plain):
                self._repack_plain(self.plain)
            else:
                self._replace_plain(self.plain, weight)

    def _follow_plain(self) -> None:
        if self.plain is not None and _version(self.plain) != self._packed_version:
            _refuse_capture("repack weights that were changed in place")
            self._repack_plain(self.plain)

    def _replace_plain(self, plain: torch.Tensor, weight: torch.Tensor) -> None:
        self._wait_for_calls()
        previous, was_packed = plain.clone(), _version(plain) == self._packed_version
        with torch.inference_mode():  # The one mode in which every kind of tensor may be written.
            plain.copy_(weight)
            try:
                self._repack_plain(plain)
            except Exception:
                plain.copy_(previous)
                self._packed_version = _version(plain) if was_packed else _STALE
                raise

    def _repack_plain(self, plain: torch.Tensor) -> None:
        self._packed_version = _STALE  # If this fails the two copies differ, and no call may be served.
        self._repack(plain)
        self._packed_version = _version(plain)

    def _repack(self, weight: torch.Tensor) -> None:
        self._wait_for_calls()
        stream = self._handle.enter_stream()
        self._handle.check(_abi.lib.thinmm_update(self._handle.pointer, weight.data_ptr(), _pitch(weight), stream))

    def _wait_for_calls(self) -> None:
        if self.device.type == "cuda":  # A graph may be replaying on any stream.
            torch.cuda.synchronize(self.device)
