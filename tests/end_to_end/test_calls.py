"""Strides, scalars, updated inputs, sizes that depend on data, and control flow."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file, save_file

HALVING = """
graph more(i: int, x: f32[N]) -> (go) { go = amax(x) > 1 }
graph halve(i: int, x: f32[N]) -> (j, y) {
  j = i + 1
  y = x / 2
}
graph g(x: f32[N]) -> (steps, y) { steps, y = while_loop(more, halve, [0, x], []) }
"""

SCALARS = """
graph g(x: f32[N], n: int, s: float, on: bool, unused: int) -> (y) {
  hint N = 3, n = -2, s = 0.25
  y = where(on, x * s + n, x)
}
"""


@pytest.fixture
def call(gpucg):
    """Runs a graph, requires that the check passes, and gives the summary and the results."""

    def run(text, *flags, **inputs):
        Path("g.ir").write_text(text)
        if inputs:
            save_file(inputs, "in")
            flags += ("--input", "in")
        summary = json.loads(gpucg("run", "g.ir", *flags, "--output", "out", "--json").stdout)
        assert summary["check"] == "passed"
        assert summary["check_details"]["unbounded"] == 0
        return summary, load_file("out")

    return run


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("strides", ["[1, M]", "[P, 2]", "[2, P]"])
def test_inputs_and_results_may_have_any_strides(call, strides):
    text = f"""graph g(x: f32[M, N] strides {strides}, p: f32[P]) -> (y strides [3, 3 * M + 1]) {{
      y = x + 1
    }}"""
    summary, results = call(text, "--set", "P=11", x=counting(3, 5))
    assert_array_equal(results["y"], counting(3, 5) + 1)
    assert summary["results"] == {"y": {"type": "f32", "shape": [3, 5]}}
    call(text, "--set", "M=0,N=2,P=11")


def test_a_stride_comes_from_set_or_its_hint(call, gpucg):
    text = "graph g(x: f32[2, 3] strides [P, 1]) -> (y) {\n%s\ny = x + 1\n}"
    assert call(text % "hint P = 8")[0]["sizes"] == {"P": 8}
    assert call(text % "", "--set", "P=4")[0]["sizes"] == {"P": 4}
    assert "the stride P has no value" in gpucg("run", "g.ir", status=2).stderr
    assert "too large" in gpucg("run", "g.ir", "--set", f"P={2**63 - 1}", status=2).stderr


def test_elements_that_share_a_place_are_equal(call, gpucg):
    _, results = call("graph g(x: f32[4, 3] strides [0, 1]) -> (y) { y = x + 1 }")
    assert len(np.unique(results["y"], axis=0)) == 1
    save_file({"x": counting(4, 3)}, "in")
    assert "share a place" in gpucg("run", "g.ir", "--input", "in", status=2).stderr


def test_scalars_come_from_set_or_their_hints(call, gpucg):
    summary, results = call(SCALARS, "--set", "on=true", x=counting(3))
    assert summary["sizes"] == {"N": 3, "n": -2, "s": 0.25, "on": 1, "unused": 0}
    assert_array_equal(results["y"], counting(3) / 4 - 2)
    _, results = call(SCALARS, "--set", "on=1,n=-7,s=-1.5e1", x=counting(3))
    assert_array_equal(results["y"], counting(3) * -15 - 7)
    assert "s = 0.25" in gpucg("run", "g.ir", "--set", "on=false").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "the scalar on has no value"),
        (["--set", "n=1.5"], "n is an integer"),
        (["--set", "s=one"], "s is a float"),
        (["--set", "s=1,s=2.5"], "s is 2.5 by --set, but 1.0 by --set"),
        (["--input", "s=s.npy"], "s is a scalar"),
    ],
)
def test_bad_scalars(gpucg, flags, message):
    Path("g.ir").write_text(SCALARS)
    np.save("s.npy", np.float64(1))
    assert message in gpucg("run", "g.ir", *flags, status=2).stderr


@pytest.mark.parametrize("strides", ["", "strides [1, 4]"])
def test_an_updated_input_is_saved_under_its_name(call, gpucg, strides):
    text = f"""graph g(cache: f32[3, 5] {strides}, row: f32[3], at: int) -> () {{
      update cache = select_scatter(cache, row, 1, at)
    }}"""
    summary, results = call(text, "--set", "at=-2", cache=counting(3, 5), row=-counting(3))
    wanted = counting(3, 5)
    wanted[:, -2] = -counting(3)
    assert_array_equal(results["cache"], wanted)
    assert (summary["results"], list(summary["updated"])) == ({}, ["cache"])
    assert "updated  cache: f32[3, 5]" in gpucg("run", "g.ir", "--set", "at=0").stdout


@pytest.mark.parametrize("values", [[0, 3, 0, 5], [0, 0], []])
def test_a_size_may_depend_on_data(call, values):
    x = np.array(values, dtype=np.float32)
    summary, results = call("graph g(x: f32[N]) -> (y) { y = nonzero(x) }", x=x)
    assert_array_equal(results["y"], np.argwhere(x))
    assert summary["results"]["y"]["shape"] == [np.count_nonzero(x), 1]


@pytest.mark.parametrize(("sign", "operator"), [(1, "sin"), (-1, "cos")])
def test_only_the_side_that_runs_is_listed(call, sign, operator):
    text = """
    graph a(x: f32[N]) -> (y) { y = sin(x) }
    graph b(x: f32[N]) -> (y) { y = cos(x) }
    graph g(x: f32[N]) -> (y) { y = cond(sum(x) > 0, a, b, [x]) }
    """
    summary, results = call(text, x=sign * counting(4))
    np.testing.assert_allclose(results["y"], getattr(np, operator)(sign * counting(4)), atol=1e-6)
    computed = " ".join(launch["computes"] for launch in summary["launches"])
    assert [name for name in ("sin", "cos") if name in computed] == [operator]


def test_a_loop_lists_every_round(call, gpucg):
    """The last test is in doubt, since a division may err, so the check follows the device."""
    summary, results = call(HALVING, x=np.array([16, 4], dtype=np.float32))
    assert (results["steps"], list(results["y"])) == (4, [1, 0.25])
    assert sum("amax" in launch["computes"] for launch in summary["launches"]) == 5
    assert "(5 times)" in gpucg("run", "g.ir", "--input", "in").stdout
    assert "fetch" in gpucg("dump", "g.ir", "--stage", "loop").stdout


@pytest.mark.parametrize(
    "statement",
    [
        "y = cumsum(x, 1)",
        "y = logcumsumexp(x, 0)",
        "y = sort(exp(x), 1)[0]",
        "y = index_add(x, 0, ids, rows)",
        "y = index_copy(x, 0, ids, rows)",
        "y = rand([5, 70], seed=seed) + x",
    ],
)
def test_random_inputs_are_legal_and_checked(call, statement):
    inputs = "x: f32[5, 70], ids: i64[9], rows: f32[9, 70], seed: i64[]"
    call(f"graph g({inputs}) -> (y) {{ {statement} }}")


def test_attention_refuses_a_slice_of_heads_that_is_empty(call, gpucg):
    text = """
    graph g(q: f32[1, 2, 3, 4], k: f32[1, H, 3, 4]) -> (y) {
      first = k[:, :1]
      y, sums = attention(q, first, first)
    }"""
    call(text, "--set", "H=2")
    assert "2 heads do not divide" in gpucg("run", "g.ir", "--set", "H=0", status=2).stderr
