"""What `--quantization thinmm` needs of the engine, the card and the other options."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from packaging.version import Version

from . import NAME

ANY_VERSION = "THINMM_ANY_ENGINE_VERSION"
HOPPER = 9
# The oldest and the newest release series. ci/engines tests both ends.
SUPPORTED_VERSIONS = {"vLLM": ("0.26", "0.35"), "SGLang": ("1.0", "1.0")}


def refuse(problem: str) -> NoReturn:
    """Stops the engine's start."""
    raise ValueError(f"--quantization {NAME} {problem}")


def check_version(engine: str, version: str) -> None:
    """The plug-ins use parts of the engines that change between releases."""
    oldest, newest = SUPPORTED_VERSIONS[engine]
    supported = Version(oldest).release <= Version(version).release[:2] <= Version(newest).release
    if not supported and os.environ.get(ANY_VERSION) != "1":
        span = oldest if oldest == newest else f"{oldest} to {newest}"
        refuse(f"supports {engine} {span}, not {version}. Change the version, or set {ANY_VERSION}=1 to try it.")


def check_card(device_type: str, name: str, major_capability: int | None) -> None:
    """Lets the CPU through, as the tests run there. AMD's MI300 also has a capability of 9."""
    if device_type != "cpu" and (device_type != "cuda" or torch.version.hip or major_capability != HOPPER):
        refuse(f"needs an NVIDIA Hopper GPU, such as an H100 or H200, not {name}. Start without the flag.")


def check_options(conflicts: Mapping[str, object]) -> None:
    """Refuses the first of these options that is in use."""
    for option, in_use in conflicts.items():
        if in_use:
            refuse(f"cannot be combined with {option}, which needs the weights as plain tensors. Drop one of the two.")


class LosslessConfig:
    """The answers that both engines ask of a quantization config. There is nothing to read from a checkpoint."""

    @classmethod
    def get_name(cls) -> str:
        return NAME

    @classmethod
    def get_supported_act_dtypes(cls) -> list[torch.dtype]:
        return [torch.bfloat16]

    @classmethod
    def get_min_capability(cls) -> int:
        return HOPPER * 10

    @staticmethod
    def get_config_filenames() -> list[str]:
        return []

    @classmethod
    def from_config(cls, _config: dict[str, Any]) -> NoReturn:
        refuse("packs BF16 checkpoints, but this one is already quantized. Start without the flag.")
