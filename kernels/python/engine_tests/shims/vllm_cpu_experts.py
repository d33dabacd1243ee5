"""Makes vLLM treat experts as it does on a GPU, with PyTorch in place of the kernels.

Its back end is one that lays the weights out anew, with each up before its gate.
"""

from types import SimpleNamespace
from typing import Any

import torch
from vllm import _custom_ops
from vllm.model_executor.layers.fused_moe import modular_kernel, unquantized_fused_moe_method
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.oracle.unquantized import UnquantizedMoeBackend

BACKEND = UnquantizedMoeBackend.FLASHINFER_CUTLASS


class TorchExperts(TritonExperts):  # type: ignore[misc]
    def apply(self, output: torch.Tensor, hidden_states: torch.Tensor, w1: Any, w2: Any, **call: Any) -> None:
        total = torch.zeros_like(hidden_states, dtype=torch.float32)
        for token, slot in (call["topk_ids"] >= 0).nonzero().tolist():
            expert = call["topk_ids"][token, slot]
            if (expert := expert if call["expert_map"] is None else call["expert_map"][expert]) >= 0:
                halves = (w1[expert].float() @ hidden_states[token].float()).chunk(2)
                gate, up = halves if BACKEND is UnquantizedMoeBackend.TRITON else halves[::-1]
                total[token] += call["topk_weights"][token, slot] * w2[expert].float() @ (gate * gate.sigmoid() * up)
        output.copy_(total)


def top_of_softmax(*operands: Any, **_: Any) -> None:
    weights, ids, _indices, logits, renormalize = operands[:5]
    top = logits.float().softmax(-1).topk(ids.shape[1])
    weights.copy_(top.values / top.values.sum(-1, keepdim=True) if renormalize else top.values)
    ids.copy_(top.indices)


def buffers(*kinds: Any) -> list[torch.Tensor]:
    return [torch.empty(shape, dtype=dtype) for shape, dtype in kinds]


_custom_ops.topk_softmax = top_of_softmax
unquantized_fused_moe_method.select_unquantized_moe_backend = lambda **_: (BACKEND, TorchExperts)
modular_kernel.current_workspace_manager = lambda: SimpleNamespace(get_simultaneous=buffers)
