"""PyTorch's global settings that change how fast, or how exactly, a call runs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

_Setting = tuple[Callable[[], Any], Callable[[Any], object]]


def _attribute(owner: object, name: str) -> _Setting:
    return functools.partial(getattr, owner, name), functools.partial(setattr, owner, name)


_SETTINGS: tuple[_Setting, ...] = (
    (
        lambda: (torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()),
        lambda mode: torch.use_deterministic_algorithms(mode[0], warn_only=mode[1]),
    ),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (torch.backends.cuda.preferred_blas_library, torch.backends.cuda.preferred_blas_library),
    _attribute(torch.backends.cuda.matmul, "fp32_precision"),
    _attribute(torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
    _attribute(torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    _attribute(torch.backends.mkldnn, "enabled"),
)


def _read(get: Callable[[], Any]) -> Any:
    """None for one that this PyTorch lacks, or will not tell once its newer name has been used."""
    try:
        return get()
    except (AttributeError, RuntimeError):
        return None


def current_settings() -> list[Any]:
    return [_read(get) for get, _ in _SETTINGS]


def restore_settings(values: list[Any]) -> None:
    for (get, put), value in zip(_SETTINGS, values):
        if value is not None and _read(get) != value:
            put(value)
