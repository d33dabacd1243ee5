"""A short Triton kernel on the 4-bit weights of four_bit_candidate.py, which must lie beside it."""

from __future__ import annotations

import torch
import triton
import triton.language as tl
from four_bit_candidate import GROUP, Packed, pack, unpack

__all__ = ["linear", "pack", "unpack"]

BLOCK_M, BLOCK_N, BLOCK_K = 32, 32, 128


@triton.jit(do_not_specialize=["m", "n", "bias_ptr"])
def project(
    x_ptr,
    nibbles_ptr,
    scales_ptr,
    bias_ptr,
    y_ptr,
    m,
    n,
    k,
    ldx,
    GROUP: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    rows = (tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)).to(tl.int64)[:, None]
    columns = (tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)).to(tl.int64)[None, :]
    groups = (k + GROUP - 1) // GROUP
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, k, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + rows * ldx + inner[None, :], mask=(rows < m) & (inner[None, :] < k), other=0.0)
        at = columns * groups * GROUP + inner[:, None]
        inside = (columns < n) & (inner[:, None] < k)
        pairs = tl.load(nibbles_ptr + at // 2, mask=inside, other=0).to(tl.int32)
        scales = tl.load(scales_ptr + at // GROUP, mask=inside, other=0.0)
        codes = tl.where(at % 2 == 0, pairs & 15, pairs >> 4) - 8
        w = (codes.to(tl.float32) * scales.to(tl.float32)).to(scales.dtype)  # rounded as unpack rounds it
        hi = w.to(tl.bfloat16)
        sums = tl.dot(x, hi, sums)
        if scales_ptr.dtype.element_ty == tl.float32:  # Two BF16 terms keep 16 bits.
            sums = tl.dot(x, (w - hi.to(tl.float32)).to(tl.bfloat16), sums)
    if bias_ptr is not None:  # before the one rounding
        sums += tl.load(bias_ptr + columns, mask=columns < n, other=0.0).to(tl.float32)
    tl.store(y_ptr + rows * n + columns, sums.to(y_ptr.dtype.element_ty), mask=(rows < m) & (columns < n))


def linear(x: torch.Tensor, packed: Packed, bias: torch.Tensor | None = None) -> torch.Tensor:
    (m, k), n = x.shape, len(packed.scales)
    y = torch.empty(m, n, dtype=packed.scales.dtype, device=x.device)
    if m > 0:
        grid = triton.cdiv(n, BLOCK_N), triton.cdiv(m, BLOCK_M)
        sizes = m, n, k, x.stride(0)
        project[grid](x, packed.nibbles, packed.scales, bias, y, *sizes, GROUP, BLOCK_M, BLOCK_N, BLOCK_K)
    return y
