import pytest
import torch
from support import K, N, assert_product, layer_of, normal
from torch._subclasses import FakeTensorMode

import thinmm


@pytest.fixture
def compiled(device):
    """On the CPU, Inductor would spend half a minute in the C++ compiler after the same tracing."""
    torch.compiler.reset()
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    with torch.no_grad():
        yield lambda function, **options: torch.compile(function, fullgraph=True, backend=backend, **options)


def test_the_fake_result_is_like_the_real_one(device):
    plan, x = (
        thinmm.pack(normal(N, K, device=device), out_dtype=torch.float32),
        normal(K, 3, 2, device=device).permute(2, 1, 0),
    )
    real = thinmm.linear(x, plan)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = thinmm.linear(mode.from_tensor(x), plan)
    assert (fake.shape, fake.stride(), fake.dtype, fake.device) == (real.shape, real.stride(), real.dtype, real.device)


def test_a_layer_compiles_whole_and_follows_updates(device, compiled):
    packed, new = thinmm.Linear.from_linear(layer_of(device=device)), layer_of(device=device)
    function = compiled(lambda x: packed(x.transpose(0, 1)).to(packed.weight.dtype), dynamic=True)
    function(normal(2, 3, K, device=device))
    packed.load_state_dict(new.state_dict())
    x = normal(5, 9, K, device=device)
    assert_product(function(x), x.transpose(0, 1), new.weight, new.bias)


def test_layers_share_compiled_code(device, compiled):
    function, x = compiled(lambda x, plan, out: thinmm.linear(x, plan, out=out)), normal(4, K, device=device)
    for index in range(3):
        weight, out = normal(N, K, device=device), normal(4, N, device=device)
        with torch._dynamo.config.patch(error_on_recompile=index > 0):
            function(x, thinmm.pack(weight), out)
        assert_product(out, x, weight)


@pytest.mark.gpu
def test_the_compilers_own_cuda_graphs():
    torch.compiler.reset()
    layer = layer_of(device="cuda")
    function = torch.compile(thinmm.Linear.from_linear(layer), fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for _ in range(4):  # It warms up, records, then replays.
            x = normal(2, K, device="cuda")
            assert_product(function(x), x, layer.weight, layer.bias)
