"""A write to a packed layer's weights does what it does to a torch.nn.Linear's, or raises."""

import copy
import io
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import K, N, assert_product, layer_of, normal, same_bits, unpackable
from writes import ASSIGNMENTS, WRITES

import thinmm

MODES = {"no_grad": torch.no_grad, "inference_mode": torch.inference_mode}


def twins(device="cpu", **options):
    plain = layer_of(device=device)
    return thinmm.Linear.from_linear(copy.deepcopy(plain), **options), plain


def assert_alike(packed, plain):
    """Reads the packed copy itself too, where `weight` gives the plain one."""
    x = normal(2, K, device=plain.weight.device)
    assert_product(packed(x), x, plain.weight, plain.bias)
    assert same_bits(packed.weight, plain.weight)
    assert same_bits(thinmm.unpack(packed.plan), plain.weight)


@pytest.mark.parametrize("mode", MODES)
def test_each_write_takes_effect(device, compact, mode):
    for name, write in WRITES.items():
        packed, plain = twins(device, compact=compact, grow=True)
        plan, w = packed.plan, normal(N, K, device=device)
        with MODES[mode]():
            write(plain, w.clone())
            write(packed, w.clone())
        assert same_bits(packed.weight, plain.weight), name
        assert packed.plan is plan, name
        assert_alike(packed, plain)


@settings(max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(
    grow=st.booleans(),
    made_in=st.sampled_from(list(MODES)),
    steps=st.lists(
        st.tuples(st.sampled_from(list(WRITES)), st.sampled_from([normal, normal, unpackable]), st.booleans()),
        min_size=3,
        max_size=10,
    ),
)
def test_any_sequence_of_writes(device, compact, grow, made_in, steps):
    torch.manual_seed(0)
    with MODES[made_in]():
        packed, _ = twins(device, compact=compact, grow=grow)
    plain = layer_of(device=device)
    plain.load_state_dict(packed.state_dict())
    for name, draw, copied in steps:
        w = draw(N, K, device=device)
        packed = copy.deepcopy(packed) if copied else packed
        with torch.no_grad():
            try:
                WRITES[name](packed, w.clone())
            except RuntimeError as error:
                assert not grow
                assert "grow=True" in str(error)  # noqa: PT017
                plain.load_state_dict(packed.state_dict())  # Some of a step's writes may have come before.
            else:
                WRITES[name](plain, w.clone())
        assert_alike(packed, plain)


@pytest.mark.parametrize(
    ("write", "error", "advice"),
    [
        (lambda weight: weight.t_(), RuntimeError, "unpatch"),
        (lambda weight: weight.resize_(2, 2), RuntimeError, "unpatch"),
        (lambda weight: weight.set_(normal(N, K)), RuntimeError, "weight.data"),
        (lambda weight: torch.neg(normal(3, 3), out=weight), RuntimeError, "unpatch"),
        (lambda weight: weight.share_memory_(), RuntimeError, "unpatch"),
        (lambda weight: weight.copy_(unpackable(N, K)), thinmm.UnsupportedError, "grow=True"),
        (lambda weight: weight.index_fill_(0, torch.tensor([0, N]), 1), IndexError, "out of bounds"),
    ],
)
@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_a_write_that_cannot_be_done_changes_nothing(compact, write, error, advice):
    packed, plain = twins(compact=compact)
    with pytest.raises(error, match=advice):
        write(packed.weight)
    assert_alike(packed, plain)


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_an_assignment_aliases_as_in_pytorch_and_says_so_once(device, compact, name):
    layers, w, x = twins(device, compact=compact), normal(N, K, device=device), normal(2, K, device=device)
    given = w.clone(), w.clone()
    with torch.no_grad():
        with pytest.warns(UserWarning, match="ordinary ones.*thinmm.patch") as said:
            ASSIGNMENTS[name](layers[0], given[0])
        ASSIGNMENTS[name](layers[1], given[1])
        for layer, tensor in zip(layers, given):
            tensor[:5].neg_()
            layer.weight[3:].mul_(2)
    assert len(said) == 1
    assert same_bits(*given)
    assert same_bits(layers[0].weight, layers[1].weight)
    assert_product(layers[0](x), x, layers[1].weight, layers[1].bias)


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_an_assignment_is_refused_where_a_graph_would_go_stale(compact, name):
    packed, plain = twins(compact=compact)
    packed.plan._handle.captured, bias = True, packed.bias
    with pytest.raises(RuntimeError, match=r"captured CUDA graph.*copy_\(\).*unpatch"):
        ASSIGNMENTS[name](packed, normal(N, K))
    assert packed.bias is bias
    assert_alike(packed, plain)


def test_a_state_that_is_swapped_in_is_an_assignment_too(monkeypatch):
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    (packed, _), state = twins(), layer_of().state_dict()
    with pytest.warns(UserWarning, match="ordinary ones"):
        packed.load_state_dict(state, assign=True)
    assert packed.weight.is_set_to(state["weight"])


def test_methods_that_use_the_pointer_see_the_values(compact):
    packed, plain = twins(compact=compact)
    for layer in (packed, plain):
        layer.weight.data[:2].apply_(abs)
    assert_alike(packed, plain)
    assert packed.weight[3].tolist() == plain.weight[3].tolist()
    assert f"{packed.weight[1, 1]:.3f}" == f"{plain.weight[1, 1]:.3f}"


def test_functional_call_computes_with_the_weights_that_it_is_given(device, compact):
    (packed, plain), w, x = twins(device, compact=compact), normal(N, K, device=device), normal(2, K, device=device)
    expected = torch.func.functional_call(plain, {"weight": w}, x)
    assert same_bits(torch.func.functional_call(packed, {"weight": w}, x), expected)
    other = thinmm.PackedWeight.of(thinmm.pack(w))
    assert_product(torch.func.functional_call(packed, {"weight": other}, x), x, w, plain.bias)
    assert_alike(packed, plain)


def test_a_state_follows_the_layer_and_is_saved_as_ordinary_tensors(device, compact):
    packed, plain = twins(device, compact=compact)
    state, file = packed.state_dict(), io.BytesIO()
    packed.weight.neg_()
    behind_the_pointer = torch.empty(0, dtype=torch.bfloat16, device=device).set_(state["weight"].untyped_storage())
    assert same_bits(behind_the_pointer.view(N, K), -plain.weight)
    torch.save(state, file)
    file.seek(0)
    loaded = torch.load(file, weights_only=True)["weight"]
    assert type(loaded) is torch.Tensor
    assert same_bits(loaded, -plain.weight)


def test_a_tied_embedding_writes_to_the_head(device):
    embedding = torch.nn.Embedding(N, K, device=device, dtype=torch.bfloat16)
    model = torch.nn.Sequential(embedding, layer_of(device=device, bias=False), layer_of(N, K, device, bias=False))
    model[1].weight = model[2].weight = embedding.weight
    assert len(thinmm.patch(model, compact=False, min_bytes=0).swapped) == 2
    w = normal(N, K, device=device)
    view = embedding.weight[:]
    model.to(device)
    view.data.copy_(w)
    assert len(list(model.parameters())) == 1
    assert same_bits(thinmm.unpack(model[2].plan), w)
    assert same_bits(embedding(torch.tensor([3], device=device)), w[3:4])


def test_out_moves_the_version_so_that_autograd_sees_the_write(device):
    plan, x, y = thinmm.pack(normal(N, K, device=device)), normal(2, K, device=device), normal(2, N, device=device)
    loss = (y * normal(2, N, device=device).requires_grad_()).sum()
    thinmm.linear(x, plan, out=y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_plan_follows_plain_weights_whose_storage_moves():
    weight, x = normal(N, K), normal(2, K)
    plan = thinmm.pack(weight, compact=False)
    weight.share_memory_()
    assert_product(thinmm.linear(x, plan), x, weight)
    thinmm.update(plan, -weight)
    assert same_bits(thinmm.unpack(plan), weight)


def test_a_growing_plan_takes_any_weights_and_packs_again_when_it_can(device):
    weight, wide = thinmm.PackedWeight.zeros(N, K, device=device), unpackable(N, K, device=device)
    weight.copy_(wide)
    assert weight.plan.facts.format == "plain"
    assert same_bits(weight, wide)
    weight.normal_()
    assert weight.plan.facts.format == "packed"


def test_replacing_all_weights_does_not_read_the_old_ones(monkeypatch):
    weight, w = thinmm.PackedWeight.zeros(N, K, device="cpu"), normal(N, K)
    with monkeypatch.context() as asleep:
        asleep.delattr(thinmm.Plan, "_decode")
        weight.zero_()
        weight.data.copy_(w)
    assert same_bits(weight, w)


def test_threads_may_load_shards_of_one_weight(device):
    weight, w = thinmm.PackedWeight.zeros(N, K, device=device), normal(N, K, device=device)
    threads = [threading.Thread(target=part.copy_, args=(shard,)) for part, shard in zip(weight.chunk(8), w.chunk(8))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert same_bits(weight, w)


@pytest.mark.parametrize("mode", MODES)
def test_products_and_views_do_not_unpack(device, mode, monkeypatch):
    w, x, bias = normal(N, K, device=device), normal(2, 3, K, device=device), normal(8, device=device)
    weight = thinmm.PackedWeight.of(thinmm.pack(w))
    monkeypatch.delattr(thinmm.Plan, "_decode")
    with MODES[mode]():
        assert_product(torch.matmul(x, weight.T), x, w)
        assert_product(torch.nn.functional.linear(x, weight.data[5:13], bias), x, w[5:13], bias)
        assert_product(torch.matmul(x[0], weight.T, out=normal(3, N, device=device)), x[0], w)
        assert weight.to("meta").shape == (N, K)


def test_a_plan_grows_while_another_thread_calls_it(device):
    """In a process of its own, as a failure is a crash."""
    subprocess.run([sys.executable, Path(__file__).with_name("grow_beside_calls.py"), device.type], check=True)
