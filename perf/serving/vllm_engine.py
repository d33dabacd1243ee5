"""One vLLM engine on Llama-3-8B's shapes, and the measurements that vllm_speed.py asks of it."""

from __future__ import annotations

import json
import random
import statistics
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import vllm
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
from vllm.model_executor.models import ModelRegistry
from vllm.model_executor.models.llama import LlamaForCausalLM

LLAMA_3_8B = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rope_theta": 500000.0,
    "tie_word_embeddings": False,
}
CONTEXT = 32  # Short, so that a step's time is that of its projections.
SETTLING_STEPS = 4
TIMED_STEPS = 24
HOST_LEAD_CYCLES = 400_000
WEIGHT_DEVIATION = 0.02
KV_BYTES_PER_LAYER = 128 << 20


def checkpoint(config: dict[str, Any], seed: int, device: torch.device) -> Iterator[tuple[str, torch.Tensor]]:
    """Normal weights under Hugging Face's names. vLLM's dummy ones are so small that every output would be the same."""
    width, inner, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    kv_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (kv_width, width),
        "self_attn.v_proj": (kv_width, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens": (vocabulary, width), "model.norm": (width,)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    for name, shape in (shapes | {"lm_head": (vocabulary, width)}).items():
        weight = torch.ones(shape, dtype=torch.bfloat16, device=device)
        if len(shape) == 2:
            generator = torch.Generator(device).manual_seed(zlib.crc32(name.encode(), seed))
            weight.normal_(0, WEIGHT_DEVIATION, generator=generator)
        yield f"{name}.weight", weight


class Engine:
    """vLLM in this process, with torch.compile and CUDA graphs."""

    def __init__(
        self, folder: Path, config: dict[str, Any], batches: Sequence[int], longest: int, options: dict[str, Any]
    ) -> None:
        self._config = config
        (folder / "config.json").write_text(json.dumps(config))
        ModelRegistry.register_model("LlamaForCausalLM", LlamaForCausalLM)  # Or vLLM starts a process to inspect it.
        length = max(longest + 1, CONTEXT + 2 * SETTLING_STEPS + TIMED_STEPS)
        defaults = {
            "load_format": "dummy",
            "skip_tokenizer_init": True,
            "max_model_len": length,
            "max_num_batched_tokens": max(length, CONTEXT * max(batches)),
            "max_num_seqs": max(batches),
            "enable_prefix_caching": False,
            "gpu_memory_utilization": 0.05,  # Only checked against the free memory, as the cache's size is given.
            "kv_cache_memory_bytes": config["num_hidden_layers"] * KV_BYTES_PER_LAYER,
            "compilation_config": {"cudagraph_capture_sizes": sorted(batches)},
        }
        with mock.patch.object(DummyModelLoader, "load_weights", lambda _loader, model, _config: self._load(model, 0)):
            self.llm = vllm.LLM(str(folder), **defaults | options)
        (self._model,) = self.llm.apply_model(lambda model: model)

    def _load(self, model: Any, seed: int) -> None:
        self._device = next(model.parameters()).device
        model.load_weights(checkpoint(self._config, seed, self._device))

    def _generate(self, batch: int, length: int, tokens: int) -> float:
        """Returns the milliseconds that the engine took."""
        choices = random.Random(0)
        prompts = [{"prompt_token_ids": choices.choices(range(1000), k=length)} for _ in range(batch)]
        parameters = vllm.SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True, detokenize=False)
        start = time.perf_counter()
        self.llm.generate(prompts, parameters, use_tqdm=False)
        return (time.perf_counter() - start) * 1e3

    def weight_bytes(self) -> int:
        """All parameters, the embedding included."""
        return sum(w.plan.facts.owned_bytes if hasattr(w, "plan") else w.nbytes for w in self._model.parameters())

    def loaded_bytes(self) -> int:
        """What vLLM itself found loading to have taken from PyTorch's allocator."""
        (size,) = self.llm.collective_rpc(lambda worker: worker.model_runner.model_memory_usage)
        return int(size)

    def reserved_bytes(self) -> int:
        """All that PyTorch's allocator holds: also the KV cache, the graphs' memory and any gaps."""
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    def decode_ms(self, batch: int) -> float:
        """The GPU's median time for a step's graph, which holds all layers, but not the head or the sampler."""
        replay, spans = torch.cuda.CUDAGraph.replay, []

        def timed_replay(graph: torch.cuda.CUDAGraph) -> None:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            torch.cuda._sleep(HOST_LEAD_CYCLES)  # Keeps the GPU busy until the host has launched the graph.
            start.record()
            replay(graph)
            end.record()
            spans.append((start, end))

        with mock.patch.object(torch.cuda.CUDAGraph, "replay", timed_replay):
            self._generate(batch, CONTEXT, 2 * SETTLING_STEPS + TIMED_STEPS)
        torch.cuda.synchronize()
        timed = spans[-SETTLING_STEPS - TIMED_STEPS : -SETTLING_STEPS]
        if len(timed) < TIMED_STEPS:
            raise RuntimeError(f"only {len(spans)} CUDA graphs were replayed, so decoding did not use them")
        return float(statistics.median(start.elapsed_time(end) for start, end in timed))

    def prefill_ms(self, length: int) -> float:
        """The time to the first token, by the wall clock."""
        return self._generate(1, length, 1)

    def decoded_logits(self) -> list[float]:
        """The logits of a decode step. The token before it is forced, so that all engines see the same."""
        steps: list[list[float]] = []

        def record(_module: torch.nn.Module, _arguments: Any, logits: torch.Tensor) -> torch.Tensor:
            steps.append(logits[0].tolist())
            return torch.zeros_like(logits)

        with self._model.logits_processor.register_forward_hook(record):
            self._generate(1, CONTEXT, 2)
        return steps[1]

    def checksums(self) -> dict[str, int]:
        """Of each parameter's bits, as `.weight` gives them."""
        return {name: int(weight.view(torch.int16).sum()) for name, weight in self._model.named_parameters()}

    def load_weights(self, seed: int) -> None:
        """The update that RL trainers make."""
        self.llm.apply_model(lambda model: self._load(model, seed))

    def reload_weights(self, seed: int) -> None:
        """The update that vLLM's own weight transfer makes."""
        weights = checkpoint(self._config, seed, self._device)
        self.llm.collective_rpc("reload_weights", kwargs={"weights_iterator": weights})
