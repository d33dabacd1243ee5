"""What has to be read in the process that holds an engine's model."""

from __future__ import annotations

import time
from typing import Any

import torch

HOST_LEAD_CYCLES = 400_000
_replay = torch.cuda.CUDAGraph.replay


def _checksum(weight: torch.Tensor) -> int:
    """Each expert counts by its place. Its rows do not, as an engine may reorder them for its kernels."""
    parts = weight.unbind() if weight.dim() == 3 else (weight,)
    return sum(place * int(part.view(torch.int16).sum()) for place, part in enumerate(parts, start=1))


class Probe:
    """Its results can be sent as JSON."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._spans: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []
        self._launches: list[float] = []

    def weight_bytes(self) -> int:
        """All parameters, the embedding included."""
        return sum(w.plan.facts.owned_bytes if hasattr(w, "plan") else w.nbytes for w in self._model.parameters())

    def reserved_bytes(self) -> int:
        """All that PyTorch's allocator holds: also the KV cache, the graphs' memory and any gaps."""
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    def checksums(self) -> dict[str, int]:
        """Of each parameter's bits, as `.weight` gives them."""
        return {name: _checksum(weight) for name, weight in self._model.named_parameters()}

    def watch_graphs(self, by_events: bool) -> None:
        """Notes each replay's time on the GPU, or the wall clock at its launch."""

        def timed(graph: torch.cuda.CUDAGraph) -> None:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            torch.cuda._sleep(HOST_LEAD_CYCLES)  # Keeps the GPU busy until the host has launched the graph.
            start.record()
            _replay(graph)
            end.record()
            self._spans.append((start, end))

        def stamped(graph: torch.cuda.CUDAGraph) -> None:
            self._launches.append(time.perf_counter() * 1e3)
            _replay(graph)

        torch.cuda.CUDAGraph.replay = timed if by_events else stamped  # type: ignore[method-assign, assignment]

    def readings_ms(self) -> list[float]:
        """Ends the watch."""
        torch.cuda.CUDAGraph.replay = _replay  # type: ignore[method-assign]
        torch.cuda.synchronize()
        readings = self._launches + [start.elapsed_time(end) for start, end in self._spans]
        self._spans, self._launches = [], []
        return readings
