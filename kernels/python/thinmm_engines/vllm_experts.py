"""vLLM's side of `experts`."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import torch
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.fused_moe.config import FusedMoEConfig
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method import UnquantizedFusedMoEMethod

import thinmm

from .experts import PackedExperts, reason_from_settings

_CLAMPS = "swiglu_limit", "swiglu_alpha", "swiglu_beta"
_CLAMPED = "the activation is clamped or scaled"
# These are sizes, are looked at below, or concern only the router and the runner around the method.
_HARMLESS = {
    *("num_experts", "num_local_experts", "num_logical_experts", "experts_per_token", "max_num_tokens"),
    *("hidden_dim", "hidden_dim_unpadded", "intermediate_size", "max_capture_size", "elastic_ep_max_dp_size"),
    *("intermediate_size_per_partition", "intermediate_size_per_partition_unpadded"),
    *("activation", "device", "in_dtype", "moe_parallel_config"),
    *("routing_method", "router_logits_dtype", "has_hash_routing", "require_decomposed_backend"),
    *("shared_expert_prefix", "skip_final_all_reduce"),
}
_REASONS = {
    "moe_backend": "a MoE back end was chosen",
    "has_bias": "the experts have biases",
    "is_lora_enabled": "LoRA may apply to the experts",
    **dict.fromkeys(_CLAMPS, _CLAMPED),
}


class VllmExperts(PackedExperts):
    """The method gets no `moe_kernel`, so vLLM's runner routes, runs shared experts, scales and reduces by itself."""

    method_class, layer_class = UnquantizedFusedMoEMethod, RoutedExperts
    # Of vLLM's back end for Transformers' models. They differ in a checkpoint's names and in who routes.
    known_subclasses = frozenset(
        f"vllm.model_executor.models.transformers.moe.Transformers{name}" for name in ("RoutedExperts", "MoERunner")
    )
    replaced = "process_weights_after_loading", "apply", "maybe_make_prepare_finalize"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._config = get_current_vllm_config()

    @property
    def has_stocks_layout(self) -> bool:
        """Whether the kernels that vLLM would use read the weights as a checkpoint has them."""
        return bool(self.method.unquantized_backend.name == "TRITON")

    def activation(self, layer: Any) -> str:
        return str(layer.activation.value)

    def reason_from_engine(self, layer: Any) -> str | None:
        config, parallel = layer.moe_config, layer.moe_config.moe_parallel_config
        sizes = config.hidden_dim, config.intermediate_size_per_partition
        obstacles = {
            "the model has settings of its own for them": type(config) is not FusedMoEConfig,
            "tokens travel between ranks": max(parallel.dp_size, parallel.pcp_size, parallel.sp_size) > 1
            or getattr(parallel, "use_passthrough_all2all", False),
            "load balancing moves the weights": parallel.enable_eplb,
            "the router's weights apply to the input": layer.apply_router_weight_on_input,
            _CLAMPED: any(getattr(layer, name) is not None for name in _CLAMPS),
            "the engine pads them": sizes
            != (config.hidden_dim_unpadded, config.intermediate_size_per_partition_unpadded),
            "the engine's kernel also routes": self.method.is_monolithic,
            "weights may arrive in the layout of the engine's kernels": not self.has_stocks_layout
            and _takes_kernel_format(self._config),
        }
        return reason_from_settings(config, _HARMLESS, _REASONS) or next(filter(obstacles.get, obstacles), None)

    def reason_after_loading(self, layer: Any, tied: Container[int]) -> str | None:
        """The runner is made after its experts."""
        runner = self._config.compilation_config.static_forward_context.get(self.name)
        return super().reason_after_loading(layer, tied) or self.reason_from_class(runner, MoERunner)

    def apply(
        self,
        layer: Any,
        x: torch.Tensor,
        topk_weights: torch.Tensor,
        topk_ids: torch.Tensor,
        shared_experts: Any,  # noqa: ARG002 - only an all-to-all kernel runs them itself
        shared_experts_input: Any,  # noqa: ARG002
    ) -> torch.Tensor:
        if (local_ids := layer.expert_map) is not None:
            topk_ids = local_ids[topk_ids].masked_fill_(topk_ids < 0, -1)  # A padded token's ids are -1.
        return thinmm.experts(x, self.plan_of(layer), topk_ids, topk_weights)

    def maybe_make_prepare_finalize(self, *_: Any, **__: Any) -> None:
        """With several ranks, vLLM 0.26 asks each method that has no kernel."""


def _takes_kernel_format(config: Any) -> bool:
    transfer = config.weight_transfer_config
    return "sharded" in config.load_config.load_format or (transfer is not None and "sparse" in transfer.backend)
