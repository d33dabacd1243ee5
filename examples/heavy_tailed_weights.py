"""Writes Student-t weights in the default workload's BF16 shapes, for `thinmm perf --weights FILE`."""

import argparse

import torch
from safetensors.torch import save_file

SHAPES = {"qkv_gate": (2304, 8192), "o": (8192, 1024), "pooler": (4096, 8192), "unpooler": (8192, 4096)}


def student_t(n: int, k: int, degrees: int) -> torch.Tensor:
    """At the scale of the default data. With no degrees of freedom, normal values to compare with."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    values: torch.Tensor = torch.randn(n, k, device=device) / k**0.5
    if degrees:
        values /= torch.randn(degrees, n, k, device=device).square().mean(0).sqrt()
    return values.bfloat16().cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the .safetensors file to write")
    parser.add_argument("--degrees", type=int, default=5, help="of freedom; 0 for normal values (default: 5)")
    options = parser.parse_args()
    torch.manual_seed(0)
    save_file({name: student_t(n, k, options.degrees) for name, (n, k) in SHAPES.items()}, options.file)


if __name__ == "__main__":
    main()
