"""vLLM in this process, with torch.compile."""

from __future__ import annotations

import pkgutil
from typing import Any
from unittest import mock

import torch
import vllm
from engine import SHORT_CONTEXT, Engine, Prompts, Setup, prompts
from models import checkpoint, kv_bytes_per_token
from probe import Probe
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
from vllm.model_executor.models import ModelRegistry


class VllmEngine(Engine):
    def __init__(self, setup: Setup) -> None:
        self._config = setup.config
        (name,) = setup.config["architectures"]
        kind = pkgutil.resolve_name(f"vllm.model_executor.models.{setup.config['model_type']}:{name}")
        ModelRegistry.register_model(name, kind)  # Or vLLM starts a process to inspect it.
        defaults = {
            "load_format": "dummy",
            "skip_tokenizer_init": True,
            "max_model_len": setup.longest,
            "max_num_batched_tokens": max(setup.longest, SHORT_CONTEXT * max(setup.batches)),
            "max_num_seqs": max(setup.batches),
            "enable_prefix_caching": False,
            "enable_sleep_mode": setup.may_sleep,
            "gpu_memory_utilization": 0.05,  # Only checked against the free memory, as the cache's size is given.
            "kv_cache_memory_bytes": setup.kv_tokens * kv_bytes_per_token(setup.config),
            "compilation_config": {"cudagraph_capture_sizes": sorted(setup.batches)},
        }
        with mock.patch.object(DummyModelLoader, "load_weights", lambda _loader, model, _config: self._load(model, 0)):
            self.llm = vllm.LLM(str(setup.folder), **defaults | setup.options)
        (self._model,) = self.llm.apply_model(lambda model: model)
        self._probe = Probe(self._model)

    def _load(self, model: Any, seed: int) -> None:
        model.load_weights(checkpoint(self._config, seed))

    def generate(self, requests: Prompts, tokens: int, **options: Any) -> Any:
        parameters = vllm.SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True, detokenize=False, **options)
        return self.llm.generate([{"prompt_token_ids": ids} for ids in requests], parameters, use_tqdm=False)

    def probe(self, method: str, *values: object) -> Any:
        return getattr(self._probe, method)(*values)

    def decoded_logits(self, prompt: list[int]) -> list[float]:
        steps: list[list[float]] = []

        def record(_module: torch.nn.Module, _arguments: Any, logits: torch.Tensor) -> torch.Tensor:
            steps.append(logits[0].tolist())
            return torch.zeros_like(logits)

        with self._model.logits_processor.register_forward_hook(record):
            self.generate([prompt], 2)
        return steps[1]

    def first_logprobs(self, batch: int) -> list[float]:
        answer = self.generate(prompts(batch, SHORT_CONTEXT), 8, logprobs=0)[0].outputs[0]
        return [step[token].logprob for token, step in zip(answer.token_ids, answer.logprobs)]

    def load_weights(self, seed: int) -> None:
        """The update that RL trainers make."""
        self.llm.apply_model(lambda model: self._load(model, seed))

    def reload_weights(self, seed: int) -> None:
        """The update that vLLM's own weight transfer makes."""
        self.llm.collective_rpc("reload_weights", kwargs={"weights_iterator": checkpoint(self._config, seed)})

    def sleep_and_load(self, seed: int) -> None:
        self.llm.sleep(level=2)
        self.llm.wake_up()
        self.load_weights(seed)
        self.llm.sleep(level=1)
        self.llm.wake_up()

    def shut_down(self) -> None:
        self.llm.llm_engine.engine_core.shutdown()
