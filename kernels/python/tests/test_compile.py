import copy

import pytest
import torch
import torch._inductor.config
from support import K, N, assert_product, layer_of, normal, same_bits
from torch._subclasses import FakeTensorMode
from writes import ASSIGNMENTS, WRITES

import thinmm


@pytest.fixture
def compiled(device):
    """On the CPU, Inductor would spend half a minute in the C++ compiler after the same tracing."""
    torch.compiler.reset()
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    with torch.no_grad():
        yield lambda function, **options: torch.compile(function, backend=backend, **{"fullgraph": True, **options})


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


def test_a_layers_graph_has_only_ordinary_inputs(compact):
    """vLLM splits and pickles the graph."""
    inputs = []
    torch.compiler.reset()
    packed = thinmm.Linear.from_linear(layer_of(), compact=compact)
    torch.compile(packed, fullgraph=True, backend=lambda graph, examples: inputs.extend(examples) or graph)(normal(K))
    assert {type(tensor) for tensor in inputs} | {torch.nn.Parameter} == {torch.Tensor, torch.nn.Parameter}


def test_compiled_code_reads_the_weights(device, compact, compiled):
    packed, w = thinmm.Linear.from_linear(layer_of(device=device), compact=compact), normal(N, K, device=device)
    function, x = compiled(lambda x: (x @ packed.weight.T, -packed.weight[3:5])), normal(2, K, device=device)
    function(x)
    packed.weight.copy_(w)
    y, rows = function(x)
    assert_product(y, x, w)
    assert same_bits(rows, -w[3:5])


@pytest.mark.filterwarnings("ignore:thinmm")
@pytest.mark.parametrize("name", ["copy_", "data =", "data +=", "weight =", "rows", "out=", "foreach", "older views"])
def test_a_compiled_write_takes_effect_between_the_calls_around_it(device, compact, compiled, name):
    plain, w, x = layer_of(device=device), normal(N, K, device=device), normal(2, K, device=device)
    packed = thinmm.Linear.from_linear(copy.deepcopy(plain), compact=compact, grow=True)
    write = (WRITES | ASSIGNMENTS)[name]
    before, _, after = compiled(lambda: (packed(x), write(packed, w), packed(x)), fullgraph=False)()
    assert_product(before, x, plain.weight, plain.bias)
    write(plain, w)
    assert_product(after, x, plain.weight, plain.bias)
    assert same_bits(thinmm.unpack(packed.plan) if name in WRITES else packed.weight, plain.weight)


@pytest.mark.filterwarnings("ignore:thinmm. other tensors")
def test_compiled_code_follows_a_loan_and_the_compiler_takes_none(device, compiled):
    packed, x = thinmm.Linear.from_linear(layer_of(device=device, bias=False)), normal(2, K, device=device)
    function, expected = compiled(lambda x: (packed(x), x @ packed.weight.T)), -packed.weight
    function(x)
    assert packed.plan._loan is None
    alias = torch.from_dlpack(packed.weight).neg_()
    for y in function(x):
        assert_product(y, x, expected)
    del alias


def test_a_write_inside_a_whole_graph_is_refused(compact):
    packed = thinmm.Linear.from_linear(layer_of(), compact=compact)
    with pytest.raises(RuntimeError, match="outside the compiled function"):
        torch.compile(lambda w: packed.weight.copy_(w), fullgraph=True, backend="aot_eager")(normal(N, K))


def test_opcheck(device, compact):
    plan = thinmm.pack(normal(N, K, device=device), compact=compact)
    x, bias, out = normal(3, K, device=device), normal(N, device=device), normal(3, N, device=device)
    for operator, arguments in (
        (torch.ops.thinmm.linear, (x, plan.key, bias, 0, N, torch.bfloat16)),
        (torch.ops.thinmm.linear_out, (x, plan.key, bias, 0, out)),
        (torch.ops.thinmm.unpack, (plan.key, N, K, torch.bfloat16)),
    ):
        assert set(torch.library.opcheck(operator.default, arguments).values()) == {"SUCCESS"}


def test_inductor_freezes_a_model(device, compact):
    """It has no operator of PyTorch's, so nothing waits for a C++ compiler."""
    torch.compiler.reset()
    first, second, x = layer_of(K, K, device), layer_of(N, K, device), normal(2, K, device=device)
    model = torch.nn.Sequential(*(thinmm.Linear.from_linear(layer, compact=compact) for layer in (first, second)))
    with torch.no_grad(), torch._inductor.config.patch(freezing=True):
        y = torch.compile(model, fullgraph=True)(x)
    assert_product(y, model[0](x), second.weight, second.bias)


@pytest.mark.gpu
def test_the_compilers_own_cuda_graphs():
    torch.compiler.reset()
    layer = layer_of(device="cuda")
    function = torch.compile(thinmm.Linear.from_linear(layer), fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for _ in range(4):  # It warms up, records, then replays.
            x = normal(2, K, device="cuda")
            assert_product(function(x), x, layer.weight, layer.bias)


def offload(model, keep):
    model.to("cpu")
    keep.append([normal(1024, 1024, device="cuda") for _ in model])
    model.to("cuda")


def give_new_plans(model, keep):
    for layer in model:
        layer.plan = thinmm.pack(normal(1024, 1024, device="cuda") / 32)
    keep.append(normal(1024, 1024, device="cuda"))


def patch_again(model, _keep):
    thinmm.unpatch(model)
    for layer in model:
        layer.weight.data = normal(1024, 1024, device="cuda") / 32
    thinmm.patch(model)


@pytest.mark.gpu
@pytest.mark.parametrize("move", [offload, give_new_plans, patch_again])
@pytest.mark.parametrize("layers", [1, 4])
@torch.no_grad()
def test_the_compilers_graphs_notice_that_a_plan_has_moved(move, layers):
    torch.compiler.reset()
    model, keep = torch.nn.Sequential(*(layer_of(1024, 1024, "cuda", bias=False) for _ in range(layers))), []
    assert len(thinmm.patch(model).swapped) == layers
    function, x = torch.compile(model, mode="reduce-overhead"), normal(8, 1024, device="cuda")
    for _ in range(5):
        for _ in range(4):
            torch.compiler.cudagraph_mark_step_begin()
            assert same_bits(function(x), model(x))
        move(model, keep)


def test_the_compilers_cache_tells_weights_apart(device):
    """All of these have the same graph, and the cache outlives a reset."""
    x = normal(2, K, device=device)
    for n, compact in ((N, True), (2 * N, True), (N, False)):
        torch.compiler.reset()
        w = normal(n, K, device=device)
        weight = thinmm.PackedWeight.of(thinmm.pack(w, compact=compact))
        with torch.no_grad():
            assert_product(torch.compile(lambda x, weight: x @ weight.T, fullgraph=True)(x, weight), x, w)
