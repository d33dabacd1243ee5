"""A short Triton candidate to start from: `thinmm gate --candidate triton_candidate.py`."""

from __future__ import annotations

import torch
import triton
import triton.language as tl

BLOCK_M, BLOCK_N, BLOCK_K = 32, 32, 128


@triton.jit(do_not_specialize=["m", "n", "bias_ptr"])
def project(
    x_ptr,
    w_ptr,
    bias_ptr,
    y_ptr,
    m,
    n,
    k,
    ldx,
    ldw,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    rows = (tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)).to(tl.int64)[:, None]
    columns = (tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)).to(tl.int64)[None, :]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, k, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + rows * ldx + inner[None, :], mask=(rows < m) & (inner[None, :] < k), other=0.0)
        w = tl.load(w_ptr + columns * ldw + inner[:, None], mask=(columns < n) & (inner[:, None] < k), other=0.0)
        hi = w.to(tl.bfloat16)
        sums = tl.dot(x, hi, sums)
        if w_ptr.dtype.element_ty == tl.float32:  # TF32 would keep 11 bits of these weights; two BF16 terms keep 16.
            sums = tl.dot(x, (w - hi.to(tl.float32)).to(tl.bfloat16), sums)
    if bias_ptr is not None:  # before the one rounding
        sums += tl.load(bias_ptr + columns, mask=columns < n, other=0.0).to(tl.float32)
    tl.store(y_ptr + rows * n + columns, sums.to(y_ptr.dtype.element_ty), mask=(rows < m) & (columns < n))


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """x @ weight.T + bias, in the weights' type. A faster kernel would also define pack(weight)."""
    (m, k), n = x.shape, weight.shape[0]
    if k > 1 and (x.stride(1), weight.stride(1)) != (1, 1):
        raise NotImplementedError("the elements of a row must be adjacent")
    y = torch.empty(m, n, dtype=weight.dtype, device=x.device)
    if m > 0:
        grid = triton.cdiv(n, BLOCK_N), triton.cdiv(m, BLOCK_M)
        project[grid](x, weight, bias, y, m, n, k, x.stride(0), weight.stride(0), BLOCK_M, BLOCK_N, BLOCK_K)
    return y
