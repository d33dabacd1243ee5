"""Plain weights that others can reach, through a tensor or an address, and so can write unseen.

While a plan has such a loan, the loan is the truth and the packed copy is not trusted. At the first call after the last
borrower has let go, the plan packs what it finds there and frees it.
"""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ._torch import shares_storage

_SLOW = (
    "thinmm: other tensors or an address reach this layer's weights, so it reads a plain copy of them and is no faster "
    "than torch.nn.Linear. Drop what was taken from it before patch(), such as a state_dict() or a result that needs "
    "gradients. If the parameter itself gave its address, call thinmm.patch(model) again once that is no longer used. "
    "If its memory is a file's or another library's, give the layer a clone() before patch()."
)


class Loan:
    """`values` is a contiguous matrix that fills its storage, and that no caller holds."""

    def __init__(self, values: torch.Tensor) -> None:
        self.values = values
        self.is_for_good = not values.untyped_storage().resizable()  # Another library's borrowers cannot be counted.
        self._has_warned = False

    def is_in_use(self) -> bool:
        return self.is_for_good or shares_storage(self.values) or (self.values.is_cpu and self.values.is_shared())

    def end(self) -> bool:
        """Frees the values, unless someone holds them. A bare storage object shows only once they are dropped."""
        if self.is_in_use():
            return False
        empty, shape = self.values.new_empty(0), self.values.shape
        held = weakref.ref(self.values.untyped_storage())
        self.values = empty
        if (storage := held()) is not None:
            self.values = empty.set_(storage, 0, shape, (shape[1], 1))
        return storage is None

    def warn_once(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(_SLOW, stacklevel=1)


class Address(int):
    """What data_ptr() returns: it keeps the loan open, as the tensor that gave it may be a temporary."""

    borrower: torch.Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


@functools.cache
def before_each_replay(catch_up: Callable[[], None]) -> None:
    """A graph reads the packed copy without a call. PyTorch's own hooks for replays swallow errors."""
    replay = torch.cuda.CUDAGraph.replay

    @functools.wraps(replay)
    def catch_up_and_replay(*args: Any, **kwargs: Any) -> Any:
        catch_up()
        return replay(*args, **kwargs)

    torch.cuda.CUDAGraph.replay = catch_up_and_replay  # type: ignore[method-assign]
