"""The two parameters of a layer's packed experts, as plans that a PackedWeight can hold."""

from __future__ import annotations

import dataclasses
import secrets
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import torch

from ._experts_plan import ExpertsPlan
from ._keys import new_key
from ._memory import uninitialised
from ._plan import NO_MATRIX, Facts, Plan, _send

GATE_UP, DOWN = ("gate", "up"), ("down",)

# Parameters are copied and moved one at a time. The copy of a gate_up waits here for that of its down.
_half_copied: weakref.WeakValueDictionary[tuple[int, torch.device], ExpertsPlan] = weakref.WeakValueDictionary()


class Stack(Plan):
    """Every expert's gate and up, or every down, one below the other. Each of them is read and written alone."""

    def __init__(self, experts: ExpertsPlan, names: tuple[str, ...], pair: int) -> None:
        """`pair` is a number that the two stacks share with their copies."""
        self._experts, self._names, self._pair, self._depth = experts, names, pair, experts.experts
        self._height, self.k = experts._shape_of(names[0])
        self.n = self._depth * len(names) * self._height
        self.dtype, self.out_dtype, self.device = torch.bfloat16, torch.bfloat16, experts.device
        self.compact, self.batch_invariant, self.grow, self.plain = True, experts.batch_invariant, True, None
        self._lock, self._handle = experts._lock, experts._handle  # type: ignore[assignment]
        self.key = new_key(self, self.device)

    @classmethod
    def both_of(cls, experts: ExpertsPlan) -> tuple[Any, Any]:
        """gate_up and down."""
        pair = secrets.randbits(63)
        return cls(experts, GATE_UP, pair), cls(experts, DOWN, pair)

    @property
    def workspace_bytes(self) -> int:
        """None that is fixed: a call's depends on its tokens."""
        return 0

    @property
    def facts(self) -> Facts:
        """Those of all the experts, shared out by size, so that the two stacks' add up."""
        whole = self._experts.facts
        counts: dict[str, Any] = {name: count for name, count in vars(whole).items() if isinstance(count, int)}
        shares = {name: count // 3 if self._names == DOWN else count - count // 3 for name, count in counts.items()}
        return dataclasses.replace(whole, **shares)

    def route(self, _m: int) -> NoReturn:
        raise TypeError(NO_MATRIX)

    def __repr__(self) -> str:
        return f"{'_'.join(self._names)} of {self._experts!r}"

    def __reduce__(self) -> tuple[Any, ...]:
        return copied_stack, (self._unpack(), *self._options())

    def _like(self, weight: torch.Tensor) -> Plan:
        return copied_stack(weight.reshape(self.n, self.k), *self._options())

    def _options(self) -> tuple[Any, ...]:
        experts = self._experts
        sizes = experts.experts, experts.hidden, experts.inner
        return self._names, self._pair, sizes, experts.activation, experts.batch_invariant

    def _rows_around(self, first: int, stop: int) -> range:
        return range(first - first % self._height, stop + -stop % self._height)

    def _place_of(self, row: int) -> tuple[int, str]:
        """The expert and the name of the matrix that has this row."""
        expert, index = divmod(row // self._height, len(self._names))
        return expert, self._names[index]

    def _unpack_matrix(self, row: int, out: torch.Tensor) -> None:
        self._experts._unpack_into(out, *self._place_of(row))

    def _pack_matrix(self, row: int, values: torch.Tensor) -> None:
        expert, name = self._place_of(row)
        self._experts._update(expert, {name: values})

    def _decode(self) -> torch.Tensor:
        return self._decode_rows(range(self.n))

    def _decode_rows(self, rows: range) -> torch.Tensor:
        out = uninitialised((len(rows), self.k), self.dtype, self.device)
        with self._lock:
            for row, matrix in zip(rows[:: self._height], out.split(self._height)):
                self._unpack_matrix(row, matrix)
        return out

    def _copy_rows(self, rows: range) -> torch.Tensor:
        with self._lock:
            lent = self._lent_values()
            return self._decode_rows(rows) if lent is None else lent[rows.start : rows.stop].clone()

    def _repack(self, weight: torch.Tensor) -> None:
        self._pack_rows(range(self.n), weight)

    def _pack_rows(self, rows: range, values: torch.Tensor) -> None:
        for row, matrix in zip(rows[:: self._height], values.split(self._height)):
            self._pack_matrix(row, matrix)

    def _update_rows(self, rows: range, values: torch.Tensor) -> None:
        with self._lock, torch.inference_mode():
            self._pack_rows(rows, values)
            if self._loan is not None:
                self._loan.values[rows.start : rows.stop] = values

    def _open_loan(self, values: torch.Tensor) -> None:
        super()._open_loan(values)
        self._experts._lenders.add(self)

    def _end_loan(self) -> None:
        super()._end_loan()
        if self._loan is None:
            self._experts._lenders.discard(self)


def copied_stack(
    values: torch.Tensor, names: tuple[str, ...], pair: int, sizes: tuple[int, int, int], *options: Any
) -> Stack:
    """Pickles name this function."""
    experts = _half_copied.pop((pair, values.device), None) if names == DOWN else None
    experts = experts or ExpertsPlan(*sizes, values.device, *options)
    stack = Stack(experts, names, pair)
    stack._update(values)
    if names == GATE_UP:
        _half_copied[pair, values.device] = experts
    return stack


def experts_of(gate_up: Any, down: Any) -> ExpertsPlan | None:
    """The plan, if these are the two whole parameters of one."""
    if not (getattr(gate_up, "_whole", False) and getattr(down, "_whole", False)):
        return None
    first, second = gate_up.plan, down.plan
    if not (isinstance(first, Stack) and isinstance(second, Stack)):
        return None
    is_pair = first._experts is second._experts and first._names == GATE_UP and second._names == DOWN
    return first._experts if is_pair else None


ForkingPickler.register(Stack, _send)
