"""Transformers' fused experts, small."""
# mypy: ignore-errors

import torch
import transformers
from experts_support import assert_layer, batch_of, weights_of
from support import assert_close
from transformers.models.mixtral.modeling_mixtral import MixtralExperts

import thinmm

EXPERTS, HIDDEN, INNER = 3, 128, 128
STACKS = "gate_up_proj", "down_proj"


def config_of(**options):
    sizes = {"hidden_size": HIDDEN, "intermediate_size": INNER, "num_attention_heads": 2, "num_key_value_heads": 2}
    defaults = {"vocab_size": 64, "num_hidden_layers": 1, "experts_implementation": "eager"}
    return transformers.MixtralConfig(num_local_experts=EXPERTS, **sizes | defaults | options)


def fused_layer(device="cpu", kind=MixtralExperts, **options):
    layer = kind(config := config_of(**options))
    for name, values in zip(STACKS, weights_of(EXPERTS, config.hidden_size, config.intermediate_size, device)):
        setattr(layer, name, torch.nn.Parameter(values))
    return layer.eval()


def operands_for(layer, tokens=3):
    x, ids, weights = batch_of(tokens, HIDDEN, EXPERTS, 2, layer.down_proj.device)
    return x, ids.long(), weights


def runs_the_kernel(layer, twin, activation="silu"):
    """Calls the layer, and holds the kernel to FP64 and anything else to the twin."""
    operands = operands_for(twin)
    with torch.no_grad(), torch.autograd.profiler.profile() as profile:
        y = layer(*operands)
    ran = any(event.name == "thinmm::experts" for event in profile.function_events)
    with torch.no_grad():
        if ran:
            assert_layer(y, twin.gate_up_proj, twin.down_proj, *operands, activation)
        elif (expected := twin(*operands)).any():
            assert_close(y, expected)
        else:
            assert not y.any()
    return ran


def is_packed(layer):
    return all(isinstance(w, thinmm.PackedWeight) and w.plan._loan is None for w in layer.parameters())
