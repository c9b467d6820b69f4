"""Operators that run in eager between compiled parts."""

import logging
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from compiling import Spy, check, noise

import gpucg

SEEN = []


@torch.library.custom_op("tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    SEEN.append((weakref.ref(x.untyped_storage()), [ref() is not None for ref, _ in SEEN]))
    return (x * 2).mT.contiguous().mT  # Not the strides that its fake foretells.


twice.register_fake(lambda x: x.new_empty(x.shape))
twice.register_autograd(lambda _, gradient: twice(gradient))


@torch.library.custom_op("tests::increment", mutates_args=["x"])
def increment(x: torch.Tensor) -> None:
    x += 1


@torch.library.custom_op("tests::increment_all", mutates_args=["xs"])
def increment_all(xs: list[torch.Tensor]) -> None:
    torch._foreach_add_(xs, 1)


def chain(x):
    return twice(twice(twice(x.sin()).cos()) + 1).sum(0)


@pytest.mark.parametrize("wrapper", ["executor", "fx"])
def test_a_custom_operator_runs_between_parts(wrapper):
    calls = (noise(3, 4, grad=True),), (noise(5, 6, grad=True),)
    check(chain, *calls, dynamic=True, fallback=True, wrapper=wrapper)


def test_it_is_named_once(caplog):
    gpucg._programs.warn_once.cache_clear()
    with caplog.at_level(logging.WARNING, "gpucg"):
        check(chain, (noise(3, 4),), (noise(2, 2),), fallback=True)
    assert sum("tests.twice" in record.getMessage() for record in caplog.records) == 1


def test_buffers_are_freed_at_their_last_use():
    compiled = Spy(fallback=True).compile(chain)
    SEEN.clear()
    compiled(noise(3, 4))
    assert [alive for _, alive in SEEN] == [[], [False], [False, False]]


def test_a_custom_operator_that_mutates():
    def function(x, y):
        z = x * 2
        increment(z)
        increment(y)
        return z + y

    check(function, (noise(4), noise(4)), fallback=True)


def test_operators_with_lists_and_effects(capfd):
    def function(x):
        parts = [x + 1, x * 2]
        increment_all(parts)
        torch.ops.aten._print("between")
        return parts[0] * parts[1]

    assert len(check(function, (noise(4),), fallback=True).spy.texts) == 2
    assert capfd.readouterr().out.count("between") == 2


def test_unsupported_types_fall_back():
    def function(x):
        return torch.fft.rfft(x + 1).abs() * 2, (x * 3).to(torch.float8_e4m3fn).float() + 1

    assert len(check(function, (noise(8),), fallback=True).spy.texts) > 1


def test_a_size_from_data_crosses_parts():
    def function(x):
        n = (x > 0).sum().item()
        torch._check(n >= 0)
        return twice(x.new_ones(n, 1)) * n, torch.unique(x.round()) + 1

    check(function, (noise(9),), (-noise(9),), fallback=True)


def test_a_branch_that_holds_an_unsupported_operator():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: twice(x).clone(), lambda x: x - 1, (x + 1,)) * 3

    check(function, (noise(1, 4).abs(),), (-noise(1, 4).abs() - 1,), fallback=True)
    with pytest.raises(Exception, match=r"tests\.twice.* unsupported"):
        check(function, (noise(1, 4),))


@pytest.mark.parametrize(
    ("function", "name"),
    [(chain, "tests.twice"), (lambda x: torch.linalg.qr(x)[0], "linalg_qr")],
)
def test_with_the_fallback_off_the_error_names_the_operator(function, name):
    with pytest.raises(Exception, match=f"{name}.* unsupported"):
        check(function, (noise(3, 3),))


class Refusing(Spy):
    """Fails as the compiler would, at the first line that has a word."""

    def __init__(self, word, error, **options):
        super().__init__(**options)
        self.word, self.error = word, error

    def build(self, text, options, device):
        for number, line in enumerate(text.splitlines(), 1):
            if self.word in line:
                raise self.error("refused", "refused", number, 1)
        return super().build(text, options, device)


def test_a_form_that_the_compiler_refuses_is_decomposed_or_falls_back():
    def function(x):
        return torch.nn.functional.silu(x).cumsum(0) + 1

    for word, fallback in (("= silu(", False), ("= cumsum(", True)):
        spy = Refusing(word, gpucg.Unsupported, fallback=fallback)
        torch.testing.assert_close(spy.compile(function)(noise(5)), function(noise(5)))
        assert spy.texts


def test_no_other_error_leads_to_a_fallback():
    with pytest.raises(Exception, match="BadInput: refused"):
        Refusing("= sin(", gpucg.BadInput, fallback=True).compile(torch.sin)(noise(5))


def test_a_collective_overlaps_independent_work(tmp_path):
    command = [sys.executable, Path(__file__).with_name("all_reduce.py"), tmp_path / "store"]
    ranks = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
