"""SGLang's side of `packing`. It is imported in a scheduler that was given the flag."""

from __future__ import annotations

import functools
from typing import Any

from sglang.srt.arg_groups.model_override_base import model_config_of
from sglang.srt.constants import GPU_MEMORY_TYPE_WEIGHTS
from sglang.srt.layers.linear import LinearBase
from sglang.srt.layers.quantization.unquant import UnquantizedEmbeddingMethod, UnquantizedLinearMethod
from sglang.srt.layers.vocab_parallel_embedding import ParallelLMHead
from sglang.srt.managers.scheduler_components.weight_updater import SchedulerWeightUpdaterManager
from sglang.srt.model_executor.forward_context import has_forward_context
from sglang.srt.model_executor.model_runner import ModelRunner
from sglang.srt.model_executor.model_runner_components import load_model_utils
from sglang.srt.runtime_context import get_device, get_exec, get_model, get_parallel, get_server_args

from .hooks import wrap
from .packing import load_packed, reason_from_class
from .requirements import check_hooks, check_model, check_options
from .sglang_flag import logger
from .weights import Engine, clear_discarded

_METHODS = UnquantizedLinearMethod, UnquantizedEmbeddingMethod
_EXPERTS = f"{__package__}.sglang_experts:SglangExperts"
_LATER_HOOKS = (
    *(f"{method.__module__}:{method.__name__}.{name}" for method in _METHODS for name in ("create_weights", "apply")),
    f"{ModelRunner.__module__}:ModelRunner.forward",
    f"{SchedulerWeightUpdaterManager.__module__}:SchedulerWeightUpdaterManager._select_runners",
)


def attach() -> None:
    """A scheduler's process serves one engine, so the classes themselves are wrapped."""
    check_hooks("SGLang", _LATER_HOOKS)
    model = model_config_of(get_server_args())
    check_model(model.dtype, model.quantization)
    check_options(_conflicts())
    wrap(load_model_utils, "get_model_loader", _packing_loader)
    wrap(SchedulerWeightUpdaterManager, "resume_memory_occupation", _resume_and_clear)


def _conflicts() -> dict[str, object]:
    model, options, parallel = get_model(), get_exec(), get_parallel()
    by_address = "flash_rl", "ipc_cache", "layered", "remote_instance"
    return {
        "--cpu-offload-gb": options.offload.cpu_offload_gb > 0,
        "--offload-group-size": options.offload.offload_group_size > 0,
        "--rl-on-policy-target": options.deterministic.rl_on_policy_target,
        "--enable-elastic-expert-backup": options.moe.enable_elastic_expert_backup,
        "--enable-nvidia-megakernel": options.kernel.enable_nvidia_megakernel,
        "--enable-layernorm-sp": parallel.enable_layernorm_sp,
        "--enable-cp-decode-attn-tp": parallel.enable_cp_decode_attn_tp,
        "--dense-dwdp-size": (parallel.dense_dwdp_size or 1) > 1,
        "--shared-experts-dwdp-size": (parallel.shared_experts_dwdp_size or 1) > 1,
        "--weight-cache-mode": model.weight_cache_mode != "off",
        "an overlapped load at start-up": model.is_startup_weight_load_overlap,
        "a seed for remote instances": model.remote_instance_weight_loader_start_seed_via_transfer_engine,
        f"--load-format {model.load_format}": model.load_format in by_address,
    }


def _packing_loader(get_loader: Any, *args: Any, **kwargs: Any) -> Any:
    """Its load_model runs where the memory saver looks after what is allocated."""
    loader = get_loader(*args, **kwargs)
    wrap(loader, "load_model", load_model)
    return loader


def load_model(load: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs one of SGLang's loaders."""
    invariant = get_exec().deterministic.enable_deterministic_inference
    engine = Engine(logger, get_device().device, invariant, has_forward_context)
    kinds = {
        LinearBase: lambda layer: reason_from_class(layer, LinearBase.__module__),
        ParallelLMHead: lambda _: "the head runs in torch.float32" if _head_runs_in_fp32() else None,
    }
    model, _, updates = load_packed(functools.partial(load, *args, **kwargs), engine, kinds, _METHODS, _EXPERTS)
    wrap(ModelRunner, "forward", updates.around_step)
    return model


def _head_runs_in_fp32() -> bool:
    model = model_config_of(get_server_args())
    switches = "enable_lm_head_fp32", "enable_lm_head_output_fp32"
    in_config = (
        getattr(config, name, False) for config in (model.hf_config, model.hf_text_config) for name in switches
    )
    return bool(get_exec().features.enable_fp32_lm_head or any(in_config))


def _resume_and_clear(resume: Any, manager: Any, request: Any) -> Any:
    was_released = GPU_MEMORY_TYPE_WEIGHTS in manager.offload_tags and manager.memory_saver_adapter.enabled
    answer, features = resume(manager, request), get_exec().features
    if was_released and GPU_MEMORY_TYPE_WEIGHTS not in manager.offload_tags and not features.enable_weights_cpu_backup:
        for _, runner in manager._select_runners("target" if features.enable_draft_weights_cpu_backup else "all"):
            clear_discarded(runner.model.parameters())
    return answer
