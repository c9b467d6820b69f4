"""Updates of inputs: what the backward sees, where they run, and inputs that share memory."""

import random

import pytest
import torch
from compiling import Spy, check, noise, shares_memory
from torch.testing._internal.two_tensor import TwoTensor

import gpucg
from gpucg._torch import overlap


@torch.library.custom_op("tests::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


halve.register_fake(torch.empty_like)
halve.register_autograd(lambda _, gradient: gradient / 2)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("read", [lambda v: v[0], lambda v: v.t()[:, 1], lambda v: halve(v[1])])
def test_the_backward_sees_a_buffer_as_it_was_read(read, dynamic):
    def function(x, variance):
        y = x / (read(variance) + 1).sqrt()
        with torch.no_grad():
            variance.lerp_(x.var(0), 0.5)
        return y * (variance[0] + 1)

    check(function, (noise(3, 4, grad=True), noise(2, 4).abs()), dynamic=dynamic, fallback=True)


def test_the_backward_sees_a_differentiable_input_as_it_was_read():
    def function(x):
        y = (x + 1).sin()
        x.mul_(2)
        return y

    def gradient(run):
        leaf = noise(8, grad=True)
        x = (leaf * 1)[::2]
        return torch.autograd.grad((run(x) + x).sum(), leaf)

    torch.testing.assert_close(gradient(Spy().compile(function)), gradient(function))


@pytest.mark.parametrize(
    "rest",
    [lambda c: halve(c.sum(0)), lambda c: halve(c[5]) + c.sum(0), lambda c: halve(c).sum(0)],
)
def test_a_row_of_a_cache_costs_a_row_before_an_eager_node(rest):
    def function(cache, row, place):
        cache.index_copy_(0, place, row)
        return rest(cache)

    outcome = check(function, (noise(64, 8), noise(1, 8), torch.tensor([5])), fallback=True)
    assert "update " in outcome.spy.texts[0]
    for program in outcome.spy.programs:
        lines = program.stage("host").splitlines()
        assert not [line for line in lines if "allocate" in line and "64" in line]


def test_an_update_waits_for_the_readers_of_the_old_value():
    def function(x, y):
        old, other = x.clone(), y.clone()
        x.copy_(other)
        y.copy_(old)
        return halve(halve(x) + old[1:].sum()) + y

    check(function, (noise(4), noise(4) + 1), fallback=True)


def test_a_result_does_not_become_the_input_that_it_updates():
    def function(x):
        y = x + 1
        x.copy_(y)
        return halve(y), y[1:]

    x = noise(4)
    assert not shares_memory(Spy(fallback=True).compile(function)(x)[1], x)


def bump(a, b):
    a.add_(1)
    return b + 1


def bump_across_parts(a, b):
    a.add_(1)
    return halve(b + 1) + a


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (bump_across_parts, lambda: noise(4)),
        (bump, lambda: noise(4, grad=True) * 1),
        (bump_across_parts, lambda: TwoTensor(noise(4), noise(4))),
    ],
    ids=["parts", "gradient", "subclass"],
)
def test_a_new_overlap_is_an_error_that_changes_nothing(function, make):
    compiled, x = Spy(fallback=True).compile(function), make()
    compiled(make(), make())
    with pytest.raises(gpucg.BadInput, match="overlap"):
        compiled(x, x.view(4) if type(x) is torch.Tensor else TwoTensor(x.a[:], x.b[:]))
    assert torch.equal(x, make())


def test_interleaved_inputs_do_not_overlap():
    compiled = Spy(fallback=True).compile(bump_across_parts)
    compiled(noise(4, 2)[:, 0], noise(4, 2)[:, 1])
    ours, theirs = noise(4, 2), noise(4, 2)
    got, want = compiled(*ours.unbind(1)), bump_across_parts(*theirs.unbind(1))
    torch.testing.assert_close((got, ours), (want, theirs))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("traced", [1, 2])
def test_inputs_traced_as_overlapping_are_right_or_an_error(traced, dynamic):
    def outcome(run, shift):
        x = noise(12)
        return run(x[:4], noise(12)[traced:][:4] if shift is None else x[shift : shift + 4]), x

    compiled = Spy().compile(bump, dynamic)
    torch.testing.assert_close(outcome(compiled, traced), outcome(bump, traced))
    for shift in (traced, 3, 0, 6, None):
        try:
            got = outcome(compiled, shift)
        except gpucg.BadInput:
            assert shift != traced
        else:
            torch.testing.assert_close(got, outcome(bump, shift))


def test_overlap_is_exact_for_small_views():
    memory, pick = torch.zeros(512, dtype=torch.uint8), random.Random(0).choices

    def view():
        typed = memory.view(*pick([torch.uint8, torch.int32]))
        return typed.as_strided(pick(range(1, 4), k=2), pick(range(9), k=2), *pick(range(9)))

    for _ in range(500):
        a, b = view(), view()
        memory.zero_()
        a.fill_(-1 if a.dtype.is_signed else 255)
        assert overlap.may_overlap(a, b) == bool(b.any())
