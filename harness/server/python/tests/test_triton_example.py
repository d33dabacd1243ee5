import math
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
EXAMPLE = Path(__file__).resolve().parents[4] / "examples/triton_candidate.py"
ON_SMALL_SHAPES = "--device", "cuda", "--shape", "512x1000", "--shape", "64x512:f32", "--candidate", EXAMPLE


def test_it_passes_the_checks(thinmm):
    run = thinmm("check", *ON_SMALL_SHAPES, "--deadline", "2m")  # It shares the GPU and the cores.
    assert run.status == 0
    assert sum(check["cases"] == 0 for check in run.results["check"]["checks"]) <= 5


def test_it_passes_the_gates_other_stages(thinmm):
    """Timing needs the GPU to itself, and the checks would hold it while Triton compiles for each of their cases."""
    assert thinmm("gate", *ON_SMALL_SHAPES, "--only", "scored", "--fuzz-time", "5", "--sample-time", "1").status == 0


def test_a_store_without_its_mask_is_found(thinmm):
    broken = EXAMPLE.read_text().replace("mask=(rows < m) & (columns < n))", "mask=columns < n)")
    run = thinmm("check", "--device", "cuda", "--shape", "256x1024", "--m", "31", "--only", "scored", source=broken)
    assert "wrote past the end of y" in run.failures[0]["message"]


def test_a_broken_copy_fails_with_a_shrunk_case(thinmm):
    """Its grid leaves out the last, partial block of rows; the least M that shows this is one block and a row."""
    broken = EXAMPLE.read_text().replace("triton.cdiv(m, BLOCK_M)", "max(m // BLOCK_M, 1)")
    for _ in range(2):  # The first run fills Triton's cache, or compiling could use up the shrinker's time.
        run = thinmm(
            "check", "--device", "cuda", "--shape", "256x1024", "--m", "200", "--only", "every-m", source=broken
        )
    assert run.status == 1
    assert [step["call"]["m"] for step in run.saved_case["steps"]] == [33]


@pytest.mark.parametrize(
    ("old", "new"), [("", ""), ("at // GROUP,", "(at // GROUP ^ 1),"), ("at % 2 == 0", "at % 2 == 1")]
)
def test_the_four_bit_kernel_passes_unless_it_takes_another_scale_or_nibble(thinmm, tmp_path, old, new):
    shutil.copy(EXAMPLE.with_name("four_bit_candidate.py"), tmp_path)
    source = EXAMPLE.with_name("triton_four_bit_candidate.py").read_text().replace(old, new)
    checks = "scored" if old else "scored,bias,replays,families"
    run = thinmm("check", "--device", "cuda", "--shape", "256x1024", "--only", checks, source=source)
    assert [failure["kind"] for failure in run.failures[:1]] == (["whole"] if old else [])
    assert run.results["weight_error"] > 0
    if old:
        assert math.prod(run.saved_shape) < 256 * 1024
