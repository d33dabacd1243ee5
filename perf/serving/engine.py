"""The measurements that speed.py asks of an engine, whichever it is."""

from __future__ import annotations

import random
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SHORT_CONTEXT = 32  # So that a graph's time is that of its projections.
SETTLING_STEPS = 4
TIMED_STEPS = 24
REQUEST_IN, REQUEST_OUT = 1024, 128
# A request's last steps but these: by then all prompts are in, and no request has ended.
FULL_BATCH_STEPS = slice(-88, -23)

Prompts = list[list[int]]


@dataclass(frozen=True)
class Setup:
    """`folder` holds the model's config.json."""

    folder: Path
    config: dict[str, Any]
    batches: Sequence[int]
    longest: int
    kv_tokens: int
    may_sleep: bool
    deterministic: bool
    options: dict[str, Any]


def prompts(batch: int, length: int) -> Prompts:
    """A larger batch starts with a smaller one's."""
    choices = random.Random(0)
    return [choices.choices(range(1000), k=length) for _ in range(batch)]


class Engine(ABC):
    """With CUDA graphs and without a prefix cache. An update is a method that takes the new weights' seed."""

    @abstractmethod
    def generate(self, requests: Prompts, tokens: int) -> None:
        """Greedily."""

    @abstractmethod
    def probe(self, method: str, *values: object) -> Any:
        """Calls a method of the Probe beside the model."""

    @abstractmethod
    def decoded_logits(self, prompt: list[int]) -> list[float]:
        """Those of a decode step, up to a constant. The token before it is forced, so that all engines see the same."""

    @abstractmethod
    def first_logprobs(self, batch: int) -> list[float]:
        """Of the tokens that answer the first of a batch of prompts."""

    @abstractmethod
    def sleep_and_load(self, seed: int) -> None:
        """Discards the weights, wakes up and loads others."""

    @abstractmethod
    def shut_down(self) -> None:
        """Ends the processes that the engine started."""

    def _generate_ms(self, batch: int, length: int, tokens: int) -> float:
        requests, start = prompts(batch, length), time.perf_counter()
        self.generate(requests, tokens)
        return (time.perf_counter() - start) * 1e3

    def _watched(self, by_events: bool, batch: int, length: int, tokens: int) -> tuple[float, list[float]]:
        self.probe("watch_graphs", by_events)
        total, readings = self._generate_ms(batch, length, tokens), self.probe("readings_ms")
        if len(readings) < tokens - 1:
            raise RuntimeError(f"only {len(readings)} CUDA graphs were replayed, so decoding did not use them")
        return total, readings

    def decode_ms(self, batch: int) -> list[float]:
        """The GPU's median time for a step's graph."""
        _, spans = self._watched(True, batch, SHORT_CONTEXT, 2 * SETTLING_STEPS + TIMED_STEPS)
        return [statistics.median(spans[-SETTLING_STEPS - TIMED_STEPS : -SETTLING_STEPS])]

    def requests_ms(self, batch: int) -> list[float]:
        """By the wall clock: a decode step, from one graph's launch to the next, and the whole requests."""
        total, launches = self._watched(False, batch, REQUEST_IN, REQUEST_OUT)
        steps = launches[FULL_BATCH_STEPS]
        return [(steps[-1] - steps[0]) / (len(steps) - 1), total]

    def prefill_ms(self, length: int) -> list[float]:
        """The time to the first token, by the wall clock."""
        return [self._generate_ms(1, length, 1)]
