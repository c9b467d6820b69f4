"""Random numbers that the backward graph must draw again.

Before the joint graph is split, each such operator gets its seed as an argument. It is then a pure
function, and the seed is saved like any other tensor.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from gpucg._torch import attention, private, whole
from gpucg._torch.nodes import operand

LIMIT = 2**62
# With `fallback_random`, PyTorch saves and restores its generator's state around an operator.
REPLAYS = ("run_and_save_rng_state", "run_with_rng_state")


def seeded(seed: torch.Tensor, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`op`, with random numbers that depend on `seed` alone. This body runs only in a fallback."""
    devices = [] if seed.is_cpu else [seed.device]
    with torch.random.fork_rng(devices):
        state = torch.Generator(seed.device).manual_seed(int(seed)).get_state()
        if seed.is_cpu:
            torch.set_rng_state(state)
        else:
            torch.cuda.set_rng_state(state, seed.device)
        return op(*args, **kwargs)


def share_seeds(joint: fx.Graph) -> None:
    seeds: dict[fx.Node, fx.Node] = {}
    for node in list(joint.nodes):
        name = private.name_of(node.target)
        if name in attention.RULES and private.is_operator(node.target):
            arguments = private.arguments_of(node.target, node.args, node.kwargs)
            if not attention.drops(arguments):
                continue
            if name in attention.BACKWARDS:
                seed = seeds.get(_producer(arguments["logsumexp"]))
            else:
                seed = seeds[node] = _draw_before(node)
        elif whole.is_random(node.target) and private.is_checkpointed(node):
            seed = _draw_before(node)
        else:
            continue
        if seed is not None:
            node.target, node.args = seeded, (seed, node.target, *node.args)


def operator_of(node: fx.Node) -> Any:
    return node.args[1] if node.target is seeded else node.target


def users(graph: fx.Graph) -> list[tuple[fx.Node, fx.Node]]:
    """Each operator that is given a seed, and that seed."""
    return [(node, operand(node)) for node in graph.find_nodes(op="call_function", target=seeded)]


def complete_replays(graph: fx.Graph) -> None:
    """The partitioner gives its replays no fake values."""
    for node in graph.nodes:
        if private.name_of(node.target) == REPLAYS[1] and "val" not in node.meta:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), lambda n: n.meta["val"])
            with private.faking(private.fake_mode_of(args)):
                node.meta["val"] = args[1](*args[2:], **kwargs)


def _producer(node: fx.Node) -> fx.Node:
    while private.name_of(node.target) in ("getitem", "alias", "detach"):
        node = operand(node)
    return node


def _draw_before(node: fx.Node) -> fx.Node:
    result = private.leaves_of(node.meta["val"])[0]
    draw, kwargs = torch.ops.aten.randint.default, {"device": result.device}
    with node.graph.inserting_before(node):
        seed = node.graph.create_node("call_function", draw, (LIMIT, []), kwargs, name="seed")
    with private.faking(private.fake_mode_of([result])):
        seed.meta["val"] = draw(LIMIT, [], **kwargs)
    seed.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    if "partitioner_tag" in node.meta:
        seed.meta["partitioner_tag"] = node.meta["partitioner_tag"]
    return seed
