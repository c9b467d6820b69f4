"""The examples give PyTorch's results, and their PTX is as it should be."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from check import CASES, EXAMPLES, check
from expected import EXPECTED

PTXAS = shutil.which("ptxas") or shutil.which("/usr/local/cuda/bin/ptxas")


def ptx_modules(gpucg, name, *flags):
    """One module for each variant of each kernel."""
    text = gpucg("dump", EXAMPLES / f"{name}.ir", "--stage", "ptx", *flags).stdout
    modules = re.split(r"^// kernel .*\n", text, flags=re.MULTILINE)[1:]
    assert len(modules) == text.count(".entry") > 0
    return modules


def test_every_example_has_an_expectation():
    assert {path.stem for path in EXAMPLES.glob("*.ir")} == EXPECTED.keys()


@pytest.mark.parametrize(("name", "sizes"), CASES)
def test_results_are_pytorchs(name, sizes):
    check(name, sizes)


@pytest.mark.parametrize("name", EXPECTED)
def test_runs_with_no_flags(gpucg, name):
    assert json.loads(gpucg("run", EXAMPLES / f"{name}.ir", "--json").stdout)["check"] == "passed"


@pytest.mark.parametrize("flags", [[], ["--set", "B=64,S=1024,D=1536"]])
def test_broadcast_does_not_divide(gpucg, flags):
    for module in ptx_modules(gpucg, "broadcast", *flags):
        assert not re.findall(r"\b(?:div|rem)\.[su]\d+", module)


@pytest.mark.parametrize("name", ["contraction", "mlp", "attention"])
def test_contractions_reach_the_tensor_cores(gpucg, name):
    assert any("mma.sync" in ptx and "cp.async" in ptx for ptx in ptx_modules(gpucg, name))


@pytest.mark.skipif(PTXAS is None, reason="ptxas is not installed")
@pytest.mark.parametrize(
    ("name", "flags"),
    [(name, []) for name in EXPECTED]
    + [
        ("softmax", ["--set", "R=65536"]),
        ("add_rms_norm", ["--set", "T=16384"]),
        ("contraction", ["--set", "M=4096,K=4096,N=4096"]),
    ],
)
def test_no_kernel_spills(gpucg, name, flags):
    for module in ptx_modules(gpucg, name, "--arch", "sm_80", *flags):
        Path("kernel.ptx").write_text(module)
        command = [PTXAS, "-v", "-arch=sm_80", "kernel.ptx", "-o", "kernel.cubin"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in done.stderr
