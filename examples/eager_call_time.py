"""Times what one eager call of a thinmm.Linear costs the host, against a torch.nn.Linear's. Needs a GPU.

Exits 1 if it costs more than --max-ratio times as much, with or without torch.use_deterministic_algorithms.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time

import torch

import thinmm

CALLS, PAIRS = 100, 31  # The launch queue holds all of a run's calls, so the host never waits for the GPU.


def microseconds(layer: torch.nn.Module, x: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        layer(x)
    return 1e6 * (time.perf_counter() - start) / CALLS


def ratio(tokens: int, bias: bool, deterministic: bool) -> float:
    """The median over pairs of runs in alternating order. Stock is always timed in the usual mode."""
    stock = torch.nn.Linear(4096, 4096, bias=bias, device="cuda", dtype=torch.bfloat16).eval()
    layers = stock, thinmm.Linear.from_linear(stock)
    x = torch.randn(1, tokens, 4096, device="cuda", dtype=torch.bfloat16)
    times: tuple[list[float], list[float]] = [], []
    for pair in range(PAIRS):
        for side in (pair % 2, 1 - pair % 2):
            torch.use_deterministic_algorithms(deterministic and side == 1)
            times[side].append(microseconds(layers[side], x))
    result = statistics.median(ours / theirs for theirs, ours in zip(*times))
    before, after = map(statistics.median, times)
    print(
        f"{tokens=:<3} {bias=:<2} {deterministic=:<2} nn.Linear {before:5.1f} us, thinmm {after:5.1f} us  {result:.2f}x"
    )
    return result


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-ratio", type=float, default=1.3)
    options = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    cases = [(tokens, bias, mode) for tokens in (1, 32) for bias in (False, True) for mode in (False, True)]
    worst = max(ratio(*case) for case in cases)
    return 0 if worst <= options.max_ratio else 1


if __name__ == "__main__":
    sys.exit(main())
