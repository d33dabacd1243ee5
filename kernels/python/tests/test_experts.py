"""thinmm.pack_experts and what takes its plans."""

import copy
import pickle

import pytest
import torch
from experts_support import ACTIVATIONS, assert_layer, batch_of, weights_of
from support import normal, same_bits, unpackable
from torch.utils.flop_counter import FlopCounterMode

import thinmm

E, H, INNER = 6, 136, 72


@pytest.fixture
def layer(device):
    return weights_of(E, H, INNER, device)


@pytest.mark.parametrize(
    ("experts", "hidden", "inner", "top_k"),
    [(1, 8, 8, 1), (4, 256, 128, 2), (5, 264, 96, 3), (3, 120, 200, 40), (1024, 16, 8, 10), (2, 24, 4104, 2)],
)
def test_any_size_gives_the_fp64_result(device, experts, hidden, inner, top_k):
    layer = weights_of(experts, hidden, inner, device)
    plan = thinmm.pack_experts(*layer)
    for tokens in (1, 3, 7, 13, 40, 300):
        x, ids, weights = batch_of(tokens, hidden, experts, top_k, device)
        assert_layer(thinmm.experts(x, plan, ids, weights), *layer, x, ids, weights)


@pytest.mark.parametrize("tokens", [1, 50])
@pytest.mark.parametrize("activation", list(ACTIVATIONS))
def test_each_activation_is_pytorchs(device, activation, tokens):
    """Gate and down are identities and up is one, so y is the activation of x."""
    eye = torch.eye(H, dtype=torch.bfloat16, device=device)
    gate_up = torch.cat([eye, eye[:1].expand(H, H)])[None]
    x = torch.linspace(-4, 4, H, device=device).bfloat16().repeat(tokens, 1)
    x[:, 0] = 1
    ids, weights = x.new_zeros(tokens, 1, dtype=torch.int32), x.new_ones(tokens, 1)
    y = thinmm.experts(x, thinmm.pack_experts(gate_up, eye[None], activation=activation), ids, weights)
    torch.testing.assert_close(y.double(), ACTIVATIONS[activation](x.double()), rtol=2**-8, atol=1e-6)


@pytest.mark.parametrize("count", [15, 16, 17, 127, 128, 129, 255, 257, 400])
def test_counts_at_the_edges_of_tiles(device, layer, count):
    x, ids, weights = batch_of(count + 5, H, E, 1, device)
    ids[:count], ids[count:] = 4, 1
    assert_layer(thinmm.experts(x, thinmm.pack_experts(*layer), ids, weights), *layer, x, ids, weights)


@pytest.mark.parametrize(("tokens", "top_k"), [(2, 16), (3, 10), (4, 16), (4, 1), (5, 7), (7, 3), (11, 4)])
def test_a_few_tokens_that_share_and_repeat_experts(device, tokens, top_k):
    gate_up, down = weights_of(9, H, INNER, device)
    gate_up[1], down[2] = unpackable(2 * INNER, H, device=device), unpackable(H, INNER, device=device)
    plan = thinmm.pack_experts(gate_up, down)
    for _ in range(8):
        x, ids, weights = batch_of(tokens, H, 9, top_k, device)
        ids.random_(-1, 9)
        assert_layer(thinmm.experts(x, plan, ids, weights), gate_up, down, x, ids, weights)


@pytest.mark.parametrize("inner", [384, 392, 488, 704])
@pytest.mark.parametrize("count", [191, 192, 193, 385, 600])
def test_many_tokens_for_each_expert(device, inner, count):
    layer = weights_of(2, 200, inner, device)
    x, ids, weights = batch_of(count + 40, 200, 2, 1, device)
    ids[:count], ids[count:] = 1, 0
    assert_layer(thinmm.experts(x, thinmm.pack_experts(*layer), ids, weights), *layer, x, ids, weights)


@pytest.mark.parametrize("tokens", [1, 2, 33])
@pytest.mark.parametrize("absent", [-1, E, -(2**31), 2**31 - 1, 2**32, 2**32 - 2**63])
def test_an_id_outside_the_range_adds_nothing(device, layer, tokens, absent):
    plan = thinmm.pack_experts(*layer)
    x, ids, weights = batch_of(tokens, H, E, 3, device)
    ids = ids.long()
    ids[:, 1], weights[:, 1] = absent, torch.nan
    ids[1::2], x[1::2] = absent, torch.nan
    y = thinmm.experts(x, plan, ids, weights)
    assert_layer(y, *layer, x, ids, weights)
    assert not y[1::2].any()
    assert not thinmm.experts(x, plan, torch.full_like(ids, absent), weights).any()


@pytest.mark.parametrize("tokens", [4, 20])
def test_a_token_that_is_not_finite_spoils_no_other(device, layer, tokens):
    x, ids, weights = batch_of(tokens, H, E, 2, device)
    x[0, -1] = torch.inf
    y = thinmm.experts(x, thinmm.pack_experts(*layer), ids, weights)
    assert not y[0].isfinite().any()
    assert_layer(y[1:], *layer, x[1:], ids[1:], weights[1:])


def test_more_slots_than_one_launch_takes(device):
    layer = weights_of(3, 16, 8, device)
    x, ids, weights = batch_of(2**15 + 3, 16, 3, 8, device)
    assert_layer(thinmm.experts(x, thinmm.pack_experts(*layer), ids, weights), *layer, x, ids, weights)


def test_operands_may_have_any_strides_and_leading_dimensions(device, layer):
    plan = thinmm.pack_experts(*(matrix.mT.contiguous().mT for matrix in layer))
    x, ids, weights = batch_of(12, H, E, 2, device)
    expected = thinmm.experts(x, plan, ids, weights.bfloat16().float())
    for pad in (3, 8):
        inside = torch.nn.functional.pad(x, (pad, pad), value=torch.nan)[:, pad:-pad].unflatten(0, (3, 4))
        y = thinmm.experts(inside, plan, ids.T.contiguous().T.unflatten(0, (3, 4)), weights.bfloat16().view(3, 4, 2))
        assert same_bits(y, expected.view(3, 4, H))
    assert thinmm.experts(x[:0], plan, ids[:0], weights[:0]).shape == (0, H)


def test_a_batch_invariant_plan_gives_a_token_the_same_bits_in_any_batch(device):
    plan = thinmm.pack_experts(*weights_of(4, 64, 2304, device), batch_invariant=True)
    x, ids, weights = batch_of(600, 64, 4, 2, device)
    whole = thinmm.experts(x, plan, ids, weights)
    for part in (slice(0, 1), slice(7, 10), slice(100, 140), slice(300, 600)):
        assert same_bits(thinmm.experts(x[part], plan, ids[part], weights[part]), whole[part])


def test_every_bit_pattern_comes_back(device):
    patterns = torch.randint(-(2**15), 2**15, (E, 3 * INNER, H), dtype=torch.int16, device=device).view(torch.bfloat16)
    layer = patterns[:, : 2 * INNER], patterns[:, 2 * INNER :].mT
    plan = thinmm.pack_experts(*layer)
    for other in (plan, pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan)):
        assert all(map(same_bits, thinmm.unpack(other), layer))
    assert same_bits(plan.matrix(2, "up"), layer[0][2, INNER:])


@pytest.mark.parametrize("tokens", [1, 40, 300])
def test_dead_columns_and_other_escapes_count(device, layer, tokens):
    gate_up, down = layer
    down[:, :, [3, 17, 70]] *= 1e-21
    gate_up[1], down[2] = unpackable(2 * INNER, H, device=device), unpackable(H, INNER, device=device)
    plan = thinmm.pack_experts(gate_up, down)
    assert plan.facts.spilled > 0
    x, _, weights = batch_of(tokens, H, E, 1, device)
    for expert in range(3):
        ids = torch.full((tokens, 1), expert, device=device)
        assert_layer(thinmm.experts(x, plan, ids, weights), gate_up, down, x, ids, weights)


@pytest.mark.parametrize(("inner", "share"), [(768, 0.77), (704, 0.86), (192, 0.86), (96, 0.86)])
def test_experts_shrink(inner, share):
    layer = weights_of(1, 2048, inner)
    plan = thinmm.pack_experts(*layer)
    assert plan.facts.original_bytes == sum(matrix.nbytes for matrix in layer)
    assert 0.75 < plan.facts.owned_bytes / plan.facts.original_bytes < share
    assert sum(block.nbytes for block in plan.blocks) / plan.facts.owned_bytes == pytest.approx(1, abs=0.001)


def test_a_new_plan_holds_zeros_until_each_matrix_is_written(device, layer):
    plan = thinmm.ExpertsPlan(E, H, INNER, device)
    x, ids, weights = batch_of(9, H, E, 2, device)
    assert not thinmm.experts(x, plan, ids, weights).any()
    for expert, (gate_up, down) in enumerate(zip(*layer, strict=True)):
        thinmm.update_expert(plan, expert, up=gate_up[INNER:].cpu())
        thinmm.update_expert(plan, expert, gate=gate_up[:INNER], down=down)
    assert all(map(same_bits, thinmm.unpack(plan), layer))
    assert_layer(thinmm.experts(x, plan, ids, weights), *layer, x, ids, weights)


def test_a_refused_update_changes_nothing(device, layer):
    plan, new = thinmm.pack_experts(*layer), normal(INNER, H, device=device)
    with pytest.raises(ValueError, match=r"down must have the shape \[136, 72\], not \[72, 136\]"):
        thinmm.update_expert(plan, 0, gate=new, down=new)
    with pytest.raises(ValueError, match="expert = 6 must be from 0 to 5"):
        thinmm.update_expert(plan, E, gate=new)
    assert all(map(same_bits, thinmm.unpack(plan), layer))


def test_bad_weights_are_refused_with_the_cause():
    gate_up, down = weights_of(E, H, INNER)
    with pytest.raises(thinmm.UnsupportedError, match="inner = 100 is no multiple of 8"):
        thinmm.pack_experts(*weights_of(2, 64, 100))
    with pytest.raises(ValueError, match="experts = 1025 must be from 1 to 1024"):
        thinmm.ExpertsPlan(1025, 8, 8, "cpu")
    with pytest.raises(ValueError, match=r"gate_up must have the shape \[6, 144, 136\], not \[6, 136, 144\]"):
        thinmm.pack_experts(gate_up.mT, down)
    with pytest.raises(TypeError, match=r"down must be in torch\.bfloat16"):
        thinmm.pack_experts(gate_up, down.float())
    with pytest.raises(ValueError, match="silu, gelu, gelu_tanh, not 'relu'"):
        thinmm.pack_experts(gate_up, down, activation="relu")


def test_bad_operands_are_refused_with_the_cause():
    plan = thinmm.pack_experts(*weights_of(E, H, INNER))
    x, ids, weights = batch_of(4, H, E, 2)
    for operands, message in [
        ((x.float(), ids, weights), "x in torch.bfloat16"),
        ((x[:, :8], ids, weights), "x must have the shape"),
        ((x, weights, ids), "topk_ids must be in"),
        ((x, ids, ids), "topk_weights must be of a floating-point type"),
        ((x, ids[:3], weights[:3]), "for each token"),
        ((x, ids[:, :0], weights[:, :0]), "one or more ids"),
        ((x, ids, weights[:, :1]), "the ids' shape"),
        ((x, ids.to("meta"), weights), "topk_ids is on meta"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            thinmm.experts(operands[0], plan, *operands[1:])
    with pytest.raises(RuntimeError, match="no gradients"):
        thinmm.experts(x, plan, ids, weights.requires_grad_()).sum().backward()


def test_compiled_code_serves_any_batch_and_any_plan(device, layer):
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    compiled = torch.compile(thinmm.experts, fullgraph=True, dynamic=True, backend=backend)
    for weights_now, tokens in ((layer, 5), (weights_of(E, H, INNER, device), 70)):
        x, ids, weights = batch_of(tokens, H, E, 2, device)
        assert_layer(compiled(x, thinmm.pack_experts(*weights_now), ids.long(), weights), *weights_now, x, ids, weights)


def test_flops_are_those_of_three_products_for_each_slot():
    plan = thinmm.pack_experts(*weights_of(E, H, INNER))
    x, ids, weights = batch_of(4, H, E, 2)
    with FlopCounterMode(display=False) as counter:
        thinmm.experts(x, plan, ids, weights)
    assert counter.get_total_flops() == 8 * 3 * (2 * H * INNER)
