"""The plug-in's overlapping launches of Inductor's kernels."""

import contextlib
import re

import pytest
import torch
from support import normal, same_bits
from torch._inductor.codegen.triton import TritonKernel, TritonScheduling
from torch._inductor.exc import InductorError
from torch._inductor.utils import run_and_get_code

import thinmm
from thinmm_engines.overlap import overlap_launches

OPTION = "triton.enable_pdl"
WAIT = "tl.extra.cuda.gdc_wait()"


@pytest.fixture(autouse=True)
def _no_choice(monkeypatch):
    monkeypatch.delenv("TORCHINDUCTOR_ENABLE_PDL", raising=False)


def test_it_is_on_in_every_pytorch_that_the_engines_bring():
    overlap_launches(options := {})
    assert options == ({OPTION: True} if torch.__version__ >= "2.11" else {})


def test_the_users_choice_stands(monkeypatch):
    overlap_launches(options := {OPTION: False})
    assert options == {OPTION: False}
    monkeypatch.setenv("TORCHINDUCTOR_ENABLE_PDL", "0")
    overlap_launches(options := {})
    assert not options


def first_statement(kernel):
    """After those that fix its sizes."""
    lines = kernel.partition("@triton.jit\n")[2].splitlines()[1:]
    return next(line.strip() for line in lines if not re.match(r" *\w*(numel|BLOCK)\b", line))


@pytest.mark.skipif(torch.__version__ < "2.11", reason="it stays off")
def test_even_a_kernel_that_loads_nothing_waits_first(monkeypatch):
    """Inductor writes Triton for the CPU as it would for a Hopper. Nothing compiles or runs that."""
    kernels = []
    monkeypatch.setattr(TritonKernel, "_enable_pdl_codegen", staticmethod(lambda: True))
    monkeypatch.setattr(TritonScheduling, "define_kernel", lambda _, source, *__, **___: kernels.append(source) or "k")
    monkeypatch.setattr("torch.utils._triton.triton_hash_with_backend", lambda: "")
    monkeypatch.setattr("torch._inductor.scheduler.has_triton", lambda: True)
    overlap_launches(options := {"cpu_backend": "triton", "fx_graph_cache": False})
    with contextlib.suppress(InductorError, NameError):
        torch.compile(lambda x: (x.softmax(-1), torch.full((7, 9), 3.0)), options=options)(torch.randn(4, 20000))
    assert list(map(first_statement, kernels)) == [WAIT, WAIT]


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [1, 32])
def test_every_kernel_waits_first_and_no_bit_changes(tokens):
    up, down = (thinmm.pack(normal(n, k, device="cuda") * k**-0.5) for n, k in ((8192, 2048), (2048, 4096)))

    def blocks(x):
        for _ in range(4):
            gate, value = thinmm.linear(torch.nn.functional.rms_norm(x, x.shape[-1:]), up).chunk(2, -1)
            x = x + thinmm.linear(torch.nn.functional.silu(gate) * value, down)
        return x, torch.full((tokens, 4096), 3, dtype=x.dtype, device=x.device)

    x = normal(tokens, 2048, device="cuda")
    same_order = {"deterministic": True, "fx_graph_cache": False}
    overlap_launches(options := dict(same_order))
    in_turn, overlapped = (torch.compile(blocks, options=o, fullgraph=True) for o in (same_order, options))
    with torch.no_grad():
        _, (source,) = run_and_get_code(overlapped, x)
        assert set(map(first_statement, source.split("async_compile.triton(")[1:])) == {WAIT}
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            results = overlapped(x)
        for _ in range(200):
            x.normal_()
            graph.replay()
            assert all(map(same_bits, results, in_turn(x)))
