"""The model that vLLM builds from a config on one of several ranks, without an engine or a checkpoint."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from sitecustomize import PlaceholderFinder
from transformers.utils import is_torchvision_available
from vllm import distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models import registry
from vllm.utils.torch_utils import set_default_torch_dtype

# Layers look these up in vLLM's C++ operators, which its wheel has only for a GPU.
_OPERATORS = "gelu_quick", "gelu_new", "gelu_and_mul", "gelu_tanh_and_mul"


class WithoutTorchvision(PlaceholderFinder):
    def find_spec(self, name: str, _path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] == "torchvision" else None


@contextlib.contextmanager
def process_groups(rendezvous: Path) -> Iterator[None]:
    """Of one rank, as layers ask only for their size. Also stands in for what image models import but do not build."""
    is_torchvision_available()  # Transformers remembers the answer, and so never imports the placeholder.
    with set_current_vllm_config(VllmConfig()):
        distributed.init_distributed_environment(1, 0, rendezvous.as_uri(), 0, "gloo")
        distributed.ensure_model_parallel_initialized(1, 1)
    with (
        mock.patch.object(sys, "meta_path", [*sys.meta_path, WithoutTorchvision()]),
        mock.patch.dict(vars(transformers), PixtralProcessor=type("PixtralProcessor", (), {})),
        mock.patch.dict(vars(torch.ops._C), dict.fromkeys(_OPERATORS)),
        mock.patch.object(registry, "_run_in_subprocess", lambda inspect: inspect()),
    ):
        yield
    distributed.destroy_model_parallel()
    distributed.destroy_distributed_environment()


def engine_config(folder: Path, ranks: int) -> Any:
    options = {"skip_tokenizer_init": True, "enforce_eager": True, "compilation_config": {"custom_ops": ["none"]}}
    return EngineArgs(str(folder), max_model_len=16, tensor_parallel_size=ranks, **options).create_engine_config()


def build(config: Any, device: str) -> torch.nn.Module:
    config.device_config.device = torch.device(device)
    with (
        mock.patch.object(distributed.get_tp_group(), "world_size", config.parallel_config.tensor_parallel_size),
        set_default_torch_dtype(torch.bfloat16),
        torch.device(device),
    ):
        model: torch.nn.Module = initialize_model(config)
    return model
