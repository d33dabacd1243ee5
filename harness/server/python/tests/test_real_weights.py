"""--weights, on a checkpoint that is written here without the code that reads it."""

import json
import struct

import pytest

N, K = 64, 256
ONE, HUGE = 0x3F80, 0x4E80  # in BF16
# Right for every matrix but one that holds the huge weight.
CLIPPING = """
def prepare(weights):
    return {name: weight.clamp(max=2.0**28) for name, weight in weights.items()}

def kernel_fn(data, state):
    return (data["x"].double() @ state[data["config"]["layer"]].double().T).bfloat16()
"""


@pytest.fixture
def checkpoint(tmp_path):
    """Three layers of weights between 1 and 2, and in the last of them five huge ones."""
    header, data = {}, b""
    for layer in range(3):
        bits = [ONE + (7 * index + layer) % 128 for index in range(N * K)]
        if layer == 2:
            bits[: 5 * 2049 : 2049] = [HUGE] * 5
        offsets = [len(data), len(data) + 2 * N * K]
        header[f"layers.{layer}.up.weight"] = {"dtype": "BF16", "shape": [N, K], "data_offsets": offsets}
        data += struct.pack(f"<{N * K}H", *bits)
    text = json.dumps(header).encode()
    (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return tmp_path


def test_info_counts_each_matrixs_escapes(thinmm, device, checkpoint):
    results = thinmm("info", "--device", device, "--weights", checkpoint).results
    assert [layer["name"] for layer in results["workload"]["layers"]] == ["up"]
    assert [matrix["escapes"] for matrix in results["weights"]] == [0, 0, 5]
    assert all(12 <= matrix["bits_per_weight"] < 13 for matrix in results["weights"])


def test_every_matrix_is_checked_on_its_own_values(thinmm, device, checkpoint):
    options = "--device", device, "--weights", checkpoint, "--m", "2"
    assert thinmm("check", *options).status == 0
    run = thinmm("check", *options, source=CLIPPING)
    assert run.status == 1
    assert run.saved_case["plans"][0]["source"]["tensor"] == "layers.2.up.weight"


@pytest.mark.parametrize(("ending", "cause"), [(b"", "truncated"), (b"\xc0\x7f", "nan at row 63, column 255")])
def test_a_damaged_file_is_bad_input(thinmm, checkpoint, ending, cause):
    file = checkpoint / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-2] + ending)
    run = thinmm("check", "--device", "host", "--weights", file, "--only", "checkpoint")
    assert run.status == 2
    assert cause in run.output
