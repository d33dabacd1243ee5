"""What version 0.1.0 promised: its names and arguments, and the files that it wrote."""
# ruff: noqa: ARG005 - the lambdas only carry signatures

import inspect
import pickle
from pathlib import Path

import pytest
import torch
from support import assert_product, normal, same_bits

import thinmm

FILES = Path(__file__).parent / "released"
SIGNATURES = {
    thinmm.pack: lambda weight, *, compact=True, batch_invariant=False, out_dtype=None: 0,
    thinmm.linear: lambda x, plan, bias=None, *, out=None, rows=None: 0,
    thinmm.update: lambda plan, weight: 0,
    thinmm.unpack: lambda plan: 0,
    thinmm.load_table: lambda path: 0,
    thinmm.patch: lambda model, *, compact=True, batch_invariant=False, skip=(), min_bytes=1 << 20: 0,
    thinmm.Plan: lambda weight, compact, batch_invariant, out_dtype: 0,
    thinmm.Linear: lambda plan, bias=None: 0,
    thinmm.Linear.from_linear: lambda layer, *, compact=True, batch_invariant=False, out_dtype=None: 0,
    thinmm.LayerReport: lambda name, shape, reason: 0,
    thinmm.PatchReport: lambda swapped, left, bytes_before, bytes_after, workspace_bytes: 0,
    thinmm.Facts: lambda format, original_bytes, packed_bytes, owned_bytes, escapes, spilled, reason: 0,  # noqa: A006
}


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__name__)
def test_arguments_are_only_added_at_the_end_and_with_defaults(function):
    then, now = (
        [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
        for f in (SIGNATURES[function], function)
    )
    assert now[: len(then)] == then
    assert all(default is not inspect.Parameter.empty for _, _, default in now[len(then) :])


def test_a_plan_and_a_layer_keep_their_attributes():
    weight, x = normal(8, 128), normal(2, 128)
    plan = thinmm.pack(weight, compact=False)
    assert (plan.n, plan.k, plan.dtype, plan.out_dtype) == (8, 128, torch.bfloat16, torch.bfloat16)
    assert (plan.device, plan.compact, plan.batch_invariant, plan.workspace_bytes) == (weight.device, False, False, 0)
    assert plan.plain.data_ptr() == weight.data_ptr()
    assert thinmm.Plan.of(plan.key) is plan
    layer = thinmm.Linear(thinmm.pack(normal(8, 128)))
    layer.plan = plan
    assert (layer.plan, layer.in_features, layer.out_features, layer.bias) == (plan, 128, 8, None)
    assert layer.weight.data_ptr() == weight.data_ptr()
    assert_product(layer(input=x), x, weight)
    assert issubclass(thinmm.UnsupportedError, thinmm.ThinmmError)


@pytest.fixture(params=[f"{layout}/objects.{kind}" for layout in ("first", "second") for kind in ("pt", "pickle")])
def stored(request):
    path = FILES / request.param
    return torch.load(path, weights_only=False) if path.suffix == ".pt" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("compact plan", (True, True, torch.bfloat16, torch.bfloat16)),
        ("plan with plain", (False, False, torch.bfloat16, torch.float32)),
        ("fp32 plan", (True, False, torch.float32, torch.float32)),
    ],
)
def test_stored_plans_open(stored, name, options):
    plan = stored[name]
    assert (plan.compact, plan.batch_invariant, plan.dtype, plan.out_dtype) == options
    assert same_bits(thinmm.unpack(plan), stored["values"]["weight"].to(plan.dtype))


@pytest.mark.parametrize(("name", "dtype"), [("compact layer", torch.bfloat16), ("layer with plain", torch.float32)])
def test_stored_layers_open_and_take_writes(stored, name, dtype):
    layer, values, x = stored[name], stored["values"], normal(3, 128)
    assert [name for name, _ in layer.named_parameters()] == list(layer.state_dict()) == ["weight", "bias"]
    assert not layer.training
    assert layer(x).dtype == dtype
    assert_product(layer(x), x, values["weight"], values["bias"])
    layer.weight.data *= 2
    assert_product(layer(x), x, 2 * values["weight"], values["bias"])
    thinmm.unpatch(layer)
    assert same_bits(layer.weight, 2 * values["weight"])


def test_a_stored_model_its_report_and_a_weight_open(stored):
    model, values = stored["model"], stored["values"]
    assert list(model.state_dict()) == list(values["model"])
    assert all(same_bits(tensor, values["model"][name]) for name, tensor in model.state_dict().items())
    assert model(torch.tensor([1, 2])).shape == (2, 4)
    assert "swapped 2 of 2" in str(stored["report"])
    assert same_bits(stored["weight"], values["weight"])
