"""Writes that go round a packed weight: through an address, or a tensor from before `patch`."""

import ctypes
import warnings

import pytest
import torch
from support import K, N, assert_product, layer_of, normal, same_bits, unpackable

import thinmm

pytestmark = pytest.mark.filterwarnings("ignore:thinmm. other tensors")


def over(storage):
    return torch.empty(0, dtype=torch.bfloat16, device=storage.device).set_(storage, 0, (N, K))


def repointed(weight):
    other = weight.new_empty(0)
    other.data = weight
    return other


ALIASES = {
    "storage": lambda weight: over(weight.untyped_storage()),
    "DLPack": torch.from_dlpack,
    "set_": lambda weight: weight.new_empty(0).set_(weight),
    "data =": repointed,
}


def assert_packed_alone(layer, x, weight):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_product(layer(x), x, weight)
    assert layer.plan._loan is None
    assert same_bits(thinmm.unpack(layer.plan), weight)


@pytest.mark.parametrize("batch_invariant", [False, True])
@pytest.mark.parametrize("name", ALIASES)
def test_an_alias_is_the_truth_until_it_is_dropped(device, name, batch_invariant):
    w, x = normal(N, K, device=device), normal(2, K, device=device)
    layer = thinmm.Linear(thinmm.pack(w, batch_invariant=batch_invariant))
    alias = ALIASES[name](layer.state_dict()["weight"])
    alias.neg_()
    with pytest.warns(UserWarning, match="reads a plain copy") as said:
        results = layer(x), layer(x)
    assert len(said) == 1
    assert_product(results[1], x, -w)
    if batch_invariant:
        assert same_bits(results[1], thinmm.linear(x, thinmm.pack(-w, batch_invariant=True)))
    layer.weight.mul_(2)
    assert same_bits(alias, -2 * w)
    alias.neg_()
    del alias
    assert_packed_alone(layer, x, 2 * w)


@pytest.mark.parametrize("keep", ["the address", "the tensor", "the storage"])
def test_an_address_stays_good_across_calls(keep):
    layer, w, x = thinmm.Linear(thinmm.pack(normal(N, K))), normal(N, K), normal(2, K)
    entry = layer.state_dict()["weight"]
    pointer = ctypes.c_void_p(entry.data_ptr())
    kept = {"the address": entry.data_ptr(), "the tensor": entry, "the storage": entry.untyped_storage()}[keep]
    del entry
    layer(x)
    ctypes.memmove(pointer, w.data_ptr(), w.nbytes)
    assert_product(layer(x), x, w)
    del kept
    assert_packed_alone(layer, x, w)


def test_a_parameters_address_stays_good_until_it_is_patched_again():
    layer, w, x = thinmm.Linear(thinmm.pack(normal(N, K))), normal(N, K), normal(2, K)
    pointer = ctypes.c_void_p(layer.weight.data_ptr())
    layer(x)
    ctypes.memmove(pointer, w.data_ptr(), w.nbytes)
    assert_product(layer(x), x, w)
    thinmm.patch(layer)
    assert_packed_alone(layer, x, w)


def test_a_state_from_before_patch_is_the_truth_until_it_is_dropped(device):
    model, x = torch.nn.Sequential(layer_of(device=device, bias=False)), normal(2, K, device=device)
    state, expected = model.state_dict(), -model[0].weight.detach()
    assert "while other tensors share its memory" in str(thinmm.patch(model, min_bytes=0))
    state["0.weight"].data.neg_()
    assert_product(model(x), x, expected)
    del state
    assert_packed_alone(model[0], x, expected)


def test_memory_that_pytorch_does_not_own_stays_the_truth():
    w, x = normal(N, K), normal(2, K)
    array, model = w.view(torch.int16).numpy().copy(), torch.nn.Sequential(layer_of(bias=False))
    model[0].weight.data = torch.from_numpy(array).view(torch.bfloat16)
    thinmm.patch(model, min_bytes=0)
    model(x)
    array[:] = (-w).view(torch.int16).numpy()
    assert_product(model(x), x, -w)


def test_a_write_without_room_is_kept_and_refuses_calls():
    layer, w = thinmm.Linear(thinmm.pack(normal(N, K))), unpackable(N, K)
    torch.from_dlpack(layer.weight).copy_(w)
    with pytest.raises(thinmm.UnsupportedError, match="grow=True"):
        layer(normal(K))
    thinmm.unpatch(layer)
    assert same_bits(layer.weight, w)
