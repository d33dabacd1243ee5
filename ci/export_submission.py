#!/usr/bin/env python3
"""Writes the library as one submission.py for the Open Kernel Challenge. Needs CMake and nvcc, but compiles nothing."""

from __future__ import annotations

import argparse
import hashlib
import itertools
import json
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 1_000_000

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
# Those of CMake's flags that change the code. The targets are replaced by the challenge's one.
CODE_FLAG = re.compile(r"-O|-std=|-f(?!orward)|-Xptxas=|--(?!generate-code|options-file)")
HOPPER_FLAGS = [
    "-gencode=arch=compute_90a,code=sm_90a",
    "-Xcompiler=-fvisibility=hidden",
    "-U__CUDA_NO_BFLOAT16_CONVERSIONS__",  # PyTorch defines it.
]
TABLE_ENTRY = re.compile(r"^dtype=(\w+) rows=(\d+) k=(\d+) m=(\d+)(?:-(\d+))? route=(\S+)", re.MULTILINE)
READS = re.compile(r"\b(\w*getenv|environ|i?fstream|fopen)\b")


class ExportError(Exception):
    pass


def scored_routes() -> set[str]:
    """Each table's first choice for each call that the challenge times, and its next where that is cuBLASLt."""
    workload = tomllib.loads((ROOT / "reference/workloads/muse.toml").read_text(encoding="utf-8"))
    routes = set()
    for table, layer, m in itertools.product(ROOT.glob("kernels/**/*.table"), workload["layer"], workload["loads"]):
        part = layer.get("slice", {"up_to_m": 0})
        matrix = layer.get("dtype", "bf16"), part["rows"] if m <= part["up_to_m"] else layer["n"], layer["k"]
        listed = [
            route
            for dtype, rows, k, least, most, route in TABLE_ENTRY.findall(table.read_text(encoding="utf-8"))
            if (dtype, int(rows), int(k)) == matrix and int(least) <= m <= int(most or least)
        ]
        if not listed:
            raise ExportError(f"{table.name} has no route for {layer['name']} at M = {m}; run thinmm tune")
        routes.update([route for route in listed if not route.startswith("cublaslt")][:1])
    return routes


@dataclass
class Unit:
    """What load_inline compiles at once: sources one after another, each header where it is first included."""

    build: Path
    lines: list[str] = field(default_factory=list)
    defines: dict[str, str] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    included: set[Path] = field(default_factory=set)

    def add_source(self, file: Path, words: list[str]) -> None:
        for word in words:
            if word.startswith("-D"):
                name, _, value = word[2:].partition("=")
                self.defines[name] = value or "1"
            elif CODE_FLAG.match(word) and word not in self.flags:
                self.flags.append(word)
        self.add_file(file, [Path(word[2:]) for word in words if word.startswith("-I")])

    def add_file(self, file: Path, folders: list[Path]) -> None:
        name = file.name if file.is_relative_to(self.build) else file.relative_to(ROOT)
        self.lines.append(f"// ---- {name} ----")
        for line in file.read_text(encoding="utf-8").splitlines():
            include = INCLUDE.match(line)
            places = [(folder / include[1]).resolve() for folder in (file.parent, *folders)] if include else []
            header = next((p for p in places if p.is_file() and {ROOT, self.build} & set(p.parents)), None)
            if header is None:
                self.lines += [line] if line != "#pragma once" else []
            elif header not in self.included:
                if header.suffix != ".inc":
                    self.included.add(header)
                self.add_file(header, folders)
                self.lines.append(f"// ---- {name}, continued ----")

    def text(self) -> str:
        text = "\n".join([f"#define {name} {value}" for name, value in self.defines.items()] + self.lines)
        text = re.sub(r"// ---- \S+, continued ----\n+(?=// ----)", "", text)
        if "'''" in text:
            raise ExportError("the sources hold ''', which would end their string")
        if read := READS.search(text):
            raise ExportError(f"the sources use {read[0]}, but a submission reads no variable and no file")
        return re.sub(r"\n{3,}", "\n\n", text)


def library_units(build: Path) -> tuple[Unit, Unit]:
    """The host's sources and the GPU's, as CMake lists them for the library alone."""
    options = [f"-DTHINMM_{option}" for option in ("BUILD_GATE=OFF", "CUDA=ON", "UNITY=OFF", "ENVIRONMENT=OFF")]
    # All the kernels would take too long to compile. At other M the cost model chooses among those that are left.
    options.append("-DTHINMM_ONLY_ROUTES=" + " ".join(sorted(scored_routes())))
    options += "-DCMAKE_BUILD_TYPE=Release", "-GNinja"
    cmake = subprocess.run(["cmake", "-S", ROOT, "-B", build, *options], capture_output=True, text=True, check=False)
    if cmake.returncode != 0:
        raise ExportError(f"CMake could not configure the library with CUDA:\n{cmake.stderr}")
    host, cuda = Unit(build), Unit(build)
    for entry in sorted(json.loads((build / "compile_commands.json").read_bytes()), key=lambda entry: entry["file"]):
        file = Path(entry["file"]).resolve()
        (cuda if file.suffix == ".cu" else host).add_source(file, shlex.split(entry["command"]))
    return host, cuda


def submission() -> bytes:
    with tempfile.TemporaryDirectory(prefix="thinmm-") as build:
        host, cuda = library_units(Path(build).resolve())
    parts = {
        "version": host.defines["THINMM_VERSION"].strip('"'),
        "host_source": host.text(),
        "cuda_source": cuda.text(),
        "host_flags": json.dumps(host.flags),
        "cuda_flags": json.dumps(cuda.flags + HOPPER_FLAGS),
    }
    # PyTorch keeps one build for each name.
    parts["digest"] = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
    template = (ROOT / "ci/submission.py.in").read_text(encoding="utf-8")
    whole = re.sub(r"@(\w+)@", lambda name: parts[name[1]], template).encode()
    if len(whole) > MOST_BYTES:
        raise ExportError(f"the submission would have {len(whole)} bytes, and the challenge takes {MOST_BYTES}")
    return whole


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="default: build/submission.py")
    file = parser.parse_args().file or ROOT / "build/submission.py"
    try:
        whole = submission()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(whole)
    except (ExportError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    print(f"Wrote {len(whole)} bytes to {file}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
