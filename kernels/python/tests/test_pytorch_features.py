"""PyTorch's other features on a patched model, against its unpatched twin."""

import pytest
import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from support import K, assert_close, kernel_calls_and_unpacks, mlp, normal, patched_copy, same_bits
from torch.autograd import forward_ad
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.flop_counter import FlopCounterMode

import thinmm

pytestmark = pytest.mark.filterwarnings("ignore:thinmm. (other tensors|after an assignment)")


@pytest.fixture
def twins(device, compact):
    twin = mlp(device)
    with torch.no_grad():
        yield patched_copy(twin, compact=compact), twin


def dual_tangent(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.flip(0)))).tangent


def nested(layout):
    return lambda model, x: torch.cat(model(torch.nested.nested_tensor([x[:1], x[1:]], layout=layout)).unbind())


def autocast(dtype):
    return lambda model, x: torch.autocast(x.device.type, dtype)(model)(x.float())


USES = {
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (x.flip(0),))[1],
    "jvp of vmap": lambda model, x: torch.func.jvp(torch.func.vmap(model), (x,), (x.flip(0),))[1],
    "vmap": lambda model, x: torch.func.vmap(model)(x),
    "grad": lambda model, x: torch.func.grad(lambda x: model(x).sum())(x),
    "dual tensors": dual_tangent,
    "jagged": nested(torch.jagged),
    "nested": nested(torch.strided),
    "BF16 autocast": autocast(torch.bfloat16),
    "FP16 autocast": autocast(torch.float16),
    "symbolic_trace": lambda model, x: torch.fx.symbolic_trace(model)(x),
}


@pytest.mark.parametrize("name", USES)
def test_it_gives_the_twins_result(twins, device, name):
    x = normal(3, K, device=device)
    assert_close(*(USES[name](model, x) for model in twins))


@pytest.mark.parametrize("name", ["vmap", "jagged", "BF16 autocast", "symbolic_trace"])
def test_these_run_the_kernel(twins, device, name):
    assert kernel_calls_and_unpacks(lambda: USES[name](twins[0], normal(3, K, device=device))) == (2, 0)


def test_a_bare_plan_refuses_forward_derivatives():
    plan = thinmm.pack(normal(8, K))
    with pytest.raises(RuntimeError, match=r"no gradients.*torch\.nn\.Linear"):
        dual_tangent(lambda x: thinmm.linear(x, plan), normal(2, K))


def test_flops_are_counted(twins, device):
    def count(call):
        with FlopCounterMode(display=False) as counter:
            call(normal(2, 3, K, device=device))
        return counter.get_total_flops()

    assert count(twins[0]) == count(twins[1]) > 0
    assert count(lambda x: thinmm.linear(x, twins[0][0].plan, out=torch.empty_like(x))) == count(twins[1][0])


def by_safetensors(tensors, _folder):
    return safetensors.torch.load(safetensors.torch.save({name: t.data.to("cpu") for name, t in tensors.items()}))


def by_asynchronous_checkpoint(tensors, folder):
    dcp.async_save(tensors, checkpoint_id=folder).result()
    loaded = {name: torch.zeros(t.shape, dtype=t.dtype) for name, t in tensors.items()}
    dcp.load(loaded, checkpoint_id=folder)
    return loaded


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("store", [by_safetensors, by_asynchronous_checkpoint])
@pytest.mark.parametrize("source", ["named_parameters", "state_dict"])
def test_a_checkpoint_holds_the_weights(twins, store, source, tmp_path):
    loaded = store(dict(getattr(twins[0], source)()), tmp_path)
    assert all(same_bits(loaded[name], weight.cpu()) for name, weight in twins[1].named_parameters())


def test_sharding(compact, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    twin, x = mlp(), normal(3, K)
    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model = patched_copy(twin, compact=compact)
        fully_shard(model, mesh=init_device_mesh("cpu", (1,)))
        with torch.no_grad():
            for _ in range(2):
                assert_close(model(x), twin(x))
    finally:
        dist.destroy_process_group()
