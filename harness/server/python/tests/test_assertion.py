"""thinmm_gate.assert_passes, on functions of this module."""

import functools
import shlex
import subprocess
import tempfile

import pytest

from thinmm_gate import assert_passes

SMALL = {"device": "host", "shape": "16x64", "command": "check", "only": ["scored", "every-m"], "m": [1, 40]}


@pytest.fixture(autouse=True)
def _temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def transpose(weight):
    return weight.T.double()


def product(x, transposed, rows=None):
    y = (x.double() @ transposed).bfloat16()
    y[len(x) if rows is None else rows :] = 0
    return y


# A wrapper that bears the name of the right function, as torch.compile's would.
one_tile = functools.wraps(product)(functools.partial(product, rows=32))


def test_a_right_function_passes_and_leaves_nothing(tmp_path):
    results = assert_passes(product, pack=transpose, **SMALL)
    assert [(check["name"], check["cases"]) for check in results["check"]["checks"]] == [("scored", 2), ("every-m", 2)]
    assert list(tmp_path.iterdir()) == []


def test_the_message_is_the_shrunk_case_and_it_replays():
    with pytest.raises(AssertionError, match=r"^scored failed on .*M=33\b") as failure:
        assert_passes(one_tile, pack=transpose, **SMALL)
    replay = subprocess.run(shlex.split(str(failure.value).splitlines()[-1]), capture_output=True, check=False)
    assert replay.returncode == 1
    assert b"M=33" in replay.stdout


def test_a_mistake_in_the_call_is_no_verdict_on_the_kernel():
    with pytest.raises(RuntimeError, match="--shap"):
        assert_passes(product, shap="16x64")
    with pytest.raises(TypeError, match="top level of a module"):
        assert_passes(lambda x, weight: x @ weight.T)


def untransposed(x, weight):
    return product(x, transpose(weight))


def test_a_partial_keeps_its_arguments():
    assert_passes(functools.partial(product, rows=40), pack=transpose, **SMALL)
    with pytest.raises(AssertionError, match=r"M=9\b"):
        assert_passes(functools.partial(product, rows=8), pack=transpose, **SMALL)


@pytest.mark.filterwarnings("ignore:the kernel is right")
def test_perf_takes_a_function_as_its_baseline():
    options = {"device": "host", "shape": "16x64", "command": "perf", "m": 1, "sample_time": "50ms"}
    results = assert_passes(product, pack=transpose, baseline=untransposed, **options)
    assert results["perf"]["baseline"].endswith("baseline.py")
