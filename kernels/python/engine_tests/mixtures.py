"""Checkpoints of small mixtures of experts."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from checkpoints import Weights, assert_follows, model_in_fp32
from safetensors.torch import save_file

EXPERTS, HIDDEN, INNER = 6, 256, 256
# Half of the experts, or half of each, are still large enough to pack.
_COMMON = {
    "dtype": "bfloat16",
    "vocab_size": 2000,
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "moe_intermediate_size": INNER,
    "num_experts_per_tok": 2,
    "norm_topk_prob": True,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "max_position_embeddings": 64,
    "tie_word_embeddings": False,
}
QWEN = _COMMON | {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe", "num_experts": EXPERTS}
# This one has a shared expert, and scales the routed ones.
GLM = _COMMON | {
    "architectures": ["Glm4MoeForCausalLM"],
    "model_type": "glm4_moe",
    "n_routed_experts": EXPERTS,
    "n_shared_experts": 1,
    "first_k_dense_replace": 0,
    "routed_scaling_factor": 2.5,
}
# vLLM 0.36 has no code of its own for this one, and runs Transformers'.
QWEN2 = QWEN | {
    "architectures": ["Qwen2MoeForCausalLM"],
    "model_type": "qwen2_moe",
    "shared_expert_intermediate_size": INNER,
}
LAYER = "model.layers.0.mlp.experts"


@dataclass(frozen=True)
class Mixture:
    """`fused` has Transformers' parameters, with all experts in two."""

    folder: Path
    config: Mapping[str, object]
    fused: Weights

    @staticmethod
    def random(folder: Path, config: Mapping[str, object], seed: int) -> Mixture:
        """The experts outweigh the rest of the layer, so that a fault in them shows."""
        torch.manual_seed(seed)
        weights = model_in_fp32(config).state_dict()
        for name, weight in weights.items():
            weight.mul_(3 if "experts" in name and "down" not in name else 1)
        return Mixture(folder, config, {name: t if "bias" in name else t.bfloat16() for name, t in weights.items()})

    @property
    def stacks(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.fused[f"{LAYER}.gate_up_proj"], self.fused[f"{LAYER}.down_proj"]

    @property
    def weights(self) -> Weights:
        """With a tensor for each expert's matrix, as most checkpoints have."""
        weights = {name: weight for name, weight in self.fused.items() if not name.startswith(LAYER)}
        for expert, (gate_up, down) in enumerate(zip(*self.stacks)):
            for name, matrix in zip(("gate", "up", "down"), (*gate_up.chunk(2), down)):
                weights[f"{LAYER}.{expert}.{name}_proj.weight"] = matrix.clone()
        return weights

    def save(self, fused: bool = False) -> Mixture:
        (self.folder / "config.json").write_text(json.dumps(self.config))
        save_file(self.fused if fused else self.weights, self.folder / "model.safetensors")
        return self

    def assert_gave(self, tokens: Sequence[int], logprobs: Sequence[Mapping[int, float]]) -> None:
        assert_follows(self.fused, tokens, logprobs, self.config)
