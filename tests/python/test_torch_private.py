"""What the backend assumes of PyTorch's private names. After an upgrade, look here first."""

import pytest
import sympy
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

from gpucg._torch import private

aten = torch.ops.aten


def traced(function, *inputs):
    """Dynamo's graph, and what AOTAutograd shows of it."""
    seen = {}

    def compiler(role):
        def keep(module, _):
            seen[role] = module.graph
            seen.setdefault("static", private.static_inputs())
            return torch._functorch.aot_autograd.make_boxed_func(module.forward)

        return keep

    def backend(module, examples):
        seen["sources"] = list(map(private.source_of, module.graph.find_nodes(op="placeholder")))
        compilers = compiler("forward"), compiler("backward")
        return private.differentiate(module, examples, *compilers, note_joint, lambda *_: None)

    def note_joint(graph):
        seen["checkpointed"] = {n.target for n in graph.nodes if private.is_checkpointed(n)}

    torch.compiler.reset()
    seen["result"] = torch.compile(function, backend=backend, fullgraph=True)(*inputs)
    return seen


def symbolic(*shape):
    module = make_fx(lambda x: x, tracing_mode="symbolic")(torch.empty(shape))
    return module.graph.find_nodes(op="placeholder")[0].meta["val"]


def test_autograd_gives_both_graphs_and_says_where_inputs_came_from():
    def function(x, weight):
        return checkpoint(torch.sin, x * weight, use_reentrant=False).sum()

    seen = traced(function, torch.ones(2), torch.nn.Parameter(torch.ones(2)))
    assert "backward" not in seen
    seen["result"].backward()
    assert aten.cos.default in {node.target for node in seen["backward"].nodes}
    assert seen["sources"] == ["L['x']", "L['weight']"]
    inputs = seen["forward"].find_nodes(op="placeholder")
    assert list(map(private.place_before_autograd, inputs)) == [0, 1]
    assert seen["static"] == [1]
    assert aten.sin.default in seen["checkpointed"]
    assert aten.mul.Tensor not in seen["checkpointed"]


def test_a_mutation_stays_in_the_graph_and_a_written_cast_says_so():
    graph = traced(lambda x: x.add_(1).half(), torch.ones(2))["forward"]
    assert graph.output_node().prev.target is aten.copy_.default
    (cast,) = graph.find_nodes(op="call_function", target=aten._to_copy.default)
    assert private.cast_was_written(cast)
    cast.meta["original_aten"] = aten.upsample_bilinear2d.vec
    assert not private.cast_was_written(cast)


def test_operators_and_their_schemas():
    add = aten.add.Tensor
    assert private.is_operator(add)
    assert not private.is_operator(aten.add)
    assert (private.name_of(add), private.overload_of(add)) == ("add", "Tensor")
    assert private.name_of(torch.ops.prims.iota.default) == "prims.iota"
    assert private.name_of(torch.ops.higher_order.cond) == "cond"
    assert private.defaults_of(add) == {"self": ..., "other": ..., "alpha": 1}
    assert private.arguments_of(add, [1], {"other": 2}) == {"self": 1, "other": 2, "alpha": 1}
    assert [private.is_mutating(op) for op in (add, aten.add_.Tensor)] == [False, True]
    assert [private.is_view(op) for op in (add, aten.t.default)] == [False, True]
    assert add in private.aten_operators()
    assert private.leaves_of(([1, 2], {"a": None})) == [1, 2, None]


def test_decompositions_come_from_the_table_or_from_composite_kernels():
    x = torch.tensor([[1.0, -2.0]])
    for op in (aten.silu.default, aten.fliplr.default):
        torch.testing.assert_close(private.decomposition_of(op)(x), op(x))
    assert private.decomposition_of(aten.linalg_qr.default) is None


def test_symbols_have_hints_and_facts():
    x = symbolic(12)
    size, shape_env = private.expression_of(x.shape[0]), private.fake_mode_of([1, x]).shape_env
    assert private.hint_of(shape_env, size) == 12
    assert private.hint_of(shape_env, sympy.Symbol("u0")) is None
    assert x.shape[0] < 20
    assert {f"{size} >= 2", f"{size} < 20"} <= set(map(str, private.guarded_facts(shape_env)))


def test_fake_tensors_and_constants():
    x = symbolic(3)
    mode = private.fake_mode_of([x])
    for tensor in (x, torch.ones(2)):
        fresh = private.fresh_fake(mode, tensor)
        assert private.is_fake(fresh)
        assert fresh is not tensor
    with private.faking(mode):
        assert private.elements_of(torch.tensor(2.5)) == 2.5
        assert private.elements_of(x) is None
        assert x.shape[0] < 9
    assert not mode.shape_env.guards


def test_observing_shows_operators_and_refuses_to_guard():
    x, seen = symbolic(4, 6), []
    mode = private.fake_mode_of([x])
    private.observe(mode, lambda: x.sin() if x.shape[0] > 1 else x, lambda op, *_: seen.append(op))
    assert aten.sin.default in seen
    with pytest.raises(private.NeedsGuardError):
        private.observe(mode, lambda: bool(x.shape[0] > 3), print)
    assert not mode.shape_env.guards
    assert x.shape[0] > 3
    assert mode.shape_env.guards
