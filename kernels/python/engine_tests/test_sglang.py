"""SGLang on the CPU: one whole engine, and single layers for what one engine cannot show."""

import argparse
import atexit
import contextlib
import pkgutil
import sys
from types import SimpleNamespace

import pytest
import sglang
import torch
from checkpoints import PROMPT, assert_follows, save_lora
from sglang.srt import models
from sglang.srt.layers.linear import MergedColumnParallelLinear, RowParallelLinear
from sglang.srt.layers.quantization import get_quantization_config
from sglang.srt.layers.vocab_parallel_embedding import ParallelLMHead
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context, get_parallel
from sglang.srt.server_args import ServerArgs

OPTIONS = (
    "--quantization thinmm --device cpu --host 127.0.0.1 --attention-backend torch_native --sampling-backend pytorch "
    "--grammar-backend none --skip-tokenizer-init --disable-radix-cache --max-total-tokens 256 --sleep-on-idle "
    "--enable-memory-saver --enable-lora --max-lora-rank 8 --lora-target-modules all --lora-backend torch_native"
)
DOWN = "model.layers.0.mlp.down_proj.weight"

load_plugins()
MODULES_WITHOUT_THE_FLAG = {*sys.modules}


def test_without_the_flag_only_the_name_is_registered():
    assert "thinmm_engines.sglang_config" in MODULES_WITHOUT_THE_FLAG
    assert not {"thinmm", "thinmm_engines.sglang_layers"} & MODULES_WITHOUT_THE_FLAG


@pytest.fixture(scope="module")
def running(first):
    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    arguments = parser.parse_args(["--model-path", str(first.folder), *OPTIONS.split()])
    others = (module.name for module in pkgutil.iter_modules(models.__path__) if module.name != "llama")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SGLANG_DISABLED_MODEL_ARCHS", ",".join(others))  # Importing them all takes 10 s.
        engine = sglang.Engine(server_args=ServerArgs.from_cli_args(arguments))
    yield engine
    engine.shutdown()
    atexit.unregister(engine.shutdown)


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
def configured(architecture="LlamaForCausalLM", rank=0, **options):
    """The config that a scheduler with these options would make."""
    hf_config = SimpleNamespace(architectures=[architecture])
    model_config = SimpleNamespace(hf_config=hf_config, hf_text_config=hf_config)
    with (
        get_context().override_server_args(**{"device": "cpu", "_model_config": model_config} | options),
        get_parallel().override(tp_rank=rank),
    ):
        yield get_quantization_config("thinmm")()


def layer_of(kind, config, *sizes, **options):
    return kind(*sizes, bias=False, params_dtype=torch.bfloat16, quant_config=config, **options)


def assert_product(y, x, weight):
    torch.testing.assert_close(y.float(), x.float() @ weight.float().T, rtol=2**-8, atol=1e-4)


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_rank_packs_its_shards(first, deterministic, caplog):
    gate, up, down = (first.weights[DOWN.replace("down", name)] for name in ("gate", "up", "down"))
    with configured(tp_size=2, rank=1, enable_deterministic_inference=deterministic) as config:
        column = layer_of(MergedColumnParallelLinear, config, 1024, [1536, 1536])
        row = layer_of(RowParallelLinear, config, 1536, 1024)
        for shard, weight in enumerate((gate, up)):
            column.weight.weight_loader(column.weight, weight, shard)
        row.weight.weight_loader(row.weight, down)
        with caplog.at_level("INFO"):
            row.quant_method.process_weights_after_loading(row)
    assert "thinmm packed 2 of 2 linear layers, from 4.5 to 3.4 MiB" in caplog.text
    for layer, shard in ((column, torch.cat([gate[768:], up[768:]])), (row, down[:, 768:])):
        assert layer.weight.plan.batch_invariant == deterministic
        x, out = torch.randn(3, shard.shape[1]).bfloat16(), torch.empty(3, len(shard)).bfloat16()
        assert_product(layer.quant_method.apply(layer, x), x, shard)
        assert layer.quant_method.apply_into(layer, x, out) is out
        assert_product(out, x, shard)


def test_a_draft_head_follows_the_weight_that_it_is_given(first):
    weight, x = first.weights["lm_head.weight"], torch.randn(2, 1024).bfloat16()
    with configured() as config:
        head = layer_of(ParallelLMHead, config, 2048, 1024)
        head.quant_method.process_weights_after_loading(head)
    head.weight[:2000] = weight
    head.weight = torch.nn.Parameter(head.weight[1000:2000], requires_grad=False)
    assert hasattr(head.weight, "plan")
    assert_product(head.quant_method.apply(head, x), x, weight[1000:])
    head.weight = torch.nn.Parameter(weight, requires_grad=False)
    assert_product(head.quant_method.apply(head, x), x, weight)


def test_a_model_that_would_grow_is_left_plain(first, monkeypatch):
    monkeypatch.setattr("thinmm.Plan.workspace_bytes", 8 << 20)  # As on a GPU.
    with configured() as config:
        layer = layer_of(RowParallelLinear, config, 1536, 1024)
        layer.weight.weight_loader(layer.weight, first.weights[DOWN])
        layer.quant_method.process_weights_after_loading(layer)
    assert type(layer.weight) is torch.nn.Parameter
    assert torch.equal(layer.weight, first.weights[DOWN])


def test_an_fp32_head_is_left_to_sglang():
    with configured(enable_fp32_lm_head=True) as config:
        head = layer_of(ParallelLMHead, config, 2048, 1024)
        head.quant_method.process_weights_after_loading(head)
    assert type(head.weight) is torch.nn.Parameter
    assert type(head.quant_method).__name__ == "UnquantizedEmbeddingMethod"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "xpu"}, "needs an NVIDIA Hopper GPU.*not xpu"),
        ({"architecture": "MixtralForCausalLM"}, "does not suit Mixtral"),
        ({"cpu_offload_gb": 1}, "cannot be combined with --cpu-offload-gb"),
        ({"load_format": "remote_instance"}, "cannot be combined with --load-format remote_instance"),
    ],
)
def test_an_unsupported_card_model_or_option_is_refused(options, message):
    with pytest.raises(ValueError, match=f"--quantization thinmm {message}"), configured(**options) as config:
        layer_of(RowParallelLinear, config, 8, 8)


def test_an_unsupported_version_is_refused_unless_the_user_insists(monkeypatch):
    monkeypatch.setattr(sglang, "__version__", "1.1.0")
    with pytest.raises(ValueError, match=r"thinmm supports SGLang 1\.0, not 1\.1\.0"), configured():
        pass
    monkeypatch.setenv("THINMM_ANY_ENGINE_VERSION", "1")
    with configured() as config:
        assert config.get_name() == "thinmm"
