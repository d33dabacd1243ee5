"""Files with unpack(packed), whose weights are the reference's."""

import math
from pathlib import Path

import pytest

EXAMPLE = (Path(__file__).resolve().parents[4] / "examples/four_bit_candidate.py").read_text()
SMALL = "--device", "host", "--shape", "16x128", "--m", "1,9"


def test_the_example_passes_and_every_report_says_on_what(thinmm, tmp_path):
    checks = "--only", "scored,slices,bias,same-addresses,non-finite,identity,families,exact,cancellation"
    reports = "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml"
    run = thinmm("gate", *SMALL, *checks, "--fuzz-time", "1", "--sample-time", "100ms", *reports, source=EXAMPLE)
    assert run.status == 0
    # Steps of about 2.3 / 7 standard deviations, and an error that is uniform over a step.
    assert run.results["weight_error"] == pytest.approx(2.3 / 7 / 12**0.5, rel=0.15)
    assert run.results["perf"]["shapes"][0]["read_bytes"] == 16 * 128 // 2 + 16 * 4 * 2
    for text in (run.output, *((tmp_path / name).read_text() for name in reports[1::2])):
        assert "passed on changed weights" in text


def test_the_challenge_demands_the_original_weights(thinmm):
    run = thinmm("check", *SMALL, "--only", "scored", "--level", "challenge", source=EXAMPLE)
    assert run.failures[0]["kind"] == "whole"


FAULTS = {
    "neighbouring scale": ("* packed.scales\n", "* packed.scales.roll(1, 1)\n"),
    "swapped nibbles": ("padded[:, column::2]", "padded[:, 1 - column :: 2]"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_wrong_decoder_fails_with_a_shrunk_case(thinmm, name):
    run = thinmm("check", *SMALL, "--only", "scored", source=EXAMPLE.replace(*FAULTS[name]))
    assert any("shrunk from" in failure["message"] for failure in run.failures)
    assert math.prod(run.saved_shape) < 16 * 128


def test_weights_of_another_type_are_named(thinmm):
    run = thinmm("check", *SMALL, source=EXAMPLE.replace("[:, : packed.k]", ".float()"))
    assert "unpack returned torch.float32 [16, 128], not torch.bfloat16" in run.failures[0]["message"]
