"""Prints the nodes of an FX graph, one at a time and in order."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch import fx

from gpucg._torch import control, private, seeds, sizes
from gpucg._torch.call import Call
from gpucg._torch.nodes import gather_items, is_item, is_update, operand
from gpucg._torch.origins import origin_of
from gpucg._torch.spelling import refuse
from gpucg._torch.writer import Context, Line, Statements, Writer, check_tensor


class Printer:
    def __init__(
        self,
        module: fx.GraphModule,
        context: Context,
        bound: set[sympy.Symbol],
        seeds_name: str | None = None,
        wishes: Mapping[str, str] | None = None,
    ) -> None:
        gather_items(module.graph)
        self.module = module
        self.writer = Writer(context, bound, seeds_name)
        self.values: dict[fx.Node, Any] = {}
        self.names = {
            node: context.names.fresh((wishes or {}).get(node.name, node.name))
            for node in module.graph.nodes
        }

    def value_of(self, argument: Any) -> Any:
        """With fake values for nodes, and lists that a decomposition may change."""
        if isinstance(argument, (list, tuple)):
            return list(map(self.value_of, argument))
        if isinstance(argument, dict):
            return {key: self.value_of(value) for key, value in argument.items()}
        return self.values[argument] if isinstance(argument, fx.Node) else argument

    def is_number(self, node: fx.Node) -> bool:
        """Whether it is None, or a number that follows from the symbols that are bound."""
        value = self.values[node]
        if private.name_of(node.target) == "_local_scalar_dense" or node.op == "placeholder":
            return False
        if value is None:
            return is_item(node) and self.values[operand(node)] is not None
        is_number = isinstance(value, (*private.SYMBOLIC, int, float))
        return is_number and sizes.symbols_of(value) <= self.writer.bound

    def declare(self, node: fx.Node) -> None:
        """Finds a node's fake value, and names its tensors."""
        if is_item(node) and self.values[operand(node)] is not None:
            self.values[node] = self.values[operand(node)][node.args[1]]
        elif node.op == "get_attr":
            self.values[node] = self._named(self._constant(node), node)
        else:
            self.values[node] = self._named(node.meta.get("val"), node)

    def write(self, node: fx.Node) -> Statements:
        """Raises `Unsupported` if the language cannot say it."""
        writer = self.writer
        statements = writer.begin(node)
        writer.attempt(self.names[node])
        op, args, kwargs = node.target, self.value_of(node.args), self.value_of(node.kwargs)
        if op is seeds.seeded:
            writer.given_seed, op, *args = args
        if node.op == "get_attr":
            writer.bind(self.values[node], writer.literal(self._constant(node)))
        elif is_item(node):
            statements.reads[operand(node)] = None
        elif is_update(node):
            self._update(node, *args[:2])
        elif private.name_of(op) in control.RULES and not private.is_operator(op):
            control.write(self, private.name_of(op), args, self.values[node])
        elif private.is_operator(op) and not private.is_mutating(op):
            writer.call(op, args, kwargs, self.values[node])
        else:
            raise refuse(f"the operator {private.name_of(op)}")
        # The text is the key of the cache, which an edit to a comment should otherwise leave warm.
        options = writer.context.options
        is_read = options.dump or options.check_passes or options.save_failures
        if is_read and (origin := origin_of(node)):
            for line in statements.lines:
                line.text += f"  # {origin}"
        return statements

    def subgraph(self, module: fx.GraphModule) -> control.Subgraph:
        """The body of a graph that a branch or a loop calls."""
        outer = self.writer.bound
        inner = Printer(module, self.writer.context, set(outer))
        subgraph = control.Subgraph(inner.writer.context.names.fresh("subgraph"))
        for node in module.graph.nodes:
            inner.declare(node)
            value = inner.values[node]
            if node.op == "placeholder":
                subgraph.parameters.append(inner._parameter(node, subgraph))
            elif node.op == "output":
                subgraph.add(inner._results(node, subgraph.results))
            elif not inner.is_number(node) and not isinstance(value, fx.GraphModule):
                if is_update(node):
                    raise refuse("a branch or a loop that updates an input")
                subgraph.add(inner.write(node))
        subgraph.symbols &= outer
        return subgraph

    def _parameter(self, node: fx.Node, subgraph: control.Subgraph) -> str:
        value, writer = self.values[node], self.writer
        subgraph.add(writer.begin(node))
        if isinstance(value, torch.Tensor):
            check_tensor(value)
            subgraph.symbols |= sizes.symbols_in(sizes.sizes_of(value))
            writer.bound.update(sizes.lone_sizes(value))
            return f"{self.names[node]}: {writer.text(value.dtype)}{writer.text(value.shape)}"
        name, expression = self.names[node], private.expression_of(value)
        if expression.is_Symbol and expression not in writer.bound:
            writer.bound.add(expression)
            name = expression.name
        return f"{name}: {number_type(value)}"

    def _results(self, output: fx.Node, names: list[str]) -> Statements:
        statements = self.writer.begin(output)
        for value in private.leaves_of(self.value_of(output.args[0])):
            if value is not None:
                names.append(self.writer.context.names.fresh("result"))
                statements.lines.append(Line(f"{names[-1]} = {self.writer.text(value)}"))
        return statements

    def _named(self, value: Any, node: fx.Node | None) -> Any:
        if isinstance(value, (list, tuple)):
            items = {user.args[1]: user for user in filter(is_item, node.users if node else ())}
            return [self._named(part, items.get(i)) for i, part in enumerate(value)]
        if not isinstance(value, torch.Tensor):
            return value
        fake_mode = self.writer.context.fake_mode
        # The writer tells tensors by identity, and nodes may share their fake values.
        if self.writer.has_seen(value) or not private.is_fake(value):
            value = private.fresh_fake(fake_mode, value)
        if node is None:
            self.writer.ignore(value)
        else:
            self.writer.declare(value, self.names[node], node)
        return value

    def _constant(self, node: fx.Node) -> Any:
        return operator.attrgetter(str(node.target))(self.module)

    def _update(self, node: fx.Node, target: torch.Tensor, source: torch.Tensor) -> None:
        writer = self.writer
        for tensor in (target, source):
            check_tensor(tensor)
        writer.rounds = True
        call = Call(writer, node.target, {"src": source}, self.values[node])
        writer.bind(call.result, call.fitted("src"))
        writer.emit(f"update {writer.text(target)} = {self.names[node]}")


def number_type(value: Any) -> str:
    if isinstance(value, (bool, torch.SymBool)):
        return "bool"
    if isinstance(value, (float, torch.SymFloat)):
        return "float"
    if isinstance(value, (int, torch.SymInt)):
        return "int"
    raise refuse(f"an input of the type {type(value).__name__}")
