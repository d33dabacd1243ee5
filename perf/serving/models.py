"""Models' shapes, with weights that every engine can draw for itself."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any

import torch

Config = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]

_COMMON = {
    "dtype": "bfloat16",
    "num_attention_heads": 32,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": False,
}
_MIXTURE = _COMMON | {
    "vocab_size": 151936,
    "hidden_size": 2048,
    "head_dim": 128,
    "num_key_value_heads": 4,
    "intermediate_size": 6144,
    "moe_intermediate_size": 768,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "rope_theta": 1000000.0,
}
MODELS: dict[str, Config] = {
    "llama-3-8b": _COMMON
    | {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": 128256,
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_key_value_heads": 8,
        "rope_theta": 500000.0,
    },
    "qwen3-30b-a3b": _MIXTURE
    | {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe", "num_experts": 128},
    # The same sizes in GLM-4.5's architecture, for its shared expert and its scale.
    "glm4-moe": _MIXTURE
    | {
        "architectures": ["Glm4MoeForCausalLM"],
        "model_type": "glm4_moe",
        "n_routed_experts": 128,
        "n_shared_experts": 1,
        "first_k_dense_replace": 0,
        "routed_scaling_factor": 2.5,
    },
}
WEIGHT_DEVIATION = 0.02
# Two BF16 engines may settle a tie for a token's last expert differently. A sharper softmax picks the same experts,
# but gives that one little weight. Larger results make up for it, so that the logits still depend on the experts.
QWEN_ROUTER_GAIN, QWEN_DOWN_GAIN = 4, 2


def is_mixture(config: Config) -> bool:
    return "moe_intermediate_size" in config


def _head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _mlp(name: str, hidden: int, inner: int) -> Shapes:
    return {
        f"{name}.gate_proj.weight": (inner, hidden),
        f"{name}.up_proj.weight": (inner, hidden),
        f"{name}.down_proj.weight": (hidden, inner),
    }


def _block(config: Config) -> Shapes:
    hidden, head = config["hidden_size"], _head_size(config)
    q_size, kv_size = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    shapes: Shapes = {
        "input_layernorm.weight": (hidden,),
        "self_attn.q_proj.weight": (q_size, hidden),
        "self_attn.k_proj.weight": (kv_size, hidden),
        "self_attn.v_proj.weight": (kv_size, hidden),
        "self_attn.o_proj.weight": (hidden, q_size),
        "post_attention_layernorm.weight": (hidden,),
    }
    if not is_mixture(config):
        return shapes | _mlp("mlp", hidden, config["intermediate_size"])
    inner, experts = config["moe_intermediate_size"], config.get("num_experts") or config["n_routed_experts"]
    shapes["mlp.gate.weight"] = experts, hidden
    if config["model_type"] == "qwen3_moe":
        shapes |= {"self_attn.q_norm.weight": (head,), "self_attn.k_norm.weight": (head,)}
    else:
        shapes |= {"mlp.gate.e_score_correction_bias": (experts,)} | _mlp("mlp.shared_experts", hidden, inner)
    for expert in range(experts):
        shapes |= _mlp(f"mlp.experts.{expert}", hidden, inner)
    return shapes


def _deviation(config: Config, name: str) -> float:
    gains = {".mlp.gate.weight": QWEN_ROUTER_GAIN, ".down_proj.weight": QWEN_DOWN_GAIN}
    is_qwen = config["model_type"] == "qwen3_moe"
    return WEIGHT_DEVIATION * next((gain for end, gain in gains.items() if is_qwen and name.endswith(end)), 1)


def checkpoint(config: Config, seed: int) -> Iterator[tuple[str, torch.Tensor]]:
    """Normal weights under Hugging Face's names. The engines' dummy ones would give every token one answer.

    In a mixture the seed changes only the routed experts, so that what an update does to the logits is their doing.
    """
    hidden, vocabulary, block = config["hidden_size"], config["vocab_size"], _block(config)
    shapes: Shapes = {"model.embed_tokens.weight": (vocabulary, hidden), "model.norm.weight": (hidden,)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in block.items()}
    for name, shape in (shapes | {"lm_head.weight": (vocabulary, hidden)}).items():
        weight = torch.ones(shape, dtype=torch.bfloat16, device="cuda")
        if len(shape) == 2:
            own_seed = seed if ".experts." in name or not is_mixture(config) else 0
            generator = torch.Generator("cuda").manual_seed(zlib.crc32(name.removesuffix(".weight").encode(), own_seed))
            weight.normal_(0, _deviation(config, name), generator=generator)
        yield name, weight


def kv_bytes_per_token(config: Config) -> int:
    """Of all layers."""
    kv_size: int = _head_size(config) * config["num_key_value_heads"]
    return 2 * kv_size * torch.bfloat16.itemsize * int(config["num_hidden_layers"])
