"""Files with experts(x, gate_up, down, topk_ids, topk_weights) and perhaps pack(gate_up, down)."""

import pytest

WORKLOAD = """
loads = [1, 9]
layer = [{name = "o", n = 16, k = 64}, {name = "moe", experts = 4, top_k = 2, hidden = 24, inner = 16}]
"""

# As model code runs experts: every step gives BF16.
LOOP = """
import torch
import torch.nn.functional as F

ACTIVATIONS = {"silu": F.silu, "gelu": F.gelu, "gelu_tanh": lambda gate: F.gelu(gate, approximate="tanh")}

def experts(x, gate_up, down, topk_ids, topk_weights, activation="silu"):
    y = torch.zeros(x.shape, dtype=x.dtype)
    for expert in topk_ids[topk_ids >= 0].unique().tolist():
        tokens, slots = torch.where(topk_ids == expert)
        gate, up = (x[tokens] @ gate_up[expert].T).chunk(2, dim=1)
        result = (ACTIVATIONS[activation](gate) * up) @ down[expert].T
        y.index_add_(0, tokens, result * topk_weights[tokens, slots, None].to(x.dtype))
    return y
"""

# It needs no sync, so a GPU can capture it.
UNROUNDED = """
import torch

TAKES_EMPTY_SLOTS = False

def pack(gate_up, down):
    return {"gate_up": gate_up.float(), "down": down.float()}

def experts(x, plan, topk_ids, topk_weights):
    gate, up = (plan["gate_up"][topk_ids] * x.float()[:, None, None, :]).sum(-1).chunk(2, dim=-1)
    results = (plan["down"][topk_ids] * (torch.nn.functional.silu(gate) * up)[:, :, None, :]).sum(-1)
    return (results * topk_weights[:, :, None]).sum(1).to(x.dtype)
"""


@pytest.fixture
def on_experts(thinmm, tmp_path):
    (tmp_path / "moe.toml").write_text(WORKLOAD)
    return lambda *arguments, source: thinmm(*arguments, "--workload", "moe.toml", source=source)


def test_a_bf16_loop_passes_the_challenge_level_and_not_the_strict_one(on_experts):
    options = "check", "--device", "host", "--operation", "experts", "--replays", "3"
    loose = on_experts(*options, "--level", "challenge", "--skip", "experts-streams", source=LOOP)
    assert loose.status == 0
    assert sum(check["skipped"] for check in loose.results["check"]["checks"]) == 0
    strict = on_experts(*options, "--only", "experts-rounding", source=LOOP)
    assert "a rounding or an approximation that experts.h does not state" in strict.output
    assert strict.saved_case["plans"][0]["experts"]["probe"] == "activation"


def test_a_packed_candidate_passes_the_gate_without_what_it_does_not_take(on_experts, device):
    options = "--only", "experts-scored,experts-padding,experts-rounding,experts-replays", "--replays", "3"
    times = "--m", "1,9", "--fuzz-time", "1", "--sample-time", "200ms"
    run = on_experts("gate", "--device", device, "--operation", "experts", *options, *times, source=UNROUNDED)
    assert (run.results["check"]["verdict"], run.results["fuzz"]["verdict"]) == ("passed", "passed")
    assert run.results["perf"]["verdict"] != "failed"  # On a shared machine it may be inconclusive.
    assert [shape["figure"]["layer"] for shape in run.results["perf"]["shapes"]] == ["moe", "moe"]
    assert "takes no empty slots" in run.output
    assert "has a parameter named activation" in run.output


def test_a_file_without_a_projection_is_told_which_option_it_needs(on_experts):
    run = on_experts("check", "--device", "host", source=LOOP)
    assert run.status == 2
    assert "has no projection, which the workload's layer 'o' needs; give --operation experts" in run.output
