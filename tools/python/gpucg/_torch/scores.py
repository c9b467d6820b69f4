"""Written-out attention in training, whose backward graph computes the scores again.

Autograd would save the probabilities. Before the joint graph is split, the softmax is spelled so
that only each row's maximum and scale are saved, and fusion then finds attention in both halves.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import sympy
import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from gpucg._torch import private, sizes, whole
from gpucg._torch.nodes import add_before, is_item, number_of, operand

aten = torch.ops.aten

MOST_FEATURES = 256  # Of a head that fits the compiler's kernel.
_HALVES = (torch.float16, torch.bfloat16)
_SOFTMAXES = (aten._softmax.default, aten._safe_softmax.default)
_PRODUCTS = (aten.mm.default, aten.bmm.default)
_ADDED_PRODUCTS = (aten.addmm.default, aten.baddbmm.default)
_RESHAPES = ("view", "_unsafe_view")
_TURNS = ("permute", "transpose", "t", "squeeze", "unsqueeze")
_COPIES = ("alias", "detach", "clone", "expand", "_to_copy")
_TRIANGLES = ("tril", "triu")


def recompute(joint: fx.Graph, may_redraw: bool) -> list[fx.Node]:
    """Gives the masks and biases of the scores. `may_redraw` allows dropout."""
    softmaxes = [node for node in joint.nodes if node.target in _SOFTMAXES]
    finder = _Finder(joint, may_redraw) if softmaxes else None
    found = [finder.attention_at(node) for node in softmaxes if finder]
    return [mask for attention in found if attention for mask in attention.rewrite()]


@dataclass
class _Attention:
    scores: list[fx.Node]  # In the graph's order, from their product to the softmax's input.
    softmax: fx.Node
    weights: list[fx.Node]  # From the softmax to a factor of `result`.
    result: fx.Node
    gradient: fx.Node | None  # The softmax's.
    means: fx.Node | None  # Each row's sum of probabilities times their gradients.

    def rewrite(self) -> list[fx.Node]:
        coarse = _value(self.result).dtype in _HALVES
        steps = {*self.scores, self.softmax, *self.weights}
        masks = [
            each
            for node in [*self.scores[1:], *self.weights]
            for each in node.all_input_nodes
            if each not in steps
        ]
        for node in self.scores:
            self._widen(node)
            if coarse:
                self._avoid_division(node)
        for node in [*self.scores, *self.weights]:
            for each in [node, *filter(is_item, node.users)]:
                _set_policy(each, CheckpointPolicy.MUST_RECOMPUTE)
        probabilities = self._spell_softmax(coarse)
        if self.gradient is not None:
            own = _widened(self.gradient, operand(self.gradient))
            excess = add_before(self.gradient, aten.sub.Tensor, own, self.means)
            _replace(
                self.gradient, add_before(self.gradient, aten.mul.Tensor, excess, probabilities)
            )
        return masks

    def _widen(self, node: fx.Node) -> None:
        """The compiler may or may not round a 16-bit value, and both halves must get the same."""
        old, op = _value(node), cast(Any, node.target)
        is_product = node is self.scores[0]
        for place, each in enumerate(node.args[:-2] if is_product else node.args):
            if isinstance(each, fx.Node) and each not in self.scores and _is_half(each):
                node.update_arg(place, _settled(node, each))
        if old.dtype not in _HALVES:
            return
        with private.faking(private.fake_mode_of([old])):
            if is_product:
                node.target = getattr(aten, _name(node)).dtype
                node.args = (*node.args, torch.float32)
                node.meta["val"] = old.float()
            else:
                if "dtype" in node.kwargs:
                    node.update_kwarg("dtype", torch.float32)
                args, kwargs = fx.node.map_arg((node.args, node.kwargs), _value)
                node.meta["val"] = op(*args, **kwargs)
        for user in [u for u in node.users if u not in self.scores and u is not self.softmax]:
            narrow = add_before(user, aten._to_copy.default, node, dtype=old.dtype)
            _set_policy(narrow, CheckpointPolicy.MUST_RECOMPUTE)
            user.replace_input_with(node, narrow)

    def _avoid_division(self, node: fx.Node) -> None:
        if node.target is not aten.div.Tensor or node.args[1] in self.scores:
            return
        divisor: Any = node.args[1]
        if isinstance(_value(divisor) if isinstance(divisor, fx.Node) else None, torch.Tensor):
            node.update_arg(1, add_before(node, aten.reciprocal.default, divisor))
            node.target = aten.mul.Tensor
        elif isinstance(divisor, (int, float)) and divisor != 0:
            node.update_arg(1, 1 / divisor)
            node.target = aten.mul.Tensor

    def _spell_softmax(self, coarse: bool) -> fx.Node:
        """Gives the probabilities before they are narrowed."""
        softmax, (scores, dim) = self.softmax, self.softmax.args[:2]

        def of_rows(op: Any, *args: Any) -> fx.Node:
            return add_before(softmax, op, *args)

        def of_scores(op: Any, *args: Any) -> fx.Node:
            return _set_policy(add_before(softmax, op, *args), CheckpointPolicy.MUST_RECOMPUTE)

        def spared(row: fx.Node, masked: float, instead: float) -> fx.Node:
            if softmax.target is not aten._safe_softmax.default:
                return row
            return of_rows(
                aten.masked_fill.Scalar, row, of_rows(aten.eq.Scalar, row, masked), instead
            )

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


class _Finder:
    def __init__(self, joint: fx.Graph, may_redraw: bool) -> None:
        self._may_redraw = may_redraw
        self._order = {node: place for place, node in enumerate(joint.nodes)}
        self._forward = private.forward_nodes(joint)
        self._gradients: set[fx.Node] = set()
        for node in joint.nodes:
            if private.is_tangent(node) or not self._gradients.isdisjoint(node.all_input_nodes):
                self._gradients.add(node)

    def attention_at(self, softmax: fx.Node) -> _Attention | None:
        scores, weights = self._scores_of(softmax), self._weights_of(softmax)
        if not scores or weights is None:
            return None
        last = (weights or [softmax])[-1]
        (result,) = self._users_of(last)
        side = result.args.index(last)
        if not _pays(scores[0], result, side) or any(map(_is_saved, [*scores, softmax, *weights])):
            return None
        gradient = next(_gradients_of(softmax), None)
        means = gradient and self._means_of(gradient, result, side)
        if gradient and not means:
            return None
        return _Attention(scores, softmax, weights, result, gradient, means)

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
        weights, node = [], softmax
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
            return node.args[1] == 0
        name, place = _name(node), node.args.index(source)
        if name == "native_dropout":
            return self._may_redraw
        if not _is_as_large(node, source) or not _value(node).is_floating_point():
            return False
        if name == "masked_fill":
            return bool(number_of(node.args[2]) == 0)
        if name == "where":
            return bool(number_of(node.args[3 - place]) == 0)
        is_quotient = name == "div" and place == 0 and not node.kwargs
        return name == "mul" or is_quotient or name in _TRIANGLES or _is_move(node)

    def _means_of(self, gradient: fx.Node, result: fx.Node, side: int) -> fx.Node | None:
        """By that linearity, each is the dot product of a row of `result` and its gradient.

        None if the product does not sum along the softmax's dimension.
        """
        steps = [gradient]
        while steps[-1].target not in _PRODUCTS:
            sources = [each for each in steps[-1].all_input_nodes if each in self._gradients]
            if len(sources) != 1:
                return None
            steps += sources
        product = steps.pop()
        given = product.args[side]
        if given not in self._gradients or _sizes(given) != _sizes(result):
            return None

        keys = _value(product).dim() - 1 - side
        factors = _widened(gradient, given), _widened(gradient, result)
        terms = add_before(gradient, aten.mul.Tensor, *factors)
        means = add_before(gradient, aten.sum.dim_IntList, terms, [keys], True)
        for step in reversed(steps[1:]):
            if _name(step) in _RESHAPES:
                means = _reshaped_like(step, means, gradient)
            elif _name(step) in _TURNS:
                means = add_before(gradient, step.target, means, *step.args[1:])
            if _reduced_dim(means, step) is None:
                return None
        dim = cast(int, gradient.args[2])
        return means if _reduced_dim(means, gradient) == dim % _value(gradient).dim() else None


def _value(node: Any) -> Any:
    return node.meta.get("val")


def _sizes(node: Any) -> list[sympy.Expr]:
    return sizes.sizes_of(_value(node))


def _name(node: fx.Node) -> str:
    return private.name_of(node.target) if private.is_operator(node.target) else ""


def _is_half(node: fx.Node) -> bool:
    return isinstance(_value(node), torch.Tensor) and _value(node).dtype in _HALVES


def _is_as_large(node: fx.Node, other: fx.Node) -> bool:
    is_tensor = isinstance(_value(node), torch.Tensor)
    return is_tensor and sympy.prod(_sizes(node)) == sympy.prod(_sizes(other))


def _is_move(node: fx.Node) -> bool:
    is_reinterpreted = node.target is aten.view.dtype
    is_sent = _name(node) == "_to_copy" and _value(node).device != _value(operand(node)).device
    return _name(node) in _RESHAPES + _TURNS + _COPIES and not is_reinterpreted and not is_sent


def _is_elementwise(node: fx.Node) -> bool:
    is_tagged = torch.Tag.pointwise in getattr(node.target, "tags", ())
    is_known = _name(node) in ("masked_fill", *_TRIANGLES)
    return (is_tagged or is_known) and not whole.is_random(node.target)


def _narrows(node: fx.Node) -> bool:
    """Whether it is a cast that must round, which scores that differ in a last bit could show."""
    return _is_half(node) and _name(node) == "_to_copy" and not _is_half(operand(node))


def _is_saved(node: fx.Node) -> bool:
    return node.meta.get("recompute") is CheckpointPolicy.MUST_SAVE


def _set_policy(node: fx.Node, policy: CheckpointPolicy) -> fx.Node:
    node.meta["recompute"] = policy
    return node


def _pays(scores: fx.Node, result: fx.Node, side: int) -> bool:
    """Whether the heads fit a kernel, and the scores outweigh them."""
    features = [_value(scores.args[-2]).shape[-1], _value(result).shape[-1 - side]]
    hints = [private.hinted(size) for size in [*features, *_value(scores).shape[-2:]]]
    return None not in hints and 1 < max(hints[:2]) <= min(MOST_FEATURES, *hints[2:])


def _gradients_of(probabilities: fx.Node) -> Iterator[fx.Node]:
    for user in probabilities.users:
        if user.target is aten._softmax_backward_data.default:
            yield user
        elif _name(user) in ("alias", "detach"):
            yield from _gradients_of(user)


def _reduced_dim(row: fx.Node, whole_tensor: fx.Node) -> int | None:
    own, other = _sizes(row), _sizes(whole_tensor)
    dims = [dim for dim, size in enumerate(own) if len(own) == len(other) and size != other[dim]]
    return dims[0] if len(dims) == 1 and own[dims[0]] == 1 else None


def _reshaped_like(step: fx.Node, row: fx.Node, before: fx.Node) -> fx.Node:
    """`row` as it is, unless the reshape keeps the dimension that it lacks."""
    old, new, dim = _sizes(operand(step)), _sizes(step), _reduced_dim(row, operand(step))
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
    if not _is_half(node):
        return node
    return add_before(before, aten._to_copy.default, node, dtype=torch.float32)


def _settled(before: fx.Node, node: fx.Node) -> fx.Node:
    """A 16-bit value in `f32`, and certainly rounded."""
    casts = [_widened(before, node)]
    base = node
    while private.is_view(base.target):
        base = operand(base)
    if base.op == "call_function":
        casts.append(add_before(before, aten._to_copy.default, casts[0], dtype=_value(node).dtype))
        private.mark_written(casts[1])
        casts.append(_widened(before, casts[1]))
    return [_set_policy(each, CheckpointPolicy.MUST_RECOMPUTE) for each in casts][-1]


def _replace(old: fx.Node, new: fx.Node) -> fx.Node:
    layout = {"dtype": _value(old).dtype, "memory_format": torch.contiguous_format}
    fitted = add_before(old, aten._to_copy.default, new, **layout)
    old.replace_all_uses_with(fitted)
    old.graph.erase_node(old)
    return fitted
