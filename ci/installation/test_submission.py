"""The library as one file for the challenge."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
THINMM = Path(os.environ["THINMM_BUILD"], "bin/thinmm")
pytestmark = pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")

# PyTorch for the CPU cannot compile CUDA, so this does. The kernels will not run, and are only parsed.
HOST_HALF = """
import importlib.util, pathlib, runpy, shutil, subprocess
from torch.utils import cpp_extension

def host_half(cuda_sources, extra_cuda_cflags, extra_cflags, extra_ldflags, load=cpp_extension.load_inline, **rest):
    kernels = pathlib.Path("kernels.cu").absolute()
    kernels.write_text("\\n".join(cuda_sources))
    flags = [*cpp_extension.COMMON_NVCC_FLAGS, *extra_cuda_cflags, "-Xcompiler=-fPIC,-O0", "-fdevice-syntax-only", "-w"]
    subprocess.run(["nvcc", *flags, "-c", kernels], check=True)
    toolkit = pathlib.Path(shutil.which("nvcc")).resolve().parents[1]
    headers = [f"{toolkit}/include"]
    if importlib.util.find_spec("pybind11"):  # conda-forge's PyTorch keeps it apart.
        headers.append(importlib.import_module("pybind11").get_include())
    folders = [f"{flag}{toolkit}/{name}" for flag in ("-L", "-Wl,-rpath,") for name in ("lib", "lib64")]
    linked = [str(kernels.with_suffix(".o")), *folders, *extra_ldflags, "-lcudart"]
    return load(extra_cflags=[*extra_cflags, "-O0"], extra_include_paths=headers, extra_ldflags=linked, **rest)

cpp_extension.load_inline = host_half
globals().update({name: value for name, value in runpy.run_path("submission.py").items() if name[0] != "_"})
"""


@pytest.fixture(scope="module")
def submission(tmp_path_factory):
    file = tmp_path_factory.mktemp("submission") / "submission.py"
    subprocess.run([sys.executable, ROOT / "ci/export_submission.py", file], check=True)
    return file


def check(file, *options):
    variables = os.environ | {"TORCH_EXTENSIONS_DIR": str(file.parent / "extensions")}
    subprocess.run([THINMM, "check", "--candidate", file, *options], cwd=file.parent, env=variables, check=True)


def test_it_keeps_the_challenges_rules(submission):
    text = submission.read_text()
    assert text.startswith("# okc: problem=muse_bf16_proj\n")
    assert submission.stat().st_size <= 1_000_000
    assert re.findall(r'getenv|environ\b|fstream|\bopen\(|#include "', text) == []
    assert str(ROOT) not in text
    for table in ROOT.glob("kernels/**/*.table"):
        assert table.read_text() in text


def test_it_compiles_only_some_of_the_kernels(submission):
    routes = re.search(r'#define THINMM_ONLY_ROUTES "(.+)"', submission.read_text())[1].split()
    tables = "".join(table.read_text() for table in ROOT.glob("kernels/**/*.table"))
    assert 0 < len(routes) <= 60
    assert all(f"route={route}\n" in tables for route in routes)


@pytest.mark.skipif(not Path(sysconfig.get_path("include"), "Python.h").exists(), reason="needs Python's headers")
def test_it_compiles_and_is_right_on_the_host(submission):
    candidate = submission.with_name("host_half.py")
    candidate.write_text(HOST_HALF)
    check(candidate, "--device", "host", "--shape", "64x256", "--shape", "8x256:f32", "--only", "scored")


@pytest.mark.skipif(shutil.which("nvidia-smi") is None, reason="needs a Hopper GPU")
def test_it_passes_the_challenges_tests_on_hopper(submission):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    check(submission, "--device", "cuda", "--only", "challenge,scored")
