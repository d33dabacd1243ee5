"""Experts under graphs, at real sizes, and on a GPU that they share."""

import pytest
import torch
from experts_support import assert_layer, batch_of, weights_of
from support import same_bits, unpackable

import thinmm

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("experts", "hidden", "inner", "top_k", "routes"),
    [
        (128, 2048, 768, 8, {"direct", "direct:width=4", "direct:width=8", "grouped", "grouped:width=192"}),
        (8, 4096, 3584, 2, {"direct", "grouped:width=192", "grouped:split=3"}),
        (64, 2880, 704, 6, {"direct", "grouped"}),
        (512, 2048, 96, 10, {"direct", "grouped"}),
        # The sum over slots takes another number of parts at once for each of these.
        (8, 512, 4096, 2, {"grouped:split=4", "grouped:split=3"}),
        (8, 512, 3072, 3, {"grouped:split=3"}),
        (16, 256, 2048, 9, {"grouped:split=2"}),
    ],
)
def test_real_sizes_give_the_fp64_result_in_the_same_bits_each_time(experts, hidden, inner, top_k, routes):
    layer = weights_of(experts, hidden, inner, "cuda")
    plan, sizes = thinmm.pack_experts(*layer), (1, 2, 4, 5, 8, 24, 320, 700, 3000)
    assert {plan.route(tokens, top_k) for tokens in sizes} >= routes
    for tokens in sizes:
        x, ids, weights = batch_of(tokens, hidden, experts, top_k, "cuda")
        results = [thinmm.experts(x, plan, ids, weights) for _ in range(20)]
        assert_layer(results[0], *layer, x, ids, weights)
        assert all(same_bits(result, results[0]) for result in results)


@pytest.mark.parametrize("tokens", [1, 100])
def test_a_graph_follows_new_routing_and_new_weights(tokens):
    gate_up, down = weights_of(4, 256, 128, "cuda")
    plan, graph = thinmm.pack_experts(gate_up, down), torch.cuda.CUDAGraph()
    x, ids, weights = batch_of(tokens, 256, 4, 3, "cuda")
    with torch.cuda.graph(graph):
        y = thinmm.experts(x, plan, ids, weights)
    for expert in range(4):
        # These need a spill list that the plan did not have at the capture.
        gate_up[expert], down[expert] = unpackable(256, 256, device="cuda"), unpackable(256, 128, device="cuda")
        thinmm.update_expert(plan, expert, gate=gate_up[expert, :128], up=gate_up[expert, 128:], down=down[expert])
        for operand, new in zip((x, ids, weights), batch_of(tokens, 256, 4, 3, "cuda"), strict=True):
            operand.copy_(new)
        graph.replay()
        assert_layer(y, gate_up, down, x, ids, weights)


@pytest.mark.parametrize("tokens", [1, 60])
def test_a_chain_of_layers_keeps_the_streams_order(tokens):
    """Each reads the y of the last, and gets its workspace."""
    plan = thinmm.pack_experts(*weights_of(8, 1024, 256, "cuda"))
    x, ids, weights = batch_of(tokens, 1024, 8, 2, "cuda")

    def chain(between):
        results = [x]
        for _ in range(4):
            results.append(thinmm.experts(results[-1], plan, ids, weights))
            between()
        return torch.stack(results)

    expected, graph = chain(torch.cuda.synchronize), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = chain(lambda: None)
    for _ in range(200):
        got.fill_(torch.nan)
        graph.replay()
        assert same_bits(got, expected)


def test_layers_on_several_streams_share_the_card():
    """Each kernel would fill it alone, so only some of its CTAs are resident."""
    plan = thinmm.pack_experts(*weights_of(32, 1024, 512, "cuda"))
    x, ids, weights = batch_of(500, 1024, 32, 4, "cuda")
    expected, results = thinmm.experts(x, plan, ids, weights), []
    torch.cuda.synchronize()
    for stream in [torch.cuda.Stream(priority=-index) for index in range(3)] * 50:
        with torch.cuda.stream(stream):
            if len(results) < 3:
                torch.cuda._sleep(50_000_000)  # So that the queues fill.
            results.append(thinmm.experts(x, plan, ids, weights))
    torch.cuda.synchronize()
    assert all(same_bits(result, expected) for result in results)
