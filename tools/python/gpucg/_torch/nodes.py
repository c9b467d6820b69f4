"""Kinds of FX nodes."""

from __future__ import annotations

import operator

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
