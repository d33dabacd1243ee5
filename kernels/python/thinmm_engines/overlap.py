"""Lets a projection fetch its weights while Inductor's kernel before it, a norm or an activation, still runs."""

from __future__ import annotations

import functools
import os
from typing import Any

from torch._inductor.codegen.triton import TritonKernel

_OPTION, _VARIABLE = "triton.enable_pdl", "TORCHINDUCTOR_ENABLE_PDL"
_BEFORE_ACCESS, _AFTER_LOAD = "_handle_pdl_before_access", "_handle_pdl_after_load"
_HOOKS = _BEFORE_ACCESS, _AFTER_LOAD, "_enable_pdl_codegen", "GDC_WAIT", "GDC_LAUNCH"


def overlap_launches(inductor_options: dict[str, Any]) -> None:
    """Unless the user has chosen, or this PyTorch's waits cannot be made safe."""
    if _OPTION in inductor_options or _VARIABLE in os.environ or not all(hasattr(TritonKernel, n) for n in _HOOKS):
        return
    _wait_first_in_every_kernel()
    inductor_options[_OPTION] = True


@functools.cache
def _wait_first_in_every_kernel() -> None:
    """And then let the next kernel start.

    Inductor waits only at an access whose name it finds in the kernel before. That misses a buffer that is reused under
    another name, and a kernel that loads nothing may not wait at all.
    """

    def wait(kernel: Any, *_access: Any, **_options: Any) -> None:
        first = [kernel.GDC_WAIT, kernel.GDC_LAUNCH]
        if kernel._enable_pdl_codegen() and kernel.body._lines[:2] != first:
            kernel.body._lines[:0] = first

    setattr(TritonKernel, _BEFORE_ACCESS, wait)
    setattr(TritonKernel, _AFTER_LOAD, lambda *_: None)
