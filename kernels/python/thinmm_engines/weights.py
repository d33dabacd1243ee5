"""The parameter and the plan of an engine's packed layer."""

from __future__ import annotations

import contextlib
import functools
import logging
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

import thinmm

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


class LayerPlan(thinmm.Plan):
    """While its model loads, it checks whatever it unpacks against what was last written. Then it reports updates."""

    def __init__(self, zeros: torch.Tensor, name: str, engine: Engine) -> None:
        self.name, self._engine = name, engine
        self.updates: Updates | None = None  # Until the model has loaded.
        self.written: torch.Tensor | None = None
        self.zeros: torch.Tensor | None = zeros  # For later layers to share, until a write can use the room.
        super().__init__(zeros, True, engine.batch_invariant, torch.bfloat16, grow=True)

    def _repack(self, weight: torch.Tensor) -> None:
        super()._repack(weight)
        if self.updates is None:
            self.written = checksum(weight)

    def _decode(self) -> torch.Tensor:
        values = super()._decode()
        if self.updates is None and self.written is not None and not torch.equal(checksum(values), self.written):
            raise thinmm.ThinmmError(
                f"thinmm: {self.name} does not unpack to the bits that were written to it. This is a fault of thinmm "
                "or of the GPU's memory: start without the flag, and report it."
            )
        return values

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        updates, self.zeros = self.updates or Updates(), None
        try:
            with super()._writing():
                yield
        except Exception as error:
            updates.note_failure(error)
            raise
        updates.note_write(self)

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


def packed_like(outline: torch.Tensor, plan: LayerPlan) -> Any:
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
    with torch.no_grad():
        for parameter in parameters:
            if isinstance(parameter, thinmm.PackedWeight):
                parameter.zero_()
