"""Collectives, and plans that are sent to another process."""

import datetime
import multiprocessing

import pytest
import torch
import torch.distributed as dist
from support import K, N, assert_product, layer_of, normal, same_bits

import thinmm


def receive(layer, rank):
    dist.send(layer.weight, 1) if rank == 0 else dist.recv(layer.weight, 0)


def gather(layer, rank):
    dist.all_gather(list(layer.weight.chunk(2)), layer.weight[rank :: dist.get_world_size()].contiguous())


COLLECTIVES = {
    "broadcast": lambda layer, _: dist.broadcast(layer.weight, 0),
    "broadcast to a state": lambda layer, _: dist.broadcast(layer.state_dict()["weight"], 1),
    "asynchronous": lambda layer, _: dist.all_reduce(layer.weight.data[4:9], async_op=True).wait(),
    "all_gather": gather,
    "recv": receive,
}


def compare_collectives(rank, store):
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(seconds=120), 2, rank)
    torch.manual_seed(rank)
    for compact in (True, False):
        for name, collective in COLLECTIVES.items():
            plain = layer_of().requires_grad_(False)
            packed = thinmm.Linear(thinmm.pack(plain.weight.clone(), compact=compact, grow=True))
            collective(plain, rank)
            collective(packed, rank)
            assert same_bits(thinmm.unpack(packed.plan), plain.weight), name
        with pytest.raises(RuntimeError, match="ordinary tensor"):
            dist.recv(packed.weight)
    dist.destroy_process_group()


def second_process(layers, plan, state, x, results, store):
    state["weight"].neg_()
    with pytest.raises(RuntimeError, match="unpatch"):
        layers[0].weight.zero_()
    results.put([y.tolist() for y in (*(layer(x) for layer in layers), thinmm.linear(x, plan))])
    compare_collectives(1, store)


def test_another_process_gets_the_weights_and_collectives_take_effect(tmp_path, monkeypatch):
    """One test, since each process takes seconds to import PyTorch."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    context, weight, x = multiprocessing.get_context("spawn"), normal(N, K), normal(2, K)
    layers = [thinmm.Linear(thinmm.pack(weight.clone(), compact=compact)) for compact in (True, False)]
    plan, results = thinmm.pack(weight.clone(), compact=False), context.Queue()
    address = plan.plain.data_ptr()
    shared = thinmm.Linear(thinmm.pack(weight))
    arguments = layers, plan, shared.state_dict(), x, results, tmp_path / "store"
    child = context.Process(target=second_process, args=arguments, daemon=True)
    child.start()
    for y in results.get(timeout=300):
        assert_product(torch.tensor(y).bfloat16(), x, weight)
    with pytest.warns(UserWarning, match="reads a plain copy"):
        assert_product(shared(x), x, -weight)
    with pytest.raises(RuntimeError, match="unpatch"):
        layers[0].weight.zero_()
    assert plan.plain.data_ptr() == address
    assert_product(thinmm.linear(x, plan), x, weight)
    assert_product(layers[1](x), x, weight)
    compare_collectives(0, tmp_path / "store")
    child.join()
    assert child.exitcode == 0


@pytest.mark.gpu
def test_nccl_writes_take_effect(compact, tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        packed = thinmm.Linear.from_linear(layer_of(device="cuda"), compact=compact)
        for asynchronous in (False, True):
            w = normal(N, K, device="cuda")
            work = dist.all_gather_into_tensor(packed.weight, w, async_op=asynchronous)
            assert not asynchronous or work.wait()
            dist.broadcast(packed.weight, 0)
            assert same_bits(thinmm.unpack(packed.plan), w)
    finally:
        dist.destroy_process_group()
