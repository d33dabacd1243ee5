"""What the thinmm command says of a model."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from thinmm_gate._command import find_program

CONFIGS = Path(__file__).parents[3] / "reference/model/configs"


def info(model: Path | str, ranks: int = 1) -> Any:
    """Raises ValueError with a refusal's message."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "info.json")
        options = "--device", "host", "--model", str(model), "--tp", str(ranks), "--json", str(file)
        run = subprocess.run([find_program(), "info", *options], capture_output=True, text=True, check=False)
        if run.returncode != 0:
            raise ValueError(run.stderr)
        return json.loads(file.read_text())


def assert_agrees_with_log(memory: Mapping[str, int], line: str) -> None:
    found = re.search(r"packed (\d+) of \d+ linear layers(?: and (\d+) of [^,]*)?, from (\S+) to (\S+) MiB", line)
    assert found is not None, line
    assert (int(found[1]), int(found[2] or 0)) == (memory["packed_linear_layers"], memory["packed_expert_layers"]), line
    logged = [float(number.replace(",", "")) for number in (found[3], found[4])]
    ours = [memory[key] / 2**20 for key in ("packed_bytes_before", "packed_bytes_after")]
    assert ours == pytest.approx(logged, rel=0.005), line
