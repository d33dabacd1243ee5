"""pip's way into the build: scikit-build-core, with NVIDIA's compiler wheels where there is no nvcc.

pyproject.toml says what follows from each value of THINMM_COMPILER.
"""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.version import Version
from scikit_build_core import build

_MACHINES = "x86_64", "aarch64"
_OLDEST_GLIBC = Version("2.27")  # Of NVIDIA's wheels.
_OPTION_VARIABLES = "CMAKE_ARGS", "SKBUILD_CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE"
_NO_CUDA = re.compile(r"(THINMM_CUDA(:BOOL)?|wheel\.cmake)=(off|0|false|no?)\b", re.IGNORECASE)

Settings = Mapping[str, Any]


def _wheels_exist() -> bool:
    library, version = platform.libc_ver()
    return platform.machine() in _MACHINES and library == "glibc" and Version(version) >= _OLDEST_GLIBC


def choose_compiler(settings: Settings | None) -> str:
    """Gives "own" for the user's nvcc, "wheels", or "none" for a library that serves the CPU alone."""
    options = [os.environ.get(name, "") for name in _OPTION_VARIABLES]
    options += [f"{name}={value}" for name, value in (settings or {}).items()]
    if any(map(_NO_CUDA.search, options)):
        return "none"
    if shutil.which("nvcc") or os.environ.get("CUDACXX") or any("CMAKE_CUDA_COMPILER=" in text for text in options):
        return "own"
    return "wheels" if _wheels_exist() else "none"


def _prepend(variable: str, folder: Path | str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


@contextlib.contextmanager
def _toolkit_from_wheels() -> Iterator[None]:
    """A wheel holds no symbolic links, so its libraries lack the names by which a linker finds them."""
    try:
        toolkit = Path(str(metadata.distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13")))
    except metadata.PackageNotFoundError:
        raise SystemExit(
            "thinmm: there is no nvcc on the PATH, and NVIDIA's compiler wheels are not installed. Let pip isolate the "
            "build, or ask for a library for the CPU alone with -C cmake.define.THINMM_CUDA=OFF."
        ) from None
    with tempfile.TemporaryDirectory() as links:
        for library in (toolkit / "lib").glob("libcu*"):
            link = Path(links, re.sub(r"\.so\..*", ".so", library.name))
            if not link.exists():
                link.symlink_to(library)
        os.environ["CUDACXX"] = str(toolkit / "bin/nvcc")
        # CMake writes no folder of LIBRARY_PATH into a RUNPATH, and pip's will be gone.
        for variable in ("LIBRARY_PATH", "CMAKE_LIBRARY_PATH"):
            _prepend(variable, links)
        for variable in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
            _prepend(variable, toolkit / "lib")
        yield


def _hook(original: Callable[..., Any], settings_at: int, compiles: bool = False) -> Callable[..., Any]:
    """`settings_at` is the position of its argument `config_settings`."""

    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> Any:
        settings = args[settings_at] if len(args) > settings_at else kwargs.get("config_settings")
        compiler = os.environ["THINMM_COMPILER"] = choose_compiler(settings)
        with _toolkit_from_wheels() if compiles and compiler == "wheels" else contextlib.nullcontext():
            return original(*args, **kwargs)

    return hook


build_sdist, get_requires_for_build_sdist = build.build_sdist, build.get_requires_for_build_sdist
get_requires_for_build_wheel = _hook(build.get_requires_for_build_wheel, 0)
get_requires_for_build_editable = _hook(build.get_requires_for_build_editable, 0)
prepare_metadata_for_build_wheel = _hook(build.prepare_metadata_for_build_wheel, 1)
prepare_metadata_for_build_editable = _hook(build.prepare_metadata_for_build_editable, 1)
build_wheel = _hook(build.build_wheel, 1, compiles=True)
build_editable = _hook(build.build_editable, 1, compiles=True)
