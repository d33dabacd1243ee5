"""Finds libthinmm and the cuBLASLt that it was linked against."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import torch  # Loaded first, so that a matching cuBLASLt of PyTorch's serves both.

OLDEST_CUDA = "12.6"  # As in cmake/OldestCuda.cmake.


def _cublaslt_folders(major: str) -> Iterator[Path]:
    for entry in sys.path:
        yield Path(entry, "nvidia", f"cu{major}", "lib")
        yield Path(entry, "nvidia", "cublas", "lib")
    yield Path(sys.prefix, "lib")
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if variable in os.environ:
            yield Path(os.environ[variable], "lib64")
    yield from sorted(Path("/usr/local").glob("cuda*/lib64"))


def _load_cublaslt(major: str) -> None:
    name = f"libcublasLt.so.{major}"
    for folder in _cublaslt_folders(major):
        if (folder / name).is_file():
            ctypes.CDLL(str(folder / name))
            return
    raise ImportError(
        f"thinmm was built with CUDA {major} and needs {name}, which neither PyTorch {torch.__version__} nor the "
        f"system provides. Install a PyTorch built for CUDA {major} or NVIDIA's cuBLAS {major} wheel, set CUDA_HOME "
        f"to a CUDA {major} toolkit, or build thinmm again with another toolkit: CUDA {OLDEST_CUDA} or later."
    )


def load_library() -> ctypes.CDLL:
    """The library that THINMM_LIBRARY names, or else the one in this package."""
    path = Path(os.environ.get("THINMM_LIBRARY") or Path(__file__).with_name("libthinmm.so")).absolute()
    if not path.is_file():
        raise ImportError(f"{path} does not exist: install thinmm with pip, or set THINMM_LIBRARY to a libthinmm.so")
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        missing = re.search(r"libcublasLt\.so\.(\d+): cannot open", str(error))
        if missing is None:
            raise ImportError(f"cannot load {path}: {error}") from error
    _load_cublaslt(missing[1])
    return ctypes.CDLL(str(path))
