"""Operators take tensors, so a small one, its key, stands for each plan."""

from __future__ import annotations

import secrets
import weakref
from typing import TypeVar

import torch

from ._memory import refuse_capture

_Plan = TypeVar("_Plan")
_by_address: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
_by_serial: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


def new_key(plan: object, device: torch.device) -> torch.nn.Parameter:
    """Unlike a number, a tensor lets layers share compiled code.

    As a parameter it is never copied by torch.compile's CUDA graphs, and as a matrix never inlined.
    """
    serial = secrets.randbits(63)
    with torch.inference_mode(False):
        key = torch.nn.Parameter(torch.full((1, 1), serial, device=device), requires_grad=False)
    _by_address[key.data_ptr()] = _by_serial[serial] = plan
    return key


def plan_of(key: torch.Tensor, kind: type[_Plan]) -> _Plan:
    """The plan whose key this is, or is a copy of."""
    plan = _by_address.get(key.data_ptr())
    if plan is None:
        refuse_capture("look up a copy of a plan's key")
        plan = _by_serial.get(int(key))
    if not isinstance(plan, kind):
        raise RuntimeError("thinmm: this plan was released, or belongs to another process")
    return plan
