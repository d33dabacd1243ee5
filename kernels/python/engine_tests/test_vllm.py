"""Whole vLLM engines on the CPU. Only the entry point may bring thinmm in, so nothing here imports it at the top."""

import contextlib
import copy
import gc
import logging
import re
import sys
from unittest import mock

import pytest
import real_checkpoint
import torch
import vllm
from checkpoints import LINEAR_LAYERS, PROMPT, Checkpoint, assert_follows, save_lora, unpackable_like
from model_info import assert_agrees_with_log, info
from vllm.compilation.caching import aot_compile_hash_factors
from vllm.compilation.counter import compilation_counter
from vllm.engine.arg_utils import EngineArgs
from vllm.lora.request import LoRARequest
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.model_executor.models import ModelRegistry
from vllm.model_executor.models.llama import LlamaForCausalLM
from vllm.model_executor.parameter import ModelWeightParameter
from vllm.platforms import current_platform
from vllm.platforms.interface import DeviceCapability
from vllm.v1.worker.gpu_worker import Worker

DOWN = "model.layers.0.mlp.down_proj.weight"
ModelRegistry.register_model("LlamaForCausalLM", LlamaForCausalLM)  # Or vLLM starts a process to inspect the class.


@contextlib.contextmanager
def engine(model, **options):
    defaults = {
        "quantization": "thinmm",
        "skip_tokenizer_init": True,
        "enforce_eager": True,
        "compilation_config": {"custom_ops": ["none"]},
        "enable_prefix_caching": False,
        "max_model_len": 16,
        "max_num_batched_tokens": 16,
        "max_num_seqs": 2,
        "kv_cache_memory_bytes": 16 << 20,
    }
    try:
        llm = vllm.LLM(str(model), **defaults | options)
    finally:
        torch.set_default_dtype(torch.float32)  # vLLM 0.26 leaves the model's after a load has failed.
    try:
        yield llm
    finally:
        with mock.patch.object(gc, "unfreeze"):  # Or the next engine spends most of its start on collections.
            llm.llm_engine.engine_core.shutdown()


def answer(llm, prompt=PROMPT, steps=2, **options):
    sampling = vllm.SamplingParams(temperature=0, max_tokens=steps, logprobs=20, ignore_eos=True, detokenize=False)
    output = llm.generate({"prompt_token_ids": prompt}, sampling, use_tqdm=False, **options)[0].outputs[0]
    return output.token_ids, [{token: p.logprob for token, p in step.items()} for step in output.logprobs]


def plans_in(model):
    return {name: weight.plan for name, weight in model.named_parameters() if hasattr(weight, "plan")}


def bytes_in(model):
    return sum(w.plan.facts.owned_bytes if hasattr(w, "plan") else w.nbytes for w in model.parameters())


def model_of(llm):
    return llm.apply_model(lambda model: model)[0]


def addresses_in(model):
    """All that a captured graph would hold of the packed weights."""
    return {name: [block.data_ptr() for block in plan.blocks] for name, plan in plans_in(model).items()}


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("vllm"), "propagate", True)
    return lambda: [record.getMessage() for record in caplog.records if record.name == "vllm.thinmm"]


@pytest.fixture(scope="module", autouse=True)
def modules_without_the_flag(first):
    """Runs before any engine has been given the flag."""
    with engine(first.folder, quantization=None) as llm:
        assert_follows(first.weights, *answer(llm))
    return {*sys.modules}


def test_without_the_flag_the_library_is_not_loaded(modules_without_the_flag):
    assert "thinmm_engines.vllm_flag" in modules_without_the_flag
    assert not {"thinmm", "thinmm_engines.vllm_worker"} & modules_without_the_flag


def test_the_engine_cannot_tell_the_model_from_stocks(first):
    """So every test that it makes of these has stock's outcome."""

    def seen_by_the_engine(quantization):
        with engine(first.folder, quantization=quantization) as llm:
            config, modules = llm.llm_engine.vllm_config, dict(model_of(llm).named_modules())
            return (
                (config.model_config.quantization, config.quant_config),
                {
                    name: (type(getattr(m, "quant_method", 0)), getattr(m, "quant_config", 0))
                    for name, m in modules.items()
                },
                {name: isinstance(w, ModelWeightParameter) for name, w in model_of(llm).named_parameters()},
            )

    assert seen_by_the_engine("thinmm") == seen_by_the_engine(None)


def test_a_checkpoint_that_lacks_a_layer_is_refused(first, tmp_path):
    lacking = Checkpoint(tmp_path, {name: w for name, w in first.weights.items() if ".layers.0." not in name}).save()
    assert_refused(lacking.folder, "not initialized from checkpoint")


@pytest.mark.parametrize("when", ["mlp.up_proj", "after the last"])
def test_a_load_that_lost_a_bit_is_refused(first, monkeypatch, when):
    get_all_weights = DefaultModelLoader.get_all_weights

    def with_a_fault(loader, config, model):
        for name, weight in (*get_all_weights(loader, config, model), ("after the last", None)):
            if when in name:
                model.model.layers[0].mlp.gate_up_proj.weight.plan.blocks[0][1000] ^= 1
            yield from [] if weight is None else [(name, weight)]

    monkeypatch.setattr(DefaultModelLoader, "get_all_weights", with_a_fault)
    with pytest.raises(RuntimeError, match="gate_up_proj does not unpack to the bits"), engine(first.folder):
        pass


def name_the_capital(model, quantization):
    with engine(model, quantization=quantization, skip_tokenizer_init=False) as llm:
        tokenizer = llm.get_tokenizer()
        tokens, steps = answer(llm, tokenizer.encode("The capital of France is"))
        return tokenizer.decode(tokens), [step[token] for token, step in zip(tokens, steps)], bytes_in(model_of(llm))


def test_a_real_checkpoint_answers_as_stock_in_less_memory(log):
    stock_text, stock_logprobs, stock_size = name_the_capital(real_checkpoint.folder(), None)
    text, logprobs, size = name_the_capital(real_checkpoint.folder(), "thinmm")
    assert text == stock_text == " Paris."
    assert logprobs == pytest.approx(stock_logprobs, abs=0.2)  # Logits above 16 are 0.125 apart in BF16.
    saved = stock_size - size
    assert saved > 0.1 * stock_size
    (line,) = log()
    assert "packed 90 of 121 linear layers" in line
    assert f"saves {saved / 2**20:.1f} MiB" in line
    assert_agrees_with_log(memory := info(real_checkpoint.folder())["memory"], line)
    assert [memory["bytes_before"], memory["bytes_after"]] == pytest.approx([stock_size, size], rel=0.005)
    assert "left 1: the weights are tied" in line
    assert "left 30: under min_bytes" in line
    assert "each unpacks to the bits that were written to it; left" in line


def test_the_log_names_the_tables_that_give_routes(first, log, monkeypatch):
    """No table applies on the CPU, so the library's answers are those that a GPU would give."""
    from thinmm_engines import packing  # noqa: PLC0415

    monkeypatch.setenv("THINMM_TABLE", "my.table")
    with engine(first.folder) as llm:
        assert log()[-1].endswith("; routes from no table, and none from THINMM_TABLE=my.table")
        reasons = {1: b"tuned for M = 1 to 2 in the built-in table"}
        reasons[128] = b"tuned for M = 97 to 128 in my.table; the tail runs beside it, as stream:width=8"
        monkeypatch.setattr("thinmm.Plan._explain", lambda _, m: mock.Mock(reason=reasons.get(m, b"the cost model's")))
        plans = plans_in(model_of(llm)).values()
        assert packing._describe_tables(plans) == "; routes from my.table and the built-in table"


def test_layers_are_packed_all_through_loading(first, monkeypatch):
    sizes, get_all_weights = [], DefaultModelLoader.get_all_weights

    def watched(loader, config, model):
        for item in get_all_weights(loader, config, model):
            sizes.append(bytes_in(model) - model.model.embed_tokens.weight.nbytes)
            yield item

    monkeypatch.setattr(DefaultModelLoader, "get_all_weights", watched)
    with engine(first.folder):
        pass
    assert len(sizes) == len(first.weights)
    assert max(sizes) < 0.8 * sum(weight.nbytes for name, weight in first.weights.items() if "embed" not in name)


def load_weights(llm, checkpoint):
    llm.apply_model(lambda model: model.load_weights(checkpoint.weights.items()))


def reload_from_disk(llm, checkpoint):
    llm.collective_rpc("reload_weights", kwargs={"weights_path": str(checkpoint.folder)})


def reload_from_memory(llm, checkpoint):
    llm.collective_rpc("reload_weights", kwargs={"weights_iterator": iter(checkpoint.weights.items())})


def reload_in_kernel_format(llm, checkpoint):
    weights = checkpoint.as_parameters()
    with torch.no_grad():
        llm.collective_rpc(
            "reload_weights", kwargs={"weights_iterator": weights.items(), "is_checkpoint_format": False}
        )


@pytest.mark.parametrize("mode", ["layerwise", "direct"])
def test_every_kind_of_update_lands_in_the_memory_that_graphs_read(first, second, mode, monkeypatch, log):
    if mode == "direct" and not hasattr(vllm.envs, "VLLM_RELOAD_MODE"):
        pytest.skip("this vLLM only reloads layer by layer")
    monkeypatch.setenv("VLLM_RELOAD_MODE", mode)
    updates = load_weights, reload_from_disk, reload_from_memory, reload_in_kernel_format
    with engine(first.folder) as llm:
        model = model_of(llm)
        assert hasattr(model, "_ckpt_param_names") == (mode == "direct")
        addresses = addresses_in(model)
        assert len(addresses) == LINEAR_LAYERS
        for update, checkpoint in zip(updates, (second, first) * 2):
            update(llm, checkpoint)
            assert_follows(checkpoint.weights, *answer(llm))
            assert addresses_in(model) == addresses
            for name, weight in checkpoint.as_parameters().items():
                assert torch.equal(model.get_parameter(name), weight), (update, name)
    assert len(log()) == 1


def cut_short(llm, checkpoint):
    def weights():
        yield from list(checkpoint.weights.items())[:8]
        raise ConnectionError("the trainer has gone")

    llm.apply_model(lambda model: model.load_weights(weights()))


@pytest.mark.parametrize("update", [load_weights, reload_in_kernel_format, cut_short])
def test_after_an_update_has_failed_only_a_whole_model_answers(first, second, update):
    up = DOWN.replace("down", "up")
    too_wide = Checkpoint(second.folder, second.weights | {up: unpackable_like(second.weights[up])})
    with engine(first.folder) as llm:
        for plan in plans_in(model_of(llm)).values():
            plan._handle.captured = True  # As on a GPU.
        with pytest.raises((RuntimeError, ConnectionError)):
            update(llm, too_wide)
        load_weights(llm, second)
        assert_follows(second.weights, *answer(llm))

        with pytest.raises((RuntimeError, ConnectionError)):
            update(llm, too_wide)
        load_weights(llm, Checkpoint(first.folder, {up: first.weights[up]}))
        with pytest.raises(RuntimeError, match=r"refuses to serve.*(do not fit|has gone)"):
            answer(llm)


def test_a_weight_that_each_step_reads_is_unpacked_once(first, log):
    with engine(first.folder) as llm:
        layer, reads = model_of(llm).model.layers[0].mlp.down_proj, []
        layer.register_forward_pre_hook(lambda *_: reads.append(layer.weight.float()))
        with mock.patch.object(layer.weight.plan, "_decode", wraps=layer.weight.plan._decode) as decode:
            assert_follows(first.weights, *answer(llm))
    assert (decode.call_count, len(reads)) == (1, 2)
    assert "keeps plain weights for model.layers.0.mlp.down_proj" in log()[-1]


def test_dummy_weights_can_be_replaced_shard_by_shard(first, second):
    with engine(first.folder, load_format="dummy") as llm:
        load_weights(llm, first)
        key = {name: weight for name, weight in second.weights.items() if "k_proj" in name or "up_proj" in name}
        load_weights(llm, Checkpoint(second.folder, key))
        assert len(plans_in(model_of(llm))) == LINEAR_LAYERS
        assert_follows(first.weights | key, *answer(llm))


def test_weights_come_back_after_either_level_of_sleep(first, second):
    with engine(first.folder) as llm:
        llm.collective_rpc("sleep", kwargs={"level": 1})
        llm.collective_rpc("wake_up")
        assert_follows(first.weights, *answer(llm))

        llm.collective_rpc("sleep", kwargs={"level": 2})
        plans = plans_in(model_of(llm)).values()
        for block in (block for plan in plans for block in plan.blocks):
            block.fill_(0xFF)  # A CPU worker discards nothing by itself.
        llm.collective_rpc("wake_up", kwargs={"tags": ["weights"]})
        load_weights(llm, second)
        llm.collective_rpc("wake_up", kwargs={"tags": ["kv_cache"]})
        assert_follows(second.weights, *answer(llm))


@pytest.mark.skipif(not hasattr(Worker, "_discardable_parameters"), reason="this vLLM discards all at level 2")
def test_deep_sleep_discards_packed_weights_but_those_to_preserve(first):
    with engine(first.folder, sleep_preserve_parameter_names=["lm_head.*"]) as llm:
        model = model_of(llm)
        (discardable,) = llm.collective_rpc("_discardable_parameters", args=(model,))
        kept = [name for name, addresses in addresses_in(model).items() if not discardable.issuperset(addresses)]
        assert kept == ["lm_head.weight"]
        llm.collective_rpc("sleep", kwargs={"level": 2})
        llm.collective_rpc("wake_up")
        assert torch.equal(model.lm_head.weight[:2000], first.weights["lm_head.weight"])


def test_lora_adapters_apply_to_packed_layers(first, tmp_path):
    merged = save_lora(tmp_path, first.weights)
    with engine(first.folder, enable_lora=True, max_lora_rank=8) as llm:
        assert len(plans_in(model_of(llm))) == LINEAR_LAYERS
        assert_follows(merged, *answer(llm, lora_request=LoRARequest("adapter", 1, str(tmp_path))))
        assert_follows(first.weights, *answer(llm))


def packed_shapes(model):
    return sorted((plan.n, plan.k) for plan in plans_in(model).values())


def test_each_rank_packs_its_shard(first, second):
    with engine(first.folder, tensor_parallel_size=2) as llm:
        shapes = llm.apply_model(packed_shapes)
        assert shapes == 2 * [[(1024, 512), (1024, 768), (1024, 1024), (1024, 1024), (1536, 1024)]]
        assert_follows(first.weights, *answer(llm))
        reload_from_disk(llm, second)
        assert_follows(second.weights, *answer(llm))


def test_cached_code_is_reused_only_for_the_same_packed_layers(first, second, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path / "cache"))
    unpackable = first.weights | {DOWN: unpackable_like(first.weights[DOWN])}
    inductor = {"fallback_by_default": True, "cpp.simdlen": 1}  # These spare most of the C++ compiler's time.
    compilation = {"custom_ops": ["none"], "mode": "VLLM_COMPILE", "inductor_compile_config": inductor}
    for weights, from_cache in ((first.weights, False), (second.weights, True), (unpackable, False)):
        torch.compiler.reset()
        folder = Checkpoint(tmp_path / "model", weights).save().folder
        loaded = compilation_counter.num_aot_artifacts_loaded
        with engine(folder, enforce_eager=False, compilation_config=copy.deepcopy(compilation)) as llm:
            assert_follows(weights, *answer(llm))
            assert compilation_counter.num_aot_artifacts_loaded - loaded == from_cache
            if from_cache:
                load_weights(llm, first)
                assert_follows(first.weights, *answer(llm))


class WithACopiedConfig(LlamaForCausalLM):
    """As the language model inside a vision-language model has."""

    def __init__(self, *, vllm_config, prefix=""):
        super().__init__(vllm_config=vllm_config.with_hf_config(vllm_config.model_config.hf_config), prefix=prefix)


def test_the_compile_key_of_an_inner_model_follows_the_packed_layers(first, tmp_path, monkeypatch):
    ModelRegistry.register_model("WithACopiedConfig", WithACopiedConfig)
    folder, keys = Checkpoint(tmp_path, first.weights).save(architectures=["WithACopiedConfig"]).folder, set()
    for skip in ("", "*.o_proj"):
        monkeypatch.setenv("THINMM_SKIP", skip)
        with engine(folder) as llm:
            inner, outer = model_of(llm).model.vllm_config, llm.llm_engine.vllm_config
            assert inner.additional_config is not outer.additional_config
            assert inner.additional_config == outer.additional_config
            keys.add(repr(aot_compile_hash_factors(inner)))
    assert len(keys) == 2


def test_layers_that_gain_nothing_get_plain_weights_and_still_update(first, second, tmp_path, monkeypatch, log):
    monkeypatch.setenv("THINMM_SKIP", "*.o_proj, nothing")
    weights = first.weights | {DOWN: unpackable_like(first.weights[DOWN])}
    with engine(Checkpoint(tmp_path, weights).save().folder, hf_overrides={"head_dtype": "float32"}) as llm:
        assert [name.split(".")[-2] for name in plans_in(model_of(llm))] == ["qkv_proj", "gate_up_proj"]
        assert_follows(weights, *answer(llm))
        reload_from_disk(llm, second)
        assert_follows(second.weights, *answer(llm))
    (line,) = log()
    assert all(reason in line for reason in ("does not pack", "named in THINMM_SKIP", "the head runs in torch.float32"))


@pytest.mark.parametrize("switch", [False, True])
def test_plans_follow_the_batch_invariant_switch(first, switch, monkeypatch):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", str(int(switch)))
    for name in [name for name in sys.modules if name.startswith("vllm.") and name.endswith(".batch_invariant")]:
        monkeypatch.setattr(f"{name}.init_batch_invariance", lambda: None, raising=False)  # Its kernels need a GPU.
    with engine(first.folder) as llm:
        assert [plan.batch_invariant for plan in plans_in(model_of(llm)).values()] == LINEAR_LAYERS * [switch]
        assert_follows(first.weights, *answer(llm))


def assert_refused(model, message, **options):
    with pytest.raises(ValueError, match=message), engine(model, **options):
        pass


def test_a_newer_version_starts_and_says_that_it_is_untested(first, monkeypatch, log):
    monkeypatch.setattr(vllm, "__version__", "0.99.0rc1")
    with engine(first.folder) as llm:
        assert len(plans_in(model_of(llm))) == LINEAR_LAYERS
    assert log()[0] == "thinmm is untested with vLLM 0.99.0rc1. It was tested with 0.26 to 0.36."


def test_a_missing_hook_is_refused(first, monkeypatch):
    monkeypatch.delattr(Worker, "reload_weights")
    assert_refused(first.folder, "lacks a hook in this vLLM: .*reload_weights")


@pytest.mark.parametrize(("name", "major"), [("NVIDIA A100", 8), ("NVIDIA B200", 10)])
def test_another_card_gets_stock_and_one_warning(first, name, major, monkeypatch, log):
    monkeypatch.setattr(current_platform, "device_type", "cuda")
    monkeypatch.setattr(current_platform, "get_device_name", lambda: name)
    monkeypatch.setattr(current_platform, "get_device_capability", lambda: DeviceCapability(major, 0))
    for _ in range(2):
        arguments = EngineArgs(str(first.folder), quantization="thinmm", skip_tokenizer_init=True)
        assert (arguments.create_model_config().quantization, arguments.additional_config) == (None, {})
    (warning,) = log()
    assert re.search(f"serves this model unpacked.*not {name}", warning)


def test_an_unsupported_model_or_option_is_refused(first, tmp_path):
    assert_refused(first.folder, "thinmm packs BF16 weights, but this model runs in torch.float16", dtype="float16")
    quantized = Checkpoint(tmp_path, {}).save(quantization_config={"quant_method": "fp8"})
    assert_refused(quantized.folder, r"already quantized \(fp8\)")
    assert_refused(first.folder, "thinmm cannot be combined with --cpu-offload-gb", cpu_offload_gb=1)
