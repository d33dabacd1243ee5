"""`--quantization thinmm` for vLLM and SGLang.

The plug-in takes the flag out of the engine's arguments. So the engine builds, checks and runs its stock model, with
its own methods, and only the weights of the large linear layers and the product with them are ours.

The engines load this package in every process that they start. It stands apart from `thinmm` so that, without the
flag, libthinmm is not loaded and the hooks pass every call through.

    hooks, requirements              how an engine's functions are wrapped; what is refused
    *_flag                           takes the flag, and carries it to the processes that load a model
    vllm_worker, sglang_scheduler    the engine's side of what follows
    packing                          when layers are packed, and when handed back
    methods                          which linear layers are packed, and what they then do
    experts, *_experts               the same for fused experts
    weights                          their parameters and plans, and the proof of a load
    updates                          whether a model is whole
    overlap                          the launches of the compiled kernels between the projections
"""

NAME = "thinmm"


def register_with_vllm() -> None:
    """The entry point in `vllm.general_plugins`."""
    from .vllm_flag import register

    register()


def register_with_sglang() -> None:
    """The entry point in `sglang.srt.plugins`."""
    from .sglang_flag import register

    register()
