"""thinmm itself as a Python candidate: `thinmm gate --candidate thinmm_candidate.py`."""

from typing import Any

import torch

import thinmm


def prepare(weights: dict[str, torch.Tensor]) -> dict[str, thinmm.Plan]:
    return {layer: thinmm.pack(weight, compact=False) for layer, weight in weights.items()}


def kernel_fn(data: dict[str, Any], state: dict[str, thinmm.Plan]) -> torch.Tensor:
    config = data["config"]
    return thinmm.linear(data["x"], state[config["layer"]], rows=slice(config["n"]))
