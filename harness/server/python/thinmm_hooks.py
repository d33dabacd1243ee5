"""What passes between the worker and Python. It mirrors python_candidate.cpp."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int64, c_uint64, c_void_p


class Call(ctypes.Structure):
    _fields_ = (
        ("layer", c_char_p),
        ("x", c_void_p),
        ("m", c_int64),
        ("ldx", c_int64),
        ("first_row", c_int64),
        ("rows", c_int64),
        ("bias", c_void_p),
        ("ids", c_void_p),
        ("weights", c_void_p),
        ("top_k", c_int64),
        ("stream", c_void_p),
        ("capture", c_uint64),
        ("poison", c_int64),
        ("is_new", c_int64),
        ("y", c_void_p),
        ("row_stride", c_int64),
        ("col_stride", c_int64),
    )


FAILED, DECLINED = 0, -1


class Hooks(ctypes.Structure):
    _fields_ = (
        ("load", CFUNCTYPE(c_int64, c_char_p)),
        ("describe", CFUNCTYPE(c_int64, c_int64)),
        ("prepare", CFUNCTYPE(c_int64, c_int64, c_char_p)),
        ("project", CFUNCTYPE(c_int64, c_int64, POINTER(Call))),
        ("unpack", CFUNCTYPE(c_int64, c_int64, c_char_p)),
        ("drop", CFUNCTYPE(None, c_int64)),
        ("last_text", CFUNCTYPE(c_void_p)),
    )
