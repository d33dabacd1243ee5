import copy
import weakref

import pytest
import torch
from support import assert_close, assert_product, kernel_calls_and_unpacks, layer_of, normal, same_bits, unpackable

import thinmm

SIZE = 768  # A square of it is just over the default min_bytes.


def mlp(device="cpu"):
    return torch.nn.Sequential(layer_of(SIZE, SIZE, device), torch.nn.GELU(), layer_of(SIZE, SIZE, device))


def zoo():
    model = torch.nn.ModuleDict(
        {name: layer_of(SIZE, SIZE) for name in ("good", "skipped", "hooked", "wide", "head")}
        | {
            "small": layer_of(8, 8),
            "fp32": torch.nn.Linear(SIZE, SIZE),
            "meta": layer_of(SIZE, SIZE, "meta"),
            "embedding": torch.nn.Embedding(SIZE, SIZE, dtype=torch.bfloat16),
            "attention": torch.nn.MultiheadAttention(SIZE, 4, dtype=torch.bfloat16),
        }
    )
    model["alias"] = model.good
    model.head.weight = model.embedding.weight
    model.wide.weight.data = unpackable(SIZE, SIZE)
    model.hooked.register_forward_hook(lambda *_: None)
    return model


def test_the_model_keeps_its_results_and_state(device, compact):
    model, x = mlp(device), normal(3, SIZE, device=device)
    original = copy.deepcopy(model)
    report = thinmm.patch(model, compact=compact)
    assert [layer.name for layer in report.swapped] == ["0", "2"]
    assert report.bytes_before == 2 * 2 * (SIZE * SIZE + SIZE)
    assert 0.75 < report.bytes_after / report.bytes_before - (not compact) < 0.8
    with torch.inference_mode():
        torch.testing.assert_close(model(x), original(x), rtol=2**-7, atol=2**-8)
    assert all(same_bits(value, original.state_dict()[name]) for name, value in model.state_dict().items())


def test_it_says_what_it_left_and_why():
    model = zoo()
    report = thinmm.patch(model, skip="skip*")
    assert [layer.name for layer in report.swapped] == ["good"]
    assert isinstance(model.good, thinmm.Linear)
    assert model.alias is model.good
    expected = {
        "skipped": "as asked",
        "hooked": "hooks",
        "wide": "does not pack",
        "head": "tied",
        "small": "too small",
        "fp32": "float32",
        "meta": "on meta",
        "attention.out_proj": "subclass",
    }
    assert [layer.name for layer in report.left] == list(expected)
    for layer in report.left:
        assert expected[layer.name] in layer.reason
        assert f"left {layer.name}: {layer.reason}" in str(report)
        assert isinstance(model.get_submodule(layer.name), torch.nn.Linear)


@pytest.mark.parametrize(
    ("options", "more"), [({"compact": False}, {"head"}), ({"batch_invariant": True}, {"small", "wide", "head"})]
)
def test_options_widen_the_choice(options, more):
    assert {layer.name for layer in thinmm.patch(zoo(), **options).swapped} == {"good", "skipped"} | more


def test_each_layer_is_freed_before_the_next_is_packed(monkeypatch):
    model, alive, from_linear = mlp(), [], thinmm.Linear.from_linear
    first = weakref.ref(model[0].weight.untyped_storage())

    def watched(layer, **options):
        alive.append(first() is not None)
        return from_linear(layer, **options)

    monkeypatch.setattr(thinmm.Linear, "from_linear", watched)
    thinmm.patch(model)
    assert alive == [True, False]


@torch.no_grad()
def test_layers_are_left_to_a_parent_that_would_unpack_them_in_every_call():
    block = torch.nn.TransformerEncoderLayer(SIZE, 4, SIZE, batch_first=True, dtype=torch.bfloat16).eval()
    assert "left linear1, linear2: TransformerEncoderLayer's fused kernel" in str(thinmm.patch(block))
    assert kernel_calls_and_unpacks(lambda: block(normal(1, 2, SIZE))) == (0, 0)


def test_layers_and_parameters_stay_the_same_objects(device, compact):
    model = mlp(device).requires_grad_(False)
    layer, weight, x = model[0], model[0].weight, normal(2, SIZE, device=device)
    expected = -weight
    thinmm.patch(model, compact=compact)
    assert model[0] is layer
    assert layer.weight is weight
    weight.data.neg_()
    assert_product(layer(x), x, expected, layer.bias)
    assert same_bits(thinmm.unpack(layer.plan), expected)


def test_a_view_into_a_buffer_is_left():
    model, buffer = mlp(), normal(2, SIZE, SIZE)
    model[0].weight.data = buffer[1]
    assert [(layer.name, "tied" in layer.reason) for layer in thinmm.patch(model).left] == [("0", True)]


def test_the_rules_need_no_values():
    rules, big = thinmm.Rules(skip="*.gate"), ((SIZE, SIZE), torch.bfloat16, "cpu")
    assert rules.reason_to_leave(*big) is None
    assert "tied" in rules.reason_to_leave(*big, tied=True)
    assert "too small" in rules.reason_to_leave((8, 8), torch.bfloat16, "cpu")
    assert (rules.skips("mlp.gate"), rules.skips("mlp.gate_proj")) == (True, False)


def test_unpatch_gives_the_model_back(device, compact):
    model = zoo().requires_grad_()
    del model["meta"]
    model.to(device).good.weight.marked = True
    before = copy.deepcopy(model.state_dict())
    thinmm.patch(model, compact=compact)
    assert not thinmm.patch(model, compact=compact).swapped
    thinmm.unpatch(model)
    assert type(model.good) is torch.nn.Linear
    assert model.good.weight.marked
    assert model.head.weight is model.embedding.weight
    assert all(type(parameter) is torch.nn.Parameter and parameter.requires_grad for parameter in model.parameters())
    assert all(same_bits(value, before[name]) for name, value in model.state_dict().items())
    model.half().good(torch.ones(SIZE, device=device).half()).sum().backward()
    assert model.good.weight.grad.dtype == torch.float16


def test_a_patch_that_fails_puts_the_layers_back(monkeypatch):
    model, from_linear = mlp(), thinmm.Linear.from_linear
    before = copy.deepcopy(model.state_dict())

    def fails_second(layer, **options):
        if layer is model[2]:
            raise torch.OutOfMemoryError("no room")
        return from_linear(layer, **options)

    monkeypatch.setattr(thinmm.Linear, "from_linear", fails_second)
    with pytest.raises(torch.OutOfMemoryError):
        thinmm.patch(model)
    assert type(model[0]) is torch.nn.Linear
    assert all(same_bits(value, before[name]) for name, value in model.state_dict().items())


def test_a_patch_that_cannot_put_them_back_names_them(monkeypatch):
    model, from_linear, x = mlp(), thinmm.Linear.from_linear, normal(2, SIZE)
    expected = model(x).detach()

    def no_room(*_, **__):
        raise torch.OutOfMemoryError("no room")

    monkeypatch.setattr(
        thinmm.Linear, "from_linear", lambda m, **k: (no_room if m is model[2] else from_linear)(m, **k)
    )
    monkeypatch.setattr(thinmm.Plan, "_decode", no_room)
    with pytest.raises(torch.OutOfMemoryError, match=r"stay packed.*: 0\. Free.*unpatch.*no room"):
        thinmm.patch(model)
    assert_close(model(x), expected)


@pytest.mark.parametrize(
    "convert", [lambda m: m.half(), lambda m: m.float(), lambda m: m.to("meta"), lambda m: m.to_empty(device="cpu")]
)
def test_a_conversion_gives_ordinary_weights_and_says_so(convert):
    model = mlp()
    twin, weight = convert(copy.deepcopy(model)), model[0].weight
    thinmm.patch(model)
    with pytest.warns(UserWarning, match="after a conversion"):
        convert(model)
    assert model[0].weight is weight
    assert type(weight) is torch.nn.Parameter
    y = model(normal(2, SIZE).to(weight))
    assert (y.dtype, y.device) == (twin[0].weight.dtype, twin[0].weight.device)
    assert weight.dtype == torch.bfloat16 or same_bits(weight, twin[0].weight)


def test_unpatch_reaches_weights_that_another_model_took_from_a_state():
    patched, other = mlp(), mlp()
    thinmm.patch(patched)
    other.load_state_dict(patched.state_dict(), assign=True)
    thinmm.unpatch(other)
    assert torch.equal(other.float()[0].weight, patched[0].weight.float())
    assert other[0].weight.requires_grad
