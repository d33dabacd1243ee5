"""Python candidates, honest and faulty, through the thinmm command."""

import textwrap
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[4] / "examples"
WORKLOAD = Path(__file__).with_name("small.toml")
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


def small(device, *options):
    return "--device", device, "--workload", WORKLOAD, *options


def with_kernel(body):
    return HONEST + "\ndef kernel_fn(data, state):\n" + textwrap.indent(textwrap.dedent(body), "    ")


def test_a_transposed_result_is_checked_and_timed(thinmm, device):
    run = thinmm("gate", *small(device, "--fuzz-time", "1", "--sample-time", "200ms"), source=HONEST)
    assert (run.results["check"]["verdict"], run.results["fuzz"]["verdict"]) == ("passed", "passed")
    assert run.results["perf"]["verdict"] != "failed"  # On a shared machine it may be inconclusive.
    assert len(run.results["perf"]["shapes"]) == 4


def test_the_thinmm_example_passes(thinmm, device):
    assert thinmm("check", *small(device), "--candidate", EXAMPLES / "thinmm_candidate.py").status == 0


def test_a_fault_at_one_m_is_found(thinmm):
    source = with_kernel("return honest(data, state) * (1.5 if data['config']['m'] == 77 else 1)")
    run = thinmm("check", *small("host", "--only", "every-m"), source=source)
    assert run.status == 1
    assert [step["call"]["m"] for step in run.saved_case["steps"]] == [77]


FAULTS = {
    "counts on zeroed memory": (
        """
        x, config = data["x"], data["config"]
        y = x.new_empty(config["m"], config["n"], dtype=state[config["layer"]].dtype)
        return y.add_(honest(data, state))
        """,
        "every-m",
        "nan",
    ),
    "caches by address": (
        """
        key = data["x"].data_ptr(), *data["config"].values()
        return state.setdefault(key, honest(data, state)).clone()
        """,
        "queued",
        "were wrong",
    ),
    "changes x": ("y = honest(data, state)\ndata['x'].add_(1)\nreturn y", "every-m", "changed x"),
    "raises": ("raise KeyError('no such tile')", "every-m", "no such tile"),
    "returns another type": ("return honest(data, state).half()", "every-m", "returned torch.float16"),
}


@pytest.mark.parametrize(
    ("device", "fault"),
    [("host", fault) for fault in FAULTS] + [pytest.param("cuda", "counts on zeroed memory", marks=pytest.mark.gpu)],
)
def test_a_fault_is_named(thinmm, device, fault):
    body, check, expected = FAULTS[fault]
    run = thinmm("check", *small(device, "--m", "3", "--only", check), source=with_kernel(body))
    assert run.status == 1
    assert expected in run.failures[0]["message"]


def test_compiling_has_a_deadline_of_its_own(thinmm):
    source = "import time\n" + with_kernel(
        """
        if not hasattr(time, "compiled"):
            time.compiled = time.sleep(2)
        return honest(data, state)
        """
    )
    options = small("host", "--m", "3", "--only", "every-m", "--deadline", "1")
    assert thinmm("check", *options, source=source).status == 0


def test_a_compiler_that_hangs_is_a_verdict(thinmm):
    options = small("host", "--m", "3", "--only", "call-order", "--deadline", "1")
    run = thinmm("check", *options, source=with_kernel("__import__('time').sleep(600)"), THINMM_COMPILE_SECONDS="2")
    assert run.status == 1
    assert "no answer in 2 s" in run.failures[0]["message"]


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
    run = thinmm("check", *small("host"), source=source, **variables)
    assert run.status == 2
    assert expected in run.output
    assert "thinmm_imports.py" not in run.output
