"""What SGLang finds under the name `thinmm`. It makes an instance only if the flag is given."""

from __future__ import annotations

from typing import Any

import sglang
import torch
from sglang.srt.layers.quantization.base_config import QuantizationConfig

from .requirements import LosslessConfig, check_card, check_version


class ThinmmConfig(LosslessConfig, QuantizationConfig):
    """SGLang makes it in each scheduler, just before the model."""

    def __init__(self) -> None:
        super().__init__()
        check_version("SGLang", sglang.__version__)
        from sglang.srt.runtime_context import get_device  # An unsupported version may lack it.

        device_type = get_device().device
        if device_type == "cuda":
            check_card(device_type, torch.cuda.get_device_name(), torch.cuda.get_device_capability()[0])
        else:
            check_card(device_type, device_type, None)

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        from .sglang_layers import method_for

        return method_for(layer, prefix)

    def get_scaled_act_names(self) -> list[str]:
        return []
