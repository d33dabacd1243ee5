"""Llama-3-8B's shapes, with weights that every engine can draw for itself."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any

import torch

LLAMA_3_8B = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rope_theta": 500000.0,
    "tie_word_embeddings": False,
}
WEIGHT_DEVIATION = 0.02


def checkpoint(config: dict[str, Any], seed: int) -> Iterator[tuple[str, torch.Tensor]]:
    """Normal weights under Hugging Face's names. The engines' dummy ones would give every token one answer."""
    hidden, inner, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    kv_size = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (hidden, hidden),
        "self_attn.k_proj": (kv_size, hidden),
        "self_attn.v_proj": (kv_size, hidden),
        "self_attn.o_proj": (hidden, hidden),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens": (vocabulary, hidden), "model.norm": (hidden,)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    for name, shape in (shapes | {"lm_head": (vocabulary, hidden)}).items():
        weight = torch.ones(shape, dtype=torch.bfloat16, device="cuda")
        if len(shape) == 2:
            generator = torch.Generator("cuda").manual_seed(zlib.crc32(name.encode(), seed))
            weight.normal_(0, WEIGHT_DEVIATION, generator=generator)
        yield f"{name}.weight", weight


def kv_bytes_per_token(config: dict[str, Any]) -> int:
    """Of all layers."""
    kv_size: int = config["hidden_size"] // config["num_attention_heads"] * config["num_key_value_heads"]
    return 2 * kv_size * torch.bfloat16.itemsize * int(config["num_hidden_layers"])
