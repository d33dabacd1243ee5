import copy

import pytest
import torch
from support import K, N, assert_product, layer_of, normal, same_bits, unpackable

import thinmm


def test_it_computes_and_saves_what_the_layer_did(device, compact):
    layer, x = layer_of(device=device), normal(2, 3, K, device=device)
    packed = thinmm.Linear.from_linear(layer, compact=compact)
    assert_product(packed(x), x, layer.weight, layer.bias)
    state = packed.state_dict()
    assert list(state) == list(layer.state_dict())
    assert all(same_bits(state[name], getattr(layer, name)) for name in state)


def test_load_state_dict_works_in_place(device, compact):
    packed, new = thinmm.Linear.from_linear(layer_of(device=device), compact=compact), layer_of()
    plan, bias = packed.plan, packed.bias
    torch.nn.Sequential(packed).load_state_dict(torch.nn.Sequential(new).state_dict())
    assert packed.plan is plan
    assert packed.bias is bias
    x = normal(4, K, device=device)
    assert_product(packed(x), x, new.weight, new.bias)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("weight"), "Missing.*weight"),
        (lambda state: state.update(weight=normal(3, 3)), "mismatch for weight"),
        (lambda state: state.update(weight=unpackable(512, 1024)), "weight.*grow=True"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(compact, change, message):
    packed = thinmm.Linear.from_linear(layer_of(512, 1024, bias=False), compact=compact)
    before, state = packed.weight.clone(), layer_of(512, 1024, bias=False).state_dict()
    change(state)
    with pytest.raises(RuntimeError, match=message):
        packed.load_state_dict(state)
    assert same_bits(packed.state_dict()["weight"], before)


@pytest.mark.parametrize(
    "write",
    [
        lambda layer, new: layer.weight.copy_(new),
        lambda layer, new: layer.weight.zero_().add_(new),
        lambda layer, new: torch.neg(-new, out=layer.weight),
        lambda layer, new: setattr(layer, "weight", thinmm.PackedWeight.of(thinmm.pack(new))),
        lambda layer, new: thinmm.update(layer.plan, thinmm.Linear(thinmm.pack(new)).weight),
    ],
)
def test_writes_to_weight_take_effect(device, compact, write):
    packed = thinmm.Linear.from_linear(layer_of(device=device, bias=False), compact=compact)
    new, x = normal(N, K, device=device), normal(K, device=device)
    assert (packed.weight.shape, packed.weight.dtype) == ((N, K), torch.bfloat16)
    write(packed, new)
    assert_product(packed(x), x, new)
    assert torch.equal(packed.weight, new)


def test_a_compact_layer_never_loses_a_write_silently():
    packed, new = thinmm.Linear.from_linear(layer_of(bias=False)), normal(N, K)
    packed.weight.data.copy_(new)
    assert torch.equal(packed.weight, new)
    packed.weight[3:5] = 0
    new[3:5] = 0
    assert torch.equal(packed.weight, new)


def test_a_deep_copy_is_independent(compact):
    layer, x = layer_of(), normal(K)
    packed = thinmm.Linear.from_linear(copy.deepcopy(layer), compact=compact)
    other = copy.deepcopy(packed)
    packed.load_state_dict(layer_of().state_dict())
    assert_product(other(x), x, layer.weight, layer.bias)


def test_moving_packs_again(device, compact):
    layer, x = layer_of(), normal(2, K, device=device)
    packed = thinmm.Linear.from_linear(copy.deepcopy(layer), compact=compact).to(device, torch.bfloat16)
    assert_product(packed(x), x, layer.weight, layer.bias)


def test_autocast():
    layer, x = layer_of(), torch.randn(2, K)
    with torch.autocast("cpu", torch.bfloat16):
        y = thinmm.Linear.from_linear(layer)(x)
    assert_product(y, x.bfloat16(), layer.weight, layer.bias)


def test_training_and_other_dtypes_are_refused():
    packed, x = thinmm.Linear.from_linear(layer_of()), normal(K).requires_grad_()
    y = packed(x)
    with pytest.raises(RuntimeError, match="for inference"):
        y.sum().backward()
    with pytest.raises(RuntimeError, match="for inference"):
        packed.train()(x)
    with pytest.raises(RuntimeError, match="for inference"):
        packed.requires_grad_()(x.detach())
    with pytest.raises(TypeError, match="float16"):
        thinmm.Linear.from_linear(layer_of().half())
