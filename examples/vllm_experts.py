"""vLLM's own Triton experts as a candidate, or as a baseline:

thinmm gate --operation experts --candidate vllm_experts.py --level challenge
thinmm perf --operation experts --baseline vllm_experts.py
"""

import torch
from vllm.model_executor.layers.fused_moe.activation import MoEActivation
from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts

# Without an expert map, fused_experts leaves the result of a slot whose id is -1 unwritten, and then adds it.
TAKES_EMPTY_SLOTS = False


def experts(
    x: torch.Tensor,
    gate_up: torch.Tensor,
    down: torch.Tensor,
    topk_ids: torch.Tensor,
    topk_weights: torch.Tensor,
    activation: str = "silu",
) -> torch.Tensor:
    if len(x) == 0 or len(gate_up) > 992:
        raise NotImplementedError("vLLM runs no empty batch, and sorts tokens for fewer than 1,024 padded experts")
    y: torch.Tensor = fused_experts(x.contiguous(), gate_up, down, topk_weights, topk_ids, MoEActivation(activation))
    return y
