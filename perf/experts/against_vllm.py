"""Times a whole layer of experts beside vLLM's Triton kernels, in turns, as CUDA graphs from cold L2.

It prints a Markdown table for each model. The exit status is 1 if the two results differ by more than roundings do.
"""

from __future__ import annotations

import argparse
import functools
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

import torch

import thinmm


class Model(NamedTuple):
    experts: int
    top_k: int
    hidden: int
    inner: int


MODELS = {
    "qwen3-30b-a3b": Model(128, 8, 2048, 768),
    "mixtral-8x7b-tp2": Model(8, 2, 4096, 7168),
    "qwen3-next-80b": Model(512, 10, 2048, 512),
    "deepseek-v2-lite": Model(64, 6, 2048, 1408),
    "glm-4.5-air-tp2": Model(128, 8, 4096, 704),
    "ernie-4.5-21b-a3b": Model(64, 6, 2560, 1536),
    "phi-3.5-moe-tp2": Model(16, 2, 4096, 3200),
    "hunyuan-a13b-tp2": Model(64, 8, 4096, 1536),
}
FLUSH_BYTES = 512 << 20
LARGEST_DIFFERENCE = 0.01  # Relative L2.


def normal(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_(std=shape[-1] ** -0.5)


def routing(model: Model, tokens: int, skewed: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Skewed, the n-th most popular expert is drawn in proportion to 1 / n."""
    ranks = torch.randperm(model.experts, device="cuda") + 1.0
    ids = torch.multinomial(ranks.pow(-1 if skewed else 0).expand(tokens, -1), model.top_k)
    return ids.int(), torch.randn(tokens, model.top_k, device="cuda").softmax(-1)


def cold_times_us(calls: list[Callable[[], torch.Tensor]], turns: int, reroute: Callable[[], None]) -> torch.Tensor:
    """By call and turn, with a replay's fixed cost. Each turn has a new routing."""
    flush = torch.ones(FLUSH_BYTES // 4, device="cuda")
    graphs = [torch.cuda.CUDAGraph() for _ in calls]
    for graph, call in zip(graphs, calls, strict=True):
        with torch.cuda.graph(graph):
            call()
    times: dict[torch.cuda.CUDAGraph, list[float]] = {graph: [] for graph in graphs}
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for _ in range(turns):
        reroute()
        graphs.reverse()
        for graph in graphs:
            flush.sum()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times[graph].append(start.elapsed_time(end) * 1e3)
    return torch.tensor(list(times.values()))


def reroute(model: Model, skewed: bool, ids: torch.Tensor) -> None:
    ids.copy_(routing(model, len(ids), skewed)[0])


def time_model(name: str, counts: list[int], turns: int) -> None:
    from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts  # noqa: PLC0415 - it reads the environment

    model = MODELS[name]
    gate_up, down = (
        normal(model.experts, 2 * model.inner, model.hidden),
        normal(model.experts, model.hidden, model.inner),
    )
    plan = thinmm.pack_experts(gate_up, down)
    print(f"\n{name}, in {plan.facts.owned_bytes / plan.facts.original_bytes:.1%} of the bytes\n")
    print("| tokens | route | ours, us | vLLM, us | speedup | skewed |\n|---|---|---|---|---|---|")
    for tokens in counts:
        x, times = normal(tokens, model.hidden) * model.hidden**0.5, []
        for skewed in (False, True):
            ids, weights = routing(model, tokens, skewed)
            ours = functools.partial(thinmm.experts, x, plan, ids, weights)
            stock = functools.partial(fused_experts, x, gate_up, down, weights, ids)
            expected = stock().float()
            if not (difference := (ours() - expected).norm() / expected.norm()) < LARGEST_DIFFERENCE:
                sys.exit(f"At {tokens} tokens of {name} the results differ by {difference:.1%}.")
            times.append(cold_times_us([ours, stock], turns, functools.partial(reroute, model, skewed, ids)))
        speedups = " | ".join(f"{(stock_us / our_us).median():.2f}" for our_us, stock_us in times)
        route = plan.route(tokens, model.top_k)
        print(
            f"| {tokens} | {route} | {times[0][0].median():.1f} | {times[0][1].median():.1f} | {speedups} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tokens", nargs="+", type=int, default=[1, 2, 3, 4, 5, 8, 16, 32, 128, 256, 1024, 4096])
    parser.add_argument("--turns", type=int, default=21)
    arguments = parser.parse_args()
    if min(arguments.turns, *arguments.tokens) < 1:
        parser.error("counts must be at least 1")
    os.environ |= {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    for name in arguments.models:
        time_model(name, arguments.tokens, arguments.turns)


if __name__ == "__main__":
    main()
