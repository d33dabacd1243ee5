"""Takes the flag out of the options that SGLang resolves its arguments to."""

from __future__ import annotations

import logging
from typing import Any

import sglang
import torch

from . import NAME
from .requirements import check_hooks, using_hooks_of, warning_about_card, warning_about_version

logger = logging.getLogger(f"sglang.{NAME}")
_PUBLISH = "sglang.srt.runtime_context:publish"
_FIELDS = "quantization", "speculative_draft_model_quantization"


def register() -> None:
    """If this fails, SGLang logs why and works as ever, and refuses the flag as unknown."""
    with using_hooks_of("SGLang"):
        from sglang.srt.arg_groups.resolution_hooks import register_resolution_hook
        from sglang.srt.plugins.hook_registry import HookRegistry, HookType
        from sglang.srt.server_args import add_quantization_method_choices

    check_hooks("SGLang", [_PUBLISH, "sglang.srt.arg_groups.overrides:declare_resolution"])
    HookRegistry.register(_PUBLISH.replace(":", "."), _start_scheduler, HookType.AROUND)
    register_resolution_hook("validate_removed_options")(_take_flag)  # The first step that reads the arguments.
    add_quantization_method_choices([NAME])


def _take_flag(arguments: Any, next_step: Any) -> None:
    from sglang.srt.arg_groups.overrides import declare_resolution

    if arguments.quantization == NAME:
        declare_resolution(arguments, NAME, **{field: None for field in _FIELDS if getattr(arguments, field) == NAME})
    next_step(arguments)


def _start_scheduler(publish: Any, arguments: Any, *, role: str, **options: Any) -> Any:
    """The arguments themselves stay as the user gave them."""
    context = publish(arguments, role=role, **options)
    if role == "scheduler" and arguments.quantization == NAME and _card_suits():
        import thinmm  # noqa: F401 - its own errors are no missing hook

        with using_hooks_of("SGLang"):
            from .sglang_scheduler import attach

            attach()
    return context


def _card_suits() -> bool:
    with using_hooks_of("SGLang"):
        from sglang.srt.runtime_context import get_device, get_parallel

        device, is_first = get_device(), get_parallel().tp_rank == 0
        if device.device == "cuda":
            card = torch.cuda.get_device_properties(device.gpu_id)
            unsuited = warning_about_card(device.device, card.name, card.major)
        else:
            unsuited = warning_about_card(device.device, device.device, None)
    if is_first and (warning := unsuited or warning_about_version("SGLang", sglang.__version__)):
        logger.warning("%s", warning)
    return unsuited is None
