"""Mixtures of experts in SGLang on the CPU: one whole engine, and single layers."""

import dataclasses
from unittest import mock

import pytest
import torch
from checkpoints import unpackable_like
from mixtures import EXPERTS, GLM, HIDDEN, INNER, LAYER, Mixture
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.token_dispatcher.standard import StandardDispatchOutput
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.layers.moe.utils import MoeA2ABackend, MoeRunnerBackend
from sglang.srt.runtime_context import get_parallel
from test_sglang import OPTIONS, answer, configured, from_disk, from_tensors, run_engine, send


@pytest.fixture(scope="module")
def engine(glm):
    yield from run_engine(glm, "glm4_moe", OPTIONS.partition(" --enable-lora")[0])


def test_a_mixture_answers_and_follows_updates_and_a_release(engine, glm, tmp_path):
    other = Mixture.random(tmp_path, GLM, 4).save()
    glm.assert_gave(*answer(engine))
    from_disk(engine, other)
    other.assert_gave(*answer(engine))

    send(engine, dict(zip((f"{LAYER}.w13_weight", f"{LAYER}.w2_weight"), glm.stacks)), "direct")
    experts = {name: weight for name, weight in glm.fused.items() if name.startswith(LAYER)}
    dataclasses.replace(other, fused=other.fused | experts).assert_gave(*answer(engine))

    engine.release_memory_occupation()
    engine.resume_memory_occupation()
    send(engine, {name: weight for name, weight in glm.weights.items() if not name.startswith(LAYER)}, None)
    # Nothing is released on a CPU, so experts that are not packed fail here.
    cleared = {name: torch.zeros_like(weight) for name, weight in experts.items()}
    dataclasses.replace(glm, fused=glm.fused | cleared).assert_gave(*answer(engine))
    from_tensors(engine, glm)
    glm.assert_gave(*answer(engine))


def loaded(stacks, settings=(), ranks=(), **options):
    def load():
        sizes = {"num_experts": EXPERTS, "hidden_size": HIDDEN, "intermediate_size": INNER, "top_k": 2}
        layer = FusedMoE(**sizes | options, layer_id=0, prefix=LAYER)
        for expert, (gate_up, down) in enumerate(zip(*stacks)):
            for shard, matrix in zip(("w1", "w3", "w2"), (*gate_up.chunk(2), down)):
                layer.weight_loader(
                    layer.w2_weight if shard == "w2" else layer.w13_weight, matrix, "weight", shard, expert
                )
        return layer

    alone = {"moe_ep_size": 1, "moe_ep_rank": 0, "moe_tp_size": 1, "moe_tp_rank": 0}
    with configured(**dict(settings)) as plug_in, get_parallel().override(**alone | dict(ranks)):
        return plug_in.load_model(load)


def assert_gives(layer, ids, gate_up, down, scale=1):
    """The first slot names the expert whose matrices these are, and the second none."""
    x, weights = torch.randn(1, HIDDEN).bfloat16(), torch.tensor([[0.5, 0.25]])
    routing = StandardTopKOutput(weights, torch.tensor([ids], dtype=torch.int32), None)
    y = layer.run_moe_core(StandardDispatchOutput(x, None, routing)).hidden_states
    gate, up = (x.float() @ gate_up.float().T).chunk(2, 1)
    expected = scale * 0.5 * (torch.nn.functional.silu(gate) * up) @ down.float().T
    assert (y - expected).norm() < 0.01 * expected.norm()


def test_a_rank_packs_its_half_of_each_expert(qwen):
    settings = {"tp_size": 2, "rank": 1, "enable_deterministic_inference": True}
    layer = loaded(qwen.stacks, settings, {"moe_tp_size": 2, "moe_tp_rank": 1})
    gate_up, down = (stack[4] for stack in qwen.stacks)
    assert layer.w2_weight.plan._experts.batch_invariant
    assert_gives(layer, [4, -1], torch.cat(gate_up.chunk(4)[1::2]), down[:, INNER // 2 :])


def test_a_rank_packs_its_half_of_the_experts(qwen):
    layer = loaded(qwen.stacks, {"tp_size": 2, "ep_size": 2, "rank": 1}, {"moe_ep_size": 2, "moe_ep_rank": 1})
    assert layer.w2_weight.plan._experts.experts == EXPERTS // 2
    assert_gives(layer, [1, -1], *(stack[EXPERTS // 2 + 1] for stack in qwen.stacks))


def test_on_a_gpu_the_method_applies_the_routed_scale(qwen):
    layer = loaded(qwen.stacks, routed_scaling_factor=2.5)
    method = layer.quant_method.apply.__self__
    method.engine = dataclasses.replace(method.engine, device_type="cuda")
    assert_gives(layer, [0, -1], *(stack[0] for stack in qwen.stacks), scale=2.5)


def test_experts_that_do_not_pack_go_back_to_the_engines_runner(qwen):
    stacks = [unpackable_like(stack) for stack in qwen.stacks]
    layer = loaded(stacks)
    assert (type(layer.w2_weight), "apply" in vars(layer.quant_method)) == (torch.nn.Parameter, False)
    assert layer.quant_method.runner is layer.runner is not None
    assert all(map(torch.equal, (layer.w13_weight, layer.w2_weight), stacks))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"with_bias": True}, "the experts have biases"),
        ({"activation": "relu2"}, "the activation is relu2"),
        ({"is_gated": False}, "the experts have no gate"),
        ({"swiglu_limit": 10}, "the activation is clamped"),
        ({"apply_router_weight_on_input": True}, "the router's weights apply to the input"),
        ({"no_combine": True, "inplace": False}, "the layer sets no_combine"),
        ({"intermediate_size": INNER + 4}, "an expert's sizes must be multiples of 8"),
        ({"settings": {"enable_lora": True}}, "LoRA"),
        ({"settings": {"enable_eplb": True}}, "load balancing"),
        ({"get_moe_runner_backend": MoeRunnerBackend.TRITON}, "a MoE back end was chosen"),
        ({"get_moe_a2a_backend": MoeA2ABackend.DEEPEP}, "tokens travel"),
    ],
)
def test_other_experts_are_left_with_the_reason(options, reason, caplog, monkeypatch):
    for name in [name for name in options if name.startswith("get_")]:
        monkeypatch.setattr(f"thinmm_engines.sglang_experts.{name}", mock.Mock(return_value=options.pop(name)))
    with caplog.at_level("INFO"):
        layer = loaded(([], []), **options)
    assert (type(layer.w2_weight), layer.w2_weight.device.type) == (torch.nn.Parameter, "cpu")
    assert f"left the experts of 1: {reason}" in caplog.text
