"""Mixtures of experts in whole vLLM engines on the CPU."""
# ruff: noqa: F811 - pytest finds the imported fixture by its name

import dataclasses
import sys
from unittest import mock

import pytest
import torch
from checkpoints import unpackable_like
from mixtures import EXPERTS, HIDDEN, INNER, LAYER, QWEN2, Mixture
from test_vllm import (  # noqa: F401
    addresses_in,
    answer,
    cut_short,
    engine,
    load_weights,
    log,
    model_of,
    plans_in,
    reload_from_disk,
    reload_from_memory,
)
from vllm import __version__, envs
from vllm.config import set_current_vllm_config
from vllm.model_executor.layers.fused_moe import layer as factory
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.model_executor.models import ModelRegistry
from vllm.model_executor.models.glm4_moe import Glm4MoeForCausalLM
from vllm.model_executor.models.qwen3_moe import Qwen3MoeForCausalLM
from vllm.utils.torch_utils import set_default_torch_dtype

for kind in (Glm4MoeForCausalLM, Qwen3MoeForCausalLM):
    ModelRegistry.register_model(kind.__name__, kind)


def experts_in(model):
    return model.get_submodule(LAYER).routed_experts


def assert_holds(llm, mixture):
    layer = experts_in(model_of(llm))
    assert len(plans_in(layer)) == 2
    assert all(map(torch.equal, (layer.w13_weight, layer.w2_weight), mixture.stacks))
    mixture.assert_gave(*answer(llm))


def test_shared_experts_and_the_routed_scale_apply(glm):
    with engine(glm.folder) as llm:
        assert_holds(llm, glm)


@pytest.mark.skipif(__version__.startswith("0.26"), reason="it changes the class that the reference is made from")
def test_experts_are_packed_in_the_back_end_for_transformers_models(tmp_path):
    first, second = (Mixture.random(tmp_path, QWEN2, seed) for seed in (1, 2))
    with engine(first.save().folder, model_impl="transformers") as llm:
        assert_holds(llm, first)
        load_weights(llm, second)
        assert_holds(llm, second)


@pytest.mark.parametrize("fused", [False, True])
def test_experts_are_packed_one_matrix_at_a_time(qwen, fused, tmp_path, log):
    from thinmm import _dispatch, _stack  # noqa: PLC0415 - test_vllm checks its absence

    with (
        mock.patch.object(_dispatch, "uninitialised", wraps=_dispatch.uninitialised) as written,
        mock.patch.object(_stack, "uninitialised", wraps=_stack.uninitialised) as read,
        engine(dataclasses.replace(qwen, folder=tmp_path).save(fused).folder) as llm,
    ):
        for copies in (written, read):
            assert [call.args[0] for call in copies.call_args_list].count((INNER, HIDDEN)) == 3 * EXPERTS
        assert_holds(llm, qwen)
    (line,) = log()
    assert "and 1 of 1 layers of experts, from 3.2 to 2.5 MiB" in line
    assert "each unpacks to the bits that were written to it; left" in line


def test_a_load_that_lost_a_bit_of_an_expert_is_refused(qwen, monkeypatch):
    get_all_weights = DefaultModelLoader.get_all_weights

    def with_a_fault(loader, config, model):
        yield from get_all_weights(loader, config, model)
        experts_in(model).w2_weight.plan.blocks[0][1000] ^= 1

    monkeypatch.setattr(DefaultModelLoader, "get_all_weights", with_a_fault)
    with pytest.raises(RuntimeError, match=r"experts\.w13_weight does not unpack to the bits"), engine(qwen.folder):
        pass


def reload_in_kernel_format(llm, mixture):
    layer = f"{LAYER}.routed_experts"
    weights = zip((f"{layer}.w13_weight", f"{layer}.w2_weight"), mixture.stacks)
    with torch.no_grad():
        llm.collective_rpc("reload_weights", kwargs={"weights_iterator": weights, "is_checkpoint_format": False})


@pytest.mark.parametrize("mode", ["layerwise", "direct"])
def test_updates_of_experts_land_in_the_memory_that_graphs_read(qwen, other_qwen, mode, monkeypatch):
    if mode == "direct" and not hasattr(envs, "VLLM_RELOAD_MODE"):
        pytest.skip("this vLLM only reloads layer by layer")
    monkeypatch.setenv("VLLM_RELOAD_MODE", mode)
    with engine(qwen.folder) as llm:
        plan = experts_in(model_of(llm)).w2_weight.plan
        plan._handle.captured, address = True, plan.blocks[0].data_ptr()  # As on a GPU.
        with pytest.raises(ValueError, match="is_checkpoint_format=True, or start with THINMM_SKIP"):
            reload_in_kernel_format(llm, other_qwen)
        for update, mixture in zip((load_weights, reload_from_disk, reload_from_memory), (other_qwen, qwen) * 2):
            update(llm, mixture)
            assert_holds(llm, mixture)
            assert {blocks[0] for blocks in addresses_in(experts_in(model_of(llm))).values()} == {address}


def test_the_kernel_format_of_triton_is_the_checkpoints(qwen, other_qwen, monkeypatch):
    import vllm_cpu_experts  # noqa: PLC0415 - it changes vLLM

    monkeypatch.setattr(vllm_cpu_experts, "BACKEND", type(vllm_cpu_experts.BACKEND).TRITON)
    experts = {name: weight for name, weight in other_qwen.fused.items() if LAYER in name}
    with engine(qwen.folder) as llm:
        reload_in_kernel_format(llm, other_qwen)
        assert_holds(llm, dataclasses.replace(qwen, fused=qwen.fused | experts))


def test_after_a_failure_every_experts_matrix_must_be_written_again(qwen, other_qwen):
    weights = other_qwen.weights
    del weights[f"{LAYER}.3.up_proj.weight"]
    with engine(qwen.folder) as llm:
        with pytest.raises(ConnectionError):
            cut_short(llm, other_qwen)
        load_weights(llm, other_qwen)
        assert_holds(llm, other_qwen)
        with pytest.raises(RuntimeError, match="size"):
            experts_in(model_of(llm)).w2_weight.copy_(torch.zeros(3))
        model_of(llm).load_weights(weights.items())
        with pytest.raises(RuntimeError, match="refuses to serve"):
            answer(llm)


def test_experts_come_back_after_sleep_and_after_dummy_weights(qwen, other_qwen):
    with engine(qwen.folder, load_format="dummy") as llm:
        load_weights(llm, qwen)
        llm.collective_rpc("sleep", kwargs={"level": 1})
        llm.collective_rpc("wake_up")
        assert_holds(llm, qwen)
        llm.collective_rpc("sleep", kwargs={"level": 2})
        layer = experts_in(model_of(llm))
        with torch.inference_mode():
            for block in layer.w2_weight.plan.blocks:
                block.fill_(0xFF)  # A CPU worker discards nothing by itself.
        llm.collective_rpc("wake_up")
        assert not layer.w13_weight.any()
        assert not layer.w2_weight.any()
        load_weights(llm, other_qwen)
        assert_holds(llm, other_qwen)


@pytest.mark.parametrize("use", ["reads", "replaces"])
def test_a_model_that_goes_round_the_method_is_told_the_remedy(qwen, use):
    with engine(qwen.folder) as llm:
        layer = experts_in(model_of(llm))
        if use == "reads":
            model_of(llm).get_submodule(LAYER).register_forward_pre_hook(lambda *_: layer.w2_weight.data_ptr() and None)
        else:
            layer.w2_weight.data = qwen.stacks[1]
        with pytest.raises(RuntimeError, match=f"{LAYER}.*THINMM_SKIP"):
            answer(llm)


def shapes_of_experts(model):
    return [tuple(weight.shape) for weight in experts_in(model).parameters() if hasattr(weight, "plan")]


def test_each_rank_packs_its_experts(qwen):
    with engine(qwen.folder, tensor_parallel_size=2, enable_expert_parallel=True) as llm:
        count = EXPERTS // 2
        assert llm.apply_model(shapes_of_experts) == 2 * [[(count, 2 * INNER, HIDDEN), (count, HIDDEN, INNER)]]
        qwen.assert_gave(*answer(llm))


@pytest.mark.parametrize("reason", ["named in THINMM_SKIP", "does not pack", "this engine lacks a hook"])
def test_experts_that_are_left_get_the_engines_layout_and_still_update(qwen, other_qwen, reason, tmp_path, log):
    wide = {name: unpackable_like(weight) for name, weight in qwen.fused.items() if LAYER in name}
    mixture = Mixture(tmp_path, qwen.config, qwen.fused | wide).save() if "pack" in reason else qwen
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THINMM_SKIP", "*.experts" if "SKIP" in reason else "")
        if "hook" in reason:
            patch.setitem(sys.modules, "thinmm_engines.vllm_experts", None)
        with engine(mixture.folder) as llm:
            layer = experts_in(model_of(llm))
            assert (plans_in(layer), "apply" in vars(layer.quant_method)) == ({}, False)
            assert torch.equal(layer.w13_weight[:, :INNER], mixture.stacks[0][:, INNER:])
            mixture.assert_gave(*answer(llm))
            reload_from_disk(llm, other_qwen)
            other_qwen.assert_gave(*answer(llm))
    assert f"experts{'' if 'hook' in reason else ' of 1'}: {reason}" in log()[0]


def test_the_compile_key_and_the_plan_follow_the_switches(qwen, monkeypatch):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    for name in [name for name in sys.modules if name.startswith("vllm.") and name.endswith(".batch_invariant")]:
        monkeypatch.setattr(f"{name}.init_batch_invariance", lambda: None, raising=False)  # Its kernels need a GPU.
    seen = []
    for skip in ("", "*.experts"):
        monkeypatch.setenv("THINMM_SKIP", skip)
        with engine(qwen.folder) as llm:
            invariant = [plan._experts.batch_invariant for plan in plans_in(experts_in(model_of(llm))).values()]
            seen.append((invariant, llm.llm_engine.vllm_config.additional_config["thinmm"]))
    assert (seen[0][0], seen[1][0]) == ([True, True], [])
    assert seen[0][1] != seen[1][1]


class OwnExperts(RoutedExperts):
    pass


def test_single_layers_are_packed_only_if_they_compute_the_formula(qwen, log, monkeypatch):
    """An engine provides the process groups and the settings."""
    from thinmm_engines import packing, vllm_worker, weights  # noqa: PLC0415

    make = getattr(factory, "FusedMoEFactory", None) or factory.FusedMoE
    sizes = {"num_experts": EXPERTS, "top_k": 2, "hidden_size": HIDDEN, "intermediate_size": INNER}

    def load(change=lambda _: None, **options):
        def build():
            change(runner := make(**sizes | options, prefix=f"layer{len(log())}"))
            return runner

        with set_current_vllm_config(config), set_default_torch_dtype(torch.bfloat16):
            ours = weights.Engine(vllm_worker.logger, "cpu", False)
            return packing.load_packed(build, ours, {}, (), vllm_worker._EXPERTS)[0].routed_experts

    def assert_left(reason, *change, **options):
        assert plans_in(load(*change, **options)) == {}
        assert f"left the experts of 1: {reason}" in log()[-1]

    with engine(qwen.folder) as llm:
        config = llm.llm_engine.vllm_config
        assert load(activation="gelu_tanh").w2_weight.plan._experts.activation == "gelu_tanh"
        assert "wrote nothing to 18 of their matrices" in log()[-1]
        assert_left("the experts have biases", has_bias=True)
        assert_left("the activation is swigluoai", activation="swigluoai")
        assert_left("the activation is clamped", swiglu_limit=7.0)
        assert_left("the activation is clamped", lambda runner: setattr(runner.routed_experts, "swiglu_alpha", 2))
        assert_left("the router's weights apply to the input", apply_router_weight_on_input=True)
        assert_left("an expert's sizes must be multiples of 8", intermediate_size=INNER + 4)
        assert_left("thinmm serves 1 to 1,024 experts", num_experts=1025, intermediate_size=8)
        assert_left("load balancing", lambda runner: setattr(runner.moe_config.moe_parallel_config, "enable_eplb", 1))
        assert_left("tokens travel", lambda runner: setattr(runner.moe_config.moe_parallel_config, "dp_size", 2))
        assert_left("LoRA", lambda runner: setattr(runner.moe_config, "is_lora_enabled", True))
        assert_left("the layer sets intermediate_pad", intermediate_pad=8)
        assert_left("a subclass, OwnExperts", routed_experts_cls=OwnExperts)
        assert_left("a subclass, OwnRunner", runner_cls=type("OwnRunner", (factory.MoERunner,), {}))
        with monkeypatch.context() as patch:
            patch.setattr(config.kernel_config, "moe_backend", "triton")
            assert_left("a MoE back end was chosen")
        with monkeypatch.context() as patch:
            patch.setattr(config.load_config, "load_format", "sharded_state")
            assert_left("weights may arrive in the layout")
        assert_shard_and_map(load, qwen)


def assert_shard_and_map(load, mixture):
    """The second of two tensor-parallel ranks, with a padded token and with experts that live elsewhere."""
    with mock.patch("vllm.model_executor.layers.fused_moe.config.get_tensor_model_parallel_rank", return_value=1):
        layer = load(tp_size=2)
    gate_up, down = mixture.stacks
    gate, up = gate_up.chunk(2, 1)
    for name, weight, shard in (("w13", gate, "w1"), ("w13", up, "w3"), ("w2", down, "w2")):  # All experts at once.
        layer.weight_loader(layer.get_parameter(f"{name}_weight"), weight, "weight", shard, 0)
    layer._expert_map = torch.tensor([-1, 3, 0, 1, 2, 4], dtype=torch.int32)
    x, ids = torch.randn(2, HIDDEN).bfloat16(), torch.tensor([[0, 1], [-1, -1]], dtype=torch.int32)
    y = layer.forward_modular(x, torch.full((2, 2), 0.5), ids)
    gate, up, down = (matrices[3, INNER // 2 :].float() for matrices in (gate, up, down.mT))
    expected = 0.5 * (torch.nn.functional.silu(gate @ x[0].float()) * (up @ x[0].float())) @ down
    assert (y[0] - expected).norm() < 0.01 * expected.norm()
    assert not y[1].any()
    if hasattr(layer.quant_method, "maybe_make_prepare_finalize"):  # A GPU's communicator leads to this call.
        assert layer.quant_method.maybe_make_prepare_finalize(routing_tables=None) is None
