"""A plan's memory, taken from PyTorch's allocator, and its release."""

from __future__ import annotations

import contextlib
import ctypes
from collections import deque

import torch

from . import _abi


def capturing() -> bool:
    """Whether the current stream is being captured in a CUDA graph."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def stream_of(device: torch.device) -> int:
    """The current stream's handle."""
    return torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0


def on_device(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Makes the device current."""
    if device.type == "cuda" and device.index != torch.cuda.current_device():
        return torch.cuda.device(device)
    return contextlib.nullcontext()


def aligned_block(size: int, device: torch.device) -> torch.Tensor:
    """Uninitialised bytes at the alignment that the library asks for."""
    if device.type == "cuda":  # PyTorch aligns these to 512 bytes.
        return torch.empty(size, dtype=torch.uint8, device=device)
    block = torch.empty(size + _abi.ALIGNMENT, dtype=torch.uint8, device=device)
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
    """A thinmm_plan and everything that has to outlive it."""

    def __init__(self, weights: _abi.Weights, device: torch.device, borrowed: torch.Tensor | None) -> None:
        self.pointer = ctypes.c_void_p()
        self._device = device
        self._borrowed = borrowed
        self._allocator = _Allocator(device)
        self._streams: set[int] = set()
        with on_device(device):
            struct, pointer = self._allocator.struct, ctypes.byref(self.pointer)
            self.check(_abi.lib.thinmm_prepare_with(weights, struct, stream_of(device), pointer))

    def check(self, status: int) -> None:
        """Like _abi.check, but running out of memory raises PyTorch's own error."""
        if self._allocator.errors:
            raise self._allocator.errors.pop()
        _abi.check(status)

    def enter_stream(self) -> int:
        """The current stream. Once the plan is released, PyTorch reuses its memory only after this stream's work."""
        stream = stream_of(self._device)
        if self._device.type == "cuda" and stream not in self._streams:
            for tensor in (*self._allocator.blocks.values(), self._borrowed):
                if tensor is not None:
                    tensor.record_stream(torch.cuda.current_stream(self._device))
            self._streams.add(stream)
        return stream

    def release(self) -> None:
        """Releases the plan now or, during a capture, which a release could end, at the next use outside one."""
        _collected.append(self)
        release_collected()


_collected: deque[Handle] = deque()


def release_collected() -> None:
    """Releases the plans that were collected, unless a capture is under way."""
    while _collected and not capturing():
        with contextlib.suppress(IndexError):  # Another thread was quicker.
            handle = _collected.popleft()
            _abi.lib.thinmm_release(handle.pointer)
