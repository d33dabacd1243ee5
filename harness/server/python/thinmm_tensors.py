"""The gate's memory as tensors, and the memory that PyTorch hands to a candidate."""

from __future__ import annotations

import contextlib
import ctypes
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}

_ALIGNMENT = 256
_NAN_BYTE = 0xFF  # Repeated, it is a NaN of any width.
# With this option set, glibc's malloc fills each new block with the complement of the value's low byte.
_M_PERTURB, _PERTURB_WITH_NAN = -6, 0x100
_libc = ctypes.CDLL(None)
_GUARD_BYTES = 1 << 18
_FACTORIES = frozenset(
    (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty, torch.zeros, torch.Tensor.new_zeros)
)


def view(address: int | None, shape: tuple[int, int], pitch: int, dtype: torch.dtype, device: str) -> torch.Tensor:
    """Nothing is copied, so any write to it is noticed."""
    if not address:
        return torch.empty(shape, dtype=dtype, device=device)
    # A storage of PyTorch's own is always aligned, and a tensor is misaligned only by its offset.
    lead = address % _ALIGNMENT
    size = lead + ((shape[0] - 1) * pitch + shape[1]) * dtype.itemsize
    if device == "cpu":
        raw = torch.frombuffer((ctypes.c_char * size).from_address(address - lead), dtype=torch.uint8)
    else:
        interface = {"shape": (size,), "typestr": "|u1", "data": (address - lead, False), "version": 2}
        raw = torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__=interface), device=device)
    return raw.view(dtype).as_strided(shape, (pitch, 1), lead // dtype.itemsize)


def bytes_held(packed: object) -> int:
    """Of the tensors in it, among its items or its attributes at any depth."""
    sizes: dict[int, int] = {}
    seen: dict[int, object] = {}
    parts = [packed]
    while parts:
        part = parts.pop()
        if id(part) in seen or isinstance(part, (type, types.ModuleType)):
            continue
        seen[id(part)] = part
        if isinstance(part, torch.Tensor):
            sizes[part.untyped_storage().data_ptr()] = part.untyped_storage().nbytes()
        elif isinstance(part, (list, tuple)):
            parts += part
        else:
            parts += (part if isinstance(part, dict) else getattr(part, "__dict__", {})).values()
    return sum(sizes.values())


class GraphPool:
    """Memory that only one captured graph uses, as under torch.cuda.graph. Alive while one of its results is."""

    # Destroying a pool synchronises, which could end another capture, so they are used again instead.
    _idle: list[Any] = []  # noqa: RUF012
    _by_capture: weakref.WeakValueDictionary[int, GraphPool] = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        self.pool = self._idle.pop() if self._idle else torch.cuda.MemPool()
        weakref.finalize(self, self._idle.append, self.pool)

    @classmethod
    def of(cls, capture: int) -> GraphPool:
        return cls._by_capture.get(capture) or cls._by_capture.setdefault(capture, cls())


@contextlib.contextmanager
def poisoned_allocator(device: str, sizes: list[int]) -> Iterator[None]:
    """Makes torch.empty return NaN."""
    if device == "cuda":
        # The caching allocator hands out these very blocks next.
        blocks = [torch.full((size,), _NAN_BYTE, dtype=torch.uint8, device=device) for size in sizes]
        del blocks
        yield
        return
    _libc.mallopt(_M_PERTURB, _PERTURB_WITH_NAN)
    try:
        yield
    finally:
        _libc.mallopt(_M_PERTURB, 0)


class GuardBands(TorchFunctionMode):
    """Lengthens the storage of each new tensor that may become y, so that a store without its mask shows."""

    def __init__(self, elements: int, device: str) -> None:
        super().__init__()
        self._kind = elements, device
        self._bands: dict[int, torch.Tensor] = {}

    def __torch_function__(
        self, function: Callable[..., Any], _types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if torch.compiler.is_compiling() or function not in _FACTORIES or "out" in (kwargs or {}):
            return result
        if type(result) is torch.Tensor and (result.numel(), result.device.type) == self._kind:
            storage = result.untyped_storage()
            storage.resize_(storage.nbytes() + _GUARD_BYTES)
            whole = result.new_empty(0, dtype=torch.uint8).set_(storage)
            self._bands[storage.data_ptr()] = whole[-_GUARD_BYTES:].fill_(_NAN_BYTE)
        return result

    def first_write_past(self, y: torch.Tensor) -> int | None:
        """In bytes from its end. Waits for the stream."""
        band = self._bands.get(y.untyped_storage().data_ptr())
        if band is None or band.min() == _NAN_BYTE:
            return None
        return int((band != _NAN_BYTE).nonzero()[0])
