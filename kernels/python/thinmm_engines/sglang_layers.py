"""SGLang's side of `packing`. It is imported in a scheduler, when the model asks for its first layer's method."""

from __future__ import annotations

import functools
import logging
from typing import Any

import torch
from sglang.srt.arg_groups.model_override_base import model_config_of
from sglang.srt.constants import GPU_MEMORY_TYPE_WEIGHTS
from sglang.srt.layers.linear import LinearBase
from sglang.srt.layers.quantization.base_config import LinearMethodBase
from sglang.srt.layers.quantization.unquant import UnquantizedEmbeddingMethod, UnquantizedLinearMethod
from sglang.srt.layers.vocab_parallel_embedding import ParallelLMHead
from sglang.srt.managers.scheduler_components.weight_updater import SchedulerWeightUpdaterManager
from sglang.srt.runtime_context import get_device, get_exec, get_model, get_server_args

import thinmm

from . import NAME
from .packing import Engine, PackedMethod, clear_discarded, plan_of, reason_from_class
from .requirements import check_options, refuse


class ThinmmLinearMethod(PackedMethod, LinearMethodBase):
    """No UnquantizedLinearMethod: SGLang takes that as leave to hand the weight's address to its own kernels."""

    def apply_into(self, layer: Any, x: torch.Tensor, output: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        """Writes straight into an all-reduce buffer."""
        if (plan := plan_of(layer.weight)) is not None:
            return thinmm.linear(x, plan, bias, out=output)
        return self.stock.apply_into(layer, x, output, bias)


def method_for(layer: torch.nn.Module, prefix: str) -> ThinmmLinearMethod | None:
    """None leaves embeddings, attention and fused experts to SGLang."""
    if not isinstance(layer, (LinearBase, ParallelLMHead)):
        return None
    _check_options()
    _follow_memory_release()
    invariant = get_exec().deterministic.enable_deterministic_inference
    engine = Engine(logging.getLogger(f"sglang.{NAME}"), get_device().device, invariant)
    if isinstance(layer, LinearBase):
        reason = reason_from_class(layer, LinearBase.__module__)
        return ThinmmLinearMethod(UnquantizedLinearMethod(), prefix, engine, reason)
    reason = "the head runs in torch.float32" if _head_runs_in_fp32() else None
    return ThinmmLinearMethod(UnquantizedEmbeddingMethod(), prefix, engine, reason)


def _head_runs_in_fp32() -> bool:
    """SGLang ignores these switches for a head whose method is not its own."""
    model = model_config_of(get_server_args())
    switches = "enable_lm_head_fp32", "enable_lm_head_output_fp32"
    in_config = (
        getattr(config, name, False) for config in (model.hf_config, model.hf_text_config) for name in switches
    )
    return bool(get_exec().features.enable_fp32_lm_head or any(in_config))


def _check_options() -> None:
    if "MixtralForCausalLM" in (model_config_of(get_server_args()).hf_config.architectures or ()):
        refuse("does not suit Mixtral: SGLang would run it without fused experts. Start without the flag.")
    load_format = get_model().load_format
    check_options(
        {
            "--cpu-offload-gb": get_exec().offload.cpu_offload_gb > 0,
            "--offload-group-size": get_exec().offload.offload_group_size > 0,
            "--rl-on-policy-target": get_exec().deterministic.rl_on_policy_target,
            "--weight-cache-mode": get_model().weight_cache_mode != "off",
            f"--load-format {load_format}": load_format in ("flash_rl", "ipc_cache", "layered", "remote_instance"),
        }
    )


@functools.cache
def _follow_memory_release() -> None:
    """A hook in SGLang's registry would be installed whether or not the flag is given, so this wraps the method."""
    resume = SchedulerWeightUpdaterManager.resume_memory_occupation

    @functools.wraps(resume)
    def resume_and_clear(manager: Any, request: Any) -> Any:
        was_released = GPU_MEMORY_TYPE_WEIGHTS in manager.offload_tags and manager.memory_saver_adapter.enabled
        answer = resume(manager, request)
        features = get_exec().features
        if (
            was_released
            and GPU_MEMORY_TYPE_WEIGHTS not in manager.offload_tags
            and not features.enable_weights_cpu_backup
        ):
            for _, runner in manager._select_runners("target" if features.enable_draft_weights_cpu_backup else "all"):
                clear_discarded(runner.model.parameters())
        return answer

    SchedulerWeightUpdaterManager.resume_memory_occupation = resume_and_clear
