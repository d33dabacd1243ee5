"""Files with linear(x, weight[, bias]) and perhaps pack(weight)."""

import shlex
import subprocess
import textwrap

import pytest

RIGHT = """
import torch

def right(x, weight, bias=None):
    return (x.double() @ weight.double().T + (0 if bias is None else bias.double())).to(weight.dtype)

linear = right
"""
FLAGS = {"y-f32", "compact", "batch-invariance"}


def with_linear(body, parameters="x, weight, bias"):
    return RIGHT + f"\ndef linear({parameters}):\n" + textwrap.indent(textwrap.dedent(body), "    ") + "\n"


def check(thinmm, checks, source, device="host"):
    return thinmm("check", "--device", device, "--shape", "16x64", "--only", checks, source=source)


def test_a_packed_candidate_gets_all_but_the_flags(thinmm, device):
    source = with_linear("return right(x, packed['transposed'].T, bias)", "x, packed, bias")
    source += "def pack(weight):\n    return {'transposed': weight.T.contiguous()}"
    options = "--shape", "16x64", "--m", "1,9", "--replays", "3", "--fuzz-time", "1", "--sample-time", "200ms"
    run = thinmm("gate", "--device", device, *options, source=source)
    assert (run.results["check"]["verdict"], run.results["fuzz"]["verdict"]) == ("passed", "passed")
    assert run.results["perf"]["verdict"] != "failed"  # On a shared machine it may be inconclusive.
    left_out = {c["name"] for c in run.results["check"]["checks"] if c["cases"] == 0 and "GPU" not in c["note"]}
    assert left_out - {"capture-first"} == FLAGS
    assert run.results["fuzz"]["skipped"] == 0


FAULTS = {
    "edges": "return right(x, weight, bias) * (len(weight) != 33)",
    "k-tail": "k = x.shape[1] // 8 * 8\nreturn right(x[:, :k], weight[:, :k], bias)",
    "strides": "return right(x, weight.as_strided(weight.shape, (weight.shape[1], 1)), bias)",
    "alignment": "return right(x.as_strided(x.shape, x.stride(), x.storage_offset() // 8 * 8), weight, bias)",
    "bias": "y = right(x, weight)\nreturn y if bias is None else y + bias",
    "empty": "return right(x, weight, bias).view(len(x), -1)",
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_beyond_the_workload_is_found(thinmm, name):
    run = check(thinmm, f"scored,{name}", with_linear(FAULTS[name]))
    assert {c["name"]: c["verdict"] for c in run.results["check"]["checks"]} == {"scored": "passed", name: "failed"}


def test_a_store_past_the_end_of_y_is_found(thinmm):
    """With M = 0 it raises IndexError, which is another fault and not a smaller case of this one."""
    whole_pairs = """
        y = x.new_empty(len(x), len(weight)).copy_(right(x, weight))
        __import__("ctypes").memset(y.data_ptr() + y.nbytes, 0, len(x) % 2 * y[0].nbytes)
        return y
        """
    run = check(thinmm, "scored", with_linear(whole_pairs))
    assert {failure["message"].partition(",")[0] for failure in run.failures} == {"linear wrote past the end of y"}
    assert run.failures[-1]["case"].startswith("W 1x1 ones: call M=1 ")


# Right on one stream. The pause lets the other stream's call in between.
SHARED_SCRATCH = """
import time
scratch = {}

def shared(x, weight):
    y = right(x, weight)
    kept = scratch.setdefault((y.shape, y.dtype), y).copy_(y)
    torch.cuda._sleep(100_000) if x.is_cuda else time.sleep(1e-4)
    return kept.clone()
"""
FORMS = {
    "plain": "linear = shared",
    "challenge": "prepare = dict\ndef kernel_fn(data, state): return shared(data['x'], state[data['config']['layer']])",
}


@pytest.mark.parametrize("form", FORMS)
def test_scratch_that_two_streams_share_is_found(thinmm, device, form):
    run = check(thinmm, "scored,two-streams", RIGHT + SHARED_SCRATCH + FORMS[form], device)
    assert [c["verdict"] for c in run.results["check"]["checks"]] == ["passed", "failed"]


def test_declining_skips_a_case_but_never_the_workloads(thinmm):
    declining = "if x.shape[1] % {}:\n    raise NotImplementedError('whole tiles only')\nreturn right(x, weight)"
    run = check(thinmm, "scored,edges,bias", with_linear(declining.format(64), "x, weight"))
    assert run.status == 0
    checks = {c["name"]: c for c in run.results["check"]["checks"]}
    assert min(checks["edges"]["cases"], checks["edges"]["skipped"]) > 0
    assert "whole tiles only" in checks["edges"]["note"]
    assert (checks["bias"]["cases"], checks["bias"]["note"]) == (0, "the candidate has no parameter named bias")

    run = check(thinmm, "scored", with_linear(declining.format(128), "x, weight"))
    assert run.status == 1
    assert "may not be skipped" in run.failures[0]["message"]


def test_a_result_that_the_next_call_overwrites_is_found(thinmm):
    source = with_linear("y = right(x, weight, bias)\nreturn kept.setdefault(y.shape, y).copy_(y)") + "kept = {}"
    assert "overwrote the result of an earlier call" in check(thinmm, "call-order", source).failures[0]["message"]


def test_weights_cached_by_their_address_are_found_again_by_replay(thinmm):
    cached = "return right(x, kept.setdefault((weight.data_ptr(), weight.shape), weight.clone()), bias)"
    source = with_linear(cached) + "kept = {}"
    run = check(thinmm, "same-addresses", source)
    replay = subprocess.run(shlex.split(run.failures[0]["rerun"]), cwd=run.folder, capture_output=True, check=False)
    assert b"FAILED (whole)" in replay.stdout


def test_batch_invariance_is_checked_where_it_is_promised(thinmm):
    """Both sum in FP32, column by column. One goes backwards from nine tokens."""
    in_order = """
        terms = (x.float()[:, None] * weight.float()).unbind(-1)
        return sum(terms[:: -1 if len(x) > {} else 1]).to(weight.dtype)
        """
    for most, status in ((1 << 20, 0), (8, 1)):
        source = with_linear(in_order.format(most), "x, weight") + "BATCH_INVARIANT = True"
        run = check(thinmm, "batch-invariance", source)
        assert (run.status, {failure["kind"] for failure in run.failures}) == (
            status,
            {"same-bits"} if status else set(),
        )


def test_an_assertion_is_told_how_to_decline_and_a_parser_sees_no_arguments(thinmm):
    source = with_linear("assert len(x) % 64 == 0") + "import argparse\nargparse.ArgumentParser().parse_args()"
    assert "by raising NotImplementedError" in check(thinmm, "scored", source).failures[0]["message"]
