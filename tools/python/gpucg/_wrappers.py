"""What stands around compiled programs: the graph that calls them, FX, and CUDA graph replay."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

from torch import fx, nn

from gpucg import _cuda_graphs, _fx_wrapper, _programs
from gpucg._native import Options, Program

Boxed = Callable[[list[Any]], Sequence[Any]]


def box(*arguments: object) -> list[object]:
    """As a node of its own, this leaves the list as the only owner of an argument's last use."""
    return list(arguments)


def call(graph: fx.Graph, program: Program, arguments: Sequence[Any]) -> list[fx.Node]:
    """Adds a call, and gives its results. FX takes it for dead code if they are unused."""
    results = graph.call_function(program, (graph.call_function(box, tuple(arguments)),))
    count = program.result_count
    return [graph.call_function(operator.getitem, (results, i)) for i in range(count)]


def wrap(
    module: fx.GraphModule,
    options: Options,
    static_inputs: Collection[int] = (),
    updated_inputs: Collection[int] = (),
) -> Boxed:
    """Gives a boxed function. With the FX wrapper, its `module` is the graph that it runs.

    `static_inputs` are the places of those that should keep their addresses from call to call.
    """
    programs = [node.target for node in module.graph.nodes if isinstance(node.target, Program)]
    obstacle = _cuda_graphs.obstacle_in(module, programs) if options.cuda_graphs else None
    if options.wrapper == "fx":
        _inline_programs(module)
        _programs.log.debug("the FX wrapper: %s", module)
    function: Any = _lone_program(module) or _boxed(module)

    if obstacle:
        _cuda_graphs.report_skip(obstacle)
    elif options.cuda_graphs:
        function = _cuda_graphs.Replayer(function, programs, static_inputs, updated_inputs)
    if options.wrapper == "fx":
        function.module = module
    return function  # type: ignore[no-any-return]


def wrap_program(program: Program, options: Options) -> Boxed:
    graph = fx.Graph()
    inputs = [graph.placeholder(name) for name in _fx_wrapper.input_names(program)]
    graph.output(tuple(call(graph, program, inputs)))
    return wrap(fx.GraphModule(nn.Module(), graph), options, updated_inputs=program.updated)


def _inline_programs(module: fx.GraphModule) -> None:
    graph = module.graph
    for node in list(graph.nodes):
        if not isinstance(node.target, Program):
            continue
        arguments: Any = node.args[0]
        with graph.inserting_before(node):
            results = _fx_wrapper.inline(module, node.target, arguments.args)
        for item in list(node.users):
            item.replace_all_uses_with(results[item.args[1]])
            graph.erase_node(item)
        graph.erase_node(node)
        graph.erase_node(arguments)
    module.recompile()


def _lone_program(module: fx.GraphModule) -> Program | None:
    """The program, if the graph only passes its inputs to one and returns the results."""
    inputs = module.graph.find_nodes(op="placeholder")
    steps = [node for node in module.graph.nodes if node.op != "placeholder"]
    if len(steps) < 3 or not isinstance(steps[1].target, Program):
        return None
    arguments, called, *items, output = steps
    program: Program = called.target
    picks = [(operator.getitem, (called, i)) for i in range(program.result_count)]
    is_lone = (
        list(arguments.args) == inputs
        and [(item.target, item.args) for item in items] == picks
        and isinstance(output.args[0], list | tuple)
        and list(output.args[0]) == items
    )
    return program if is_lone else None


def _boxed(module: fx.GraphModule) -> Boxed:
    """A copy that empties its list of arguments, so that each is freed at its last use."""
    graph = fx.Graph()
    arguments = graph.placeholder("arguments")
    inputs = {
        node: graph.create_node("call_function", operator.getitem, (arguments, i), name=node.name)
        for i, node in enumerate(module.graph.find_nodes(op="placeholder"))
    }
    graph.call_method("clear", (arguments,))
    graph.output(graph.graph_copy(module.graph, inputs))
    forward = fx.GraphModule(module, graph).forward

    def run(arguments: list[Any]) -> Any:
        return forward(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
