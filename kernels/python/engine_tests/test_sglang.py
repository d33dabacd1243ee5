"""SGLang on the CPU: one whole engine, and single layers for what one engine cannot show."""

import argparse
import atexit
import contextlib
import importlib
import pkgutil
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import sglang
import torch
from checkpoints import PROMPT, assert_follows, save_lora, unpackable_like
from sglang.srt import models
from sglang.srt.arg_groups.model_override_base import model_config_of
from sglang.srt.layers.linear import MergedColumnParallelLinear, RowParallelLinear
from sglang.srt.layers.quantization.unquant import UnquantizedLinearMethod
from sglang.srt.layers.vocab_parallel_embedding import ParallelLMHead
from sglang.srt.model_loader.utils import set_default_torch_dtype
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context, get_parallel
from sglang.srt.server_args import ServerArgs

from thinmm_engines.sglang_flag import _start_scheduler

OPTIONS = (
    "--quantization thinmm --device cpu --host 127.0.0.1 --attention-backend torch_native --sampling-backend pytorch "
    "--grammar-backend none --skip-tokenizer-init --disable-radix-cache --max-total-tokens 256 --sleep-on-idle "
    "--enable-memory-saver --enable-lora --max-lora-rank 8 --lora-target-modules all --lora-backend torch_native"
)
DOWN = "model.layers.0.mlp.down_proj.weight"

load_plugins()
MODULES_WITHOUT_THE_FLAG = {*sys.modules}


def test_without_the_flag_the_library_is_not_loaded():
    assert not {"thinmm", "thinmm_engines.sglang_scheduler"} & MODULES_WITHOUT_THE_FLAG


def arguments_for(checkpoint, options):
    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    return ServerArgs.from_cli_args(parser.parse_args(["--model-path", str(checkpoint.folder), *options.split()]))


@pytest.mark.parametrize("more", ["", "--moe-runner-backend triton --moe-a2a-backend deepep"])
def test_the_engine_resolves_its_options_as_without_the_flag(first, more):
    """So a model gets no quantization config, and every test of one has stock's outcome."""
    resolved = []
    for options in (OPTIONS, OPTIONS.replace("--quantization thinmm", "")):
        arguments = arguments_for(first, f"{options} --random-seed 0 {more}")
        arguments.resolve_once()
        resolved.append((arguments.resolved_dict(), model_config_of(arguments).quantization))
    assert resolved[0] == resolved[1]


def run_engine(checkpoint, model, options):
    others = (module.name for module in pkgutil.iter_modules(models.__path__) if module.name != model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SGLANG_DISABLED_MODEL_ARCHS", ",".join(others))  # Importing them all takes 10 s.
        patch.setenv("TORCHDYNAMO_DISABLE", "1")  # Or a router is compiled for most of a minute.
        engine = sglang.Engine(server_args=arguments_for(checkpoint, options))
    yield engine
    engine.shutdown()
    atexit.unregister(engine.shutdown)


@pytest.fixture(scope="module")
def running(first):
    yield from run_engine(first, "llama", OPTIONS)


@pytest.fixture
def engine(running, first):
    """Each test leaves it with the first checkpoint."""
    yield running
    from_disk(running, first)


def answer(engine, **options):
    sampling = {"temperature": 0, "max_new_tokens": 2, "ignore_eos": True}
    output = engine.generate(
        input_ids=PROMPT, sampling_params=sampling, return_logprob=True, top_logprobs_num=20, **options
    )
    steps = output["meta_info"]["output_top_logprobs"]
    return output["output_ids"], [{token: logprob for logprob, token, _ in step} for step in steps]


def rows_of(engine, name):
    return torch.tensor(engine.get_weights_by_name(name, truncate_size=4)).bfloat16()


def from_disk(engine, checkpoint):
    assert engine.update_weights_from_disk(str(checkpoint.folder))[0]


def send(engine, weights, load_format):
    results = (
        engine.begin_weight_update(),
        engine.update_weights_from_tensor(list(weights.items()), load_format),
        engine.end_weight_update(),
    )
    assert all(succeeded for succeeded, _ in results), results


def from_tensors(engine, checkpoint):
    send(engine, checkpoint.weights, None)


def from_fused_tensors(engine, checkpoint):
    send(engine, checkpoint.as_parameters(), "direct")


def test_the_first_answer_follows_the_checkpoint(engine, first):
    assert_follows(first.weights, *answer(engine))


@pytest.mark.parametrize("update", [from_disk, from_tensors, from_fused_tensors])
def test_updates_take_effect(engine, second, update):
    update(engine, second)
    assert_follows(second.weights, *answer(engine))
    assert torch.equal(rows_of(engine, DOWN), second.weights[DOWN][:4])


def test_lora_adapters_apply_to_packed_layers(engine, first, tmp_path):
    merged = save_lora(tmp_path, first.weights)
    assert engine.load_lora_adapter("adapter", str(tmp_path)).success
    assert_follows(merged, *answer(engine, lora_path="adapter"))
    assert_follows(first.weights, *answer(engine))


def test_released_weights_are_cleared_before_they_are_loaded_again(engine, first, second):
    engine.release_memory_occupation(["kv_cache"])
    engine.resume_memory_occupation(["kv_cache"])
    assert_follows(first.weights, *answer(engine))
    engine.release_memory_occupation()
    engine.resume_memory_occupation()
    assert not rows_of(engine, DOWN).any()  # Nothing is released on a CPU, so a layer that is not packed fails here.
    from_tensors(engine, second)
    assert_follows(second.weights, *answer(engine))


@contextlib.contextmanager
def configured(rank=0, dtype=torch.bfloat16, **options):
    """What a scheduler with these options sees. Whatever it wraps is put back."""
    from thinmm_engines import sglang_scheduler as plug_in  # noqa: PLC0415 - the first test is of its absence

    model = SimpleNamespace(hf_config=None, hf_text_config=None, dtype=dtype, quantization=None)
    with (
        get_context().override_server_args(**{"device": "cpu", "_model_config": model} | options),
        get_parallel().override(tp_rank=rank),
        set_default_torch_dtype(torch.bfloat16),
        mock.patch.object(plug_in.ModelRunner, "forward", return_value="served"),
        mock.patch.object(plug_in.load_model_utils, "get_model_loader"),
        mock.patch.object(plug_in.SchedulerWeightUpdaterManager, "resume_memory_occupation"),
    ):
        yield plug_in


def written(layer, weight):
    if weight is not None:
        layer.weight.weight_loader(layer.weight, weight)
    return layer


def loaded(kind, *sizes, weight=None, **options):
    with configured(**options) as plug_in:
        return plug_in.load_model(lambda: written(kind(*sizes, bias=False), weight))


def assert_product(y, x, weight):
    torch.testing.assert_close(y.float(), x.float() @ weight.float().T, rtol=2**-8, atol=1e-4)


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_rank_packs_its_shards(first, deterministic, caplog):
    gate, up, down = (first.weights[DOWN.replace("down", name)] for name in ("gate", "up", "down"))
    options = {"tp_size": 2, "rank": 1, "enable_deterministic_inference": deterministic}
    with caplog.at_level("INFO"):
        column = loaded(MergedColumnParallelLinear, 1024, [1536, 1536], weight=torch.cat([gate, up]), **options)
        row = loaded(RowParallelLinear, 1536, 1024, weight=down, **options)
    assert "thinmm packed 1 of 1 linear layers, from 3.0 to 2.3 MiB, which saves 0.7 MiB; each unpacks" in caplog.text
    for layer, shard in ((column, torch.cat([gate[768:], up[768:]])), (row, down[:, 768:])):
        assert type(layer.quant_method) is UnquantizedLinearMethod
        assert layer.weight.plan.batch_invariant == deterministic
        x, out = torch.randn(3, shard.shape[1]).bfloat16(), torch.empty(3, len(shard)).bfloat16()
        with mock.patch.object(layer.weight.plan, "_decode", None):
            assert_product(layer.quant_method.apply(layer, x), x, shard)
            assert layer.quant_method.apply_into(layer, x, out) is out
            assert_product(out, x, shard)
            assert not layer.quant_method.apply_with_addend(layer, x, -out).any()


@pytest.mark.filterwarnings("ignore:thinmm. after an assignment")
@pytest.mark.parametrize(
    ("module", "name"), [("deepseek", "DeepseekMoE"), ("afmoe", "AfmoeMoE"), ("xverse_moe", "XverseMoE")]
)
def test_experts_that_a_model_gathers_in_one_buffer_get_their_weights(module, name):
    """DeepSeek-OCR has DeepSeek's."""
    pack_params = getattr(importlib.import_module(f"sglang.srt.models.{module}"), name).pack_params
    weights = torch.randn(2, 2, 1024, 1024).bfloat16()

    def load():
        moe = torch.nn.Module()
        moe.experts = torch.nn.ModuleList(
            torch.nn.ModuleDict(
                {name: RowParallelLinear(1024, 1024, bias=False) for name in ("gate_up_proj", "down_proj")}
            )
            for _ in range(2)
        )
        assert hasattr(moe.experts[0].down_proj.weight, "plan")
        pack_params(moe)
        for parameter, weight in zip(moe.parameters(), weights.flatten(0, 1)):
            parameter.weight_loader(parameter, weight)
        return moe

    with configured() as plug_in:
        moe = plug_in.load_model(load)
    assert torch.equal(torch.stack([moe.w1, moe.w2], dim=1), weights)


def test_a_draft_head_follows_the_weight_that_it_is_given(first):
    weight, x = first.weights["lm_head.weight"], torch.randn(2, 1024).bfloat16()
    head = loaded(ParallelLMHead, 2000, 1024, weight=weight)
    head.weight = torch.nn.Parameter(head.weight[1000:2000], requires_grad=False)
    assert hasattr(head.weight, "plan")
    assert_product(head.quant_method.apply(head, x), x, weight[1000:])
    head.weight = torch.nn.Parameter(weight, requires_grad=False)
    assert_product(head.quant_method.apply(head, x), x, weight)


def test_a_model_that_would_grow_is_left_plain(first, monkeypatch):
    monkeypatch.setattr("thinmm.Plan.workspace_bytes", 8 << 20)  # As on a GPU.
    layer = loaded(RowParallelLinear, 1536, 1024, weight=first.weights[DOWN])
    assert type(layer.weight) is torch.nn.Parameter
    assert vars(layer.quant_method) == vars(UnquantizedLinearMethod())
    assert torch.equal(layer.weight, first.weights[DOWN])


def test_an_fp32_head_is_left_to_sglang():
    assert type(loaded(ParallelLMHead, 2048, 1024, enable_fp32_lm_head=True).weight) is torch.nn.Parameter


def test_after_an_update_has_failed_only_a_whole_model_answers(first):
    with configured() as plug_in:
        layer = plug_in.load_model(lambda: written(RowParallelLinear(1536, 1024, bias=False), first.weights[DOWN]))
        layer.weight.plan._handle.captured = True  # As on a GPU.
        with pytest.raises(RuntimeError, match="do not fit"):
            written(layer, unpackable_like(first.weights[DOWN]))
        with pytest.raises(RuntimeError, match="refuses to serve"):
            plug_in.ModelRunner.forward(None)
        written(layer, first.weights[DOWN])
        assert plug_in.ModelRunner.forward(None) == "served"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": torch.float16}, "packs BF16 weights, but this model runs in torch.float16"),
        ({"cpu_offload_gb": 1}, "cannot be combined with --cpu-offload-gb"),
        ({"load_format": "remote_instance"}, "cannot be combined with --load-format remote_instance"),
    ],
)
def test_an_unsupported_model_or_option_is_refused(options, message):
    with configured(**options) as plug_in, pytest.raises(ValueError, match=f"--quantization thinmm {message}"):
        plug_in.attach()


def starts_packing(plug_in):
    before = plug_in.load_model_utils.get_model_loader
    _start_scheduler(lambda *_, **__: None, SimpleNamespace(quantization="thinmm"), role="scheduler")
    return plug_in.load_model_utils.get_model_loader is not before


def test_another_card_gets_stock_and_one_warning(caplog):
    for rank in range(2):
        with configured(device="xpu", tp_size=2, rank=rank) as plug_in:
            assert not starts_packing(plug_in)
    assert caplog.text.count("serves this model unpacked, as stock does") == 1


def test_a_newer_version_starts_unless_it_lacks_a_hook(monkeypatch, caplog):
    monkeypatch.setattr(sglang, "__version__", "1.1.0")
    with configured() as plug_in:
        assert starts_packing(plug_in)
        assert "thinmm is untested with SGLang 1.1.0" in caplog.text
        monkeypatch.delattr(plug_in.SchedulerWeightUpdaterManager, "_select_runners")
        with pytest.raises(ValueError, match=r"lacks a hook in this SGLang: .*_select_runners"):
            starts_packing(plug_in)
