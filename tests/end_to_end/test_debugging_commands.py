"""`--check-passes` and `minify`.

A tolerance far below 1 makes a right kernel's rounding count as a failure.
"""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

STRICT = ["--option", "check_tolerance=1e-9"]


@pytest.fixture
def graph(gpucg):
    Path("my graph.ir").write_text("""
graph g(x: f32[M, N], y: f32[N]) -> (z, top) {
  hint M = 12, N = 40
  a = flip(x, [0]) + y
  b = exp(a)
  z = t(b)
  top = amax(x, 1)
}""")
    return "my graph.ir"


def test_the_passes_are_listed(gpucg, graph):
    assert re.search(r"passes +passed: .*fusion", gpucg("run", graph, "--check-passes").stdout)
    summary = json.loads(gpucg("run", graph, "--check-passes", "--json").stdout)
    assert summary["passes"]["checked"][-2:] == ["fusion", "scheduling"]
    assert "not both" in gpucg("run", graph, "--check-passes", "--no-check", status=2).stderr


def test_a_failure_says_how_to_shrink_it(gpucg, graph):
    np.save("x.npy", np.linspace(-1, 1, 280, dtype=np.float32).reshape(7, 40))
    flags = ["--check-passes", "--input", "x=x.npy", "--keep-hints", *STRICT]
    failed = gpucg("run", graph, *flags, "--json", status=1)
    assert json.loads(failed.stdout)["passes"]["failed"] == "scheduling"
    assert "after scheduling, z[" in failed.stderr

    shrunk = gpucg(*shlex.split(re.search("gpucg (minify .*)", failed.stderr)[1])).stdout
    assert shrunk.startswith("1 of 4 statements")
    assert re.search(r"= exp\(\w+\)\n}", Path("small.ir").read_text())
    again = gpucg(*shlex.split(re.search("gpucg (run .*)", shrunk)[1]), status=1)
    assert "after scheduling" in again.stderr


def test_an_unsupported_operator_shrinks_too(gpucg):
    Path("g.ir").write_text("graph g(x: f32[8]) -> (z) {\n y = x + 1\n z = cholesky(y)\n}")
    outcome = json.loads(gpucg("minify", "g.ir", "-o", "small.ir", "--json").stdout)
    assert (outcome["statements"], "cholesky" in outcome["failure"]) == (1, True)


def test_a_missing_gpu_is_not_minified(gpucg, graph):
    gpucg("minify", graph, "--device", "cuda:99", "-o", "small.ir", status=4)
    assert not Path("small.ir").exists()


def test_a_right_graph_is_not_minified(gpucg, graph):
    assert "does not fail" in gpucg("minify", graph, "-o", "small.ir", status=2).stderr
    assert not Path("small.ir").exists()


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["minfy"], "minify"),
        (["run", "my graph.ir", "--check-pases"], "--check-passes"),
        (["run", "my graph.ir", "--ouptut=y"], "--output"),
        (["run", "my graph.ir", "--option", "determinstic=true"], "deterministic"),
        (["dump", "my graph.ir", "--stage", "shedule"], "schedule"),
        (["run", "my graph.ir", "--set", "n=3"], "N"),
    ],
)
def test_a_misspelling_gets_a_suggestion(gpucg, graph, words, meant):
    assert f"did you mean '{meant}'?" in gpucg(*words, status=2).stderr
