"""Finds the gate's program, and starts it with this Python and its CUDA libraries."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

_MISSING = """\
this installation has the library but not the thinmm command, whose C++ dependencies were missing when pip built it.
To get the command, install a wheel that ci/wheel has built, or in a checkout run:
  ci/setup build && pip install ."""


def _places() -> Iterator[Path]:
    yield Path(__file__).parent / "bin"
    if library := os.environ.get("THINMM_LIBRARY"):
        yield Path(library).absolute().parent.parent / "bin"
    # pip's script must not hide a command that CMake has installed.
    yield from map(Path, os.get_exec_path())


def _is_program(file: Path) -> bool:
    """As opposed to pip's script, which leads back here."""
    if not (file.is_file() and os.access(file, os.R_OK | os.X_OK)):
        return False
    with file.open("rb") as contents:
        return contents.read(4) == b"\x7fELF"


def find_program() -> Path:
    for folder in _places():
        if _is_program(folder / "thinmm"):
            return folder / "thinmm"
    raise FileNotFoundError(_MISSING)


def environment() -> dict[str, str]:
    """NVIDIA's wheels, which PyTorch brings, stand in for a CUDA toolkit."""
    variables = dict(os.environ)
    variables["THINMM_PYTHON"] = variables.get("THINMM_PYTHON") or sys.executable
    wheels = [str(folder) for entry in sys.path for folder in sorted(Path(entry).absolute().glob("nvidia/*/lib"))]
    if wheels:
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [variables.get("LD_LIBRARY_PATH"), *wheels]))
    return variables


def main() -> None:
    try:
        program = find_program()
    except FileNotFoundError as error:
        print(f"thinmm: {error}", file=sys.stderr)
        sys.exit(2)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execve(program, sys.argv, environment())
