"""The C headers, as ctypes sees them."""

from __future__ import annotations

import ctypes
import os
import struct
from ctypes import POINTER, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p

from ._loader import load_library

OK, INVALID_ARGUMENT, UNSUPPORTED = 0, 1, 2
BF16, F32 = 0, 1
HOST, COMPACT, BATCH_INVARIANT, Y_F32 = 1, 2, 4, 8
FORMATS = ("plain", "packed", "hi_lo")
ACTIVATIONS = ("silu", "gelu", "gelu_tanh")
EXPERT_MATRICES = ("gate", "up", "down")
ALIGNMENT = 256

ALLOCATE = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_void_p)
RELEASE = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)


class ThinmmError(RuntimeError):
    """The library could not do what was asked."""


class UnsupportedError(ThinmmError):
    """A valid request that cannot be served, such as new weights that need more room than a plan has."""


class _Sized(ctypes.Structure):
    def __init__(self, **fields: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class Weights(_Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("data", c_void_p),
        ("n", c_int64),
        ("k", c_int64),
        ("ld", c_int64),
        ("dtype", c_int32),
        ("reserved", c_uint32),
    )


class Call(_Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("reserved", c_uint32),
        ("x", c_void_p),
        ("m", c_int64),
        ("ldx", c_int64),
        ("y", c_void_p),
        ("ldy", c_int64),
        ("first_row", c_int64),
        ("rows", c_int64),
        ("bias", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
    )


# The same struct as bytes, which are made in a fifth of the time. Every projection needs one.
CALL = struct.Struct("".join(kind._type_ for _, kind, *_ in Call._fields_))


class ExpertsWeights(_Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("gate_up", c_void_p),
        ("down", c_void_p),
        ("experts", c_int64),
        ("hidden", c_int64),
        ("inner", c_int64),
        ("activation", c_int32),
        ("reserved", c_uint32),
    )


# thinmm_experts_call, likewise as bytes.
EXPERTS_CALL = struct.Struct("IIPqqPqPPqPN")


class PlanFacts(_Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("format", c_int32),
        ("original_bytes", c_uint64),
        ("packed_bytes", c_uint64),
        ("owned_bytes", c_uint64),
        ("escapes", c_uint64),
        ("spilled", c_uint64),
        ("reason", c_char_p),
    )


class Allocator(_Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("reserved", c_uint32),
        ("context", c_void_p),
        ("allocate", ALLOCATE),
        ("release", RELEASE),
    )


class RouteChoice(_Sized):
    _fields_ = (("struct_size", c_uint32), ("reserved", c_uint32), ("name", c_char * 120), ("reason", c_char * 256))


lib = load_library()


def _declare(name: str, result: type | None, *arguments: type) -> None:
    function = getattr(lib, name)
    function.restype = result
    function.argtypes = arguments


_declare("thinmm_version", c_char_p)
_declare("thinmm_last_error", c_char_p)
_declare("thinmm_prepare_with", c_int, POINTER(Weights), POINTER(Allocator), c_void_p, POINTER(c_void_p))
_declare("thinmm_workspace_bytes", c_size_t, c_void_p)
_declare("thinmm_project", c_int, c_void_p, c_char_p, c_void_p)
_declare("thinmm_release", None, c_void_p)
_declare("thinmm_get_facts", c_int, c_void_p, POINTER(PlanFacts))
_declare("thinmm_unpack", c_int, c_void_p, c_void_p, c_int64, c_void_p)
_declare("thinmm_update", c_int, c_void_p, c_void_p, c_int64, c_void_p)
_declare("thinmm_explain_route", c_int, c_void_p, POINTER(Call), POINTER(RouteChoice))
_declare("thinmm_load_table", c_int, c_char_p)
_declare("thinmm_experts_prepare", c_int, POINTER(ExpertsWeights), POINTER(Allocator), c_void_p, POINTER(c_void_p))
_declare("thinmm_experts_workspace_bytes", c_size_t, c_void_p, c_int64, c_int64)
_declare("thinmm_experts_run", c_int, c_void_p, c_char_p, c_void_p)
_declare("thinmm_experts_release", None, c_void_p)
_declare("thinmm_experts_get_facts", c_int, c_void_p, POINTER(PlanFacts))
_declare("thinmm_experts_route", c_char_p, c_void_p, c_int64, c_int64)
_declare("thinmm_experts_unpack", c_int, c_void_p, c_int64, c_int32, c_void_p, c_int64, c_void_p)
_declare("thinmm_experts_update", c_int, c_void_p, c_int64, c_int32, c_void_p, c_int64, c_void_p)


def check(status: int) -> None:
    """Raises the exception that goes with a thinmm_status."""
    if status != OK:
        kind = {INVALID_ARGUMENT: ValueError, UNSUPPORTED: UnsupportedError}.get(status, ThinmmError)
        raise kind(f"thinmm: {lib.thinmm_last_error().decode(errors='replace')}")


def version() -> str:
    """The library's version."""
    return str(lib.thinmm_version().decode())


def load_table(path: str | os.PathLike[str] | None) -> None:
    """Makes plans packed from now on follow a table written by `thinmm tune`. None unloads it."""
    check(lib.thinmm_load_table(None if path is None else os.fsencode(path)))
