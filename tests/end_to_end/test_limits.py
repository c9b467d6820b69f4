"""Files as people save them, the limits, progress and Ctrl-C."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from support import GPUCG

BINARY = Path(GPUCG)
TEXT = "graph g(x: f32[4]) -> (y) {\n  y = x - 1  # größer\n}\n"


def graph_of(statement, inputs="x: f32[4]"):
    return f"graph g({inputs}) -> (y) {{\n{statement}\n}}".encode()


@pytest.mark.parametrize(
    "contents",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("  ", "\t").rstrip().encode(),
    ],
)
def test_a_graph_is_read_however_it_was_saved(gpucg, contents):
    Path("plain.ir").write_text(TEXT, encoding="utf-8")
    Path("mein größter Graph.ir").write_bytes(contents)
    gpucg("run", "plain.ir", "-o", "want")
    gpucg("run", "mein größter Graph.ir", "--arch", "SM_80", "-o", "göt it")
    assert Path("göt it").read_bytes() == Path("want").read_bytes()


REFUSED = {
    "UTF-16": lambda: TEXT.encode("utf-16"),
    "save it as UTF-8": lambda: TEXT.encode("utf-16-be"),
    "typographic dash": lambda: TEXT.replace(" - ", " \u2212 ").encode(),
    "nested more than 200": lambda: graph_of(f"y = {'(' * 200_000}x{')' * 200_000}"),
    "has 65 dimensions": lambda: graph_of("y = x", f"x: f32[{'1, ' * 65}]"),
    "has 500 dimensions": lambda: graph_of(f"y = zeros([{'1, ' * 500}])"),
    "simulator's limit": lambda: graph_of("y = x @ x", "x: bf16[8192, 8192]"),
    "1e+15 operations": lambda: graph_of(
        "y = sum[i < 100000, j < 100000, k < 100000](exp(x[i] + x[j] - x[k]))", "x: f32[100000]"
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(gpucg, cause):
    Path("g.ir").write_bytes(REFUSED[cause]())
    assert cause in gpucg("run", "g.ir", "--device", "sim", status=2).stderr


@pytest.mark.parametrize(
    "step", ["k{1} = k{0} // 2 + k{0} // 3", "y{1} = cat([y{0}[::2], y{0}[::3]])"]
)
def test_a_size_that_doubles_with_each_statement_is_refused(gpucg, step):
    steps = "\n".join(step.format(i, i + 1) for i in range(40))
    Path("g.ir").write_bytes(graph_of(f"k0 = N\ny0 = x * 2\n{steps}\ny = x", "x: f32[N]"))
    assert "more than 4096" in gpucg("dump", "g.ir", "--stage", "host", status=3).stderr


def test_names_in_flags_may_have_capitals_and_spaces(gpucg):
    Path("g.ir").write_text(TEXT, encoding="utf-8")
    assert ".target sm_80" in gpucg("dump", "g.ir", "--stage", "PTX", "--arch", "sm_80").stdout
    gpucg("run", "g.ir", "--device", "SIM", "--arch", "sm_80, SM_90")


def test_a_text_that_is_too_long(gpucg):
    with Path("g.ir").open("wb") as file:
        file.truncate((256 << 20) + 1)
    assert "over 256 MiB" in gpucg("run", "g.ir", status=2).stderr


def test_long_work_shows_progress_and_stops_at_ctrl_c(gpucg):
    Path("g.ir").write_bytes(graph_of("y = x @ x", "x: f32[3000, 3000]"))
    Path("y").write_text("old")
    ours, theirs = pty.openpty()
    words = [BINARY, "run", "g.ir", "--device", "sim", "-o", "y"]
    with subprocess.Popen(words, stderr=theirs, preexec_fn=restore_interrupts) as process:
        os.close(theirs)
        shown = b""
        while b"simulating: 1 s" not in shown:
            shown += os.read(ours, 100)
        process.send_signal(signal.SIGINT)
    os.close(ours)
    assert process.returncode == -signal.SIGINT
    assert {path.name for path in Path().iterdir()} <= {"g.ir", "y", "cache"}
    assert Path("y").read_text() == "old"


def restore_interrupts():
    # A shell starts its background jobs with them ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
