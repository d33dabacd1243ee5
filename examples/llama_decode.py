"""Patches a Hugging Face Llama with random weights at the 8B sizes, compares its logits and times its decode step.

Needs a Hopper GPU and transformers 5. Exits 1 if the logits differ by more than rounding or the step gains too little.
"""

from __future__ import annotations

import argparse
import copy
import statistics
import sys
from collections.abc import Callable
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

import thinmm

LLAMA_3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
PROMPT_TOKENS, CACHE_TOKENS, PAIRS = 48, 256, 60


def random_llama(layers: int, device: str) -> Any:
    torch.set_default_dtype(torch.bfloat16)
    with torch.device(device):
        model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=layers, **LLAMA_3_8B))
    torch.set_default_dtype(torch.float32)
    return model.eval()


class Decoder:
    """Feeds tokens to a model over a static cache. A step changes only device memory, so it can be captured."""

    def __init__(self, model: Any, batch: int) -> None:
        self.model = model
        self.cache = StaticCache(config=model.config, max_cache_len=CACHE_TOKENS)
        self.slots = torch.arange(CACHE_TOKENS, device=model.device)
        self.length = torch.zeros((), dtype=torch.long, device=model.device)
        seeded = torch.Generator().manual_seed(0)
        tokens = torch.randint(model.config.vocab_size, (batch, PROMPT_TOKENS + 1), generator=seeded).to(model.device)
        self.token = tokens[:, -1:].contiguous()
        self.prompt_logits = self.feed(tokens[:, :-1])

    def feed(self, tokens: torch.Tensor) -> torch.Tensor:
        positions = self.length + self.slots[: tokens.shape[1]]
        self.length += tokens.shape[1]
        mask = (self.slots <= positions[:, None]).expand(len(tokens), 1, -1, -1)
        inputs = {"position_ids": positions[None], "cache_position": positions, "attention_mask": mask}
        output: torch.Tensor = self.model(tokens, past_key_values=self.cache, use_cache=True, **inputs)[0]
        return output

    def step(self) -> torch.Tensor:
        return self.feed(self.token)


def capture(work: Callable[[], object]) -> tuple[torch.cuda.CUDAGraph, Any]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


def microseconds(graph: torch.cuda.CUDAGraph) -> float:
    """Every graph here reads many times what L2 holds, so there is nothing to flush."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(500_000)  # The graph is queued by the time this ends, so its launch is not timed.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return 1000 * float(start.elapsed_time(end))


def speedup(what: str, stock: Callable[[], object], patched: Callable[[], object]) -> float:
    """The median ratio over pairs of replays in alternating order."""
    stock(), patched()
    graphs = capture(stock)[0], capture(patched)[0]
    times: tuple[list[float], list[float]] = [], []
    for pair in range(PAIRS):
        for side in (pair % 2, 1 - pair % 2):
            times[side].append(microseconds(graphs[side]))
    low, ratio, high = statistics.quantiles(a / b for a, b in zip(*times))
    before, after = map(statistics.median, times)
    print(f"{what:<28}{before:8.1f} us -> {after:8.1f} us  {ratio:.3f}x  (quartiles {low:.3f}, {high:.3f})")
    return ratio


def projections(model: Any, batch: int) -> Callable[[], object]:
    """The decoder layers' projections, back to back."""
    layers = [layer for layer in model.model.modules() if isinstance(layer, torch.nn.Linear)]
    inputs = [torch.randn(batch, layer.in_features, dtype=torch.bfloat16, device=model.device) for layer in layers]
    return lambda: [layer(x) for layer, x in zip(layers, inputs)]


def logits_of(model: Any, batch: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Those of the prompt, and those of a captured decode step."""
    decoder = Decoder(model, batch)
    decoder.step()
    graph, logits = capture(decoder.step)
    graph.replay()
    return decoder.prompt_logits.float(), logits.float().clone()


def logits_match(stock: Any, patched: Any, batch: int) -> bool:
    """Both round every activation to BF16, so the measure of rounding is the stock model's distance from FP32."""
    match = True
    runs = [logits_of(model, batch) for model in (copy.deepcopy(stock).float(), stock, patched)]
    for phase, exact, theirs, ours in zip(("prompt", "decode"), *runs):
        pairs = (theirs, exact), (ours, exact), (ours, theirs)
        rounding, error, apart = (float((a - b).norm() / b.norm()) for a, b in pairs)
        print(f"{phase} logits, relative L2 to FP32: stock {rounding:.2e}, patched {error:.2e}; apart {apart:.2e}")
        match &= error <= 1.1 * rounding
    return match


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--min-speedup", type=float, default=1.10)
    options = parser.parse_args()

    torch.manual_seed(0)
    stock = random_llama(options.layers, "cuda")
    patched = copy.deepcopy(stock)
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {options.layers} layers, batch {options.batch}"
    )
    print(thinmm.patch(patched))

    match = logits_match(stock, patched, options.batch)
    models = stock, patched
    step = speedup("decode step", *(Decoder(model, options.batch).step for model in models))
    speedup("decode step without the head", *(Decoder(model.model, options.batch).step for model in models))
    speedup("the layers' projections", *(projections(model, options.batch) for model in models))
    passed = match and step >= options.min_speedup
    print("PASSED" if passed else "FAILED: " + ("the step gains too little" if match else "the logits differ"))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
