"""What `--quantization thinmm` needs of the engine, the card, the model and the other options."""

from __future__ import annotations

import contextlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from typing import NoReturn

import torch
from packaging.version import Version

from . import NAME

HOPPER = 9
# The oldest and the newest release series. ci/engines tests both ends.
TESTED_VERSIONS = {"vLLM": ("0.26", "0.36"), "SGLang": ("1.0", "1.0")}


def refuse(problem: str) -> NoReturn:
    """Stops the engine's start."""
    raise ValueError(f"--quantization {NAME} {problem}")


def warning_about_version(engine: str, version: str) -> str | None:
    """An untested one stands or falls with its hooks. So does an older one: a build from source may call itself 0.1."""
    oldest, newest = TESTED_VERSIONS[engine]
    if Version(oldest).release <= Version(version).release[:2] <= Version(newest).release:
        return None
    span = oldest if oldest == newest else f"{oldest} to {newest}"
    return f"thinmm is untested with {engine} {version}. It was tested with {span}."


@contextlib.contextmanager
def using_hooks_of(engine: str) -> Iterator[None]:
    """Refuses if the block misses a name of the engine's."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        newest = TESTED_VERSIONS[engine][1]
        refuse(f"lacks a hook in this {engine}: {error}. Use {engine} {newest} or a newer thinmm, or drop the flag.")


def check_hooks(engine: str, names: Iterable[str]) -> None:
    """Each is `module:attribute`."""
    with using_hooks_of(engine):
        for name in names:
            pkgutil.resolve_name(name)


def warning_about_card(device_type: str, name: str, major_capability: int | None) -> str | None:
    """None for a Hopper, and for the CPU, as the tests run there. AMD's MI300 also has a capability of 9."""
    if device_type == "cpu" or (device_type == "cuda" and not torch.version.hip and major_capability == HOPPER):
        return None
    return f"thinmm serves this model unpacked, as stock does: its kernels need an NVIDIA Hopper GPU, not {name}."


def check_model(dtype: torch.dtype, quantization: str | None) -> None:
    """Both as the engine has found them without the flag."""
    if quantization is not None:
        refuse(f"packs BF16 checkpoints, but this one is already quantized ({quantization}). Start without the flag.")
    if dtype != torch.bfloat16:
        refuse(f"packs BF16 weights, but this model runs in {dtype}. Pass --dtype bfloat16, or drop the flag.")


def check_options(conflicts: Mapping[str, object]) -> None:
    """Refuses the first of these options that is in use."""
    for option, in_use in conflicts.items():
        if in_use:
            refuse(f"cannot be combined with {option}, which needs the weights as plain tensors. Drop one of the two.")
