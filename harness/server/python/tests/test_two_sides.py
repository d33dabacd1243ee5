"""A candidate and its baseline share a process, and must not share their code."""

import hashlib

import pytest

KERNEL = "def linear(x, weight):\n    return (x.double() @ weight.double().T).to(weight.dtype)\n"
# It answers with NaN to any side but its own.
HELPER = "def factor(side):\n    return 1 if side == {side!r} else float('nan')\n"
SIDE = """
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).with_name("vendored")))
import helper
from package import inner

def linear(x, weight):
    import late, elsewhere
    factor = min(module.factor({side!r}) == 1 for module in (helper, inner, late, elsewhere))
    return (x.double() @ weight.double().T).to(weight.dtype) * factor
"""
# As Triton does with its launchers, where the candidate lies in the home folder.
CACHED_EXTENSION = """
import importlib.util, pathlib, sys, types
file = pathlib.Path(__file__).parent / ".cache/launcher.so"
file.parent.mkdir()
file.touch()
sys.modules["launcher"] = launcher = types.ModuleType("launcher")
launcher.__spec__, launcher.__file__ = importlib.util.spec_from_file_location("launcher", file), str(file)
"""
PERF = "perf", "--device", "host", "--shape", "16x64", "--m", "1", "--sample-time", "100ms"
SIDES = "--candidate", "new/kernel.py", "--baseline", "old/kernel.py"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def hashes(run):
    environment = run.results["perf"]["environment"]
    return environment["candidate_sha256"], environment["baseline_sha256"]


def test_each_side_runs_and_hashes_its_own_modules(thinmm, tmp_path):
    for side in ("old", "new"):
        helpers = dict.fromkeys(("helper.py", "package/inner.py", "late.py", "vendored/elsewhere.py"), HELPER)
        write(tmp_path / side, {name: text.format(side=side) for name, text in {"kernel.py": SIDE, **helpers}.items()})
    first = thinmm(*PERF, *SIDES)
    assert first.results["perf"]["verdict"] != "failed"

    write(tmp_path, {"new/late.py": HELPER.format(side="new") + "# edited\n", "old/unused.py": ""})
    second = thinmm(*PERF, *SIDES)
    assert hashes(first)[0] != hashes(second)[0]
    assert hashes(first)[1] == hashes(second)[1]


@pytest.mark.parametrize(("beside", "installed"), [("old", "new"), ("new", "old")])
def test_a_module_beside_one_side_and_installed_for_the_other(thinmm, tmp_path, beside, installed):
    kernel = "import helper\nassert helper.factor({side!r}) == 1\n" + CACHED_EXTENSION + KERNEL
    write(tmp_path, {f"{side}/kernel.py": kernel.format(side=side) for side in (beside, installed)})
    write(
        tmp_path, {f"{beside}/helper.py": HELPER.format(side=beside), "site/helper.py": HELPER.format(side=installed)}
    )
    run = thinmm(*PERF, *SIDES, PYTHONPATH=str(tmp_path / "site"))
    assert run.results["perf"]["verdict"] != "failed"
    alone = hashlib.sha256((tmp_path / installed / "kernel.py").read_bytes()).hexdigest()
    assert alone in hashes(run)


def test_two_operators_of_one_name_are_refused(thinmm, tmp_path):
    schema = "(Tensor x, Tensor weight) -> Tensor"
    source = f"import torch\n@torch.library.custom_op('mine::linear', mutates_args=(), schema={schema!r})\n" + KERNEL
    write(tmp_path, {"old/kernel.py": source, "new/kernel.py": source})
    run = thinmm(*PERF, *SIDES)
    assert run.status == 2
    assert "the operator mine::linear" in run.output


def test_each_side_keeps_its_own_settings(thinmm, tmp_path):
    kernel = """
import torch
{setting}
def linear(x, weight):
    assert (torch.are_deterministic_algorithms_enabled(), torch.get_default_dtype()) == {expected}
    return (x.double() @ weight.double().T).to(weight.dtype)
"""
    new = kernel.format(setting="torch.use_deterministic_algorithms(True)", expected="(True, torch.float32)")
    old = kernel.format(setting="torch.set_default_dtype(torch.float64)", expected="(False, torch.float64)")
    write(tmp_path, {"old/kernel.py": old, "new/kernel.py": new})
    assert thinmm(*PERF, *SIDES).results["perf"]["verdict"] != "failed"
