"""Test data, and the FP64 product that results are held to."""

from __future__ import annotations

import copy
from typing import Any

import torch

import thinmm

N, K = 96, 384


def normal(*shape: int, device: torch.device | str = "cpu", dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device=device).to(dtype)


def unpackable(*shape: int, device: torch.device | str = "cpu") -> torch.Tensor:
    """Exponents spread so widely that most weights are escapes."""
    return (torch.randn(shape, device=device) * 2.0 ** torch.randint(-60, 1, shape, device=device)).bfloat16()


def layer_of(n: int = N, k: int = K, device: torch.device | str = "cpu", bias: bool = True) -> torch.nn.Linear:
    return torch.nn.Linear(k, n, bias=bias, device=device, dtype=torch.bfloat16).eval()


def mlp(device: torch.device | str = "cpu") -> torch.nn.Sequential:
    return torch.nn.Sequential(layer_of(K, K, device), torch.nn.SiLU(), layer_of(N, K, device)).eval()


def patched_copy(model: Any, **options: Any) -> Any:
    model = copy.deepcopy(model)
    thinmm.patch(model, min_bytes=0, **options)
    return model


def assert_close(result: torch.Tensor, expected: torch.Tensor) -> None:
    """As two BF16 models are that sum in different orders."""
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert (result.float() - expected.float()).norm() < 0.02 * expected.float().norm()


def kernel_calls_and_unpacks(call: Any) -> tuple[int, int]:
    with torch.autograd.profiler.profile() as profile:
        call()
    names = [event.name for event in profile.function_events]
    return names.count("thinmm::linear") + names.count("thinmm::linear_out"), names.count("thinmm::unpack")


def assert_product(y: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> None:
    """Allows one rounding to y's type, and the error of FP32 sums."""
    x, weight = x.detach().cpu().double(), weight.detach().cpu().double()
    exact = x @ weight.T + (0 if bias is None else bias.detach().cpu().double())
    assert y.shape == exact.shape
    number = torch.finfo(y.dtype)
    bound = number.eps / 2 * exact.abs().clamp(min=number.smallest_normal) + 2.0**-16 * (x.abs() @ weight.abs().T)
    assert ((y.detach().cpu().double() - exact).abs() <= bound).all()


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.dtype == b.dtype and torch.equal(a.contiguous().view(torch.uint8), b.contiguous().view(torch.uint8))
