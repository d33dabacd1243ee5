"""4-bit weights with a scale for each group, in plain PyTorch: `thinmm gate --candidate four_bit_candidate.py`.

triton_four_bit_candidate.py replaces its linear by a kernel that decodes the weights as it reads them.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

GROUP = 32


class Packed(NamedTuple):
    nibbles: torch.Tensor  # [n, groups, GROUP / 2]; the even column is the low one
    scales: torch.Tensor  # [n, groups, 1], in the weights' type
    k: int


def pack(weight: torch.Tensor) -> Packed:
    n, k = weight.shape
    groups = torch.nn.functional.pad(weight.float(), (0, -k % GROUP)).reshape(n, -1, GROUP)
    scales = (groups.abs().amax(2, keepdim=True) / 7).to(weight.dtype)
    codes = ((groups / scales).nan_to_num(0).round().clamp(-8, 7) + 8).to(torch.uint8)
    return Packed(codes[..., 0::2] | codes[..., 1::2] << 4, scales, k)


def unpack(packed: Packed) -> torch.Tensor:
    """The gate's reference multiplies by these."""
    codes = torch.stack((packed.nibbles & 15, packed.nibbles >> 4), 3).flatten(2)
    return ((codes.to(packed.scales.dtype) - 8) * packed.scales).flatten(1)[:, : packed.k]


def linear(x: torch.Tensor, packed: Packed, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Even and odd columns apart, so that the nibbles need no interleaving."""
    padded = torch.nn.functional.pad(x.float(), (0, -packed.k % GROUP))
    y = torch.zeros(len(x), len(packed.scales), device=x.device)
    for column, codes in enumerate((packed.nibbles & 15, packed.nibbles >> 4)):
        weights = (codes.to(packed.scales.dtype) - 8) * packed.scales
        y += padded[:, column::2] @ weights.flatten(1).float().T
    return (y if bias is None else y + bias).to(packed.scales.dtype)
