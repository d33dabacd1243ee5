"""`--quantization thinmm` for vLLM and SGLang.

The engines load this package in every process that they start. It stands apart from `thinmm` so that, until the flag
is given, it only registers a name: libthinmm is not loaded, and nothing in the engine is changed.

    requirements    versions, cards and options that are refused
    packing         what both engines share: which layers are packed, and when
    *_config        the class that an engine finds under the name
    *_layers        the engine's side of `packing`
"""

NAME = "thinmm"


def register_with_vllm() -> None:
    """The entry point in `vllm.general_plugins`."""
    from vllm.model_executor.layers.quantization import register_quantization_config

    from .vllm_config import ThinmmConfig

    register_quantization_config(NAME)(ThinmmConfig)


def register_with_sglang() -> None:
    """The entry point in `sglang.srt.plugins`."""
    from sglang.srt.layers.quantization import QUANTIZATION_METHODS
    from sglang.srt.server_args import add_quantization_method_choices

    from .sglang_config import ThinmmConfig

    QUANTIZATION_METHODS[NAME] = ThinmmConfig
    add_quantization_method_choices([NAME])
