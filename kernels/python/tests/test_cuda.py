"""Graphs, streams and PyTorch's allocator."""

import copy
import gc
import re

import pytest
import torch
from support import assert_close, assert_product, layer_of, normal, same_bits, unpackable
from writes import ASSIGNMENTS, WRITES

import thinmm

pytestmark = pytest.mark.gpu
N, K = 512, 1024


@pytest.mark.parametrize("m", [1, 40, 300])
def test_a_graph_of_the_first_call_follows_x_and_new_weights(compact, m):
    packed, x = thinmm.Linear.from_linear(layer_of(N, K, "cuda"), compact=compact), normal(m, K, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = packed(x)
    for _ in range(2):
        new = layer_of(N, K)
        packed.load_state_dict(new.state_dict())
        x.normal_()
        graph.replay()
        assert_product(y, x, new.weight, new.bias)
    with pytest.raises(thinmm.UnsupportedError):
        thinmm.update(packed.plan, unpackable(N, K))
    graph.replay()
    assert_product(y, x, new.weight, new.bias)


def test_calls_run_on_the_current_stream():
    weight, x, late = (normal(rows, K, device="cuda") for rows in (N, 4, 4))
    plan, stream = thinmm.pack(weight), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        y = thinmm.linear(x.copy_(late), plan)
    stream.synchronize()
    assert_product(y, late, weight)


def test_a_capture_survives_a_collected_plan_and_a_refused_update():
    weight, x = normal(N, K, device="cuda"), normal(1, K, device="cuda")
    plan, doomed, graph = thinmm.pack(weight), thinmm.pack(weight), torch.cuda.CUDAGraph()
    owned = doomed.facts.owned_bytes
    with torch.cuda.graph(graph):
        y = thinmm.linear(x, plan)
        del doomed
        with pytest.raises(RuntimeError, match="capture"):
            thinmm.update(plan, weight)
        with pytest.raises(RuntimeError, match="capture"):
            thinmm.pack(weight)
    graph.replay()
    assert_product(y, x, weight)
    before = torch.cuda.memory_allocated()
    thinmm.linear(x, plan)
    assert torch.cuda.memory_allocated() <= before - owned


def test_patching_frees_memory_as_reported_and_needs_little_more():
    model = torch.nn.Sequential(*(layer_of(4096, 4096, "cuda") for _ in range(8)))
    gc.collect()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    report = thinmm.patch(model)
    saved = report.bytes_before - report.bytes_after
    assert before - torch.cuda.memory_allocated() == pytest.approx(saved, rel=0.15)
    assert torch.cuda.max_memory_allocated() - before < 2 * 4096 * 4096


def test_x_on_another_device_is_refused():
    with pytest.raises(ValueError, match="x is on cpu"):
        thinmm.linear(normal(K), thinmm.pack(normal(N, K, device="cuda")))


def test_a_table_that_cannot_be_read_is_named():
    with pytest.raises((ValueError, thinmm.ThinmmError), match="absent"):
        thinmm.load_table("absent.toml")
    thinmm.load_table(None)


def test_a_plan_names_the_table_of_its_route(tmp_path):
    weight, card, table = normal(N, K, device="cuda"), torch.cuda.get_device_properties(), tmp_path / "my.table"
    entry = f"dtype=bf16 rows={N} k={K} m=1-2 route={thinmm.pack(weight).route(1)}"
    table.write_text(f"version=1\ncard={card.name}\nsms={card.multi_processor_count}\n{entry}\n")
    thinmm.load_table(table)
    plan = thinmm.pack(weight)
    thinmm.load_table(None)
    assert (plan._table(1), plan._table(3)) == (str(table), None)


@pytest.mark.parametrize("tied", [False, True])
def test_a_non_blocking_move_waits_for_the_weights(compact, tied):
    model = torch.nn.Sequential(torch.nn.Embedding(N, K, device="cuda", dtype=torch.bfloat16), layer_of(N, K, "cuda"))
    if tied:
        model[1].weight = model[0].weight
    expected = model[1].weight.detach().cpu()
    thinmm.patch(model, compact=compact, batch_invariant=True)
    weight = model[1].weight
    for device in ("cpu", "cuda"):
        torch.cuda._sleep(100_000_000)
        model.to(device, non_blocking=True)
        assert model[1].weight is weight
        assert weight.device.type == weight.plan.device.type == device
        assert same_bits(thinmm.unpack(weight.plan).cpu(), expected)


def test_weights_that_are_on_their_way_to_the_host_are_waited_for():
    weight, on_host = normal(N, K, device="cuda"), thinmm.PackedWeight.zeros(N, K, device="cpu")
    torch.cuda._sleep(100_000_000)
    plan = thinmm.pack(weight.to("cpu", non_blocking=True))
    torch.cuda._sleep(100_000_000)
    on_host.copy_(weight, non_blocking=True)
    assert same_bits(thinmm.unpack(plan), weight.cpu())
    assert same_bits(on_host, weight.cpu())


def test_every_write_reaches_a_captured_graph(compact):
    for name, write in WRITES.items():
        plain, x, w = layer_of(N, K, "cuda"), normal(2, K, device="cuda"), normal(N, K, device="cuda") / 32
        plain.weight.data.normal_(std=1 / 32)  # Like w, so that mixed rows need no more room.
        packed, graph = thinmm.Linear.from_linear(copy.deepcopy(plain), compact=compact), torch.cuda.CUDAGraph()
        with torch.no_grad():
            with torch.cuda.graph(graph):
                y, read = packed(x), packed.weight[:2].clone()
            write(packed, w.clone())
            write(plain, w.clone())
        graph.replay()
        assert same_bits(read, plain.weight[:2]), name
        assert_product(y, x, plain.weight, plain.bias)


def captured(layer, x):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(x)
    return lambda: graph.replay() or y


def test_a_captured_layer_refuses_assignments_and_its_parameters_address():
    plain, x = layer_of(N, K, "cuda"), normal(2, K, device="cuda")
    packed = thinmm.Linear.from_linear(plain)
    replay = captured(packed, x)
    for assign in (*ASSIGNMENTS.values(), lambda layer, _: layer.weight.data_ptr()):
        with pytest.raises(RuntimeError, match=r"captured CUDA graph.*unpatch"):
            assign(packed, normal(N, K, device="cuda"))
    assert_product(replay(), x, plain.weight, plain.bias)


@pytest.mark.filterwarnings("ignore:thinmm. other tensors")
@pytest.mark.parametrize("batch_invariant", [False, True])
@pytest.mark.parametrize("capture", ["before the loan", "during it", "after it"])
def test_a_write_through_an_address_reaches_a_graph(capture, batch_invariant):
    plain, x = layer_of(N, K, "cuda", bias=False), normal(2, K, device="cuda")
    packed = thinmm.Linear.from_linear(plain, batch_invariant=batch_invariant)
    replay = captured(packed, x) if capture == "before the loan" else None
    alias = torch.from_dlpack(packed.state_dict()["weight"])
    if capture == "during it":
        torch.nn.functional.linear(x, alias)  # cuBLAS cannot start during a capture.
        replay = captured(packed, x)
    for sign in (-1, 1):
        alias.neg_()
        if replay:
            assert_product(replay(), x, sign * plain.weight)
    alias.mul_(2)
    del alias
    assert_product((replay or captured(packed, x))(), x, 2 * plain.weight)
    assert (packed.plan._loan is None) == (capture != "during it" or batch_invariant)


def test_an_extension_that_takes_the_address_is_told_what_to_do():
    with pytest.raises(RuntimeError, match=r"no address.*clone"):
        torch.to_dlpack(thinmm.PackedWeight.zeros(N, K, device="cuda"))


def test_a_patch_without_room_leaves_a_model_that_works_and_says_what_is_packed():
    x, total, failures = normal(2, 2048, device="cuda"), torch.cuda.get_device_properties(0).total_memory, 0
    for spare in range(0, 50 << 20, 2 << 20):
        model = torch.nn.Sequential(
            *(layer_of(n, k, "cuda") for n, k in 2 * [(2048, 2048)] + [(8192, 2048), (64, 8192)])
        )
        expected, named = model(x).detach(), None
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + spare) / total)
        try:
            thinmm.patch(model)
        except torch.OutOfMemoryError as error:
            failures, found = failures + 1, re.search(r"right results: ([\d, ]+)", str(error))
            named = found[1].split(", ") if found else []
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
        assert named in (None, [name for name, layer in model.named_children() if isinstance(layer, thinmm.Linear)])
        assert_close(model(x), expected)
    assert failures


def test_a_captured_plan_does_not_grow_and_a_write_is_not_captured():
    weight, x = thinmm.PackedWeight.zeros(N, K, device="cuda"), normal(1, K, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        thinmm.linear(x, weight.plan)
        with pytest.raises(RuntimeError, match="before the capture"):
            weight.zero_()
    with pytest.raises(thinmm.UnsupportedError, match="capture its CUDA graphs again"):
        weight.copy_(unpackable(N, K))
