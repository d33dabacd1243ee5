"""Installs thinmm in each way that users do, and uses it from outside the checkout."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["THINMM_BUILD"])
VERSION = re.search(r"project\(thinmm VERSION ([0-9.]+)", (ROOT / "CMakeLists.txt").read_text())[1]
# Nothing may lead back to the checkout's package or the build's library.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("THINMM_", "PYTHON"))}
# The library alone must build without these.
GATE_DEPENDENCIES = ("GTest", "Eigen3", "fmt", "nlohmann_json", "tomlplusplus", "CLI11", "rapidcheck")


def run(*command, cwd, status=0, **variables):
    result = subprocess.run(
        command,
        cwd=cwd,
        env=ENVIRONMENT | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def pip(*arguments, cwd):
    """Builds with the same options and relative paths as the checkout's build, so that ccache has the objects."""
    pattern = r"^(THINMM_CUDA|THINMM_WERROR|CMAKE_(?:C|CXX|CUDA)_COMPILER(?:_LAUNCHER)?):\w+=(.*)$"
    options = dict(re.findall(pattern, (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
    options |= {f"CMAKE_DISABLE_FIND_PACKAGE_{name}": "ON" for name in GATE_DEPENDENCIES}
    variables = {
        "SKBUILD_CMAKE_DEFINE": ";".join(f"{name}={value}" for name, value in options.items()),
        "SKBUILD_BUILD_DIR": "build",
        "TMPDIR": str(cwd),
        "CCACHE_BASEDIR": str(cwd),
    }
    return run(sys.executable, "-m", "pip", *arguments, cwd=cwd, **variables)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Made from the working tree, so that it has what is not yet committed."""
    folder = tmp_path_factory.mktemp("git") / "thinmm.git"
    run("git", "init", "--bare", folder, cwd=ROOT)
    git = "git", f"--git-dir={folder}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test@localhost"
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-verify", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    return folder


def install(requirement, folder):
    """Into a new environment that borrows this one's PyTorch. Returns its folder of packages."""
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    python = folder / "venv/bin/python"
    pip("--python", python, "install", "--no-deps", requirement, cwd=folder)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder / "venv"}))
    (packages / "torch.pth").write_text(str(Path(importlib.util.find_spec("torch").origin).parents[1]))
    return packages


def run_readme_example(packages, folder):
    section = (ROOT / "README.md").read_text().partition("## From PyTorch")[2]
    example = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    (folder / "example.py").write_text(example + "print(thinmm.__version__, thinmm._abi.lib._name)\n")
    output = run("venv/bin/python", "example.py", cwd=folder)
    assert "swapped 2 of 2" in output
    assert f"{VERSION} {packages / 'thinmm/libthinmm.so'}" in output
    assert (packages / "thinmm/py.typed").exists()


def test_one_wheel_for_every_python(repository, tmp_path):
    run("git", "clone", repository, "source", cwd=tmp_path)
    pip("wheel", "--no-deps", "./source", cwd=tmp_path)
    shutil.rmtree(tmp_path / "source")
    (wheel,) = tmp_path.glob(f"thinmm-{VERSION}-py3-none-linux_*.whl")
    run_readme_example(install(wheel, tmp_path), tmp_path)
    only_pips = {"PATH": str(tmp_path / "venv/bin")}
    assert "ci/setup build && pip install ." in run("thinmm", "gate", cwd=tmp_path, status=2, **only_pips)
    # pip's script does not hide a command that came from CMake.
    assert VERSION in run("thinmm", "--version", cwd=tmp_path, PATH=f"{only_pips['PATH']}:{BUILD / 'bin'}")


def test_a_git_url(repository, tmp_path):
    run_readme_example(install(f"git+file://{repository}", tmp_path), tmp_path)


TILED_KERNEL = """
def linear(x, weight, *, tile):
    parts = zip(x.float().split(tile, 1), weight.float().split(tile, 1))
    return sum(left @ right.T for left, right in parts).to(weight.dtype)
"""


def run_authors_examples(programs, folder, **variables):
    page = (ROOT / "docs/your-repository.md").read_text()
    examples = dict(re.findall(r"```(python|cmake)\n(.*?)```", page, re.DOTALL))
    folder.mkdir()
    (folder / "my_kernels.py").write_text(TILED_KERNEL)
    (folder / "test_tiles.py").write_text(examples["python"])
    pip("--python", programs / "python", "install", f"pytest=={pytest.__version__}", cwd=folder)
    assert "2 passed" in run(programs / "python", "-m", "pytest", cwd=folder, **variables)

    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\n" + examples["cmake"]
    )
    briefly = "--device;host;--shape;16x64;--m;1;--only;scored;--fuzz-time;100ms;--sample-time;100ms"
    settings = f"-DKERNEL={BUILD / 'lib/candidates/host_naive.so'}", f"-DGATE_OPTIONS={briefly}"
    run("cmake", "-B", "build", f"-DCMAKE_PROGRAM_PATH={programs}", *settings, cwd=folder, **variables)
    assert "gate passed" in run("ctest", "--verbose", cwd=folder / "build")


def test_the_wheel_of_ci_holds_the_command(tmp_path):
    run(ROOT / "ci/wheel", "dist", cwd=tmp_path)
    (wheel,) = tmp_path.glob(f"dist/thinmm-{VERSION}-py3-none-linux_*.whl")
    packages = install(wheel, tmp_path)

    linked = run("ldd", *packages.glob("thinmm_gate/bin/*"), *packages.glob("thinmm_gate/lib*/*"), cwd=tmp_path)
    outside = {name for name, path in re.findall(r"lib(\S+)\.so\S* => (\S+)", linked) if str(packages) not in path}
    assert {name for name in outside if not name.startswith("cu")} <= {
        "c",
        "m",
        "dl",
        "rt",
        "pthread",
        "stdc++",
        "gcc_s",
    }

    no_compiler = {"PATH": str(tmp_path / "venv/bin")}
    briefly = "--device", "host", "--shape", "32x128", "--m", "1,9", "--only", "scored,bias"
    timed = "--fuzz-time", "200ms", "--sample-time", "200ms"
    assert "gate passed" in run("thinmm", "gate", *briefly, *timed, cwd=tmp_path, **no_compiler)
    (tmp_path / "kernel.py").write_text("from thinmm import linear, pack")
    assert "check passed" in run("thinmm", "check", *briefly, "--candidate", "kernel.py", cwd=tmp_path, **no_compiler)
    run_authors_examples(tmp_path / "venv/bin", tmp_path / "author")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", cwd=folder)
    return (folder / "first").rename(folder / "moved here")


def test_nothing_installed_refers_to_the_build(prefix):
    for binary in (*prefix.glob("bin/*"), *prefix.glob("lib/*.so")):
        linked = run("ldd", binary, cwd=prefix)
        assert str(BUILD) not in linked
        assert "not found" not in linked


def test_no_binary_looks_for_libraries_in_the_current_folder(prefix):
    binaries = [file for root in (BUILD, prefix) for file in (*root.glob("bin/*"), *root.glob("lib/**/*.so"))]
    paths = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", run("readelf", "--dynamic", *binaries, cwd=prefix))
    assert paths
    assert [path for path in paths if not all(entry.startswith(("/", "$ORIGIN")) for entry in path.split(":"))] == []


def test_the_installed_gate_runs(prefix, tmp_path):
    briefly = "--shape", "32x128", "--m", "1,9", "--fuzz-time", "200ms", "--sample-time", "200ms"
    output = run(prefix / "bin/thinmm", "gate", "--device", "host", *briefly, cwd=tmp_path)
    assert "no GPU kernel ran" in output.splitlines()[-1]


def test_the_installed_gate_takes_a_python_candidate(prefix, tmp_path):
    check = prefix / "bin/thinmm", "check", "--device", "host", "--shape", "32x128", "--m", "3", "--candidate"
    shutil.copytree(ROOT / "kernels/python/thinmm", tmp_path / "site/thinmm")
    python = {"THINMM_PYTHON": sys.executable, "PYTHONPATH": str(tmp_path / "site")}
    library = str(prefix / "lib/libthinmm.so")
    run(*check, prefix / "share/thinmm/examples/thinmm_candidate.py", cwd=tmp_path, THINMM_LIBRARY=library, **python)


def test_a_separate_cmake_project_links_and_runs(prefix, tmp_path):
    shutil.copytree(Path(__file__).with_name("consumer"), tmp_path / "consumer")
    run("cmake", "-S", "consumer", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run("build/from_c", cwd=tmp_path) == f"{VERSION}\n"
    assert run("build/from_cpp", cwd=tmp_path) == "21 43\n8 16\nstatus 1\n"
    assert f"libthinmm.so.{VERSION.partition('.')[0]} => {prefix}" in run("ldd", "build/from_c", cwd=tmp_path)
