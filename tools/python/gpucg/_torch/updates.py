"""Orders the updates of inputs, which overwrite memory, among a graph's functional nodes."""

from __future__ import annotations

import torch
from torch import fx

from gpucg._torch import private, sizes
from gpucg._torch.nodes import is_alias, is_item, is_update, operand


def save_copies(forward: fx.Graph, backward: fx.Graph, result_count: int) -> None:
    """The backward needs an input as it was read, and not as the call has left it."""
    updated = [operand(node) for node in forward.nodes if is_update(node)]
    updated += private.updated_after(forward)
    overwritten = {alias for node in updated for alias in _aliases(node)}
    receivers = {node.name: node for node in backward.find_nodes(op="placeholder")}
    first = next(node for node in forward.nodes if node.op != "placeholder")
    outputs = private.leaves_of(forward.output_node().args)
    for place, saved in enumerate(outputs[result_count:], result_count):
        if saved in overwritten:
            with forward.inserting_before(first if saved.op == "placeholder" else saved.next):
                outputs[place] = forward.call_function(torch.ops.aten.clone.default, (saved,))
            value = saved.meta["val"]
            with private.faking(private.fake_mode_of([value])):
                outputs[place].meta["val"] = receivers[saved.name].meta["val"] = value.clone()
    forward.output_node().args = (tuple(outputs),)


def schedule(graph: fx.Graph, device: torch.device) -> None:
    """Puts each update in the part that computes its value, where it can be done in place."""
    for update in [node for node in graph.nodes if is_update(node)]:
        target, value = operand(update), update.args[1]
        assert isinstance(value, fx.Node)
        if _base(value).op == "placeholder":  # It reads an input, so others wait for it.
            continue
        readers = {user for alias in _aliases(target) for user in alias.users}
        last = max(node for node in (value, *readers) if node is not update and node.op != "output")
        # An update elsewhere runs in eager, and would cut a part in two.
        if target.meta["val"].device != device and last < update:
            continue
        if all(last < user for user in update.users):
            last.append(update)
        if _can_stand_for(target, value):
            for user in [user for user in value.users if update < user]:
                user.replace_input_with(value, update)


def _base(node: fx.Node) -> fx.Node:
    return _base(operand(node)) if is_alias(node) else node


def _aliases(node: fx.Node) -> list[fx.Node]:
    """It and its views. A collective counts as one, as it reads its operand until its wait."""
    aliases = [node]
    for alias in aliases:  # It grows.
        aliases += [
            user
            for user in alias.users
            if (is_alias(user) and operand(user) is alias) or _is_in_flight(user)
        ]
    return aliases


def _is_in_flight(node: fx.Node) -> bool:
    name = private.name_of((operand(node) if is_item(node) else node).target)
    return name.startswith("_c10d_functional") and not name.endswith(".wait_tensor")


def _can_stand_for(target: fx.Node, value: fx.Node) -> bool:
    """Whether no reader of `value` could tell the updated input from it."""
    a, b = target.meta["val"], value.meta["val"]
    if not sizes.is_strided(a) or not sizes.is_strided(b):
        return False
    layouts = [(t.dtype, t.device, sizes.sizes_of(t), sizes.strides_of(t)) for t in (a, b)]
    return layouts[0] == layouts[1] and not any(
        user.op == "output" or private.name_of(user.target).startswith("as_strided")
        for alias in _aliases(value)
        for user in alias.users
    )
