"""What pip is told to install, by the compiler that it finds. Nothing is compiled here."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ASK = """
import json, platform, sys
platform.machine = lambda: sys.argv[2]
import build_backend
settings = json.loads(sys.argv[1])
print(*build_backend.get_requires_for_build_wheel(settings))
name = build_backend.prepare_metadata_for_build_wheel(sys.argv[3], settings)
print(open(f"{sys.argv[3]}/{name}/METADATA").read())
"""


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backend")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, "scikit-build-core"], check=True)
    return folder


@pytest.mark.parametrize(
    ("has_nvcc", "settings", "variables", "machine", "takes_wheels"),
    [
        (False, {}, {}, "x86_64", True),
        (True, {}, {}, "x86_64", False),
        (False, {}, {"CUDACXX": "/opt/nvcc"}, "x86_64", False),
        (False, {"cmake.define.THINMM_CUDA": "OFF"}, {}, "x86_64", False),
        (False, {}, {"CMAKE_ARGS": "-DTHINMM_CUDA=0"}, "x86_64", False),
        (False, {}, {}, "ppc64le", False),
    ],
)
def test_wheels_stand_in_for_a_missing_nvcc(backend, tmp_path, has_nvcc, settings, variables, machine, takes_wheels):
    for program, name in (("cmake", "cmake"), ("true", "nvcc" if has_nvcc else "other")):
        (tmp_path / name).symlink_to(shutil.which(program))
    variables = variables | {"PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(map(str, (ROOT / "cmake", backend)))}
    command = sys.executable, "-B", "-c", ASK, json.dumps(settings), machine, tmp_path
    output = subprocess.run(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "Requires-Dist: torch" in output
    assert ("cuda-toolkit[" in output) == ("Requires-Dist: nvidia-cublas" in output) == takes_wheels
