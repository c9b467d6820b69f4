"""Kinds of FX nodes, and small edits of their graphs."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import fx

from gpucg._torch import private


def operand(node: fx.Node) -> fx.Node:
    """Its first argument."""
    first = node.args[0]
    assert isinstance(first, fx.Node)
    return first


def is_item(node: fx.Node) -> bool:
    """Whether it picks one of another's results."""
    return node.target is operator.getitem


def is_update(node: fx.Node) -> bool:
    return node.target is torch.ops.aten.copy_.default and operand(node).op == "placeholder"


def is_alias(node: fx.Node) -> bool:
    return private.is_view((operand(node) if is_item(node) else node).target)


def name_of(node: fx.Node) -> str:
    return private.name_of(node.target) if private.is_operator(node.target) else ""


def number_of(value: Any) -> Any:
    """A number, or the one that fills a tensor. Otherwise None."""
    if not isinstance(value, fx.Node):
        return value
    name = name_of(value)
    if name in ("zeros", "zeros_like"):
        return 0
    place = {"scalar_tensor": 0, "full": 1, "full_like": 1}.get(name)
    return None if place is None else number_of(value.args[place])


def add_before(user: fx.Node, op: Any, *args: Any, **kwargs: Any) -> fx.Node:
    """A node that counts as a step of `user`."""
    with user.graph.inserting_before(user):
        node = user.graph.call_function(op, args, kwargs)
    with private.faking(private.fake_mode_of(private.leaves_of(user.meta["val"]))):
        value = op(*fx.node.map_arg(args, lambda each: each.meta["val"]), **kwargs)
    node.meta = {key: each for key, each in user.meta.items() if key != "tensor_meta"}
    node.meta["val"] = value
    return node


def gather_items(graph: fx.Graph) -> None:
    """Leaves one node for each result that is used, straight after its operator."""
    firsts: dict[object, fx.Node] = {}
    for node in filter(is_item, list(graph.nodes)):
        first = firsts.setdefault(node.args, node)
        if first is not node:
            node.replace_all_uses_with(first)
            graph.erase_node(node)
    for node in firsts.values():
        if operand(node).op != "placeholder":
            operand(node).append(node)
