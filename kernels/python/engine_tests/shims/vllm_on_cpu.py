"""A vLLM platform plug-in, with which the wheel that vLLM publishes for CUDA runs on a CPU."""


def platform_name() -> str:
    """vLLM calls this before most of it can be imported."""
    return "vllm_cpu_platform.TorchOnlyPlatform"
