"""Lets SGLang run without a GPU, in every process that it starts."""

import functools
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

# For GPUs and for images.
ABSENT = "sgl_kernel", "torch_memory_saver", "torchvision", "sglang.srt.multimodal.exact_gpu_image_preprocess"


class Placeholder(ModuleType):
    def __getattr__(self, name: str) -> MagicMock:
        if name.startswith("__"):
            raise AttributeError(name)
        return MagicMock(name=f"{self.__name__}.{name}")


def unpinned(factory: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(factory)(lambda *args, pin_memory=False, **kwargs: factory(*args, **kwargs))  # noqa: ARG005


def prepare_libraries() -> None:
    import torch
    from transformers.utils import is_torchvision_available

    is_torchvision_available()  # Transformers remembers the answer, and so never imports the placeholder.
    for name in ("arange", "empty", "tensor", "zeros"):
        setattr(torch, name, unpinned(getattr(torch, name)))
    torch.Tensor.pin_memory = torch.Tensor.clone  # type: ignore[assignment, method-assign]


class PlaceholderFinder(MetaPathFinder, Loader):
    def find_spec(self, name: str, _path: Sequence[str] | None, _target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "sglang":
            prepare_libraries()
        absent = "sglang" in sys.modules and any(f"{name}.".startswith(f"{package}.") for package in ABSENT)
        return ModuleSpec(name, self, is_package=True) if absent else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Placeholder(spec.name)

    def exec_module(self, _module: ModuleType) -> None:
        pass


sys.meta_path.insert(0, PlaceholderFinder())
