"""vLLM's side of `packing`. It is imported in a worker, when the model asks for its first layer's method."""

from __future__ import annotations

import functools
import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.linear import LinearBase, LinearMethodBase, UnquantizedLinearMethod
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead, UnquantizedEmbeddingMethod
from vllm.model_executor.model_loader.reload.layerwise import get_layerwise_info
from vllm.platforms import current_platform
from vllm.utils.import_utils import resolve_obj_by_qualname

import thinmm

from . import NAME
from .packing import Engine, PackedMethod, clear_discarded, reason_from_class
from .requirements import check_options

_DISCARDING_LEVEL = 2


class _VllmMethod(PackedMethod):
    def __init__(self, stock: Any, name: str, reason_to_leave: str | None) -> None:
        engine = Engine(logging.getLogger(f"vllm.{NAME}"), current_platform.device_type, envs.VLLM_BATCH_INVARIANT)
        super().__init__(stock, name, engine, reason_to_leave)
        self.additional_config = get_current_vllm_config().additional_config

    def after_settling(self, methods: Mapping[Any, PackedMethod]) -> None:
        for layer, method in methods.items():
            _stage_reloads_in_plain_memory(layer, method)
        # vLLM runs cached code without checking guards, and the values decide which layers are packed.
        packed = [method.name for layer, method in methods.items() if layer.quant_method is method]
        factors = self.additional_config.get(NAME), thinmm.__version__, packed
        self.additional_config[NAME] = hashlib.sha256(repr(factors).encode()).hexdigest()


class ThinmmLinearMethod(_VllmMethod, LinearMethodBase):
    """No UnquantizedLinearMethod: vLLM takes that as leave to hand the weight's address to its own kernels."""


class ThinmmHeadMethod(_VllmMethod, UnquantizedEmbeddingMethod):
    """vLLM ties a head that turns out to equal the embedding only if its method is of this class."""


def method_for(layer: torch.nn.Module, prefix: str) -> _VllmMethod | None:
    """None leaves embeddings, attention and fused experts to vLLM."""
    if not isinstance(layer, (LinearBase, ParallelLMHead)):
        return None
    config = get_current_vllm_config()
    _check_options(config)
    _follow_sleep(config.parallel_config.worker_cls)
    if isinstance(layer, LinearBase):
        return ThinmmLinearMethod(UnquantizedLinearMethod(), prefix, reason_from_class(layer, LinearBase.__module__))
    dtype = config.model_config.head_dtype
    reason = None if dtype == torch.bfloat16 else f"the head runs in {dtype}"
    return ThinmmHeadMethod(UnquantizedEmbeddingMethod(), prefix, reason)


def _check_options(config: Any) -> None:
    load_format = config.load_config.load_format
    check_options(
        {
            "--cpu-offload-gb": config.offload_config.uva.cpu_offload_gb,
            "--offload-group-size": config.offload_config.prefetch.offload_group_size,
            f"--load-format {load_format}": load_format in ("ipc_cache", "modelexpress", "tensorizer"),
        }
    )


def _stage_reloads_in_plain_memory(layer: Any, method: PackedMethod) -> None:
    """A layerwise reload loads into a new tensor of the recorded class, and then copies that into the parameter."""
    recorded = get_layerwise_info(layer).restore_metadata[0]
    if type(recorded.get("weight")) is thinmm.PackedWeight:
        outline = torch.empty(layer.weight.shape, dtype=layer.weight.dtype, device="meta")
        recorded["weight"] = method.as_plain_parameter(recorded["weight"], outline)


@functools.cache
def _follow_sleep(worker_class_name: str) -> None:
    """vLLM has no hook for waking up, so the worker's methods are wrapped."""
    worker_class = resolve_obj_by_qualname(worker_class_name)
    sleep, wake_up = worker_class.sleep, worker_class.wake_up

    @functools.wraps(sleep)
    def sleep_and_remember(worker: Any, level: int = 1) -> None:
        sleep(worker, level)
        if level == _DISCARDING_LEVEL:
            worker.thinmm_discarded = True

    @functools.wraps(wake_up)
    def wake_up_and_clear(worker: Any, tags: Sequence[str] | None = None) -> None:
        wake_up(worker, tags)
        if (tags is None or "weights" in tags) and vars(worker).pop("thinmm_discarded", False):
            clear_discarded(_discarded_parameters(worker))

    worker_class.sleep, worker_class.wake_up = sleep_and_remember, wake_up_and_clear
    if hasattr(worker_class, "_discardable_parameters"):
        _discard_packed_blocks_too(worker_class)


def _discard_packed_blocks_too(worker_class: Any) -> None:
    """Later versions copy to the host whatever is not at a parameter's address, even at level 2."""
    discardable = worker_class._discardable_parameters

    @functools.wraps(discardable)
    def with_packed_blocks(worker: Any, model: torch.nn.Module) -> Any:
        plans = (weight.plan for weight in _discarded_parameters(worker) if isinstance(weight, thinmm.PackedWeight))
        return discardable(worker, model) | {block.data_ptr() for plan in plans for block in plan.blocks}

    worker_class._discardable_parameters = with_packed_blocks


def _discarded_parameters(worker: Any) -> Iterator[torch.Tensor]:
    named = dict(worker.get_model().named_parameters())
    if (draft := worker.get_draft_model()) is not None:
        shared = set(map(id, named.values()))
        named |= {name: weight for name, weight in draft.named_parameters("draft") if id(weight) not in shared}
    preserved = getattr(worker.model_config, "sleep_preserve_parameter_names", ())
    return (weight for name, weight in named.items() if not any(fnmatchcase(name, pattern) for pattern in preserved))
