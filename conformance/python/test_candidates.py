"""Python candidates, honest and faulty, through the thinmm command."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
COMMAND = Path(os.environ["THINMM_BUILD"], "bin/thinmm")
WORKLOAD = """
loads = [1, 16]
depth = 2

[[layer]]
name = "sliced"
n = 64
k = 128
slice = { rows = 16, up_to_m = 8 }

[[layer]]
name = "router"
n = 8
k = 128
dtype = "f32"
"""
HONEST = """
import torch

def prepare(weights):
    assert set(weights) == {"sliced", "router"}
    return weights

def honest(data, state):
    config = data["config"]
    w = state[config["layer"]][: config["n"]]
    return (w.double() @ data["x"].double().T).to(w.dtype).T  # a transposed view

kernel_fn = honest
"""


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def thinmm(tmp_path):
    """Runs the command on a candidate's source; gives its exit status, its output and the failures it reported."""

    def run(stage, source, *options, **variables):
        (tmp_path / "candidate.py").write_text(source)
        (tmp_path / "small.toml").write_text(WORKLOAD)
        command = [COMMAND, stage, "--candidate", "candidate.py", "--json", "results.json", *options]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, check=False)
        output = done.stdout + done.stderr
        print(output)
        results = json.loads((tmp_path / "results.json").read_text()) if done.returncode < 2 else {}
        checks = results.get("check", {}).get("checks", [])
        return done.returncode, output, [failure for check in checks for failure in check["failures"]]

    return run


def small(device, *options):
    return "--device", device, "--workload", "small.toml", *options


def with_kernel(body):
    return HONEST + "\ndef kernel_fn(data, state):\n" + textwrap.indent(textwrap.dedent(body), "    ")


def calls_of(failure):
    return [step.get("call", {}) for step in failure["case"]["steps"]]


def test_a_transposed_result_passes_the_gate(thinmm, device):
    assert thinmm("gate", HONEST, *small(device))[0] == 0


def test_the_thinmm_example_passes(thinmm, device):
    assert thinmm("check", (EXAMPLES / "thinmm_candidate.py").read_text(), *small(device))[0] == 0


def test_a_fault_at_one_m_is_found(thinmm):
    source = with_kernel("return honest(data, state) * (1.5 if data['config']['m'] == 77 else 1)")
    status, _, failures = thinmm("check", source, *small("host"))
    assert status == 1
    assert [call["m"] for call in calls_of(failures[0])] == [77]


FAULTS = {
    "counts on zeroed memory": (
        """
        y = honest(data, state)
        return torch.empty(y.shape, dtype=y.dtype, device=y.device).add_(y)
        """,
        "nan",
    ),
    "caches by address": (
        """
        key = data["x"].data_ptr(), *data["config"].values()
        return state.setdefault(key, honest(data, state)).clone()
        """,
        "were wrong",
    ),
    "changes x": ("y = honest(data, state)\ndata['x'].add_(1)\nreturn y", "changed x"),
    "raises": ("raise KeyError('no such tile')", "no such tile"),
    "returns another type": ("return honest(data, state).half()", "returned torch.float16"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(thinmm, device, fault):
    body, expected = FAULTS[fault]
    status, _, failures = thinmm("check", with_kernel(body), *small(device, "--m", "3"))
    assert status == 1
    assert any(expected in failure["message"].lower() for failure in failures)


def test_compiling_has_a_deadline_of_its_own(thinmm):
    source = "import time\n" + with_kernel(
        """
        if not hasattr(time, "compiled"):
            time.compiled = time.sleep(2)
        return honest(data, state)
        """
    )
    options = small("host", "--m", "3", "--only", "every-m", "--deadline", "1")
    assert thinmm("check", source, *options)[0] == 0


@pytest.mark.parametrize(
    ("source", "variables", "expected"),
    [
        ("def prepare(weights): pass", {}, "kernel_fn(data, state)"),
        ("\nimport no_such_module", {}, 'candidate.py", line 2'),
        (HONEST, {"THINMM_PYTHON": "no-such-python"}, "no-such-python"),
    ],
    ids=["no kernel_fn", "import error", "no interpreter"],
)
def test_a_file_that_cannot_be_loaded_is_bad_input(thinmm, source, variables, expected):
    status, output, _ = thinmm("check", source, *small("host"), **variables)
    assert status == 2
    assert expected in output


@pytest.mark.gpu
def test_the_triton_example_passes_the_gate(thinmm):
    assert thinmm("gate", (EXAMPLES / "triton_candidate.py").read_text(), "--device", "cuda")[0] == 0


@pytest.mark.gpu
def test_a_broken_triton_example_fails_with_a_shrunk_case(thinmm):
    """Its grid leaves out the last, partial block of rows; the least M that shows this is one block and a row."""
    example = (EXAMPLES / "triton_candidate.py").read_text()
    broken = example.replace("triton.cdiv(m, BLOCK_M)", "max(m // BLOCK_M, 1)")
    assert broken != example
    status, _, failures = thinmm("check", broken, *small("cuda", "--m", "200"))
    assert status == 1
    assert [call["m"] for call in calls_of(failures[0])] == [33]
    assert "thinmm replay" in failures[0]["rerun"]
