"""vLLM's side of `packing`. It is imported in a worker that was given the flag."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from vllm import envs
from vllm.forward_context import is_forward_context_available
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead, UnquantizedEmbeddingMethod
from vllm.model_executor.model_loader.base_loader import BaseModelLoader
from vllm.model_executor.model_loader.reload.layerwise import get_layerwise_info
from vllm.platforms import current_platform

import thinmm

from . import NAME
from .hooks import wrap, wrapped
from .overlap import overlap_launches
from .packing import load_packed, reason_from_class
from .requirements import check_hooks, check_options, refuse
from .vllm_flag import logger
from .weights import SKIP_VARIABLE, Engine, clear_discarded

_METHODS = UnquantizedLinearMethod, UnquantizedEmbeddingMethod
_EXPERTS = f"{__package__}.vllm_experts:VllmExperts"
_DISCARDING_LEVEL = 2


def attach(worker: Any) -> None:
    """Wraps this worker's methods alone."""
    check_hooks("vLLM", _hooks(worker))
    _check_options(worker.vllm_config)
    wrap(worker, "load_model", functools.partial(_load_models, worker))
    _follow_sleep(worker)
    overlap_launches(worker.vllm_config.compilation_config.inductor_compile_config)


def _hooks(worker: Any) -> Iterator[str]:
    """Those that are first used later."""
    for owner, names in (
        *((method, ("create_weights", "process_weights_after_loading", "apply")) for method in _METHODS),
        (BaseModelLoader, ("load_model",)),
        (type(worker), ("execute_model", "reload_weights", "get_model", "get_draft_model")),
    ):
        yield from (f"{owner.__module__}:{owner.__qualname__}.{name}" for name in names)


def _check_options(config: Any) -> None:
    load_format = config.load_config.load_format
    check_options(
        {
            "--cpu-offload-gb": config.offload_config.uva.cpu_offload_gb,
            "--offload-group-size": config.offload_config.prefetch.offload_group_size,
            "--enable-elastic-ep": config.parallel_config.enable_elastic_ep,
            f"--load-format {load_format}": load_format in ("ipc_cache", "model_share", "modelexpress", "tensorizer"),
            # Each of these is in some versions only.
            "--model-share-config": getattr(config, "model_share_config", None),
            "fuse_gemm_comms": getattr(config.compilation_config.pass_config, "fuse_gemm_comms", False),
        }
    )


def _load_models(worker: Any, load: Any, *args: Any, **kwargs: Any) -> None:
    """The target, and any draft."""
    key_before = worker.vllm_config.additional_config[NAME]
    with wrapped(BaseModelLoader, "load_model", functools.partial(_load_model, worker)):
        load(*args, **kwargs)
    if worker.vllm_config.additional_config[NAME] == key_before:
        refuse("was not asked while this model loaded. Use another load format, or drop the flag.")


def _load_model(worker: Any, load: Any, *args: Any, **kwargs: Any) -> Any:
    engine = Engine(logger, current_platform.device_type, envs.VLLM_BATCH_INVARIANT, is_forward_context_available)
    dtype = worker.model_config.head_dtype
    kinds = {
        LinearBase: lambda layer: reason_from_class(layer, LinearBase.__module__),
        ParallelLMHead: lambda _: None if dtype == torch.bfloat16 else f"the head runs in {dtype}",
    }
    model, layers, updates = load_packed(functools.partial(load, *args, **kwargs), engine, kinds, _METHODS, _EXPERTS)
    packed = [method for layer, method in layers.items() if method.is_in_charge_of(layer)]
    wrap(worker, "execute_model", updates.around_step)
    wrap(worker, "reload_weights", updates.around_update)
    if not all(getattr(method, "has_stocks_layout", True) for method in packed):
        wrap(worker, "reload_weights", _refuse_kernel_format)
    _stage_reloads_in_plain_memory(model)
    _extend_compile_key(worker, model, [method.name for method in packed])
    return model


def _refuse_kernel_format(reload: Any, *args: Any, **kwargs: Any) -> Any:
    if not kwargs.get("is_checkpoint_format", args[2] if len(args) > 2 else True):
        raise ValueError(
            "thinmm's experts lack the layout that this vLLM's own kernels would give them. Reload with "
            f"is_checkpoint_format=True, or start with {SKIP_VARIABLE}='*.experts'."
        )
    return reload(*args, **kwargs)


def _extend_compile_key(worker: Any, model: torch.nn.Module, packed: Iterable[str]) -> None:
    """vLLM runs cached code without checking guards, and the values decide which layers are packed.

    The parts of a multimodal model have copies of the config, and each compiles under its own.
    """
    factors = worker.vllm_config.additional_config[NAME], thinmm.__version__, packed
    key = hashlib.sha256(repr(factors).encode()).hexdigest()
    for owner in (worker, *model.modules()):
        if (config := getattr(owner, "vllm_config", None)) is not None:
            config.additional_config[NAME] = key


def _stage_reloads_in_plain_memory(model: torch.nn.Module) -> None:
    """A layerwise reload loads into a new tensor of the recorded class, and then copies that into the parameter."""
    for layer in model.modules():
        for recorded in get_layerwise_info(layer).restore_metadata[0].values():
            if isinstance(recorded, thinmm.PackedWeight):
                ordinary: Any = recorded._ordinary_class
                recorded.__dict__, recorded.__class__ = recorded._attributes(), ordinary


def _follow_sleep(worker: Any) -> None:
    discarded = False

    def sleep(original: Any, level: int = 1) -> None:
        nonlocal discarded
        original(level)
        discarded |= level == _DISCARDING_LEVEL

    def wake_up(original: Any, tags: Sequence[str] | None = None) -> None:
        nonlocal discarded
        original(tags)
        if discarded and (tags is None or "weights" in tags):
            discarded = False
            clear_discarded(_discarded_parameters(worker))

    wrap(worker, "sleep", sleep)
    wrap(worker, "wake_up", wake_up)


def _discarded_parameters(worker: Any) -> Iterator[torch.Tensor]:
    named = dict(worker.get_model().named_parameters())
    if (draft := worker.get_draft_model()) is not None:
        shared = set(map(id, named.values()))
        named |= {name: weight for name, weight in draft.named_parameters("draft") if id(weight) not in shared}
    preserved = getattr(worker.model_config, "sleep_preserve_parameter_names", ())
    return (weight for name, weight in named.items() if not any(fnmatchcase(name, pattern) for pattern in preserved))
