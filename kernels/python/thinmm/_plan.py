"""One packed matrix, and the calls into the library that use it."""

from __future__ import annotations

import contextlib
import pickle
import re
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

from . import _abi
from ._keys import new_key, plan_of
from ._loan import Loan, before_each_replay
from ._memory import (
    ProjectionHandle,
    captured_keys,
    capturing,
    on_device,
    refuse_capture,
    release_collected,
    uninitialised,
)

_DTYPES = {torch.bfloat16: _abi.BF16, torch.float32: _abi.F32}
_STALE = -1  # No tensor has this version.
NO_MATRIX = "this plan holds a layer's experts, which only that layer can run"
_lenders: weakref.WeakSet[Plan] = weakref.WeakSet()  # On GPUs.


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

    @staticmethod
    def of(raw: _abi.PlanFacts) -> Facts:
        """From the library's struct."""
        sizes = raw.original_bytes, raw.packed_bytes, raw.owned_bytes
        return Facts(_abi.FORMATS[raw.format], *sizes, raw.escapes, raw.spilled, raw.reason.decode())


def is_row_major(matrix: torch.Tensor) -> bool:
    """Whether a pointer and a pitch describe the matrix."""
    rows, columns = matrix.shape
    return (columns == 1 or matrix.stride(1) == 1) and (rows == 1 or matrix.stride(0) >= columns)


def _row_major(matrix: torch.Tensor) -> torch.Tensor:
    return matrix if is_row_major(matrix) else matrix.contiguous()


def pitch(matrix: torch.Tensor) -> int:
    """The distance between a row-major matrix's rows."""
    return matrix.stride(0) if matrix.shape[0] > 1 else matrix.shape[1]


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _with_storage(weight: torch.Tensor) -> torch.Tensor:
    """The copy of a packed layer's weight is an ordinary tensor."""
    weight = weight.detach()
    return weight if type(weight) is torch.Tensor else weight.clone()


def _await_arrival(weight: torch.Tensor) -> None:
    """A non-blocking copy from a GPU may still be filling pinned memory."""
    if weight.is_cpu and torch.cuda.is_initialized() and weight.is_pinned():
        torch.cuda.synchronize()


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

    _depth = 0  # How many experts share its rows, if it is a Stack.
    _loan: Loan | None = None
    _has_copy_in_another_process = False

    def __init__(
        self, weight: torch.Tensor, compact: bool, batch_invariant: bool, out_dtype: torch.dtype, grow: bool = False
    ) -> None:
        weight = _with_storage(weight)
        _check_weight(weight, out_dtype)
        self.n, self.k = weight.shape
        self.dtype, self.out_dtype, self.device = weight.dtype, out_dtype, weight.device
        self.compact, self.batch_invariant, self.grow = compact, batch_invariant, grow
        self._lock = threading.RLock()  # Held for a call, and for a write from reading the weights to packing them.
        self._release: weakref.finalize[[], Plan] | None = None
        with on_device(self.device):
            refuse_capture("pack weights")
        self.key = new_key(self, self.device)
        weight = _row_major(weight)
        self.plain = None if compact else weight
        self._prepare(weight)
        self._packed_version = _version(weight)

    @staticmethod
    def of(key: torch.Tensor) -> Plan:
        """The plan whose `key` this is, or is a copy of."""
        return plan_of(key, Plan)

    @property
    def workspace_bytes(self) -> int:
        """What each call borrows from PyTorch's allocator."""
        return self._handle.workspace_bytes

    @property
    def blocks(self) -> tuple[torch.Tensor, ...]:
        """The bytes that the plan owns, for an engine that manages memory by address."""
        return tuple(self._handle._allocator.blocks.values())

    @property
    def facts(self) -> Facts:
        """The format, sizes and escapes."""
        raw = _abi.PlanFacts()
        with self._lock:
            _abi.check(_abi.lib.thinmm_get_facts(self._handle.pointer, raw))
            return Facts.of(raw)

    def route(self, m: int) -> str:
        """The name of the kernel that serves m contiguous rows of x."""
        return str(self._explain(m).name.decode())

    def _table(self, m: int) -> str | None:
        """The tuning table which that route is from: a path, or "the built-in table"."""
        reason = self._explain(m).reason.decode(errors="replace")
        found = re.fullmatch(r"tuned for M = \d+ to \d+ in (.*?)(; the tail runs .*)?", reason, re.DOTALL)
        return None if found is None else found[1]

    def _explain(self, m: int) -> _abi.RouteChoice:
        choice = _abi.RouteChoice()
        call = _abi.Call(m=m, ldx=self.k, ldy=self.n, rows=self.n)
        with self._lock, on_device(self.device):
            _abi.check(_abi.lib.thinmm_explain_route(self._handle.pointer, call, choice))
        return choice

    def __repr__(self) -> str:
        return f"Plan({self.n}x{self.k}, {self.dtype}, {self.device}, {self.facts.format}, compact={self.compact})"

    def __reduce__(self) -> tuple[Any, ...]:
        weight = self._unpack() if self.plain is None or self._loan else self.plain
        return Plan, (weight, self.compact, self.batch_invariant, self.out_dtype, self.grow)

    def _like(self, weight: torch.Tensor) -> Plan:
        """Another plan with this one's options."""
        return Plan(weight, self.compact, self.batch_invariant, self.out_dtype, self.grow)

    def _prepare(self, weight: torch.Tensor) -> None:
        release_collected()
        _await_arrival(weight)
        self._handle = ProjectionHandle(self._describe(weight), self.key, self.plain)
        self._packed_address = weight.data_ptr()
        if self._release is not None:
            self._release()
        self._release = weakref.finalize(self, self._handle.release)
        self._release.atexit = False  # type: ignore[misc]

    def _describe(self, weight: torch.Tensor) -> _abi.Weights:
        flags = (
            _abi.HOST * (self.device.type == "cpu")
            | _abi.COMPACT * self.compact
            | _abi.BATCH_INVARIANT * self.batch_invariant
            | _abi.Y_F32 * (self.out_dtype != self.dtype)
        )
        dtype = _DTYPES[self.dtype]
        return _abi.Weights(flags=flags, data=weight.data_ptr(), n=self.n, k=self.k, ld=pitch(weight), dtype=dtype)

    def _refuse_if_captured(self, action: str, remedy: str) -> None:
        if self._handle.captured or id(self.key) in captured_keys:
            raise RuntimeError(
                f"thinmm cannot {action}, as a captured CUDA graph would go on with the old weights. {remedy}, or call "
                "thinmm.unpatch(model) first and capture again."
            )

    # Reading.

    def _current(self) -> ProjectionHandle:
        """The library's plan, once it has caught up with what others did to plain weights. The caller has the lock."""
        if self._loan is not None and not capturing():  # A graph catches up before each replay.
            may_change = self._loan.is_in_use()
            with on_device(self.device):
                self._store(self._loan.values)
            if not may_change:
                self._end_loan()
        plain = self.plain
        if plain is not None and (_version(plain) != self._packed_version or plain.data_ptr() != self._packed_address):
            with on_device(self.device):
                refuse_capture("repack weights that were changed in place")
                self._repack_plain(plain)
        return self._handle

    def _decode(self) -> torch.Tensor:
        with self._lock, on_device(self.device):
            handle, out = self._current(), uninitialised((self.n, self.k), self.dtype, self.device)
            _abi.check(_abi.lib.thinmm_unpack(handle.pointer, out.data_ptr(), self.k, handle.enter_stream()))
        return out

    def _unpack(self) -> torch.Tensor:
        with self._lock:
            lent = self._lent_values()
            return self._decode() if lent is None else lent.clone()

    def _copy_values(self) -> torch.Tensor:
        """Of the two copies, the plain one is the newer if they differ."""
        if self.plain is None or self._loan is not None:
            return self._unpack()
        return self.plain.clone(memory_format=torch.contiguous_format)

    # A part of the rows. A single matrix is unpacked and packed as a whole.

    def _rows_around(self, _first: int, _stop: int) -> range:
        """The fewest that can be unpacked and packed alone, and include these."""
        return range(self.n)

    def _copy_rows(self, _rows: range) -> torch.Tensor:
        return self._copy_values()

    def _update_rows(self, _rows: range, values: torch.Tensor) -> None:
        self._update(values)

    # Lending.

    def _lend(self, for_good: bool = False) -> torch.Tensor:
        """Plain weights, which are the truth for as long as the result or a view of it lives."""
        with self._lock, torch.inference_mode(False):
            if for_good and self._loan is None:
                self._refuse_if_captured("share packed weights for good", "Use a clone()")
            if self._loan is None:
                refuse_capture("give the address of packed weights")
                self._open_loan(self._decode())
            assert self._loan is not None
            self._loan.is_for_good |= for_good or capturing()
            return self._loan.values.detach()

    def _open_loan(self, values: torch.Tensor) -> None:
        self._loan = Loan(values)
        if self.device.type == "cuda":
            _lenders.add(self)
            before_each_replay(_catch_up_graphs)

    def _end_loan(self) -> None:
        """The packed copy must hold what the loan does."""
        if self._loan is not None and self._loan.end():
            self._loan = None
            _lenders.discard(self)

    def _lent_values(self) -> torch.Tensor | None:
        """What an operator is to read in place of the packed copy, if anything."""
        loan = self._loan
        if loan is None or (capturing() and not loan.is_in_use()):
            return None
        if capturing():
            loan.is_for_good, captured_keys[id(self.key)] = True, self.key
        return loan.values.detach()

    # Writing.

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Around each write through a PackedWeight."""
        with self._lock:
            yield

    def _update(self, weight: torch.Tensor) -> None:
        weight = _with_storage(weight)
        with self._lock, on_device(self.device):
            refuse_capture("update weights")
            release_collected()
            _await_arrival(weight)
            self._store(weight.to(self.device))
            if self._loan is not None:
                with torch.inference_mode():
                    self._loan.values.copy_(weight)

    def _store(self, weight: torch.Tensor) -> None:
        with torch.inference_mode():  # The one mode that may write any tensor.
            if self.plain is None:
                self._repack(_row_major(weight))
            elif weight.is_set_to(self.plain):
                self._repack_plain(self.plain)
            else:
                self._replace_plain(self.plain, weight)

    def _replace_plain(self, plain: torch.Tensor, weight: torch.Tensor) -> None:
        self._wait_for_calls()
        previous, was_packed = plain.clone(), _version(plain) == self._packed_version
        plain.copy_(weight)
        try:
            self._repack_plain(plain)
        except Exception:
            plain.copy_(previous)
            self._packed_version = _version(plain) if was_packed else _STALE
            raise

    def _repack_plain(self, plain: torch.Tensor) -> None:
        self._packed_version = _STALE  # If this fails the two copies differ, and no call may be served.
        if plain.data_ptr() == self._packed_address:
            self._repack(plain)
        elif plain.data_ptr() and plain.shape == (self.n, self.k) and is_row_major(plain):
            self._refuse_if_captured("follow plain weights whose storage has moved", "Pack a new plan")
            self._wait_for_calls()
            self._prepare(plain)
        else:
            raise RuntimeError("thinmm: the plain weights of this plan were freed or reshaped: pack a new plan")
        self._packed_version = _version(plain)

    def _repack(self, weight: torch.Tensor) -> None:
        self._wait_for_calls()
        handle = self._handle
        may_move = self.grow and not handle.captured
        if may_move and self.facts.format == "plain":  # An update keeps the format, and these weights may pack.
            self._prepare(weight)
            return
        try:
            handle.check(
                _abi.lib.thinmm_update(handle.pointer, weight.data_ptr(), pitch(weight), handle.enter_stream())
            )
        except _abi.UnsupportedError as error:
            if not may_move:
                advice = "Then capture its CUDA graphs again." if handle.captured else "One with grow=True makes room."
                raise _abi.UnsupportedError(f"{error} {advice}") from None
            self._prepare(weight)

    def _wait_for_calls(self) -> None:
        if self.device.type == "cuda":  # A graph may be replaying on any stream.
            torch.cuda.synchronize(self.device)


def _catch_up_graphs() -> None:
    for plan in list(_lenders):
        with plan._lock:
            if plan._handle.captured:
                plan._current()
                if plan._loan is not None:
                    plan._loan.warn_once()


def _received(pickled: bytes) -> Plan:
    plan: Plan = pickle.loads(pickled)
    plan._has_copy_in_another_process = True
    return plan


def _send(plan: Plan) -> tuple[Any, ...]:
    """Another process gets the values. PyTorch would share an unpacked copy, which is freed before it arrives."""
    plan._has_copy_in_another_process = True
    return _received, (pickle.dumps(plan),)


ForkingPickler.register(Plan, _send)
