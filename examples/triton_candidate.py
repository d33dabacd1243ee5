"""A short Triton candidate to start from: `thinmm gate --candidate triton_candidate.py`."""

from typing import Any

import torch
import triton
import triton.language as tl

BLOCK_M, BLOCK_N, BLOCK_K = 32, 32, 128


@triton.jit(do_not_specialize=["m"])
def project(x_ptr, w_ptr, y_ptr, m, n, k, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = (tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)).to(tl.int64)[:, None]
    columns = (tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)).to(tl.int64)[None, :]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, k, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + rows * k + inner[None, :], mask=(rows < m) & (inner[None, :] < k), other=0.0)
        w = tl.load(w_ptr + columns * k + inner[:, None], mask=(columns < n) & (inner[:, None] < k), other=0.0)
        hi = w.to(tl.bfloat16)
        sums = tl.dot(x, hi, sums)
        if w_ptr.dtype.element_ty == tl.float32:  # TF32 would keep 11 bits of these weights; two BF16 terms keep 16.
            sums = tl.dot(x, (w - hi.to(tl.float32)).to(tl.bfloat16), sums)
    tl.store(y_ptr + rows * n + columns, sums.to(y_ptr.dtype.element_ty), mask=(rows < m) & (columns < n))


def prepare(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Runs once, untimed. A faster kernel would lay the weights out to suit itself here."""
    return weights


def kernel_fn(data: dict[str, Any], state: dict[str, torch.Tensor]) -> torch.Tensor:
    """y = x @ W[:n].T, in the weights' type."""
    x, config = data["x"], data["config"]
    m, n, k, w = config["m"], config["n"], config["k"], state[config["layer"]]
    y = torch.empty(m, n, dtype=w.dtype, device=x.device)
    project[triton.cdiv(n, BLOCK_N), triton.cdiv(m, BLOCK_M)](x, w, y, m, n, k, BLOCK_M, BLOCK_N, BLOCK_K)
    return y
