"""Branches, loops, and sizes that depend on data."""

import pytest
import torch
from compiling import Spy, check, noise
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import while_loop

import gpucg


def branch(x, w):
    return torch.cond(x.sum() > 0, lambda x: (x @ w).sin(), lambda x: x.cos() * x.shape[0], (x,))


def loop(x, w):
    def step(i, x):
        return i + 1, (x @ w).tanh()

    return while_loop(lambda i, x: i < x.shape[0] - 2, step, (torch.tensor(0), x))[1]


def rows(x, w):
    return map_rows(lambda row, w: (row * w).sum(0).exp(), x, w)


@pytest.mark.parametrize(("grad", "dynamic"), [(False, True), (True, False)])
@pytest.mark.parametrize("function", [branch, loop, rows])
def test_control_flow_is_compiled(function, grad, dynamic):
    def call(x):
        return x.requires_grad_(grad), (noise(3, 3) / 3).requires_grad_(grad)

    second = -noise(6 if dynamic else 5, 3).abs()
    outcome = check(function, call(noise(5, 3).abs()), call(second), dynamic=dynamic)
    assert outcome.spy.graph_count == 1
    assert len(outcome.spy.texts) == 1 + grad


def test_the_gradient_of_a_loop_that_never_runs():
    check(loop, (noise(2, 3, grad=True), noise(3, 3, grad=True)))


def test_nested_control_flow_with_a_carried_number():
    def function(x):
        def step(i, x):
            return i + 1, torch.cond(x.sum() > 4, lambda x: x / 2, lambda x: x + i, (x,))

        return while_loop(lambda i, x: i < 5, step, (0, x))

    check(function, (noise(4),))


def test_a_branch_on_sizes_whose_sides_differ_in_size():
    def function(x):
        return torch.cond(x.shape[0] > 4, lambda x: x[:2] + 1, lambda x: x.repeat(2), (x,)) * 2

    assert check(function, (noise(3),), (noise(9),), dynamic=True).spy.graph_count == 1


def test_a_nested_region_is_a_call():
    layer = torch.compiler.nested_compile_region(lambda x, w: (x @ w).sin() + x.shape[0])
    inputs = noise(4, 3, grad=True), noise(3, 3, grad=True)
    check(lambda x, w: layer(layer(x, w), w), inputs, dynamic=True)


def test_nonzero_and_masks():
    def function(x):
        places = (x > 0).nonzero()
        return places * 2, x[x < 0].sum(), places.shape[0]

    outcome = check(function, (noise(4, 5),), (torch.zeros(4, 5),))
    assert len(outcome.spy.texts) == 1


def test_no_size_that_depends_on_data_is_named_like_a_type():
    def function(x):
        picked = [x[x > step / 8] for step in range(10)]
        return picked, picked[8].shape[0]

    assert "u08" in check(function, (noise(20),)).text


def test_item_as_a_size_and_as_a_result():
    def function(x, n):
        count = n.item()
        torch._check(count >= 0)
        torch._check(count <= x.shape[0])
        return x[:count] * x.max().item(), count + 1

    check(function, (noise(6), torch.tensor(4)), (noise(6), torch.tensor(0)))


def test_views_whose_bounds_depend_on_data():
    def function(x, n):
        return x[: n.item()], x.narrow(0, n, 2), x[n.item() :] * 2

    check(function, (noise(6), torch.tensor(1)), (noise(6), torch.tensor(-2)))


@pytest.mark.parametrize("holds", [lambda n: n < 5, lambda n: n == 4], ids=["bound", "equality"])
def test_a_check_on_data_fails_at_the_call(holds):
    def function(x):
        n = x.sum().item()
        torch._check(holds(n))
        return x + n

    compiled = Spy().compile(function)
    assert compiled(torch.tensor([1, 3])).tolist() == [5, 7]
    with pytest.raises(gpucg.BadInput):
        compiled(torch.tensor([4, 3]))
