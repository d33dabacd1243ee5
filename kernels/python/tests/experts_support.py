"""Layers of experts, their routing, and the FP64 result that they are held to."""
# mypy: ignore-errors

# mypy: ignore-errors
import functools

import torch
from support import normal

ACTIVATIONS = {
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": functools.partial(torch.nn.functional.gelu, approximate="tanh"),
}
ROUNDING = 2.0**-8  # The most, for BF16.
STEEPEST = 1.13  # Of the three activations.


def weights_of(experts, hidden, inner, device="cpu"):
    gate_up = normal(experts, 2 * inner, hidden, device=device) * hidden**-0.5
    return gate_up, normal(experts, hidden, inner, device=device) * inner**-0.5


def batch_of(tokens, hidden, experts, top_k, device="cpu"):
    """Ids may repeat."""
    ids = torch.randint(experts, (tokens, top_k), device=device, dtype=torch.int32)
    return normal(tokens, hidden, device=device), ids, torch.randn(tokens, top_k, device=device)


def assert_layer(y, gate_up, down, x, ids, weights, activation="silu"):
    """Each element may be off by its own rounding, and by six deviations of the roundings of h and of the slots."""
    assert (y.shape, y.dtype) == (x.shape, torch.bfloat16)
    exact, squares, sums = (torch.zeros_like(x, dtype=torch.float64) for _ in range(3))
    for expert in ids.unique().tolist():
        if 0 <= expert < len(down):
            token, slot = (ids == expert).nonzero().T
            rows, weight = x[token].double(), weights[token, slot, None].double()
            first, second = gate_up[expert].double(), down[expert].double()
            gate, up = (rows @ first.T).chunk(2, 1)
            gate_slack, up_slack = (2.0**-20 * rows.abs() @ first.abs().T).chunk(2, 1)
            h = ACTIVATIONS[activation](gate) * up
            result = h @ second.T
            exact.index_add_(0, token, weight * result)
            # A repeated id repeats its errors.
            repeats = (ids[token] == expert).sum(1, keepdim=True)
            squares.index_add_(0, token, repeats * weight**2 * (h**2 @ (second**2).T + result**2))
            sums.index_add_(
                0, token, weight.abs() * (STEEPEST * gate_slack * up.abs() + gate.abs() * up_slack) @ second.abs().T
            )
    error = (y.double() - exact).abs()
    assert (error <= ROUNDING * (exact.abs() + 6 * (squares / 3).sqrt()) + sums).all()
    assert error.norm() <= 1.5 * ROUNDING * squares.sum().sqrt()
