"""What torch.compile has compiled is what is checked, however many shapes there are."""

import pytest

COMPILED = """
import torch

def backend(graph, examples):
    wrong = any(example.shape == (WRONG_AT, 64) for example in examples)
    return (lambda *inputs: [2 * y for y in graph(*inputs)]) if wrong else graph.forward

@torch.compile(backend=backend, dynamic=False, fullgraph=FULLGRAPH)
def linear(x, weight):
    return (x.float() @ weight.float().T).to(weight.dtype)
"""
TWELVE_SHAPES = "check", "--device", "host", "--shape", "16x64", "--only", "every-m", "--m", "1-12"


@pytest.mark.parametrize(("fullgraph", "wrong_at", "status"), [(False, 12, 1), (True, 0, 0)])
def test_the_twelfth_shape_is_compiled_too(thinmm, fullgraph, wrong_at, status):
    run = thinmm(*TWELVE_SHAPES, source=f"FULLGRAPH, WRONG_AT = {fullgraph}, {wrong_at}\n" + COMPILED)
    assert run.status == status
    assert all("M=12" in failure["case"] for failure in run.failures)
