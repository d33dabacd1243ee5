"""Hosts the gate's worker for Python candidates: `python thinmm_worker.py libthinmm_worker.so`.

The structures and callbacks here mirror those of python_candidate.cpp.
"""

from __future__ import annotations

import ctypes
import itertools
import json
import os
import sys
import traceback
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int64, c_uint64, c_void_p
from typing import Any


class Call(ctypes.Structure):
    _fields_ = (
        ("layer", c_char_p),
        ("x", c_void_p),
        ("m", c_int64),
        ("rows", c_int64),
        ("stream", c_void_p),
        ("capture", c_uint64),
        ("poison", c_int64),
        ("y", c_void_p),
        ("row_stride", c_int64),
        ("col_stride", c_int64),
    )


LOAD = CFUNCTYPE(c_int64, c_char_p)
PREPARE = CFUNCTYPE(c_int64, c_int64, c_char_p)
PROJECT = CFUNCTYPE(c_int64, c_int64, POINTER(Call))
DROP = CFUNCTYPE(None, c_int64)
LAST_ERROR = CFUNCTYPE(c_void_p)


class Hooks(ctypes.Structure):
    _fields_ = (("load", LOAD), ("prepare", PREPARE), ("project", PROJECT), ("drop", DROP), ("last_error", LAST_ERROR))


def describe(error: BaseException) -> str:
    """The exception, then where in the candidate's code it arose."""
    ours = ("thinmm_worker.py", "thinmm_submission.py")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.endswith(ours)]
    lines = traceback.format_exception_only(type(error), error) + traceback.format_list(frames[:6])
    return "".join(lines).rstrip()


class Host:
    """Keeps the objects that C++ knows by number, and keeps exceptions from crossing into it."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._numbers = itertools.count(1)
        self._error = ctypes.create_string_buffer(b"")
        self.hooks = Hooks(
            LOAD(self._guarded(self._load)),
            PREPARE(self._guarded(self._prepare)),
            PROJECT(self._guarded(self._project)),
            DROP(self._objects.__delitem__),
            LAST_ERROR(lambda: ctypes.addressof(self._error)),
        )
        # PyTorch comes before the worker, so that it gets its own CUDA libraries and not the system's.
        self._submissions: Any = None
        try:
            import thinmm_submission  # noqa: PLC0415 - a failure is reported once the worker serves

            self._submissions = thinmm_submission
        except Exception as error:
            self._fail(
                f"a Python candidate needs PyTorch, and {sys.executable} cannot import it ({error}); "
                "set THINMM_PYTHON to the interpreter to use"
            )

    def _fail(self, message: str) -> None:
        self._error = ctypes.create_string_buffer(message.encode(errors="replace"))

    def _guarded(self, function: Callable[..., object]) -> Callable[..., int]:
        def call(*arguments: object) -> int:
            if self._submissions is None:
                return 0
            try:
                result = function(*arguments)
            except self._submissions.FormError as error:
                self._fail(str(error))
                return 0
            except BaseException as error:  # sys.exit() in a candidate is a failure too.
                self._fail(describe(error))
                return 0
            number = next(self._numbers)
            self._objects[number] = result
            return number

        return call

    def _load(self, request: bytes) -> object:
        return self._submissions.Submission(**json.loads(request))

    def _prepare(self, submission: int, request: bytes) -> object:
        return self._objects[submission].prepare(**json.loads(request))

    def _project(self, state: int, pointer: Any) -> object:
        call = pointer.contents
        result = self._objects[state].project(
            call.layer.decode(), call.x, call.m, call.rows, call.stream, call.capture, bool(call.poison)
        )
        call.y = result.y.data_ptr()
        call.row_stride, call.col_stride = result.y.stride()
        return result


def main() -> None:
    host = Host()
    status = ctypes.CDLL(sys.argv[1]).thinmm_worker_python_main(ctypes.byref(host.hooks))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # After a CUDA fault, PyTorch's destructors would abort.


if __name__ == "__main__":
    main()
