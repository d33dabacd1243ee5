"""`patch` on Transformers' fused experts, against the same model unpatched."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler
from unittest import mock

import accelerate
import peft
import pytest
import torch
import transformers
from fused_support import EXPERTS, HIDDEN, INNER, config_of, fused_layer, is_packed, operands_for, runs_the_kernel
from support import assert_close, normal, patched_copy, same_bits, unpackable
from test_hugging_face import assert_alike
from transformers.integrations.moe import use_experts_implementation
from transformers.models.mixtral.modeling_mixtral import MixtralExperts

import thinmm


def mixtral(device="cpu", **options):
    """Every token goes to every expert, so that no tie in the router can part two models."""
    config = config_of(num_experts_per_tok=EXPERTS, initializer_range=0.1, **options)
    return transformers.MixtralForCausalLM(config).to(device, torch.bfloat16).eval()


def experts_in(model):
    return next(module for module in model.modules() if isinstance(module, MixtralExperts))


@pytest.mark.parametrize("implementation", ["eager", "grouped_mm", "batched_mm"])
def test_a_patched_mixture_is_smaller_and_unpatches_to_the_same(device, implementation, tmp_path):
    stock = mixtral(device, experts_implementation=implementation)
    patched = copy.deepcopy(stock)
    layer, weight = experts_in(patched), experts_in(patched).down_proj
    report = thinmm.patch(patched, min_bytes=0, skip="*_proj")
    assert [entry.name.rpartition(".")[2] for entry in report.swapped] == ["gate_up_proj", "down_proj", "lm_head"]
    assert report.bytes_before - report.bytes_after > 0.2 * 3 * weight.nbytes
    assert patched.get_memory_footprint() == report.bytes_after
    assert runs_the_kernel(layer, experts_in(stock))
    assert_alike(patched, stock)
    patched.save_pretrained(tmp_path)
    assert_alike(type(stock).from_pretrained(tmp_path, dtype=torch.bfloat16).to(device), stock)
    assert runs_the_kernel(layer, experts_in(stock))
    assert is_packed(layer)
    thinmm.unpatch(patched)
    assert (type(layer), type(weight), weight.requires_grad) == (MixtralExperts, torch.nn.Parameter, True)
    assert layer.down_proj is weight
    assert_alike(patched, stock)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("swish", "silu"), ("gelu", "gelu"), ("gelu_pytorch_tanh", "gelu_tanh"), ("gelu_new", "gelu_tanh")],
)
def test_the_activation_is_the_layers_own(theirs, ours):
    twin = fused_layer(hidden_act=theirs)
    layer, x = patched_copy(twin), torch.linspace(-4, 4, 33, dtype=torch.float64)
    approximation = "tanh" if ours == "gelu_tanh" else "none"
    expected = x * x.sigmoid() if ours == "silu" else torch.nn.functional.gelu(x, approximate=approximation)
    torch.testing.assert_close(twin.act_fn(x), expected)
    assert layer.down_proj.plan._experts.activation == ours
    assert runs_the_kernel(layer, twin, ours)
    layer.act_fn = twin.act_fn = torch.nn.ReLU()
    assert not runs_the_kernel(layer, twin)


class Clamped(MixtralExperts):
    def _apply_gate(self, gate_up):
        return super()._apply_gate(gate_up.clamp(max=1))


class Doubled(MixtralExperts):
    def forward(self, *operands):
        return 2 * super().forward(*operands)


def declared(**options):
    return fused_layer(kind=use_experts_implementation(type("Experts", (MixtralExperts,), {}), **options))


def changed(change):
    change(layer := fused_layer())
    return layer


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: fused_layer(hidden_act="relu"), "no plain SiLU or GELU"),
        (lambda: fused_layer(kind=Clamped), "no plain SiLU or GELU"),
        (lambda: fused_layer(kind=Doubled), "a forward of its own"),
        (lambda: declared(has_bias=True), "biases"),
        (lambda: declared(is_transposed=True), "transposed"),
        (lambda: declared(is_concatenated=False), "interleaved"),
        (lambda: fused_layer(experts_implementation="sonicmoe"), "was chosen: sonicmoe"),
        (lambda: fused_layer(intermediate_size=100), "multiples of 8"),
        (lambda: fused_layer(intermediate_size=8), "does not pack"),
        (lambda: fused_layer().float(), "not torch.bfloat16"),
        (lambda: fused_layer().to("meta"), "no values"),
        (lambda: changed(lambda layer: layer.register_forward_hook(print)), "hooks"),
        (lambda: changed(lambda layer: layer.down_proj.data.copy_(unpackable(EXPERTS, HIDDEN, INNER))), "not pack"),
        (lambda: changed(lambda layer: setattr(layer.down_proj, "data", layer.gate_up_proj.data[:, :INNER])), "tied"),
    ],
)
def test_other_experts_are_left_with_the_reason(make, reason):
    layer = make()
    kind, report = type(layer), thinmm.patch(layer, min_bytes=0)
    assert [reason in entry.reason for entry in report.left] == [True, True]
    assert (report.swapped, type(layer), type(layer.gate_up_proj)) == ((), kind, torch.nn.Parameter)


def test_the_options_of_patch_hold_for_experts():
    model = torch.nn.ModuleDict({"experts": fused_layer()})
    assert "under min_bytes" in thinmm.patch(model).left[0].reason
    assert "skipped" in thinmm.patch(model, min_bytes=0, skip="exp*").left[0].reason
    assert len(thinmm.patch(model, batch_invariant=True).swapped) == 2
    assert model.experts.down_proj.plan._experts.batch_invariant
    assert thinmm.patch(model).swapped == ()
    assert "not 1,025" in thinmm.Rules().reason_to_leave_experts(1025, 128, 128, torch.bfloat16, "cpu")


@pytest.mark.parametrize(
    ("access", "unpacked", "packed"),
    [
        (lambda w: w[1, INNER:].copy_(normal(INNER, HIDDEN)), 0, 1),
        (lambda w: w.data[1, :8].zero_(), 1, 1),
        (lambda w: w[2].mul_(2), 2, 2),
        (lambda w: w[:, :INNER].copy_(normal(INNER, HIDDEN)), 0, EXPERTS),
        (lambda w: w[0].copy_(w[2]), 2, 2),
        (lambda w: w[1, :INNER].T.float(), 1, 0),
        (lambda w: w[1, 5:5].zero_(), 0, 0),
    ],
)
@torch.no_grad()
def test_only_the_matrices_that_a_view_reaches_are_unpacked_and_packed(device, access, unpacked, packed):
    twin = fused_layer(device)
    layer = patched_copy(twin)
    plan, results = layer.gate_up_proj.plan._experts, []
    with (
        mock.patch.object(plan, "_unpack_into", wraps=plan._unpack_into) as unpack,
        mock.patch.object(plan, "_update", wraps=plan._update) as pack,
    ):
        for module in (layer, twin):
            torch.manual_seed(1)
            results.append(access(module.gate_up_proj))
    assert (unpack.call_count, pack.call_count) == (unpacked, packed)
    assert torch.equal(*results)
    assert same_bits(layer.gate_up_proj, twin.gate_up_proj)
    assert runs_the_kernel(layer, twin)


@pytest.mark.parametrize("dumps", [None, pickle.dumps, ForkingPickler.dumps])
def test_a_copy_runs_the_kernel_on_weights_of_its_own(dumps):
    twin = torch.nn.ModuleList([fused_layer(), fused_layer()])
    model = patched_copy(twin)
    lone = copy.deepcopy(model[0].down_proj), copy.deepcopy(model[1].gate_up_proj)
    other = pickle.loads(dumps(model)) if dumps else copy.deepcopy(model)
    if dumps == ForkingPickler.dumps:
        with pytest.raises(RuntimeError, match="between processes"):
            other[0].down_proj.zero_()
    else:
        for weight in (*model.parameters(), *lone):
            weight.zero_()
    assert all(runs_the_kernel(*layers) for layers in zip(other, twin))


def test_a_captured_layer_refuses_other_memory_and_takes_writes():
    twin = fused_layer()
    layer = patched_copy(twin)
    layer.down_proj.plan._handle.captured = True  # As on a GPU.
    with pytest.raises(RuntimeError, match=r"Use weight\.copy_"):
        layer.gate_up_proj = torch.nn.Parameter(twin.gate_up_proj.detach())
    twin.down_proj.data[1] = layer.down_proj.data[1] = unpackable(HIDDEN, INNER)
    assert runs_the_kernel(layer, twin)


def test_training_and_use_as_one_matrix_are_refused():
    layer = patched_copy(fused_layer())
    x, *routing = operands_for(layer)
    with pytest.raises(TypeError, match="holds a layer's experts"):
        thinmm.linear(x, layer.down_proj.plan)
    with pytest.raises(RuntimeError, match="for inference"):
        layer(x.requires_grad_(), *routing).sum().backward()
    with pytest.raises(RuntimeError, match="for inference"):
        layer.train()(x, *routing)


def test_experts_compile_and_follow_writes_also_through_a_loan():
    twin = fused_layer().requires_grad_(False)
    layer, operands = patched_copy(twin), operands_for(twin)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(*operands), layer(*operands))
    for module in (layer, twin):
        module.gate_up_proj[1].neg_()
        torch.from_dlpack(module.down_proj.data).mul_(2)
    assert_close(compiled(*operands), twin(*operands))
    assert is_packed(layer)


@pytest.mark.filterwarnings("ignore:thinmm")
def test_peft_adapts_and_merges_experts():
    stock = mixtral()
    models = []
    for model in (patched_copy(stock), stock):
        torch.manual_seed(1)
        targets = ["experts.gate_up_proj", "experts.down_proj"]
        config = peft.LoraConfig(r=4, target_modules=[], target_parameters=targets, init_lora_weights=False)
        models.append(peft.get_peft_model(model, config).eval())
    assert_alike(*models)
    assert_alike(*(model.merge_and_unload() for model in models))


def test_accelerates_hook_calls_the_kernel():
    stock = mixtral()
    model = copy.deepcopy(stock)
    accelerate.hooks.add_hook_to_module(experts_in(model), accelerate.hooks.AlignDevicesHook("cpu"))
    thinmm.patch(model, min_bytes=0)
    assert runs_the_kernel(experts_in(model), experts_in(stock))
    thinmm.unpatch(model)
    assert not runs_the_kernel(experts_in(model), experts_in(stock))


def test_a_failure_puts_the_experts_back():
    twin = torch.nn.ModuleList([fused_layer(), fused_layer()])
    model, first = copy.deepcopy(twin), thinmm.pack_experts(twin[0].gate_up_proj, twin[0].down_proj)
    with mock.patch("thinmm._patch.pack_experts", side_effect=[first, MemoryError]), pytest.raises(MemoryError):
        thinmm.patch(model, min_bytes=0)
    assert [type(layer) for layer in model] == [MixtralExperts] * 2
    assert all(type(a) is type(b) and same_bits(a, b) for a, b in zip(model.parameters(), twin.parameters()))


@pytest.mark.gpu
@torch.no_grad()
def test_moved_experts_are_packed_and_a_graph_follows_their_writes():
    twin = fused_layer()
    layer, twin = patched_copy(twin).cuda(), twin.cuda()
    assert runs_the_kernel(layer, twin)
    operands, graph = operands_for(twin), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(*operands)
    for module in (layer, twin):
        module.down_proj.neg_()
    graph.replay()
    assert_close(y, twin(*operands))
