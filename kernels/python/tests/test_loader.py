"""Finding cuBLASLt, tried with stand-ins for a CUDA release that no machine has."""

import subprocess
from pathlib import Path

import pytest

from thinmm._loader import OLDEST_CUDA, load_library


def build_library(path, source, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-xc", "-", "-xnone", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def test_cublaslt_is_found_beside_pytorch_or_named_as_missing(tmp_path, monkeypatch):
    cublaslt = build_library(tmp_path / "site/nvidia/cu99/lib/libcublasLt.so.99", "int lt(void) { return 7; }")
    ours = build_library(tmp_path / "libthinmm.so", "int lt(void); int probe(void) { return lt(); }", cublaslt)
    monkeypatch.setenv("THINMM_LIBRARY", str(ours))
    with pytest.raises(ImportError, match=r"needs libcublasLt\.so\.99.*CUDA 12\.6 or later"):
        load_library()
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert load_library().probe() == 7


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("THINMM_LIBRARY", str(tmp_path / "absent.so"))
    with pytest.raises(ImportError, match=r"absent\.so does not exist"):
        load_library()


@pytest.mark.parametrize(("version", "accepted"), [("11.8.89", False), ("12.4.131", False), (OLDEST_CUDA, True)])
def test_the_build_refuses_what_the_loader_does_not_advise(version, accepted):
    check = Path(__file__).parents[3] / "cmake/OldestCuda.cmake"
    command = ["cmake", f"-DCMAKE_CUDA_COMPILER_VERSION={version}", "-P", check]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode == 0) == accepted
    assert (f"needs CUDA {OLDEST_CUDA} or later" in result.stderr) != accepted
