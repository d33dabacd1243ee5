import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Run:
    status: int
    output: str
    results: dict
    folder: Path

    @property
    def failures(self):
        return [failure for check in self.results["check"]["checks"] for failure in check["failures"]]

    @property
    def saved_case(self):
        """The file that holds the first failure once it is shrunk: that case follows the one it came from."""
        shrunk = next((failure for failure in self.failures if "shrunk from" in failure["message"]), self.failures[0])
        return json.loads((self.folder / shlex.split(shrunk["rerun"])[2]).read_text())

    @property
    def saved_shape(self):
        (plan,) = self.saved_case["plans"]
        return plan.get("n", 1), plan.get("k", 1)  # The file leaves defaults out.


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def thinmm(tmp_path):
    """Runs the command in a scratch folder, with `source` as its candidate and further environment variables."""

    def run(*arguments, source=None, **variables):
        results = tmp_path / "results.json"
        results.unlink(missing_ok=True)
        command = [Path(os.environ["THINMM_BUILD"], "bin/thinmm"), *arguments, "--json", results]
        if source is not None:
            (tmp_path / "candidate.py").write_text(source)
            command += "--candidate", "candidate.py"
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=False, **streams)
        print(done.stdout)
        return Run(done.returncode, done.stdout, json.loads(results.read_text()) if results.exists() else {}, tmp_path)

    return run
