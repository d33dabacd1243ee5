"""Runs a file with prepare(weights) and kernel_fn(data, state) on the gate's memory and streams."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import sys
import types
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

_DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
_NAN_BYTE = 0xFF  # Repeated, it is a NaN of any width.
# With this option set, glibc's malloc fills each new block with the complement of the value's low byte.
_M_PERTURB, _PERTURB_WITH_NAN = -6, 0x100
_libc = ctypes.CDLL(None)
_module_numbers = itertools.count()


class FormError(Exception):
    """The file, or what it returned, is not in the form that the gate takes."""


@dataclass(frozen=True)
class Layer:
    n: int
    k: int
    dtype: torch.dtype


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


@dataclass(frozen=True)
class Result:
    y: torch.Tensor
    pool: GraphPool | None


def _view(address: int, rows: int, columns: int, dtype: torch.dtype, device: str) -> torch.Tensor:
    """The gate's own memory as a tensor, so that nothing is copied and any write to it is noticed."""
    size = rows * columns * dtype.itemsize
    if device == "cpu":
        raw = torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)
    else:
        interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
        raw = torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__=interface), device=device)
    return raw.view(dtype).view(rows, columns)


def _import_file(path: Path) -> types.ModuleType:
    """Imports from the source alone: cached bytecode can miss an edit made within the same second."""
    module = types.ModuleType(f"submission_{next(_module_numbers)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    for signature in ("prepare(weights)", "kernel_fn(data, state)"):
        if not callable(getattr(module, signature.partition("(")[0], None)):
            raise FormError(f"it defines no function {signature}")
    return module


@contextlib.contextmanager
def _poisoned_allocator(device: str, sizes: list[int]) -> Iterator[None]:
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


class Submission:
    def __init__(self, path: str, device: str, layers: list[dict[str, Any]]) -> None:
        if device == "cuda" and not (torch.cuda.is_available() and hasattr(torch.cuda, "use_mem_pool")):
            raise FormError(
                f"on a GPU it needs PyTorch 2.7 or later with CUDA, and {sys.executable} has {torch.__version__}; "
                "set THINMM_PYTHON to the interpreter to use"
            )
        self.device = device
        self.layers = {layer["name"]: Layer(layer["n"], layer["k"], _DTYPES[layer["dtype"]]) for layer in layers}
        self.module = _import_file(Path(path))
        self._stand_ins: dict[str, torch.Tensor] = {}

    def on_stream(self, stream: int | None) -> contextlib.AbstractContextManager[object]:
        return torch.cuda.stream(torch.cuda.ExternalStream(stream)) if stream else contextlib.nullcontext()

    def prepare(self, weights: dict[str, int], stream: int) -> State:
        """The file expects every layer, so those that the gate is not about to call get stand-ins."""
        with self.on_stream(stream), torch.no_grad():
            tensors = {
                name: _view(weights[name], layer.n, layer.k, layer.dtype, self.device)
                if name in weights
                else self._stand_in(name)
                for name, layer in self.layers.items()
            }
            state = self.module.prepare(tensors)
        if self.device == "cuda":
            torch.cuda.synchronize()
        return State(self, state)

    def _stand_in(self, name: str) -> torch.Tensor:
        if name not in self._stand_ins:
            layer = self.layers[name]
            seeded = torch.Generator(self.device).manual_seed(0)
            weight = torch.empty(layer.n, layer.k, dtype=layer.dtype, device=self.device)
            self._stand_ins[name] = weight.normal_(std=layer.k**-0.5, generator=seeded)
        return self._stand_ins[name]


@dataclass(frozen=True)
class State:
    submission: Submission
    state: object

    def project(self, name: str, x: int, m: int, n: int, stream: int | None, capture: int, poison: bool) -> Result:
        layer, device = self.submission.layers[name], self.submission.device
        pool = GraphPool.of(capture) if capture else None
        with contextlib.ExitStack() as scope:
            scope.enter_context(torch.no_grad())
            scope.enter_context(self.submission.on_stream(stream))
            config = {"m": m, "n": n, "k": layer.k, "layer": name}
            data = {"x": _view(x, m, layer.k, torch.bfloat16, device), "config": config}
            if pool is not None:
                scope.enter_context(torch.cuda.use_mem_pool(pool.pool))
            elif poison:  # A graph stays as it will be timed: the gate poisons its y between replays.
                y_bytes = m * n * layer.dtype.itemsize
                scope.enter_context(_poisoned_allocator(device, [y_bytes, m * n * 4, y_bytes]))
            y = self.submission.module.kernel_fn(data, self.state)
        _check_result(y, (m, n), layer.dtype, device)
        return Result(y, pool)


def _check_result(y: object, shape: tuple[int, int], dtype: torch.dtype, device: str) -> None:
    # A subclass could put off its work until someone looks at it.
    if type(y) is not torch.Tensor or y.layout != torch.strided or y.is_neg():
        raise FormError(f"kernel_fn must return a plain, dense torch.Tensor, and this {type(y).__name__} is none")
    if (y.shape, y.dtype, y.device.type) != (shape, dtype, device):
        raise FormError(
            f"kernel_fn returned {y.dtype} {list(y.shape)} on {y.device.type}, not {dtype} {list(shape)} on {device}"
        )
