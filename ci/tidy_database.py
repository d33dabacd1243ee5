"""tidy_database.py BUILD_FOLDER DATABASE_FOLDER FILE...

Writes a compile database for clang-tidy, and prints the files to run it on, the slow ones first.
clang rejects nvcc's command lines, CMake lists a file once for each target that builds it, and examples that users
compile are not listed at all.
"""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def preprocessor_flags(words: list[str], folder: Path) -> list[str]:
    flags: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--options-file":
            flags += preprocessor_flags(shlex.split((folder / next(rest)).read_text()), folder)
        elif word == "-isystem":
            flags += [word, next(rest)]
        elif word.startswith("-isystem="):
            flags += word.split("=", 1)
        elif word.startswith(("-I", "-D", "-march=", "-mavx", "-mfma")):
            flags.append(word)
    return flags


def language_flags(file: Path, cuda: Path | None) -> list[str]:
    headers = ["-isystem", f"{cuda}/include", "-isystem", f"{cuda}/include/cccl"] if cuda else []
    if file.suffix == ".c":
        return ["-x", "c", "-std=c11", *headers]
    if file.suffix == ".cu":
        device = [f"--cuda-path={cuda}", "--cuda-gpu-arch=sm_90a", "--cuda-host-only", "-Wno-unknown-cuda-version"]
        return ["-x", "cuda", "-std=c++20", "-D_CG_CLUSTER_INTRINSICS_AVAILABLE", *device, *headers]
    return ["-x", "c++", "-std=c++20", *headers]


def included_sources(unity_file: Path) -> set[Path]:
    return {Path(name).resolve() for name in re.findall(r'#include "(.*)"', unity_file.read_text())}


def main() -> None:
    build, database, *named = (Path(name).resolve() for name in sys.argv[1:])
    nvcc = shutil.which("nvcc")
    cuda = Path(nvcc).resolve().parent.parent if nvcc else None
    flags = {
        Path(entry["file"]).resolve(): preprocessor_flags(shlex.split(entry["command"]), Path(entry["directory"]))
        for entry in json.loads((build / "compile_commands.json").read_text())
    }

    # Sources that are compiled together are linted together, if all of them are asked for.
    together, alone = [], set(named)
    for unity_file in [file for file in flags if file.parent.name == "Unity"]:
        sources = included_sources(unity_file)
        flags.update(dict.fromkeys(sources, flags[unity_file]))
        if sources <= set(named):
            together.append(unity_file)
            alone -= sources
    files = together + sorted(alone)

    not_built = [f"-I{ROOT}", f"-I{ROOT}/kernels", f"-I{ROOT}/kernels/include", "-DTHINMM_WITH_CUDA=0"]
    entries = [
        {
            "directory": str(build),
            "file": str(file),
            "arguments": ["clang", *flags.get(file, not_built), *language_flags(file, cuda), "-c", str(file)],
        }
        for file in files
    ]
    (database / "compile_commands.json").write_text(json.dumps(entries, indent=1))
    print(*files, sep="\n")


if __name__ == "__main__":
    main()
