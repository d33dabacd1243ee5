"""Hosts the gate's worker for Python candidates: `python thinmm_worker.py libthinmm_worker.so`."""

from __future__ import annotations

import ctypes
import gc
import itertools
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from thinmm_hooks import DECLINED, FAILED, Hooks

_HOW_TO_DECLINE = "\nlinear, experts and pack decline a shape or a layout by raising NotImplementedError instead"


def _summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).rstrip()


def _with_traceback(error: BaseException) -> str:
    """The exception, then where in the candidate's code it arose."""
    ours = Path(__file__).resolve().parent
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if Path(frame.filename).resolve().parent != ours]
    return (_summary(error) + "\n" + "".join(traceback.format_list(theirs[:6]))).rstrip()


class Host:
    """Keeps the objects that C++ knows by number, and keeps exceptions from crossing into it."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._numbers = itertools.count(1)
        # By thread. A threading.local would not do: a thread of C++'s is new to Python in each callback.
        self._texts: dict[int, ctypes.Array[ctypes.c_char]] = {}
        functions: tuple[Callable[..., object], ...] = (
            self._guarded(self._load),
            self._guarded(self._describe),
            self._guarded(self._prepare),
            self._guarded(self._project),
            self._guarded(self._unpack),
            self._objects.__delitem__,
            lambda: ctypes.addressof(self._texts[threading.get_ident()]),
        )
        self.hooks = Hooks(*(field[1](function) for field, function in zip(Hooks._fields_, functions)))
        # PyTorch comes before the worker, so that it gets its own CUDA libraries and not the system's.
        self._obstacle = ""
        try:
            import thinmm_forms  # noqa: PLC0415 - a failure is reported once the worker serves
            import thinmm_submission  # noqa: PLC0415

            self._forms, self._submissions = thinmm_forms, thinmm_submission
        except Exception as error:
            self._obstacle = (
                f"a Python candidate needs PyTorch, and {sys.executable} cannot import it ({error}); "
                "set THINMM_PYTHON to the interpreter to use"
            )

    def _say(self, text: str) -> None:
        self._texts[threading.get_ident()] = ctypes.create_string_buffer(text.encode(errors="replace"))

    def _guarded(self, function: Callable[..., object]) -> Callable[..., int]:
        def call(*arguments: object) -> int:
            if self._obstacle:
                self._say(self._obstacle)
                return FAILED
            try:
                result = function(*arguments)
            except self._forms.DeclinedError as error:
                self._say(f"it raised {_summary(error.__cause__)}" if error.__cause__ else str(error))
                return DECLINED
            except self._forms.FormError as error:
                self._say(str(error))
                return FAILED
            except BaseException as error:  # sys.exit() in a candidate is a failure too.
                may_decline = isinstance(error, AssertionError) and function != self._load
                self._say(_with_traceback(error) + (_HOW_TO_DECLINE if may_decline else ""))
                return FAILED
            number = next(self._numbers)
            self._objects[number] = result
            return number

        return call

    def _load(self, request: bytes) -> object:
        return self._submissions.Submission(**json.loads(request))

    def _describe(self, submission: int) -> None:
        self._say(json.dumps(self._objects[submission].describe()))

    def _prepare(self, submission: int, request: bytes) -> object:
        return self._objects[submission].prepare(**json.loads(request))

    def _unpack(self, submission: int, request: bytes) -> None:
        self._say(str(self._objects[submission].unpack(**json.loads(request))))

    def _project(self, state: int, pointer: Any) -> object:
        call = pointer.contents
        result = self._objects[state].project(call)
        call.y = result.y.data_ptr()
        call.row_stride, call.col_stride = result.y.stride()
        return result


def main() -> None:
    gc.disable()  # Collections take a third of the time that PyTorch needs to load, and find little.
    host = Host()
    gc.freeze()
    gc.enable()
    status = ctypes.CDLL(sys.argv[1]).thinmm_worker_python_main(ctypes.byref(host.hooks))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # After a CUDA fault, PyTorch's destructors would abort.


if __name__ == "__main__":
    main()
