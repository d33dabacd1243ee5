import copy
import weakref

import pytest
import torch
from support import layer_of, normal, same_bits, unpackable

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


def test_a_parent_that_reads_weight_itself_still_works():
    block = torch.nn.TransformerEncoderLayer(SIZE, 4, SIZE, batch_first=True, dtype=torch.bfloat16).eval()
    x = normal(1, 2, SIZE)
    with torch.no_grad():
        expected = block(x)
        assert len(thinmm.patch(block).swapped) == 2
        torch.testing.assert_close(block(x), expected, rtol=2**-6, atol=2**-6)
