"""`gpucg.export` and `gpucg.load`, with CPU tensors and so on the simulator."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.export import Dim

import gpucg
from gpucg._torch import private


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpucg"


@pytest.fixture
def ship(path):
    def run(model, *args, kwargs=None, dynamic=None, **settings):
        model = model if isinstance(model, nn.Module) else Function(model)
        program = torch.export.export(model, args, kwargs, dynamic_shapes=dynamic)
        gpucg.export(program, path, **{"arch": "sm_80"} | settings)
        return gpucg.load(path)

    return run


def test_a_model_runs_at_every_batch_size(ship):
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()).eval()
    model[1].running_mean.normal_()
    loaded = ship(model, torch.randn(2, 2, 5, 5), dynamic=[{0: Dim("batch", max=8)}])
    assert (list(loaded.inputs), list(loaded.outputs)) == (["input"], ["output"])
    for batch in (0, 1, 7):
        x = torch.randn(batch, 2, 5, 5)
        torch.testing.assert_close(loaded(x), model(x))
    for wrong, message in [
        (torch.randn(9, 2, 5, 5), "<= 8"),
        (torch.randn(2, 2, 5, 5).double(), "its type is f64"),
        (torch.randn(2, 2, 5, 6), "its sizes are"),
        (torch.randn(2, 2, 5, 5).mT, "its stride in dimension 2"),
    ]:
        with pytest.raises(gpucg.BadInput, match=message):
            loaded(wrong)


def test_arguments_and_results_keep_their_form(ship):
    class Model(nn.Module):
        def forward(self, pair, times, *, bias):
            return {
                "sum": pair["a"] * times + pair["b"][0] + bias,
                "none": None,
                "a": pair["a"].t(),
            }

    pair, bias = {"a": torch.randn(2, 3), "b": [torch.randn(3)]}, torch.randn(())
    loaded = ship(Model(), pair, 3, kwargs={"bias": bias})
    assert list(loaded.outputs) == ["sum", "a"]
    got, wanted = loaded(pair, bias=bias, times=3), Model()(pair, 3, bias=bias)
    torch.testing.assert_close(got, wanted, check_stride=True)
    with pytest.raises(gpucg.BadInput, match="times was fixed at 3 by export, but is 4"):
        loaded(pair, 4, bias=bias)
    with pytest.raises(gpucg.BadInput, match="pair does not have the form"):
        loaded(pair | {"b": [bias, bias]}, 3, bias=bias)
    with pytest.raises(gpucg.BadInput, match=r"takes \(pair, times, \*, bias\), but got \(_, _\)"):
        loaded(pair, 3)


def test_derived_sizes_and_integer_inputs_are_solved_and_checked(ship):
    class Model(nn.Module):
        def forward(self, x, n):
            return x[1:].reshape(-1, 2)[:, 0] * n, x.shape[0] + n

    dynamic = [{0: 2 * Dim("half", max=8) + 1}, Dim.DYNAMIC]
    loaded = ship(Model(), torch.randn(9), 3, dynamic=dynamic)
    x = torch.randn(7)
    torch.testing.assert_close(loaded(x, 5), Model()(x, 5))
    with pytest.raises(gpucg.BadInput, match="x_size0"):
        loaded(torch.randn(6), 5)


def test_keywords_stay_keywords(ship):
    class Model(nn.Module):
        def forward(self, x, a, b):
            return x * a - b

    x, a, b = torch.randn(3, 4).unbind()
    loaded = ship(Model(), x.clone(), kwargs={"b": b.clone(), "a": a.clone()})
    torch.testing.assert_close(loaded(x, a=a, b=b), x * a - b)
    with pytest.raises(gpucg.BadInput, match=r"takes \(x, \*, b, a\)"):
        loaded(x, a, b)


def test_a_branch_on_a_small_integer_is_guarded(ship):
    class Model(nn.Module):
        def forward(self, x, n):
            return x * (2 if n != 0 else -3) + n

    loaded = ship(Model(), torch.ones(2), 3, dynamic=[None, Dim.AUTO])
    assert loaded(torch.ones(2), 1).tolist() == [3, 3]
    with pytest.raises(gpucg.BadInput, match="does not hold"):
        loaded(torch.ones(2), 0)


@pytest.mark.parametrize("dims", [(), (1,), ([-1],)])
def test_a_size_that_was_not_squeezed_must_not_be_1(ship, dims):
    dynamic = [{1: Dim("n", max=9)}]
    loaded = ship(lambda x: x.squeeze(*dims).softmax(-1), torch.ones(2, 3), dynamic=dynamic)
    assert loaded(torch.ones(2, 2)).tolist() == [[0.5, 0.5]] * 2
    with pytest.raises(gpucg.BadInput, match="!= 1"):
        loaded(torch.ones(2, 1))


def test_a_loaded_model_outlives_its_file(ship, path):
    model, x = nn.Linear(64, 64), torch.randn(64)
    loaded = ship(model, x, name="layer")
    assert b"graph layer(" in path.read_bytes()
    path.write_bytes(b"")
    torch.testing.assert_close(loaded(x), model(x))


def test_buffers_are_state_and_inputs_are_updated(ship, path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(4))
            self.first = nn.Parameter(torch.randn(1 << 14))
            self.tied = self.first
            self.unused = nn.Parameter(torch.randn(1 << 14))

        def forward(self, x):
            self.count.add_(1)
            return x.mul_(2) + self.count + self.first[:4] - self.tied[:4].t()

    model = Model()
    loaded = ship(model, torch.ones(4))
    x = torch.ones(4)
    torch.testing.assert_close([loaded(x), loaded(x)], [torch.full([4], n) for n in (3.0, 6.0)])
    assert x.tolist() == [4] * 4
    with pytest.raises(gpucg.BadInput, match="load it again"):
        loaded(x.numpy())
    contents = path.read_bytes()
    counts = [contents.count(p.detach().numpy().tobytes()) for p in (model.first, model.unused)]
    assert counts == [1, 0]


def test_branches_and_sizes_may_depend_on_data(ship):
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, [x])[x > 0]

    loaded = ship(function, torch.randn(6))
    for x in (torch.arange(6.0) - 1, torch.arange(6.0) - 4):
        torch.testing.assert_close(loaded(x), function(x))


def test_random_numbers_follow_pytorchs_seed(ship):
    loaded = ship(lambda x: (torch.rand_like(x), torch.rand_like(x)), torch.zeros(16))
    draws = []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        draws += [tuple(each.tolist()) for each in loaded(torch.zeros(16))]
    assert draws[:2] == draws[4:]
    assert len(set(draws)) == 4


def test_the_types_of_export_hold_under_autocast(ship, path):
    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            narrow = x @ x
        return narrow, x @ x

    x = torch.randn(16, 16)
    program = torch.export.export(Function(function), (x,))
    with torch.autocast("cpu", torch.float16):
        gpucg.export(program, path, "sm_80")
        got = gpucg.load(path)(x)
    torch.testing.assert_close(got, function(x))


def test_what_cannot_be_exported_is_named(ship, path):
    x = torch.randn(4, 4)
    with pytest.raises(gpucg.Unsupported, match=r"aten\._?linalg_.* is unsupported"):
        ship(torch.linalg.det, x)
    with pytest.raises(gpucg.Unsupported, match="fallback_random is unsupported"):
        ship(torch.sin, x, options={"fallback_random": True})

    def elsewhere(x):
        with torch.autocast("xpu"):
            return x @ x

    with pytest.raises(gpucg.Unsupported, match="autocast region for xpu"):
        ship(elsewhere, x)
    with torch.autocast("cpu"):
        program = torch.export.export(Function(lambda x: x @ x), (x,))
    with pytest.raises(gpucg.Unsupported, match=r"from torch\.bfloat16 to torch\.float32"):
        gpucg.export(program, path)
    with pytest.raises(TypeError, match=r"torch\.export\.export"):
        gpucg.export(nn.ReLU(), path)
    assert not path.exists()


def test_the_same_program_gives_the_same_bytes_and_stays_as_it_was(path):
    model, x = nn.Sequential(nn.LayerNorm(8), nn.ReLU(inplace=True)), torch.randn(2, 8)
    program = torch.export.export(model, (x,))
    before, contents = str(program), set()
    for _ in range(2):
        gpucg.export(program, path, ["sm_80", "gfx942"])
        contents.add(path.read_bytes())
    assert (len(contents), str(program)) == (1, before)
    assert gpucg.load(path).archs == ["sm_80", "gfx942"]

    script = (
        "import sys; sys.modules['torch'] = None; import gpucg, numpy;"
        "y = gpucg.load(sys.argv[1])(numpy.eye(2, 8, dtype='f'));"
        "print(round(float(numpy.from_dlpack(y)[1, 1]), 2))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "2.65\n"

    path.write_bytes(contents.pop()[:-1])
    with pytest.raises(gpucg.BadInput, match="cut short"):
        gpucg.load(path)


def test_the_private_names_of_export():
    class Model(nn.Module):
        def forward(self, x, *, y):
            with torch.autocast("cpu"), torch.autocast("xpu", enabled=False):
                return {"z": x + y[0]}

    x = torch.randn(4)
    dynamic = {"x": [Dim("n", max=9)], "y": [None]}
    program = torch.export.export(Model(), (x,), {"y": [x.sum()]}, dynamic_shapes=dynamic)
    assert list(private.enabled_autocast_regions(program.graph_module)) == ["cpu"]
    names, trees, _ = private.parameters_of(program)
    assert (names, private.tree_text(trees[0])) == (["x", "y"], None)
    assert private.tree_of(private.tree_text(trees[1])).unflatten([1]) == [1]
    assert private.keys_of(program.call_spec.out_spec) == ["z"]
    assert not private.is_flat_tuple(program.call_spec.out_spec)
    (size,) = next(iter(program.graph.nodes)).meta["val"].shape
    symbol = private.expression_of(size)
    assert private.exported_facts(size.node.shape_env, {symbol}, {symbol}) == [symbol <= 9]
    with torch.autocast("cpu"), private.without_autocast():
        assert (x[None] @ x[:, None]).dtype == torch.float32


def test_an_updated_buffer_with_two_names_is_refused(tmp_path):
    class Tied(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("first", torch.zeros(4))
            self.register_buffer("second", self.first)

        def forward(self, x):
            self.first.add_(1)
            return x + self.second

    program = torch.export.export(Tied(), (torch.ones(4),))
    with pytest.raises(gpucg.Unsupported, match="shares memory"):
        gpucg.export(program, tmp_path / "tied.gpucg", "sm_80")
