"""What `patch` tells its caller."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_MIB = 1 << 20
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class LayerReport:
    """What became of one layer or parameter. Leading dimensions count as rows."""

    name: str
    shape: tuple[int, int]
    reason: str


@dataclass(frozen=True)
class PatchReport:
    """What `patch` did. The sizes are those of the model's parameters, buffers and plans.

    Each linear layer, and each large stack of them such as fused experts, is in `swapped` or `left`. Every other
    large parameter is in `others`.
    """

    swapped: tuple[LayerReport, ...]
    left: tuple[LayerReport, ...]
    bytes_before: int
    bytes_after: int
    workspace_bytes: int
    others: tuple[LayerReport, ...] = ()

    def __str__(self) -> str:
        return "\n".join(
            (
                f"thinmm swapped {len(self.swapped)} of {len(self.swapped) + len(self.left)} linear layers",
                *_summarise("swapped", self.swapped),
                *_summarise("left", self.left + self.others),
                (
                    f"memory: {self.bytes_before / _MIB:,.1f} MiB before, {self.bytes_after / _MIB:,.1f} MiB after, "
                    f"and {self.workspace_bytes / _MIB:,.1f} MiB of workspace on each stream"
                ),
            )
        )


def _summarise(verb: str, layers: Sequence[LayerReport]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for layer in layers:
        by_reason[layer.reason].append(layer.name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        yield f"  {verb} {', '.join(names[:_NAMES_SHOWN])}{more}: {reason}"
