"""Finds written-out attention, and its gradient, in a joint graph."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import sympy
import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from gpucg._torch import private, sizes, whole
from gpucg._torch.nodes import is_item, name_of, number_of, operand

aten = torch.ops.aten

_MOST_FEATURES = 256  # Of a head that fits the compiler's kernel.
HALVES = (torch.float16, torch.bfloat16)
_SOFTMAXES = (aten._softmax.default, aten._safe_softmax.default)
_PRODUCTS = (aten.mm.default, aten.bmm.default)
_ADDED_PRODUCTS = (aten.addmm.default, aten.baddbmm.default)
RESHAPES = ("view", "_unsafe_view")
TURNS = ("permute", "transpose", "t", "squeeze", "unsqueeze")
_COPIES = ("alias", "detach", "clone", "expand", "_to_copy")
_TRIANGLES = ("tril", "triu")


@dataclass
class Attention:
    scores: list[fx.Node]  # In the graph's order, from their product to the softmax's input.
    softmax: fx.Node
    weights: list[fx.Node]  # From the softmax to a factor of `result`.
    result: fx.Node
    side: int  # Which factor that is.
    # From the product that gives the weights' gradient to the softmax's backward, if it has one.
    gradients: list[fx.Node]


def find(joint: fx.Graph, may_redraw: bool) -> list[Attention]:
    softmaxes = [node for node in joint.nodes if node.target in _SOFTMAXES]
    if not softmaxes:
        return []
    return list(filter(None, map(_Finder(joint, may_redraw).attention_at, softmaxes)))


class _Finder:
    def __init__(self, joint: fx.Graph, may_redraw: bool) -> None:
        self._may_redraw = may_redraw
        self._order = {node: place for place, node in enumerate(joint.nodes)}
        self._forward = private.forward_nodes(joint)
        self._gradients: set[fx.Node] = set()
        for node in joint.nodes:
            if private.is_tangent(node) or not self._gradients.isdisjoint(node.all_input_nodes):
                self._gradients.add(node)

    def attention_at(self, softmax: fx.Node) -> Attention | None:
        scores, weights = self._scores_of(softmax), self._weights_of(softmax)
        if not scores or weights is None:
            return None
        last = (weights or [softmax])[-1]
        (result,) = self._users_of(last)
        side = result.args.index(last)
        if not _pays(scores[0], result, side) or any(map(_is_saved, [*scores, softmax, *weights])):
            return None
        paths = [self._path_to(gradient) for gradient in _gradients_of(softmax)]
        found = Attention(scores, softmax, weights, result, side, paths[0] if paths else [])
        is_known = len(paths) == 1 and found.gradients and _is_true_gradient(found)
        return found if is_known or not paths else None

    def _users_of(self, node: fx.Node) -> list[fx.Node]:
        return [user for user in node.users if user in self._forward]

    def _scores_of(self, softmax: fx.Node) -> list[fx.Node]:
        """Empty unless they follow elementwise from one product, for the softmax alone."""
        reached, pending = set(), [operand(softmax)]
        while pending:
            node = pending.pop()
            if node in reached or not _is_as_large(node, softmax):
                continue
            reached.add(node)
            if _is_move(node) or _is_elementwise(node):
                pending += node.all_input_nodes
        scores = [node for node in reached if node.target in _PRODUCTS + _ADDED_PRODUCTS]
        if len(scores) != 1:
            return []
        for node in sorted(reached, key=self._order.__getitem__):
            if (_is_move(node) or _is_elementwise(node)) and set(node.all_input_nodes) & {*scores}:
                scores.append(node)
        is_closed = all({*self._users_of(node)} <= {*scores, softmax} for node in scores)
        return scores if is_closed and not any(map(_narrows, scores[1:])) else []

    def _weights_of(self, softmax: fx.Node) -> list[fx.Node] | None:
        """The steps to the one product that needs the probabilities, if each is linear in them."""
        weights: list[fx.Node] = []
        node = softmax
        while len(users := self._users_of(node)) == 1 and users[0].args.count(node) == 1:
            if users[0].target in _PRODUCTS:
                return weights
            if not self._is_linear(users[0], node):
                break
            node = users[0]
            weights.append(node)
        return None

    def _is_linear(self, node: fx.Node, source: fx.Node) -> bool:
        if is_item(node):
            return bool(node.args[1] == 0)
        name, place = name_of(node), node.args.index(source)
        if name == "native_dropout":
            return self._may_redraw
        if not _is_as_large(node, source) or not value_of(node).is_floating_point():
            return False
        if name == "masked_fill":
            return bool(number_of(node.args[2]) == 0)
        if name == "where":
            return bool(number_of(node.args[3 - place]) == 0)
        is_quotient = name == "div" and place == 0 and not node.kwargs
        return name == "mul" or is_quotient or name in _TRIANGLES or _is_move(node)

    def _path_to(self, gradient: fx.Node) -> list[fx.Node]:
        """From the nearest product, as long as each step takes one gradient."""
        steps = [gradient]
        while steps[0].target not in _PRODUCTS:
            sources = [each for each in steps[0].all_input_nodes if each in self._gradients]
            if len(sources) != 1:
                return []
            steps.insert(0, sources[0])
        return steps


def _is_true_gradient(attention: Attention) -> bool:
    """A hook, a custom function or a step under `no_grad` may have made it something else."""
    product, *steps, _ = attention.gradients
    side, result = attention.side, attention.result
    turned: Any = product.args[1 - side]
    if sizes_of(product.args[side]) != sizes_of(result) or not _swaps_last_dims(turned):
        return False
    if _original(operand(turned)) is not _original(result.args[1 - side]):
        return False
    forward = _steps_with_effect([attention.softmax, *attention.weights])
    backward = _steps_with_effect([product, *steps])[::-1]
    return len(forward) == len(backward) and all(map(_mirrors, forward, backward))


Step = tuple[fx.Node, fx.Node]  # A node, and the one before it in its chain.


def _steps_with_effect(chain: list[fx.Node]) -> list[Step]:
    """Without those that keep the elements and their order."""

    def is_idle(node: fx.Node) -> bool:
        keeps_order = _is_move(node) and name_of(node) not in ("permute", "transpose", "t")
        return is_item(node) or (keeps_order and value_of(node).is_floating_point())

    return [(node, source) for source, node in itertools.pairwise(chain) if not is_idle(node)]


def _mirrors(forward: Step, backward: Step) -> bool:
    (node, source), (other, given) = forward, backward
    if sizes_of(source) != sizes_of(other):
        return False
    if name_of(node) == "native_dropout":
        if name_of(other) != "native_dropout_backward":
            return False
        mask, rate = _original(other.args[1]), cast(float, node.args[1])
        return bool(
            mask.args == (node, 1) and math.isclose(cast(float, other.args[2]) * (1 - rate), 1)
        )
    if name_of(node) != name_of(other) or node.kwargs != other.kwargs:
        return False
    if name_of(node) == "permute":
        order, back = cast(list[int], node.args[1]), cast(list[int], other.args[1])
        return [order[dim] % len(order) for dim in back] == list(range(len(order)))

    def arguments(step: fx.Node, chained: fx.Node) -> list[Any]:
        own = [each if each is chained else _original(each) for each in step.args]
        if name_of(step) == "mul":
            return [each for each in own if each is not chained]
        return [None if each is chained else each for each in own]

    return arguments(node, source) == arguments(other, given)


def _original(value: Any) -> Any:
    """Without the aliases through which autograd saves it. A tensor of zeros is 0."""
    while isinstance(value, fx.Node) and name_of(value) in ("alias", "detach"):
        value = operand(value)
    return 0 if number_of(value) == 0 else value


def _swaps_last_dims(node: fx.Node) -> bool:
    return name_of(node) == "t" or (name_of(node) == "transpose" and node.args[1:] == (1, 2))


def value_of(node: Any) -> Any:
    return node.meta.get("val")


def sizes_of(node: Any) -> list[sympy.Expr]:
    return sizes.sizes_of(value_of(node))


def is_half(node: fx.Node) -> bool:
    return isinstance(value_of(node), torch.Tensor) and value_of(node).dtype in HALVES


def _is_as_large(node: fx.Node, other: fx.Node) -> bool:
    is_tensor = isinstance(value_of(node), torch.Tensor)
    return is_tensor and sympy.prod(sizes_of(node)) == sympy.prod(sizes_of(other))


def _is_move(node: fx.Node) -> bool:
    is_reinterpreted = node.target is aten.view.dtype
    is_sent = (
        name_of(node) == "_to_copy" and value_of(node).device != value_of(operand(node)).device
    )
    return name_of(node) in RESHAPES + TURNS + _COPIES and not is_reinterpreted and not is_sent


def _is_elementwise(node: fx.Node) -> bool:
    is_tagged = torch.Tag.pointwise in getattr(node.target, "tags", ())
    is_known = name_of(node) in ("masked_fill", *_TRIANGLES)
    return (is_tagged or is_known) and not whole.is_random(node.target)


def _narrows(node: fx.Node) -> bool:
    """Whether it is a cast that must round, which scores that differ in a last bit could show."""
    return is_half(node) and name_of(node) == "_to_copy" and not is_half(operand(node))


def _is_saved(node: fx.Node) -> bool:
    return node.meta.get("recompute") is CheckpointPolicy.MUST_SAVE


def _pays(scores: fx.Node, result: fx.Node, side: int) -> bool:
    """Whether the heads fit a kernel, and the scores outweigh them."""
    features = [value_of(scores.args[-2]).shape[-1], value_of(result).shape[-1 - side]]
    hints = [private.hinted(size) for size in [*features, *value_of(scores).shape[-2:]]]
    return None not in hints and 1 < max(hints[:2]) <= min(_MOST_FEATURES, *hints[2:])


def _gradients_of(probabilities: fx.Node) -> Iterator[fx.Node]:
    for user in probabilities.users:
        if user.target is aten._softmax_backward_data.default:
            yield user
        elif name_of(user) in ("alias", "detach"):
            yield from _gradients_of(user)
