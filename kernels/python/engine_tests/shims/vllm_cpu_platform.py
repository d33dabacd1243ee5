"""vLLM's CPU platform, with PyTorch in place of the C++ operators that only its CPU build has."""

import importlib
from typing import Any

import torch
from vllm.platforms.cpu import CpuPlatform


class TorchOnlyPlatform(CpuPlatform):
    simple_compile_backend = "eager"  # Inductor would spend most of the tests' time on the sampler.

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        """Keeps the piecewise compilation that a GPU would use."""
        compilation = vllm_config.compilation_config
        mode = compilation.mode
        super().check_and_update_config(vllm_config)
        compilation.mode = mode
        compilation.compile_sizes = compilation.compile_sizes or []
        vllm_config.kernel_config.enable_jit_warmup = False  # Triton's interpreter compiles nothing.

    @classmethod
    def import_kernels(cls) -> None:
        operators: Any = torch.ops._C
        operators.init_cpu_memory_env = lambda _nodes: None
        operators.compute_slot_mapping_kernel_impl = map_slots
        operators.silu_and_mul = None  # A layer looks it up even where custom operators are off.

    @classmethod
    def get_attn_backend_cls(cls, *args: Any, **kwargs: Any) -> Any:
        """The first call that comes after all of vLLM is imported."""
        from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass
        from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackend, ops
        from vllm.v1.sample.ops import topk_topp_sampler

        FixFunctionalizationPass.__call__ = lambda *_: None  # It looks for CUDA operators in the graph.
        topk_topp_sampler.compiled_random_sample = lambda logits: torch.multinomial(logits.softmax(-1), 1).view(-1)
        ops.cpu_attn_get_scheduler_metadata = lambda *_, **__: None
        ops.cpu_attn_reshape_and_cache = write_cache
        ops.cpu_attention_with_kv_cache = attend
        CPUAttentionBackend.supports_batch_invariance = lambda: True
        importlib.import_module("vllm_cpu_experts")
        return super().get_attn_backend_cls(*args, **kwargs)


def map_slots(
    starts: torch.Tensor, positions: torch.Tensor, table: torch.Tensor, slots: torch.Tensor, block_size: int
) -> None:
    request = torch.repeat_interleave(starts.diff())
    position = positions[: len(request)]
    slots[: len(request)] = table[request, position // block_size] * block_size + position % block_size


def write_cache(*tensors: Any, **_: Any) -> None:
    """A cache is [blocks, heads, tokens of a block, head size]."""
    key, value, key_cache, value_cache, slots = tensors[:5]
    where = slots // key_cache.shape[2], slots % key_cache.shape[2]
    for new, cache in ((key, key_cache), (value, value_cache)):
        cache.transpose(1, 2)[where] = new[: len(slots)]


def attend(
    query: torch.Tensor, key_cache: torch.Tensor, value_cache: torch.Tensor, output: torch.Tensor, **call: Any
) -> None:
    """One token at a time, so that its result does not depend on the batch."""
    _, kv_heads, block_size, head_size = key_cache.shape
    ends = call["query_start_loc"].tolist()
    for request, length in enumerate(call["seq_lens"].tolist()):
        for token in range(ends[request], ends[request + 1]):
            seen = torch.arange(length - (ends[request + 1] - 1 - token))
            where = call["block_table"][request, seen // block_size].long(), seen % block_size
            keys, values = (cache.transpose(1, 2)[where].float() for cache in (key_cache, value_cache))
            scores = torch.einsum("hgd,thd->hgt", query[token].float().view(kv_heads, -1, head_size), keys)
            mixed = torch.einsum("hgt,thd->hgd", (scores * call["scale"]).softmax(-1), values)
            output[token] = mixed.flatten(0, 1)
