"""Inputs, outputs, sizes and mutation."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from compiling import Spy, check, noise, shares_memory

import gpucg


def test_inputs_keep_their_source_names():
    layer = torch.nn.Linear(4, 3)
    outcome = check(lambda hidden, inf: layer(hidden) + inf, (noise(2, 4), noise(3)))
    header = outcome.spy.texts[0].splitlines()[0]
    for parameter in ("hidden: f32[2, 4]", "layer_weight: f32[3, 4]", "inf_1: f32[3]"):
        assert parameter in header


def test_views_of_inputs_compile_nothing():
    x, spy = noise(4, 6), Spy()
    views = spy.compile(lambda x: (x.t(), x[1:, ::2], x.expand(2, 4, 6), *x.split(3)))(x)
    assert all(shares_memory(view, x) for view in views)
    assert torch.equal(views[1], x[1:, ::2])
    assert not spy.texts


def test_outputs_that_view_one_another_are_stored_once():
    def function(x):
        y = x.exp()
        return y.t(), y[1], y, y, y[:, :1].expand(4, 3)

    outcome = check(function, (noise(4, 6),))
    assert all(shares_memory(result, outcome.results[0]) for result in outcome.results)
    assert outcome.spy.programs[0].result_count == 1


def test_a_copy_is_no_view():
    x = noise(5)
    a, b = Spy().compile(lambda x: (x.clone(), x.clone()))(x)
    assert not shares_memory(a, x)
    assert not shares_memory(a, b)


def test_numbers_none_and_constants_as_outputs():
    def function(x):
        table = torch.tensor([[0.5 * i] * 50 for i in range(6)])
        return x + torch.tensor([1.0, -math.inf]), None, 3, x.shape[0] * 2 + 1, table, table + 1

    check(function, (noise(3, 2),), (noise(7, 2),), dynamic=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_any_input_strides(dynamic):
    base = noise(6, 8, 5)
    views = base.permute(2, 0, 1), base[1:, ::2, 1:], base[:, :1].expand(6, 3, 5), base[:0]
    check(lambda x: (x * 2, x.sum(1)), *((view,) for view in views), dynamic=dynamic)


@pytest.mark.parametrize(
    "clamp", [lambda n: torch.sym_max(n, 0), lambda n: torch.sym_max(n, 1)], ids=["at_0", "at_1"]
)
def test_strides_of_a_clamped_size(clamp):
    def function(x):
        count = clamp(x.shape[1] // 5 - 2)
        return x[:, :count].expand(3, -1, -1).clone().transpose(0, 1) * 2

    check(function, *((noise(2, columns),) for columns in (20, 10, 2)), dynamic=True)


def test_as_strided_sees_eagers_layout():
    def function(x):
        y = x.permute(1, 2, 0) + 1
        return y[1:].as_strided((3, 4), (5, 2)) * 2, x[0].as_strided((9,), (4,), 3) + 1

    check(function, (noise(2, 4, 5),))


def test_as_strided_of_an_input_counts_from_the_storage():
    compiled = Spy().compile(lambda x: x.as_strided((4,), (2,), 1) + 1)
    storage = noise(20)
    for start in (0, 7):
        assert torch.equal(compiled(storage[start : start + 10]), storage[1:9:2] + 1)


def test_a_written_cast_rounds_and_a_decompositions_need_not():
    outcome = check(
        lambda x: F.smooth_l1_loss(x.bfloat16(), x.bfloat16() * 2, reduction="none"), (noise(9),)
    )
    assert outcome.text.count(" = to(") == 2
    assert "convert_element_type(" in outcome.text


def test_the_default_type_decides_what_integers_become():
    torch.set_default_dtype(torch.float64)
    try:
        check(lambda n: (n / 3, n.sqrt(), n * 0.1), (torch.arange(5),))
    finally:
        torch.set_default_dtype(torch.float32)


def arithmetic_on_sizes(x):
    n = x.shape[0]
    part = x[: math.ceil(n / 3)] * math.sqrt(n) + math.trunc(n**1.5)
    return part, x.new_ones(n * 2 - 3), x / n + (n > 6), torch.arange(n // 2) * (n % 3)


def reshaping(x):
    y = torch.cat([x, x[1:]]).flatten()
    return y.view(-1, 2).softmax(0), F.pad(x, (1, 2)).roll(1, 0).tril(), x.var(0)


def pooling_and_losses(x):
    image = F.max_pool2d(x[None, None], 2)
    return F.layer_norm(image, image.shape[-1:]).sum(), F.mse_loss(x, x.flip(0)), F.glu(x)


def guards_and_graphs(function, backend, calls):
    """Dynamo's guards on sizes for each compilation."""
    environments = []

    def watching(module, inputs):
        environments.append(torch._guards.TracingContext.get().fake_mode.shape_env)
        return torch._dynamo.lookup_backend(backend)(module, inputs)

    torch.compiler.reset()
    compiled = torch.compile(function, backend=watching, dynamic=True, fullgraph=True)
    for x in calls:
        torch.testing.assert_close(compiled(x), function(x))
    return [{str(guard.expr) for guard in environment.guards} for environment in environments]


@pytest.mark.parametrize("function", [arithmetic_on_sizes, reshaping, pooling_and_losses])
def test_dynamic_shapes_add_no_guard_and_no_compilation(function):
    calls = [noise(7, 4), noise(12, 6), noise(33, 10)]
    ours = guards_and_graphs(function, Spy(), calls)
    assert ours == guards_and_graphs(function, "aot_eager", calls)


def test_numbers_of_sizes_as_outputs():
    def function(x):
        n = x.shape[0]
        whole = round(n / 4), math.ceil(n / 3), math.trunc(-math.sqrt(n)), max(n % 5, 2) ** 2 // 3
        return x + 1, *whole, round(n / 7, 2), n**0.5, (n > 6) & (n != 10)

    assert check(function, (noise(6),), (noise(10),), dynamic=True).spy.graph_count == 1


def test_guards_become_assumptions():
    def function(x):
        return x.view(-1, 8).sum(1) if x.shape[0] % 8 == 0 else x

    outcome = check(function, (noise(24),), (noise(40),), dynamic=True)
    assert "% 8) == 0" in outcome.text
    assert "hint s" in outcome.text
    assert outcome.spy.graph_count == 1


def test_a_backward_whose_sizes_are_expressions():
    def function(x):
        return torch.cat([x, x])[1:].sin().view(-1).cos()

    check(function, (noise(3, 5, grad=True),), (noise(6, 4, grad=True),), dynamic=True)


def test_python_numbers_as_inputs():
    outcome = check(
        lambda x, n, scale: (x * scale + n, x[:, None].repeat(1, abs(n))),
        (noise(4), 3, 0.5),
        (noise(5), -7, 2.25),
        dynamic=True,
    )
    assert outcome.spy.graph_count == 1


def test_inputs_are_updated_in_place():
    def function(x, y, count):
        old = x.clone()
        x.mul_(2).add_(y)
        y[1:3] = old[:2]
        count += 1
        return x, old, y[1:]

    outcome = check(function, (noise(5), noise(5) + 1, torch.tensor(4)))
    assert outcome.text.count("update ") == 3


def test_a_row_of_a_cache_costs_a_row():
    def function(cache, row, place):
        cache.index_copy_(0, place, row)
        return cache

    outcome = check(function, (noise(4096, 8), noise(1, 8), torch.tensor([5])))
    assert outcome.spy.programs[0].result_count == 0
    host = outcome.spy.programs[0].stage("host")
    assert set(re.findall(r"grid \[(.*)\]", host)) == {"1"}
    assert "allocate" not in host


def test_inputs_that_alias_when_traced():
    def function(a, b):
        a.add_(1)
        return a.sum() + b

    ours, theirs = noise(8), noise(8)
    got = Spy().compile(function)(ours[:6], ours[3:])
    torch.testing.assert_close((got, ours), (function(theirs[:6], theirs[3:]), theirs))


def test_inputs_that_alias_later_are_an_error():
    compiled = Spy().compile(lambda a, b: a.add_(b.flip(0)) * 2)
    compiled(noise(6), noise(6))
    x = noise(8)
    with pytest.raises(gpucg.BadInput, match="overlap"):
        compiled(x[:6], x[2:])


def test_deterministic_mode_reaches_the_compiler(monkeypatch):
    seen, build = [], gpucg._programs.build_for
    monkeypatch.setattr(gpucg._programs, "build_for", lambda *a: seen.append(a[1]) or build(*a))
    torch.compiler.reset()
    compiled = torch.compile(lambda x, i: x.index_add(0, i, x), backend="gpucg")
    x, places = noise(4), torch.tensor([1, 1, 3, 1])
    compiled(x, places)
    torch.use_deterministic_algorithms(True)
    try:
        torch.testing.assert_close(compiled(x, places), x.index_add(0, places, x))
    finally:
        torch.use_deterministic_algorithms(False)
    assert [options.deterministic for options in seen] == [False, True]


def test_as_strided_of_an_updated_input_checks_its_offset():
    def function(x):
        x.as_strided((3,), (2,), 1).add_(1)

    compiled, ours, theirs = Spy().compile(function), noise(12), noise(12)
    compiled(ours[:8])
    function(theirs[:8])
    assert torch.equal(ours, theirs)
    with pytest.raises(gpucg.BadInput, match="storage offset"):
        compiled(ours[1:9])


def test_inference_mode():
    with torch.inference_mode():
        check(lambda x: (F.smooth_l1_loss(x, x.flip(0)), x.mul_(2).norm(dim=0)), (noise(3, 4),))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.pixel_shuffle(x, 2),
        lambda x: F.pixel_unshuffle(x, 2),
        lambda x: F.channel_shuffle(x, 2),
        lambda x: torch.isin(x.round(), x[0, 0, 0].round()),
        lambda x: torch.isin(x.round(), x[0, 0].round(), invert=True),
        lambda x: torch.isin(1, x.round()),
    ],
)
def test_operators_whose_decompositions_would_guard(function, dynamic):
    check(function, (noise(3, 8, 4, 6, grad=True),), (noise(2, 12, 6, 10),), dynamic=dynamic)


def test_foreach_operators_follow_from_their_names():
    def function(*xs):
        names = ("sign", "sigmoid", "tanh", "frac", "round", "erf")
        return [getattr(torch, f"_foreach_{name}")(xs) for name in names]

    check(function, (noise(3), noise(2, 2)))
