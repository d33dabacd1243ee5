"""A patched model under Transformers, PEFT and accelerate, against the same model unpatched."""

import copy
import gc
import pickle
import weakref

import accelerate
import peft
import pytest
import torch
import transformers
from support import same_bits

import thinmm

SIZES = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2, "num_key_value_heads": 2}
LINEAR_LAYERS = 8  # Seven in the block, and the head.


def llama(device="cpu", tied=False):
    config = transformers.LlamaConfig(vocab_size=64, num_hidden_layers=1, tie_word_embeddings=tied, **SIZES)
    return transformers.LlamaForCausalLM(config).to(device, torch.bfloat16).eval()


def twins(device="cpu", tied=False, **options):
    stock = llama(device, tied)
    patched = copy.deepcopy(stock)
    thinmm.patch(patched, min_bytes=0, **options)
    return patched, stock


def packed_layers(model):
    return sum(isinstance(w, thinmm.PackedWeight) and w.plan._loan is None for w in model.parameters())


@torch.no_grad()
def assert_alike(patched, stock):
    ours, theirs = patched.state_dict(), stock.state_dict()
    assert list(ours) == list(theirs)
    assert all(same_bits(ours[name], theirs[name]) for name in ours)
    tokens = torch.arange(6, device=stock.device)[None]
    logits, expected = patched(tokens).logits.float(), stock(tokens).logits.float()
    assert (logits - expected).norm() < 0.02 * expected.norm()


def with_lora(model, **options):
    torch.manual_seed(1)
    config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False, **options)
    return peft.get_peft_model(model, config).eval()


@pytest.mark.parametrize(("safe", "dora"), [(False, False), (True, False), (False, True)])
def test_peft_attaches_and_merges(device, compact, safe, dora):
    patched, stock = (with_lora(model, use_dora=dora) for model in twins(device, compact=compact))
    assert_alike(patched, stock)
    patched, stock = (model.merge_and_unload(safe_merge=safe) for model in (patched, stock))
    assert_alike(patched, stock)
    if safe or dora:  # Some versions of PEFT merge these by assignment.
        thinmm.patch(patched, min_bytes=0, compact=compact)
    assert packed_layers(patched) == LINEAR_LAYERS
    assert_alike(patched, stock)


def test_a_model_with_adapters_is_patched_and_unmerges():
    stock = with_lora(llama())
    patched = copy.deepcopy(stock)
    assert len(thinmm.patch(patched, min_bytes=0).swapped) == LINEAR_LAYERS
    for model in (patched, stock):
        model.merge_adapter()
        model.unmerge_adapter()
    assert_alike(patched, stock)


@pytest.mark.parametrize("first", ["hooks", "patch"])
def test_accelerates_hooks_stay(device, first):
    stock = llama(device)
    patched = copy.deepcopy(stock)
    steps = {
        "hooks": lambda: accelerate.dispatch_model(patched, {"": device}, force_hooks=True),
        "patch": lambda: thinmm.patch(patched, min_bytes=0),
    }
    steps.pop(first)()
    steps.popitem()[1]()
    assert packed_layers(patched) == LINEAR_LAYERS
    assert_alike(patched, stock)
    x = torch.ones(1, 128, dtype=torch.bfloat16)  # The hook moves it to the layer's device.
    for _ in range(2):
        assert patched.lm_head._old_forward.__self__ is patched.lm_head
        assert patched.lm_head(x).device == stock.device
        thinmm.unpatch(patched)
    assert_alike(patched, stock)


def test_offloaded_layers_are_left_and_the_rest_is_swapped(tmp_path):
    stock = llama()
    patched = accelerate.dispatch_model(copy.deepcopy(stock), {"model": "cpu", "lm_head": "disk"}, offload_dir=tmp_path)
    report = thinmm.patch(patched, min_bytes=0)
    assert [(layer.name, "meta" in layer.reason) for layer in report.left] == [("lm_head", True)]
    tokens = torch.arange(6)[None]
    with torch.no_grad():
        torch.testing.assert_close(patched(tokens).logits, stock(tokens).logits, rtol=0.02, atol=0.02)


def test_accelerate_may_replace_a_weight_and_patch_packs_it_again():
    patched, stock = twins()
    for model in (patched, stock):
        accelerate.utils.set_module_tensor_to_device(model, "lm_head.weight", "cpu", value=-stock.lm_head.weight)
    assert_alike(patched, stock)
    assert [layer.name for layer in thinmm.patch(patched, min_bytes=0).swapped] == ["lm_head"]
    assert_alike(patched, stock)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("tokens", [40, 64, 72])
def test_resize_token_embeddings(compact, tied, tokens):
    patched, stock = twins(tied=tied, compact=compact)
    for model in (patched, stock):
        torch.manual_seed(1)
        model.resize_token_embeddings(tokens)
    assert (patched.lm_head.weight is patched.model.embed_tokens.weight) == tied
    assert patched.lm_head.out_features == tokens
    assert_alike(patched, stock)


@pytest.mark.parametrize("tied", [False, True])
def test_the_memory_footprint_is_what_the_model_holds(compact, tied):
    model = llama(tied=tied)
    before, count = model.get_memory_footprint(), model.num_parameters()
    report = thinmm.patch(model, compact=compact, min_bytes=0)
    assert (before, model.get_memory_footprint()) == (report.bytes_before, report.bytes_after)
    assert (report.bytes_after < before) == compact
    assert model.num_parameters() == count
    thinmm.unpatch(model)
    assert model.get_memory_footprint() == before


@pytest.mark.parametrize("tied", [False, True])
def test_save_pretrained_writes_the_original_weights(device, compact, tied, tmp_path):
    patched, stock = twins(device, tied, compact=compact)
    patched.save_pretrained(tmp_path)
    assert_alike(transformers.LlamaForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16).to(device), stock)
    assert_alike(patched, stock)
    assert packed_layers(patched) == LINEAR_LAYERS - (tied and compact)


@pytest.mark.gpu
def test_a_model_from_a_checkpoint_keeps_no_plain_copy(tmp_path):
    llama().save_pretrained(tmp_path)
    model = transformers.LlamaForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16, device_map="cuda")
    thinmm.patch(model, min_bytes=0)
    assert packed_layers(model) == LINEAR_LAYERS


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_packed_tied_and_outlives_its_original(duplicate):
    patched, stock = twins(tied=True, compact=False)
    other, footprint, original = duplicate(patched), patched.get_memory_footprint(), weakref.ref(patched)
    gc.disable()  # Gigabytes should not wait for the collector.
    try:
        del patched
        assert original() is None
    finally:
        gc.enable()
    assert other.lm_head.weight is other.model.embed_tokens.weight
    assert other.get_memory_footprint() == footprint
    assert_alike(other.to("cpu"), stock)


def test_a_shallow_copy_outlives_its_original():
    patched, stock = twins(tied=True, compact=False)
    other, footprint = copy.copy(patched), patched.get_memory_footprint()
    del patched
    assert other.to("cpu") is other
    assert other.get_memory_footprint() == footprint
    assert_alike(other, stock)


def test_the_report_accounts_for_every_large_parameter():
    config = transformers.MixtralConfig(vocab_size=64, num_hidden_layers=1, num_local_experts=2, **SIZES)
    model = transformers.MixtralForCausalLM(config).bfloat16()
    large = {name.removesuffix(".weight") for name, tensor in model.named_parameters() if tensor.nbytes >= 4096}
    report = thinmm.patch(model, min_bytes=4096)
    assert {entry.name.removesuffix(".weight") for entry in report.swapped + report.left + report.others} == large
    assert [(entry.name.rpartition("experts.")[2], entry.shape) for entry in report.swapped if "mlp" in entry.name] == [
        ("gate_up_proj", (1024, 128)),
        ("down_proj", (256, 256)),
    ]
    assert "embed_tokens" in str(report)
