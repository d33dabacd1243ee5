"""`thinmm info --model` against the layers that vLLM builds from the same config, and against the plug-in's log."""
# ruff: noqa: F811 - pytest finds the imported fixture by its name

import json
import re
from collections import Counter

import pytest
import vllm
from model_info import CONFIGS, assert_agrees_with_log, info
from test_vllm import log  # noqa: F401
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead
from vllm_outline import build, engine_config, process_groups

# The oldest vLLM cannot build these on the CPU, or with this Transformers.
UNBUILT = ("gemma-4", "glm-4.7", "mistral-small") if vllm.__version__.startswith("0.26") else ()
NAMES = sorted(file.stem for file in CONFIGS.glob("*.json") if not file.stem.startswith(UNBUILT))
LOGGED = [("llama-3.2-1b", 8, 4), ("gemma-3-4b", 8, 3), ("qwen3-next", 8, 4), ("glm-4.7-flash", 4, 2)]
LOGGED += [("qwen1.5-moe", 8, 2)]


@pytest.fixture(scope="module", autouse=True)
def groups(tmp_path_factory):
    with process_groups(tmp_path_factory.mktemp("groups") / "rendezvous"):
        yield


def write_config(folder, name, **changes):
    """The changes apply to each section that has the key."""
    config = json.loads((CONFIGS / f"{name}.json").read_text())
    for section in (config, *(value for value in config.values() if isinstance(value, dict))):
        section.update({key: value for key, value in changes.items() if key in section})
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def shapes_in_vllm(model):
    """Of each linear layer, and of the down matrices of each layer of experts."""
    shapes = Counter()
    for name, layer in model.named_modules():
        if hasattr(layer, "w2_weight"):
            shapes[tuple(layer.w2_weight.shape)] += 1
        elif isinstance(layer, LinearBase) and layer.weight.dim() == 2:
            shapes[tuple(layer.weight.shape)] += not name.endswith((".gate", ".router", ".router.proj", "expert_gate"))
    return +shapes


def shapes_in_info(layers):
    """Routers are such layers in only some versions. The bytes cover them."""
    shapes = Counter()
    for layer in layers:
        if experts := layer.get("experts"):
            shapes[experts["count"], layer["k"], experts["inner"]] += layer["count"]
        elif not re.search(r"embedding|positions|^router|^head|^shared_gate$|delta_conv", layer["name"]):
            shapes[layer["n"], layer["k"]] += layer["count"] * (layer.get("reason") != "no linear layer")
    return +shapes


@pytest.mark.parametrize("ranks", [1, 2, 8])
@pytest.mark.parametrize("name", NAMES)
def test_a_rank_has_the_matrices_that_vllm_builds(name, ranks, tmp_path):
    folder = write_config(tmp_path, name)
    if (name, ranks) == ("glm-4.7-flash", 8):
        with pytest.raises(ValueError, match="must be divisible by tensor parallel size"):
            engine_config(folder, ranks)
        with pytest.raises(ValueError, match="--tp 8 does not divide the number of attention heads, which is 20"):
            info(folder, ranks)
        return
    model, ours = build(engine_config(folder, ranks), "meta"), info(folder, ranks)
    assert shapes_in_info(ours["model"]["layers"]) == shapes_in_vllm(model)
    # Norms and biases are the rest.
    assert ours["memory"]["bytes_before"] == pytest.approx(sum(p.nbytes for p in model.parameters()), rel=2e-3)
    (head,) = (layer for layer in ours["model"]["layers"] if layer["name"] == "head")
    for layer in model.modules():
        assert not isinstance(layer, ParallelLMHead) or layer.weight.shape == (head["n"], head["k"])


@pytest.mark.parametrize("name", NAMES)
def test_a_config_that_transformers_saved_again_means_the_same(name, tmp_path):
    """It spells out defaults, renames keys and nests others."""
    before = info(write_config(tmp_path, name), 2)["model"]["layers"]
    engine_config(tmp_path, 1).model_config.hf_config.save_pretrained(tmp_path)
    assert info(tmp_path, 2)["model"]["layers"] == before


@pytest.mark.parametrize(("name", "ranks", "blocks"), [case for case in LOGGED if case[0] in NAMES])
def test_the_memory_is_what_the_plug_in_logs(name, ranks, blocks, tmp_path, log):
    from thinmm_engines import packing, vllm_worker, weights  # noqa: PLC0415 - test_vllm checks their absence

    folder = write_config(tmp_path, name, num_hidden_layers=blocks, vocab_size=32000, num_experts=32)
    config = engine_config(folder, ranks)
    kinds = {LinearBase: lambda layer: packing.reason_from_class(layer, LinearBase.__module__)}
    kinds[ParallelLMHead] = lambda _: None
    engine = weights.Engine(vllm_worker.logger, "cpu", False)
    packing.load_packed(lambda: build(config, "cpu"), engine, kinds, vllm_worker._METHODS, vllm_worker._EXPERTS)
    assert_agrees_with_log(info(folder, ranks)["memory"], log()[-1])
