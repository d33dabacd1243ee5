"""What vLLM finds under the name `thinmm`. It makes an instance only if the flag is given."""

from __future__ import annotations

from typing import Any

import torch
import vllm
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig
from vllm.platforms import current_platform

from .requirements import LosslessConfig, check_card, check_version


class ThinmmConfig(LosslessConfig, QuantizationConfig):
    """vLLM makes it in the process that the user started, and pickles it for the workers."""

    def __init__(self) -> None:
        super().__init__()
        check_version("vLLM", vllm.__version__)
        # The platform asks NVML: starting CUDA here would break the workers that are forked later.
        capability = current_platform.get_device_capability()
        name = current_platform.get_device_name() if capability else current_platform.device_name
        check_card(current_platform.device_type, name, capability and capability.major)

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        from .vllm_layers import method_for

        return method_for(layer, prefix)
