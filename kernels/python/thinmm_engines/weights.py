"""The parameter and the plan of an engine's packed layer."""

from __future__ import annotations

import contextlib
import functools
import logging
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

import thinmm
from thinmm._stack import Stack

from .updates import Updates

SKIP_VARIABLE = "THINMM_SKIP"
_CHECKSUM_ELEMENTS = 1 << 24  # At a time, which bounds the memory that it takes.


@dataclass(frozen=True)
class Engine:
    """What the layers have to know of the engine that runs them."""

    logger: logging.Logger
    device_type: str
    batch_invariant: bool
    is_in_step: Callable[[], bool] = bool


def checksum(values: torch.Tensor) -> torch.Tensor:
    """The sum of the bits of each row and of each column, so that it shows a moved weight as well as a changed one."""
    rows, columns = [], torch.zeros(values.shape[1], dtype=torch.int32, device=values.device)
    for part in values.view(torch.int16).split(max(1, _CHECKSUM_ELEMENTS // values.shape[1])):
        bits = part.int()
        rows.append(bits.sum(1, dtype=torch.int32))
        columns += bits.sum(0, dtype=torch.int32)
    return torch.cat([*rows, columns]).cpu()


class Watched(thinmm.Plan):
    """While its model loads, it checks whatever it unpacks against what was last written. Then it reports updates."""

    matrices = 1

    def watch(self, name: str, engine: Engine) -> None:
        self.name, self._engine = name, engine
        self.updates: Updates | None = None  # Until the model has loaded.
        self.written: dict[int, torch.Tensor | None] = {}  # Each matrix's checksum, by its first row.

    def finish_loading(self, updates: Updates) -> None:
        self.updates, self.written = self.updates or updates, dict.fromkeys(self.written)

    def _note_write(self, row: int, values: torch.Tensor) -> None:
        if self.updates is None:
            self.written[row] = checksum(values)
        else:
            self.updates.note_write(self, row)

    def _check_read(self, row: int, values: torch.Tensor) -> None:
        if (expected := self.written.get(row)) is not None and not torch.equal(checksum(values), expected):
            raise thinmm.ThinmmError(
                f"thinmm: {self.name} does not unpack to the bits that were written to it. This is a fault of thinmm "
                "or of the GPU's memory: start without the flag, and report it."
            )

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with super()._writing():
                yield
        except Exception as error:
            if self.updates is not None:
                self.updates.note_failure(error)
            raise


class LayerStack(Watched, Stack):
    """The plan of one of the two parameters of an engine's experts."""

    def watch(self, name: str, engine: Engine) -> None:
        super().watch(name, engine)
        self.matrices = self.n // self._height

    def prove(self) -> None:
        """Unpacks each matrix that was written."""
        for row in self.written:
            self._decode_rows(range(row, row + self._height))

    def _pack_matrix(self, row: int, values: torch.Tensor) -> None:
        super()._pack_matrix(row, values)
        self._note_write(row, values)

    def _unpack_matrix(self, row: int, out: torch.Tensor) -> None:
        if self._engine.is_in_step():  # Such a kernel may expect the engine's layout.
            raise RuntimeError(f"thinmm: this model's own code reads {self.name}. Name its layer in {SKIP_VARIABLE}.")
        super()._unpack_matrix(row, out)
        self._check_read(row, out)


class LayerPlan(Watched):
    """The plan of an engine's linear layer."""

    def __init__(self, zeros: torch.Tensor, name: str, engine: Engine) -> None:
        self.watch(name, engine)
        self.zeros: torch.Tensor | None = zeros  # For later layers to share, until a write can use the room.
        super().__init__(zeros, True, engine.batch_invariant, torch.bfloat16, grow=True)

    def finish_loading(self, updates: Updates) -> None:
        super().finish_loading(updates)
        self.zeros = None

    def _repack(self, weight: torch.Tensor) -> None:
        super()._repack(weight)
        self._note_write(0, weight)

    def _decode(self) -> torch.Tensor:
        values = super()._decode()
        self._check_read(0, values)
        return values

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        self.zeros = None
        with super()._writing():
            yield

    def _unpack(self) -> torch.Tensor:
        """A weight that a step reads keeps its plain copy, or every step would unpack it."""
        if self._engine.is_in_step() and self._loan is None and not self._handle.captured:
            self._lend(for_good=True)
        return super()._unpack()

    def _open_loan(self, values: torch.Tensor) -> None:
        super()._open_loan(values)
        if self._engine.is_in_step():
            self._engine.logger.warning(
                "thinmm keeps plain weights for %s too, as the engine reads them itself. Name it in %s to save memory.",
                self.name,
                SKIP_VARIABLE,
            )


class LayerWeight(thinmm.PackedWeight):
    """Mixed into the class that the engine gives the parameter, whose loaders it needs."""

    def untyped_storage(self) -> torch.UntypedStorage:
        """The engines ask every parameter where it lies, to tell them apart or to discard them. That is no loan."""
        storage = torch.Tensor.untyped_storage(self)
        if self.plan is not None and not (self.plan._loan and storage is self.plan._loan.values.untyped_storage()):
            plan = weakref.ref(self.plan)
            storage.data_ptr = lambda: plan().blocks[0].data_ptr()  # type: ignore[method-assign, union-attr]
        return storage


@functools.cache
def _packed_class(ordinary: type) -> Any:
    bases = (LayerWeight,) if ordinary is torch.nn.Parameter else (LayerWeight, ordinary)
    return type(f"Packed{ordinary.__name__}", bases, {"_ordinary_class": ordinary})


def packed_like(outline: torch.Tensor, plan: Watched) -> Any:
    """A parameter with the class and the attributes of the engine's own."""
    weight = _packed_class(type(outline)).of(plan)
    vars(weight).update(vars(outline))
    return weight


def plan_of(layer: torch.nn.Module) -> thinmm.Plan | None:
    """The plan, if the layer's weight is all of its matrix."""
    weight = getattr(layer, "weight", None)
    return weight.plan if isinstance(weight, thinmm.PackedWeight) and weight._whole else None


def clear_discarded(parameters: Iterable[torch.Tensor]) -> None:
    """After a sleep that discarded them, packed bytes are no valid matrix, and loading one shard would decode them."""
    packed = [parameter for parameter in parameters if isinstance(parameter, thinmm.PackedWeight)]
    sharers = Counter(parameter.plan._handle for parameter in packed)
    with torch.inference_mode():
        for parameter in packed:
            if isinstance(parameter.plan, Stack) and sharers[parameter.plan._handle] > 1 and not parameter.plan._loan:
                for block in parameter.plan.blocks:  # They hold both stacks, and zero bytes are packed zeros.
                    block.zero_()
            else:
                parameter.zero_()
