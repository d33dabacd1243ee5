"""A plan's memory, taken from PyTorch's allocator, and its release."""

from __future__ import annotations

import contextlib
import ctypes
from collections import deque
from collections.abc import Callable, Sequence
from typing import ClassVar

import torch

from . import _abi
from ._torch import current_gpu, current_stream, empty_on_current_gpu, empty_on_host

# torch.compile's graphs know a plan by its key's address alone. So a key that a graph has seen is never freed, and no
# other plan can take its place unnoticed. It takes 512 bytes.
captured_keys: dict[int, torch.Tensor] = {}


def capturing() -> bool:
    """Whether the current stream is being captured in a CUDA graph."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def refuse_capture(action: str) -> None:
    """Raises during a capture, which `action` would end by synchronising."""
    if capturing():
        raise RuntimeError(f"thinmm cannot {action} during a CUDA graph capture: do it before the capture")


def stream_of(device: torch.device) -> int:
    """The current stream's handle."""
    return current_stream(device.index) if device.type == "cuda" else 0


def on_device(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Makes the device current."""
    if device.type == "cuda" and device.index != torch.cuda.current_device():
        return torch.cuda.device(device)
    return contextlib.nullcontext()


def uninitialised(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Allocates as Inductor's code does. torch.empty is slower, and fills under torch.use_deterministic_algorithms."""
    strides: tuple[int, ...] = (1,)
    for size in shape[:0:-1]:
        strides = (strides[0] * (size or 1), *strides)
    if device.index is None:
        return empty_on_host(tuple(shape), strides, dtype)
    if device.index == current_gpu():
        return empty_on_current_gpu(tuple(shape), strides, dtype)
    with torch.cuda.device(device):
        return uninitialised(shape, dtype, device)


def aligned_block(size: int, device: torch.device) -> torch.Tensor:
    """Uninitialised bytes at the alignment that the library asks for."""
    if device.type == "cuda":  # PyTorch aligns these to 512 bytes.
        return uninitialised((size,), torch.uint8, device)
    block = uninitialised((size + _abi.ALIGNMENT,), torch.uint8, device)
    return block[-block.data_ptr() % _abi.ALIGNMENT :]


class _Allocator:
    """A thinmm_allocator. Its callbacks refer to no plan, so they keep none alive."""

    def __init__(self, device: torch.device) -> None:
        blocks: dict[int, torch.Tensor] = {}
        errors: list[BaseException] = []

        def allocate(_context: int, size: int, _stream: int) -> int | None:
            try:
                block = aligned_block(max(size, 1), device)
            except BaseException as error:  # ctypes would print it and hand the library an arbitrary pointer.
                errors.append(error)
                return None
            blocks[block.data_ptr()] = block
            return block.data_ptr()

        def release(_context: int, address: int) -> None:
            blocks.pop(address, None)

        self.blocks = blocks
        self.errors = errors
        self.struct = _abi.Allocator(allocate=_abi.ALLOCATE(allocate), release=_abi.RELEASE(release))


class Handle:
    """One of the library's plans and everything that has to outlive it."""

    _prepare: ClassVar[Callable[..., int]]
    _release: ClassVar[Callable[..., None]]

    def __init__(self, weights: ctypes.Structure, key: torch.Tensor, borrowed: torch.Tensor | None = None) -> None:
        device = key.device
        self.pointer = ctypes.c_void_p()
        self.captured = False  # Whether a CUDA graph may hold the plan's addresses.
        self._key, self._device = key, device
        self._gpu = device.index if device.type == "cuda" else None
        self._borrowed = borrowed
        self._allocator = _Allocator(device)
        self._streams: set[int] = set()
        with on_device(device):
            struct, pointer = self._allocator.struct, ctypes.byref(self.pointer)
            self.check(type(self)._prepare(weights, struct, stream_of(device), pointer))

    def check(self, status: int) -> None:
        """Like _abi.check, but running out of memory raises PyTorch's own error."""
        if self._allocator.errors:
            raise self._allocator.errors.pop()
        _abi.check(status)

    def enter_stream(self) -> int:
        """The current stream. Once the plan is released, PyTorch reuses its memory only after this stream's work."""
        if self._gpu is None:
            return 0
        stream = current_stream(self._gpu)
        if stream and not self.captured and capturing():  # The default stream cannot be captured.
            self.captured, captured_keys[id(self._key)] = True, self._key
        if stream not in self._streams:
            for tensor in (*self._allocator.blocks.values(), self._borrowed):
                if tensor is not None:
                    tensor.record_stream(torch.cuda.current_stream(self._device))
            self._streams.add(stream)
        return stream

    def release(self) -> None:
        """Releases the plan now or, during a capture, which a release could end, at the next use outside one."""
        _collected.append(self)
        release_collected()


class ProjectionHandle(Handle):
    """A thinmm_plan."""

    _prepare, _release = _abi.lib.thinmm_prepare_with, _abi.lib.thinmm_release

    def __init__(self, weights: _abi.Weights, key: torch.Tensor, borrowed: torch.Tensor | None) -> None:
        super().__init__(weights, key, borrowed)
        self.workspace_bytes = int(_abi.lib.thinmm_workspace_bytes(self.pointer))

    def project(
        self, x: int, m: int, ldx: int, y: int, ldy: int, first_row: int, rows: int, bias: torch.Tensor | None
    ) -> None:
        """thinmm_project on the current stream, given the addresses of x and y."""
        if self._gpu is not None and self._gpu != current_gpu():
            with torch.cuda.device(self._gpu):
                self.project(x, m, ldx, y, ldy, first_row, rows, bias)
            return
        if _collected:
            release_collected()
        # libthinmm keeps nothing in the workspace, so PyTorch's allocator can lend the same block to all the plans on
        # a stream, and to a graph a block from that graph's own pool. Bare storage is never filled.
        workspace = torch.UntypedStorage(self.workspace_bytes, device=self._device)
        addend = 0 if bias is None else bias.data_ptr()
        call = _abi.CALL.pack(
            _abi.CALL.size, 0, x, m, ldx, y, ldy, first_row, rows, addend, workspace.data_ptr(), self.workspace_bytes
        )
        if status := _abi.lib.thinmm_project(self.pointer, call, self.enter_stream()):
            _abi.check(status)


class ExpertsHandle(Handle):
    """A thinmm_experts. Its device must be current."""

    _prepare, _release = _abi.lib.thinmm_experts_prepare, _abi.lib.thinmm_experts_release

    def run(self, x: torch.Tensor, ldx: int, ids: torch.Tensor, weights: torch.Tensor, y: torch.Tensor) -> None:
        """thinmm_experts_run on the current stream. All but x are contiguous."""
        if _collected:
            release_collected()
        m, top_k = ids.shape
        size = _abi.lib.thinmm_experts_workspace_bytes(self.pointer, m, top_k)
        workspace = torch.UntypedStorage(size, device=self._device)
        operands = x.data_ptr(), m, ldx, y.data_ptr(), y.shape[-1], ids.data_ptr(), weights.data_ptr(), top_k
        call = _abi.EXPERTS_CALL.pack(_abi.EXPERTS_CALL.size, 0, *operands, workspace.data_ptr(), size)
        _abi.check(_abi.lib.thinmm_experts_run(self.pointer, call, self.enter_stream()))

    def update(self, expert: int, matrix: int, address: int, ld: int) -> None:
        """thinmm_experts_update."""
        self._streams.clear()  # It may allocate, and a new block knows no stream yet.
        self.check(_abi.lib.thinmm_experts_update(self.pointer, expert, matrix, address, ld, stream_of(self._device)))


_collected: deque[Handle] = deque()


def release_collected() -> None:
    """Releases the plans that were collected, unless a capture is under way."""
    while _collected and not capturing():
        with contextlib.suppress(IndexError):  # Another thread was quicker.
            handle = _collected.popleft()
            type(handle)._release(handle.pointer)
