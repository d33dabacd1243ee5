"""Takes the flag out of vLLM's arguments. It reaches the workers as a key of `additional_config`."""

from __future__ import annotations

import functools
import logging
import pkgutil
from typing import Any

import vllm

from . import NAME
from .hooks import wrap
from .requirements import check_model, using_hooks_of, warning_about_card, warning_about_version

logger = logging.getLogger(f"vllm.{NAME}")


def register() -> None:
    """Without these hooks vLLM works as ever, and refuses the flag as unknown."""
    try:
        with using_hooks_of("vLLM"):
            wrap(pkgutil.resolve_name("vllm.v1.worker.worker_base:WorkerWrapperBase"), "init_device", _start_worker)
            wrap(pkgutil.resolve_name("vllm.engine.arg_utils:EngineArgs"), "create_model_config", _take_flag)
    except ValueError as refusal:
        logger.warning("%s", refusal)


def _take_flag(create: Any, arguments: Any) -> Any:
    if arguments.quantization != NAME:
        return create(arguments)
    arguments.quantization = None
    if (arguments.speculative_config or {}).get("quantization") == NAME:  # A draft is packed with its target.
        arguments.speculative_config = {**arguments.speculative_config, "quantization": None}
    model = create(arguments)
    if _card_suits():
        check_model(model.dtype, model.quantization)
        arguments.additional_config = {**arguments.additional_config, NAME: ""}
    return model


def _card_suits() -> bool:
    from vllm.platforms import current_platform

    # The platform asks NVML: starting CUDA here would break the workers that are forked later.
    capability = current_platform.get_device_capability()
    name = current_platform.get_device_name() if capability else current_platform.device_name
    unsuited = warning_about_card(current_platform.device_type, name, capability and capability.major)
    if warning := unsuited or warning_about_version("vLLM", vllm.__version__):
        _warn_once(warning)
    return unsuited is None


@functools.cache
def _warn_once(warning: str) -> None:
    """`vllm serve` reads its arguments twice."""
    logger.warning("%s", warning)


def _start_worker(start: Any, wrapper: Any) -> None:
    extra = wrapper.vllm_config.additional_config
    if isinstance(extra, dict) and NAME in extra:
        import thinmm  # noqa: F401 - its own errors are no missing hook

        with using_hooks_of("vLLM"):
            from .vllm_worker import attach

            attach(wrapper.worker)
    start(wrapper)
