"""The model that vLLM builds from a config on one of several ranks, without memory."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from sitecustomize import PlaceholderFinder
from transformers.utils import is_torchvision_available
from vllm import distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models import registry
from vllm.utils.torch_utils import set_default_torch_dtype


class WithoutTorchvision(PlaceholderFinder):
    """Models for images import it, but their layers do not use it."""

    def find_spec(self, name: str, _path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] == "torchvision" else None


def engine_config(folder: Path, ranks: int) -> Any:
    arguments = EngineArgs(
        str(folder),
        skip_tokenizer_init=True,
        enforce_eager=True,
        max_model_len=16,
        tensor_parallel_size=ranks,
        compilation_config={"custom_ops": ["none"]},
    )
    with mock.patch.object(registry, "_run_in_subprocess", lambda inspect: inspect()):
        return arguments.create_engine_config()


@contextlib.contextmanager
def process_groups(rendezvous: Path) -> Iterator[None]:
    """Of one rank. Layers ask only for their size."""
    with set_current_vllm_config(VllmConfig()):
        distributed.init_distributed_environment(1, 0, rendezvous.as_uri(), 0, "gloo")
        distributed.initialize_model_parallel()
    try:
        yield
    finally:
        distributed.destroy_model_parallel()
        distributed.destroy_distributed_environment()


def outline(folder: Path, ranks: int) -> torch.nn.Module:
    is_torchvision_available()  # Transformers remembers the answer.
    with (
        mock.patch.object(sys, "meta_path", [*sys.meta_path, WithoutTorchvision()]),
        mock.patch.object(distributed.get_tp_group(), "world_size", ranks),
    ):
        config = engine_config(folder, ranks)
        config.device_config.device = torch.device("meta")
        with set_default_torch_dtype(torch.bfloat16), torch.device("meta"):
            model: torch.nn.Module = initialize_model(config)
    return model
