"""Puts a function through the gate from a test."""

from __future__ import annotations

import functools
import inspect
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ._command import environment, find_program

_FAILED, _INCONCLUSIVE = 1, 4
_CANDIDATE = '''\
"""Written by thinmm_gate.assert_passes, for the gate and for thinmm replay."""

import functools
import importlib.util
import pickle
import sys

sys.path[:0] = {path!r}


def _import(name, file):
    """pytest can give a test's module a name that no import finds."""
    if name not in sys.modules:
        try:
            spec = importlib.util.find_spec(name)
        except ImportError:
            spec = None
        if spec is None or spec.origin != file:
            spec = importlib.util.spec_from_file_location(name, file)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(name)


'''


def _import_expression(function: Callable[..., object], caller: str) -> str:
    """By identity: torch.compile's result, for one, bears the name of the function that it wraps."""
    for name in (getattr(function, "__module__", None), caller, *sys.modules):
        variables = getattr(sys.modules.get(name or ""), "__dict__", {})
        for attribute, value in list(variables.items()):
            if value is function and variables.get("__file__"):
                # Under its own name a script would call the gate again.
                module = "__thinmm_main__" if name == "__main__" else name
                return f"getattr(_import({module!r}, {variables['__file__']!r}), {attribute!r})"
    if isinstance(function, functools.partial):
        try:
            arguments, keywords = (f"pickle.loads({pickle.dumps(x)!r})" for x in (function.args, function.keywords))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(f"the arguments of {function!r} go to another process, so they must pickle") from error
        return f"functools.partial({_import_expression(function.func, caller)}, *{arguments}, **{keywords})"
    raise TypeError(
        f"the gate imports {function!r} in a process of its own, so it must have a name at the top level of a module"
    )


def _source(caller: str, **functions: Callable[..., object] | None) -> str:
    source = _CANDIDATE.format(path=[str(Path(entry).absolute()) for entry in sys.path])
    for name, function in functions.items():
        if function is not None:
            source += f"{name} = {_import_expression(function, caller)}\n"
    return source


def _words(options: dict[str, object]) -> Iterator[str]:
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        values = list(given) if isinstance(given, (list, tuple, range)) else [given]
        if name in {"m", "only", "skip"}:
            values = [",".join(map(str, values))]
        for value in values:
            if value is True:
                yield flag
            elif value is not False and value is not None:
                yield from (flag, str(value))


def _shrunk_case(results: dict[str, Any]) -> str | None:
    stages = [*results.get("check", {}).get("checks", []), {"name": "fuzz", **results.get("fuzz", {})}]
    for stage in stages:
        if failures := stage.get("failures"):
            failure = next((f for f in failures if "shrunk from" in f["message"]), failures[0])
            message = failure["message"].replace("\nshrunk from the case before", "")
            return f"{stage['name']} failed on {failure['case']}\n{failure['kind']}: {message}\n{failure['rerun']}"
    return None


def assert_passes(
    linear: Callable[..., object],
    *,
    pack: Callable[..., object] | None = None,
    unpack: Callable[..., object] | None = None,
    batch_invariant: bool = False,
    command: str = "gate",
    **options: object,
) -> dict[str, Any]:
    """Runs `thinmm gate`, or another command, on linear(x, weight[, bias]), and returns its results.

    The options are the command's: `shape="96x384"`, `m=[1, 8]`, `min_speedup=1.1`, `keep_going=True`.
    `baseline` may also be a function like `linear`.
    A wrong kernel raises AssertionError with the shrunk case; bad options or the lack of a GPU raise RuntimeError.
    """
    __tracebackhide__ = True
    caller = inspect.stack(0)[1].frame.f_globals.get("__name__", "")
    promise = f"BATCH_INVARIANT = {bool(batch_invariant)}\n"
    sources = {"candidate": _source(caller, linear=linear, pack=pack, unpack=unpack) + promise}
    if callable(baseline := options.get("baseline")):
        sources["baseline"] = _source(caller, linear=baseline)
    program = find_program()

    folder = Path(tempfile.mkdtemp(prefix="thinmm-"))
    options = {"json": folder / "results.json", "failures": None if command == "perf" else folder, **options}
    for side, source in sources.items():
        options[side] = file = folder / f"{side}.py"
        file.write_text(source, encoding="utf-8")
    failed = False
    try:
        done = subprocess.run(
            [program, command, *_words(options)],
            env=environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        print(done.stdout, end="")
        if done.returncode not in {0, _FAILED, _INCONCLUSIVE}:
            raise RuntimeError(done.stdout.strip())
        report = Path(str(options["json"]))
        results: dict[str, Any] = json.loads(report.read_bytes()) if report.exists() else {}
        has_floor = any(options.get(name) not in {None, "none"} for name in ("min_speedup", "floors"))
        failed = done.returncode == _FAILED or (done.returncode == _INCONCLUSIVE and has_floor)
    finally:
        if not failed:  # The replay command needs it.
            shutil.rmtree(folder)
    if failed:
        raise AssertionError(_shrunk_case(results) or done.stdout.rpartition("== perf ==")[2].strip())
    if done.returncode == _INCONCLUSIVE:
        warnings.warn("the kernel is right, but the machine was too noisy to time it", stacklevel=2)
    return results
