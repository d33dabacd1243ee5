"""check_includes.py FILE...

Run from the repository's root. Prints each include that points the wrong way, and each circle of folders that include
one another, and then exits with status 1. docs/architecture.md gives the reasons for the layers.
"""

import graphlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# The folders inside each of these, from the top layer down. A folder includes only from layers below its own.
LAYERS = {
    Path(): ["cli", "conformance fuzz perf", "harness", "reference", "support"],
    Path("harness"): ["client server", "protocol"],
    Path("kernels"): ["api", "cublaslt dispatch host sm90", "cuda", "plan", "format"],
    Path("kernels/sm90"): ["experts packed plain stream wide", "parts"],
}
PUBLIC_HEADERS = Path("kernels/include")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def includes_of(file: Path) -> Iterator[tuple[int, Path]]:
    """The line and the target of each include of a file of ours, the public headers aside."""
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
        if match := INCLUDE.match(line):
            places = (Path(os.path.normpath(folder / match[1])) for folder in (file.parent, Path(), Path("kernels")))
            target = next((place for place in places if place.is_file()), None)
            if target and not target.is_relative_to(PUBLIC_HEADERS):
                yield number, target


def parting(file: Path, target: Path) -> tuple[Path, Path]:
    """The two folders in which their paths part. A file directly in the common folder gives that folder."""
    depth = len(Path(os.path.commonpath([file.parent, target.parent])).parts) + 1
    return Path(*file.parent.parts[:depth]), Path(*target.parent.parts[:depth])


def objection(file: Path, target: Path) -> str | None:
    source, sink = parting(file, target)
    if source == sink or (file.stem.endswith("_test") and target.is_relative_to("support/testing")):
        return None
    if sink == Path("kernels"):
        return "the library is reached through its public headers alone"
    if source == Path("kernels"):
        return "the library needs nothing of the gate"
    if source.parent != sink.parent or source.parent not in LAYERS:
        return None
    depths = {name: depth for depth, layer in enumerate(LAYERS[source.parent]) for name in layer.split()}
    for folder in (source, sink):
        if folder.name not in depths:
            return f"{folder}/ has no place among the layers in ci/check_includes.py"
    return None if depths[source.name] < depths[sink.name] else f"{sink}/ does not lie below {source}/"


def findings(files: list[Path]) -> Iterator[str]:
    needs: dict[Path, set[Path]] = defaultdict(set)
    for file in files:
        for number, target in includes_of(file):
            if reason := objection(file, target):
                yield f"{file}:{number}: includes {target}, but {reason}"
            elif file.parent != target.parent:
                source, sink = parting(file, target)
                needs[source].add(sink)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        yield "these folders include each other: " + " <- ".join(map(str, error.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(findings([Path(name) for name in sys.argv[1:]])) or None)
