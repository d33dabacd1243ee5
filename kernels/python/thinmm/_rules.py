"""Which matrices are worth packing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch

from ._experts_plan import ExpertsPlan
from ._plan import Plan

MIN_BYTES = 1 << 20
_HOPPER = 9
_MOST_EXPERTS, _LONGEST_EXPERT = 1024, 65536  # As in thinmm/experts.h.


@dataclass(frozen=True)
class Rules:
    """The rules that `patch` and the serving plug-ins share. The fields are `patch`'s options."""

    compact: bool = True
    batch_invariant: bool = False
    skip: str | Sequence[str] = ()
    min_bytes: int = MIN_BYTES

    def skips(self, *names: str) -> bool:
        """Whether one of a layer's names matches a pattern in `skip`."""
        patterns = (self.skip,) if isinstance(self.skip, str) else self.skip
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    def reason_to_leave(
        self, shape: Sequence[int], dtype: torch.dtype, device: torch.device | str, *, tied: bool = False
    ) -> str | None:
        """Why such a matrix should stay as it is, or None. It needs no values, so a loader can ask beforehand.

        Args:
            shape: [n, k].
            dtype: The weights' type.
            device: Where the layer will run.
            tied: Another module, such as an embedding, uses the same memory. If it is packed, keep the plain weights.
        """
        if dtype != torch.bfloat16:
            return f"the weights are {dtype}, not torch.bfloat16"
        n, k = shape
        if self.batch_invariant and n * k > 0:
            return None
        if self.compact and tied:
            return "the weights are tied to another tensor, so packing would free nothing (compact=False swaps it)"
        if n * k * dtype.itemsize < max(self.min_bytes, 1):
            return f"under min_bytes ({self.min_bytes:,}), too small to gain"
        return _reason_from_card(device)

    def reason_to_leave_experts(
        self, experts: int, hidden: int, inner: int, dtype: torch.dtype, device: torch.device | str
    ) -> str | None:
        """The same for a layer of experts, whose matrices count together."""
        if not 0 < experts <= _MOST_EXPERTS:
            return f"thinmm serves 1 to {_MOST_EXPERTS:,} experts, not {experts:,}"
        if any(size % 8 or not 0 < size <= _LONGEST_EXPERT for size in (hidden, inner)):
            return f"an expert's sizes must be multiples of 8 up to {_LONGEST_EXPERT:,}, not {hidden} and {inner}"
        return self.reason_to_leave((3 * experts * inner, hidden), dtype, device) or _reason_from_card(device)

    def reason_to_discard(self, plan: Plan | ExpertsPlan) -> str | None:
        """Why the plain weights are better than this plan of them, or None. Only the values can tell."""
        facts = plan.facts
        if self.batch_invariant:
            return None
        if isinstance(plan, ExpertsPlan) and facts.owned_bytes >= facts.original_bytes:
            return "does not pack: with their padding and escapes, the experts would be no smaller"
        return None if facts.format == "packed" else f"does not pack: {facts.reason}"


def _reason_from_card(device: torch.device | str) -> str | None:
    if torch.device(device).type == "cuda" and torch.cuda.get_device_capability(device)[0] != _HOPPER:
        return f"the packed kernels need a Hopper GPU, not {torch.cuda.get_device_name(device)}"
    return None
