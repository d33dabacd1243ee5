"""Checkpoints for the engines, and Transformers in FP32 as the second implementation."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

PROMPT = [11, 1500, 7, 1999, 640]
# Each of two tensor-parallel shards is still large enough to pack, and the head needs padding.
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": 2000,
    "hidden_size": 1024,
    "intermediate_size": 1536,
    "num_hidden_layers": 1,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "max_position_embeddings": 64,
    "attention_bias": True,
    "tie_word_embeddings": False,
}
LINEAR_LAYERS = 5
TOLERANCE = 0.05  # Of a log-probability in BF16. Another checkpoint moves it by about 1.
LORA_TARGETS = "self_attn.q_proj", "self_attn.v_proj", "mlp.down_proj"
LORA_RANK = 8

Weights = dict[str, torch.Tensor]


def model_in_fp32(config: Mapping[str, object] = CONFIG) -> torch.nn.Module:
    settings = transformers.AutoConfig.for_model(**config, experts_implementation="eager")
    model: torch.nn.Module = transformers.AutoModelForCausalLM.from_config(settings, dtype=torch.float32)
    return model.eval()


def random_weights(seed: int) -> Weights:
    torch.manual_seed(seed)
    weights = model_in_fp32().state_dict()
    return {name: (0.02 * torch.randn_like(t) if "bias" in name else t).bfloat16() for name, t in weights.items()}


def unpackable_like(weight: torch.Tensor) -> torch.Tensor:
    """Half of the values are kept, and the others scattered over 40 smaller exponents."""
    exponents = torch.randint(-40, 40, weight.shape).clamp(max=0)
    return (weight * 2.0**exponents).bfloat16()


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    weights: Weights

    def save(self, **config: object) -> Checkpoint:
        self.folder.mkdir(exist_ok=True)
        (self.folder / "config.json").write_text(json.dumps(CONFIG | config))
        save_file(self.weights, self.folder / "model.safetensors")
        return self

    def as_parameters(self) -> Weights:
        """As the engines hold them: q, k and v in one matrix, gate and up in another, and the vocabulary padded."""
        weights = dict(self.weights)
        for whole, parts in {"qkv": ("q", "k", "v"), "gate_up": ("gate", "up")}.items():
            for name in [name for name in weights if f".{parts[0]}_proj" in name]:
                names = [name.replace(f".{parts[0]}_proj", f".{part}_proj") for part in (whole, *parts)]
                weights[names[0]] = torch.cat([weights.pop(part) for part in names[1:]])
        for name in ("lm_head.weight", "model.embed_tokens.weight"):
            weights[name] = torch.nn.functional.pad(weights[name], (0, 0, 0, -len(weights[name]) % 64))
        return weights


def save_lora(folder: Path, base: Weights) -> Weights:
    """Writes an adapter in PEFT's format, and returns the weights with it merged."""
    merged = dict(base)
    adapter: Weights = {}
    for target in LORA_TARGETS:
        name = f"model.layers.0.{target}"
        n, k = base[f"{name}.weight"].shape
        down, up = (0.1 * torch.randn(LORA_RANK, k)).bfloat16(), (0.1 * torch.randn(n, LORA_RANK)).bfloat16()
        adapter |= {f"base_model.model.{name}.lora_A.weight": down, f"base_model.model.{name}.lora_B.weight": up}
        merged[f"{name}.weight"] = base[f"{name}.weight"].float() + up.float() @ down.float()
    modules = [target.partition(".")[2] for target in LORA_TARGETS]
    config = {"peft_type": "LORA", "r": LORA_RANK, "lora_alpha": LORA_RANK, "target_modules": modules}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    save_file(adapter, folder / "adapter_model.safetensors")
    return merged


def assert_follows(
    weights: Weights,
    tokens: Sequence[int],
    logprobs: Sequence[Mapping[int, float]],
    config: Mapping[str, object] = CONFIG,
) -> None:
    """An engine answered PROMPT with `tokens`, and gave the likeliest ones at each step these log-probabilities."""
    with torch.device("meta"):
        model = model_in_fp32(config)
    model.load_state_dict({name: weight.float() for name, weight in weights.items()}, assign=True)
    decoder = model.get_submodule("model")
    decoder.rotary_emb = type(decoder.rotary_emb)(model.config)  # Its buffers are in no checkpoint.
    with torch.no_grad():
        expected = model(torch.tensor([[*PROMPT, *tokens[:-1]]])).logits[0, len(PROMPT) - 1 :].log_softmax(-1)
    assert len(logprobs) == len(expected) > 1
    for step, likeliest in zip(expected, logprobs):
        torch.testing.assert_close(torch.tensor([*likeliest.values()]), step[[*likeliest]], rtol=0, atol=TOLERANCE)
