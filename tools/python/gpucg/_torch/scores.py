"""Written-out attention in training, whose backward graph computes the scores again.

Autograd would save the probabilities. Before the joint graph is split, the softmax is spelled so
that only each row's maximum and scale are saved, and fusion then finds attention in both halves.
"""

from __future__ import annotations

from typing import Any, cast

import sympy
import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from gpucg._torch import private
from gpucg._torch.nodes import add_before, is_item, name_of, operand
from gpucg._torch.score_patterns import (
    HALVES,
    RESHAPES,
    TURNS,
    Attention,
    find,
    is_half,
    sizes_of,
    value_of,
)

aten = torch.ops.aten


def recompute(joint: fx.Graph, may_redraw: bool) -> list[fx.Node]:
    """Gives the masks and biases of the scores. `may_redraw` allows dropout."""
    masks = []
    for attention in find(joint, may_redraw):
        means = _means_of(attention) if attention.gradients else None
        if means or not attention.gradients:
            masks += _rewrite(attention, means)
    return masks


def _means_of(attention: Attention) -> fx.Node | None:
    """Each row's sum of probabilities times their gradients, as a product with the result's.

    None if the result does not sum along the softmax's dimension.
    """
    product, *steps, gradient = attention.gradients
    keys = value_of(product).dim() - 1 - attention.side
    factors = [
        _widened(gradient, each)
        for each in (product.args[attention.side], _saved(attention.result))
    ]
    terms = add_before(gradient, aten.mul.Tensor, *factors)
    means = add_before(gradient, aten.sum.dim_IntList, terms, [keys], True)
    for step in steps:
        if name_of(step) in RESHAPES:
            means = _reshaped_like(step, means, gradient)
        elif name_of(step) in TURNS:
            means = add_before(gradient, step.target, means, *step.args[1:])
        if _reduced_dim(means, step) is None:
            return None
    dim = cast(int, gradient.args[2]) % value_of(gradient).dim()
    return means if _reduced_dim(means, gradient) == dim else None


def _saved(result: fx.Node) -> fx.Node:
    """Autograd would not have saved it, so a caller may overwrite it, and gets a copy."""

    def is_returned(node: fx.Node) -> bool:
        views = [
            u
            for u in node.users
            if is_item(u) or private.is_view(u.target) or name_of(u) in RESHAPES
        ]
        return any(user.op == "output" for user in node.users) or any(map(is_returned, views))

    if is_returned(result):
        copy = add_before(result, aten.clone.default, result)
        result.append(copy)
        result.replace_all_uses_with(copy, lambda user: user is not copy)
    return result


def _rewrite(attention: Attention, means: fx.Node | None) -> list[fx.Node]:
    coarse = value_of(attention.result).dtype in HALVES
    steps = {*attention.scores, attention.softmax, *attention.weights}
    masks = [
        each
        for node in [*attention.scores[1:], *attention.weights]
        for each in node.all_input_nodes
        if each not in steps
    ]
    for node in attention.scores:
        _widen(node, attention)
        if coarse and node.target is aten.div.Tensor and node.args[1] not in attention.scores:
            _avoid_division(node)
    for node in [*attention.scores, *attention.weights]:
        for each in [node, *filter(is_item, node.users)]:
            _set_policy(each, CheckpointPolicy.MUST_RECOMPUTE)
    for node in attention.weights:
        node.meta["is_coarse"] = node.target is aten.native_dropout.default
    probabilities = _spell_softmax(attention.softmax, coarse)
    if means is not None:
        gradient = attention.gradients[-1]
        own = _widened(gradient, operand(gradient))
        excess = add_before(gradient, aten.sub.Tensor, own, means)
        _replace(gradient, add_before(gradient, aten.mul.Tensor, excess, probabilities))
    return masks


def _widen(node: fx.Node, attention: Attention) -> None:
    """The compiler may or may not round a 16-bit value, and both halves must get the same."""
    old, op = value_of(node), cast(Any, node.target)
    is_product = node is attention.scores[0]
    for place, each in enumerate(node.args[:-2] if is_product else node.args):
        if isinstance(each, fx.Node) and each not in attention.scores and is_half(each):
            node.update_arg(place, _settled(node, each))
    if old.dtype not in HALVES:
        return
    with private.faking(private.fake_mode_of([old])):
        if is_product:
            node.target = getattr(aten, name_of(node)).dtype
            node.args = (*node.args, torch.float32)
            node.meta["val"] = old.float()
        else:
            if "dtype" in node.kwargs:
                node.update_kwarg("dtype", torch.float32)
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), value_of)
            node.meta["val"] = op(*args, **kwargs)
    for user in [u for u in node.users if u not in attention.scores and u is not attention.softmax]:
        narrow = add_before(user, aten._to_copy.default, node, dtype=old.dtype)
        _set_policy(narrow, CheckpointPolicy.MUST_RECOMPUTE)
        user.replace_input_with(node, narrow)


def _avoid_division(node: fx.Node) -> None:
    divisor: Any = node.args[1]
    if isinstance(value_of(divisor) if isinstance(divisor, fx.Node) else None, torch.Tensor):
        node.update_arg(1, add_before(node, aten.reciprocal.default, divisor))
        node.target = aten.mul.Tensor
    elif isinstance(divisor, (int, float)) and divisor != 0:
        node.update_arg(1, 1 / divisor)
        node.target = aten.mul.Tensor


def _spell_softmax(softmax: fx.Node, coarse: bool) -> fx.Node:
    """Gives the probabilities before they are narrowed."""
    scores, dim = softmax.args[:2]

    def of_rows(op: Any, *args: Any) -> fx.Node:
        return add_before(softmax, op, *args)

    def of_scores(op: Any, *args: Any) -> fx.Node:
        return _set_policy(add_before(softmax, op, *args), CheckpointPolicy.MUST_RECOMPUTE)

    def spared(row: fx.Node, masked: float, instead: float) -> fx.Node:
        if softmax.target is not aten._safe_softmax.default:
            return row
        return of_rows(aten.masked_fill.Scalar, row, of_rows(aten.eq.Scalar, row, masked), instead)

    # A logarithm of the sum would vanish beside a maximum that a large finite mask has moved.
    top = spared(of_rows(aten.amax.default, scores, [dim], True), -torch.inf, 0)
    powers = of_scores(aten.exp.default, of_scores(aten.sub.Tensor, scores, top))
    powers.meta["is_coarse"] = coarse
    total = spared(of_rows(aten.sum.dim_IntList, powers, [dim], True), 0, 1)
    scale = of_rows(aten.reciprocal.default, total)
    for row in (top, scale):
        _set_policy(row, CheckpointPolicy.MUST_SAVE)
    probabilities = of_scores(aten.mul.Tensor, powers, scale)
    _set_policy(_replace(softmax, probabilities), CheckpointPolicy.MUST_RECOMPUTE)
    return probabilities


def _set_policy(node: fx.Node, policy: CheckpointPolicy) -> fx.Node:
    node.meta["recompute"] = policy
    return node


def _reduced_dim(row: fx.Node, whole_tensor: fx.Node) -> int | None:
    own, other = sizes_of(row), sizes_of(whole_tensor)
    dims = [dim for dim, size in enumerate(own) if len(own) == len(other) and size != other[dim]]
    return dims[0] if len(dims) == 1 and own[dims[0]] == 1 else None


def _reshaped_like(step: fx.Node, row: fx.Node, before: fx.Node) -> fx.Node:
    """`row` as it is, unless the reshape keeps the dimension that it lacks."""
    old, new, dim = sizes_of(operand(step)), sizes_of(step), _reduced_dim(row, operand(step))
    for place, size in enumerate(new):
        if dim is not None and (size, sympy.prod(new[place:])) == (old[dim], sympy.prod(old[dim:])):
            shape = [
                1 if i == place else each for i, each in enumerate(private.leaves_of(step.args[1]))
            ]
            dense = add_before(
                before, aten.clone.default, row, memory_format=torch.contiguous_format
            )
            return add_before(before, aten.view.default, dense, shape)
    return row


def _widened(before: fx.Node, node: Any) -> Any:
    if not is_half(node):
        return node
    return add_before(before, aten._to_copy.default, node, dtype=torch.float32)


def _settled(before: fx.Node, node: fx.Node) -> fx.Node:
    """A 16-bit value in `f32`, and certainly rounded."""
    casts = [_widened(before, node)]
    base = node
    while private.is_view(base.target):
        base = operand(base)
    if base.op == "call_function":
        casts.append(
            add_before(before, aten._to_copy.default, casts[0], dtype=value_of(node).dtype)
        )
        private.mark_written(casts[1])
        casts.append(_widened(before, casts[1]))
    return [_set_policy(each, CheckpointPolicy.MUST_RECOMPUTE) for each in casts][-1]


def _replace(old: fx.Node, new: fx.Node) -> fx.Node:
    layout = {"dtype": value_of(old).dtype, "memory_format": torch.contiguous_format}
    fitted = add_before(old, aten._to_copy.default, new, **layout)
    old.replace_all_uses_with(fitted)
    old.graph.erase_node(old)
    return fitted
