"""SGLang's side of `experts`."""

from __future__ import annotations

from typing import Any

from sglang.srt.arg_groups.model_override_base import model_config_of
from sglang.srt.environ import envs
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput
from sglang.srt.layers.moe.utils import get_moe_a2a_backend, get_moe_runner_backend
from sglang.srt.layers.quantization.unquant import UnquantizedFusedMoEMethod
from sglang.srt.runtime_context import get_exec, get_lora, get_parallel, get_server_args

import thinmm

from .experts import PackedExperts, reason_from_settings

# These are sizes, are looked at below, or concern only the router. The last matters only with gemm1_alpha.
_HARMLESS = {
    *("num_experts", "num_local_experts", "num_fused_shared_experts", "top_k", "hidden_size", "params_dtype"),
    *("intermediate_size_per_partition", "layer", "layer_id", "routing_method_type", "runner_backend"),
    *("activation", "inplace", "routed_scaling_factor", "gate_up_interleaved"),
}
_REASONS = {
    "is_gated": "the experts have no gate",
    "apply_router_weight_on_input": "the router's weights apply to the input",
    **dict.fromkeys(
        ("gemm1_alpha", "gemm1_beta", "gemm1_clamp_limit", "swiglu_limit"), "the activation is clamped or scaled"
    ),
}


class SglangExperts(PackedExperts):
    """SGLang's dispatcher has made the ids local, with -1 for another rank's experts."""

    method_class, layer_class = UnquantizedFusedMoEMethod, FusedMoE
    replaced = "process_weights_after_loading", "apply"

    def activation(self, layer: Any) -> str:
        return str(layer.moe_runner_config.activation)

    def reason_from_engine(self, layer: Any) -> str | None:
        options, model = get_exec().moe, model_config_of(get_server_args()).hf_config
        obstacles = {
            "tokens travel between ranks": not get_moe_a2a_backend().is_none(),
            "a MoE back end was chosen": not get_moe_runner_backend().is_auto()
            or envs.SGLANG_OPT_FUSE_SWIGLU_INTERLEAVED.get(),
            "load balancing moves the weights": options.enable_eplb or options.elastic_ep_backend,
            "the weights travel between ranks": get_parallel().dwdp_size > 1,
            "LoRA may apply to the experts": get_lora().enable_lora or get_lora().lora_paths,
            "the experts have biases": layer.with_bias,
            "the engine's kernels read the weights directly": "Inkling" in str(getattr(model, "architectures", "")),
        }
        reason = next(filter(obstacles.get, obstacles), None)
        return reason or reason_from_settings(layer.moe_runner_config, _HARMLESS, _REASONS)

    def apply(self, layer: Any, dispatch_output: Any) -> Any:
        routing, scale = dispatch_output.topk_output, layer.moe_runner_config.routed_scaling_factor
        weights = routing.topk_weights
        # On a GPU the method applies the scale, and on a CPU the model does.
        if scale not in (None, 1) and self.engine.device_type == "cuda":
            weights = weights.float() * scale
        y = thinmm.experts(dispatch_output.hidden_states, self.plan_of(layer), routing.topk_ids, weights)
        return StandardCombineInput(hidden_states=y)
