"""SGLang, whose scheduler is a process of its own and holds the model."""

from __future__ import annotations

import functools
import itertools
import json
import os
import pkgutil
from pathlib import Path
from typing import Any

import torch
from engine import SHORT_CONTEXT, Engine, Prompts, Setup, prompts
from models import checkpoint, is_mixture
from probe import Probe
from sglang.srt import models
from sglang.srt.entrypoints import engine as entrypoint
from sglang.srt.managers import scheduler
from sglang.srt.model_loader import loader

COMPARED_TOKENS = list(range(4096))
FORCED_TOKEN = len(COMPARED_TOKENS)
TENSORS_A_MESSAGE, TENSORS_A_MIXTURES_MESSAGE = 9, 400  # About a block's.


def run_scheduler(config: dict[str, Any], *args: Any, **kwargs: Any) -> None:
    """With our weights in place of the dummy ones, and a remote call that reaches a Probe."""
    probes = []

    def load(model: Any) -> None:
        model.load_weights(checkpoint(config, 0))
        probes.append(Probe(model))

    def probe(_manager: Any, call: dict[str, Any]) -> None:
        Path(call["answer"]).write_text(json.dumps(getattr(probes[0], call["name"])(*call["values"])))

    loader.initialize_dummy_weights = load
    scheduler.SchedulerWeightUpdaterManager.probe = probe
    scheduler.RPC_METHODS = (*scheduler.RPC_METHODS, "probe")
    scheduler.run_scheduler_process(*args, **kwargs)


class SglangEngine(Engine):
    def __init__(self, setup: Setup) -> None:
        self._config, self._answer = setup.config, setup.folder / "answer.json"
        used = setup.config["model_type"]
        unused = [module.name for module in pkgutil.iter_modules(models.__path__) if module.name != used]
        os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ",".join(unused)  # Importing them all takes 10 s.
        # A file, as its store over TCP would listen on every address.
        (store := setup.folder.absolute() / "store").unlink(missing_ok=True)
        os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = store.as_uri()
        entrypoint.Engine.run_scheduler_process_func = staticmethod(functools.partial(run_scheduler, setup.config))
        defaults = {
            "load_format": "dummy",
            "skip_tokenizer_init": True,
            "grammar_backend": "none",
            "host": "127.0.0.1",
            "log_level": "info",
            "disable_radix_cache": True,
            "enable_memory_saver": setup.may_sleep,
            "enable_deterministic_inference": setup.deterministic,
            "max_total_tokens": setup.kv_tokens,
            "mem_fraction_static": 0.95,  # Only a limit, as the cache's size is given.
        }
        self._engine = entrypoint.Engine(model_path=str(setup.folder), **defaults | setup.options)

    def generate(self, requests: Prompts, tokens: int, bias: dict[str, float] | None = None, **options: Any) -> Any:
        sampling = {"temperature": 0, "max_new_tokens": tokens, "ignore_eos": True, "logit_bias": bias}
        return self._engine.generate(input_ids=requests, sampling_params=sampling, **options)

    def probe(self, method: str, *values: object) -> Any:
        self._engine.collective_rpc("probe", name=method, values=values, answer=str(self._answer))
        return json.loads(self._answer.read_text())

    def decoded_logits(self, prompt: list[int]) -> list[float]:
        options = {"return_logprob": True, "token_ids_logprob": [COMPARED_TOKENS]}
        (answer,) = self.generate([prompt], 2, {str(FORCED_TOKEN): 30}, **options)
        if answer["output_ids"][0] != FORCED_TOKEN:
            raise RuntimeError("the first token could not be forced")
        return [logprob for logprob, *_ in answer["meta_info"]["output_token_ids_logprobs"][1]]

    def first_logprobs(self, batch: int) -> list[float]:
        answer = self.generate(prompts(batch, SHORT_CONTEXT), 8, return_logprob=True)[0]
        return [logprob for logprob, *_ in answer["meta_info"]["output_token_logprobs"]]

    def update_weights_from_tensor(self, seed: int) -> None:
        """The update that RL trainers make."""
        weights, replies = checkpoint(self._config, seed), [self._engine.begin_weight_update()]
        count = TENSORS_A_MIXTURES_MESSAGE if is_mixture(self._config) else TENSORS_A_MESSAGE
        while message := list(itertools.islice(weights, count)):
            replies.append(self._engine.update_weights_from_tensor(message))
        replies.append(self._engine.end_weight_update())
        torch.cuda.ipc_collect()
        torch.cuda.empty_cache()
        if failures := [text for succeeded, text in replies if not succeeded]:
            raise RuntimeError(failures[0])

    def sleep_and_load(self, seed: int) -> None:
        weight_bytes, free_before = self.probe("weight_bytes"), torch.cuda.mem_get_info()[0]
        self._engine.release_memory_occupation(["weights"])
        freed = torch.cuda.mem_get_info()[0] - free_before
        self._engine.resume_memory_occupation(["weights"])
        self.update_weights_from_tensor(seed)
        if freed < 0.99 * weight_bytes:
            raise RuntimeError(f"the release freed {freed:,} of the weights' {weight_bytes:,} bytes")

    def shut_down(self) -> None:
        self._engine.shutdown()
