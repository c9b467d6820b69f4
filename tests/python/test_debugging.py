"""The options check_passes and save_failures.

A tolerance far below 1 makes a right kernel's rounding count as a failure.
"""

import os
import re
import shlex
import signal
import subprocess
import threading

import pytest
import torch
from compiling import check, noise
from safetensors.torch import load_file
from support import GPUCG

import gpucg

STRICT = {"check_tolerance": 1e-9}


def model(x, w):
    return torch.exp(x @ w).sum(1) + x[:, 0]


@pytest.mark.parametrize("wrapper", ["executor", "fx"])
def test_a_right_program_passes_and_leaves_nothing(tmp_path, wrapper):
    calls = [(noise(9, n).t().requires_grad_(), noise(9, 5, grad=True)) for n in (4, 7)]
    options = {"check_passes": True, "check_trials": 2, "save_failures": tmp_path}
    check(model, *calls, dynamic=True, wrapper=wrapper, **options)
    assert list(tmp_path.iterdir()) == []


def test_the_check_leaves_updates_to_the_call():
    check(lambda x: x.add_(1) * 2, (noise(5),), check_passes=True)


def test_gradients_are_checked():
    class Exact(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x + 1)
        backward = staticmethod(lambda _, grad: grad.exp())

    options = {"check_passes": True} | STRICT
    result = torch.compile(lambda x: Exact.apply(x), backend="gpucg", options=options)(
        noise(50, grad=True)
    )
    with pytest.raises(
        gpucg.InternalError, match=r"(?s)after scheduling, .* off by .*save_failures"
    ):
        result.backward(noise(50))


def test_a_failure_is_saved_with_its_inputs_and_shrinks(tmp_path):
    x, w = noise(9, 6).t(), noise(9, 5)
    folder = tmp_path / "two words"
    torch.compiler.reset()
    compiled = torch.compile(
        model, backend="gpucg", dynamic=True, options={"save_failures": folder} | STRICT
    )
    with pytest.raises(gpucg.InternalError, match="a wrong result") as caught:
        compiled(x, w)
    (data,) = folder.glob("*.safetensors")
    assert any(tensor.equal(x) for tensor in load_file(data).values())

    words = shlex.split(re.search(r"gpucg (minify .*)", str(caught.value))[1])
    subprocess.run([GPUCG, *words], cwd=tmp_path, check=True)
    assert (
        len(re.findall(r"^  (?!hint|assume).* = ", (tmp_path / "small.ir").read_text(), re.M)) == 1
    )


@pytest.mark.parametrize(
    "options", [{"check_trials": 0}, {"check_trials": 1.5}, {"check_tolerance": True}]
)
def test_a_wrong_number(options):
    with pytest.raises(gpucg.BadInput, match="takes a positive"):
        gpucg.Options(**options)


def test_a_dump_has_the_models_own_lines(tmp_path, monkeypatch):
    layer = torch.nn.Linear(4, 4)

    def block(x):
        hidden = layer(x)
        return hidden.tanh()

    monkeypatch.setenv("GPUCG_DUMP", str(tmp_path))
    torch.compiler.reset()
    torch.compile(block, backend="gpucg")(noise(3, 4, grad=True)).sum().backward()
    first = block.__code__.co_firstlineno
    texts = [path.read_text() for path in tmp_path.glob("*/source.ir")]
    assert len(texts) == len(list(tmp_path.glob("*/report.html"))) == 2
    for text in texts:  # The backward graph's statements have those of their forward ones.
        assert re.search(rf"mm\(.*  # test_debugging.py:{first + 1}: hidden = layer\(x\)\n", text)
        assert f"  # test_debugging.py:{first + 2}: return hidden.tanh()\n" in text


@pytest.mark.parametrize("checks", [False, True])
def test_ctrl_c_stops_the_simulator_and_the_check(request, tmp_path, checks):
    # A job in the background ignores the signal, and would then never end.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    text = """
        graph more(x: f32[4]) -> (go) { go = amax(x) > 0 }
        graph grow(x: f32[4]) -> (y) { y = x + 1 }
        graph loop(x: f32[4]) -> (y) { y = while_loop(more, grow, [x], []) }"""
    options = {"check_passes": True, "save_failures": str(tmp_path)} if checks else {}
    forever = gpucg.compile(text, options)
    if not checks:  # The signal must find the simulator at work. A check is only of the first call.
        forever(-torch.ones(4))
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        forever(torch.ones(4))
    assert not list(tmp_path.glob("*.ir"))
    assert forever(-torch.ones(4))[0].tolist() == [-1] * 4


def test_a_check_turns_freeze_off():
    layer, x = torch.nn.Linear(4, 4), noise(3, 4)
    torch.compiler.reset()
    compiled = torch.compile(layer, backend="gpucg", options={"freeze": True, "check_passes": True})
    with torch.no_grad():
        torch.testing.assert_close(compiled(x), layer(x))
