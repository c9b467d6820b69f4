"""Branches and loops, whose subgraphs become graphs of the same file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import sympy
import torch

from gpucg._torch import private, sizes
from gpucg._torch.spelling import expression_text, list_text, refuse
from gpucg._torch.writer import Line, Statements, Writer

if TYPE_CHECKING:
    from gpucg._torch.printer import Printer


@dataclass
class Subgraph:
    name: str
    parameters: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    body: list[Statements] = field(default_factory=list)
    symbols: set[sympy.Symbol] = field(default_factory=set)  # Those that its caller must pass.

    def add(self, statements: Statements) -> None:
        self.body.append(statements)
        self.symbols |= statements.symbols


def graph_lines(
    name: str, parameters: Sequence[str], results: Sequence[str], body: Sequence[Line]
) -> list[Line]:
    header = f"graph {name}({', '.join(parameters)}) -> ({', '.join(results)}) {{"
    return [Line(header), *(Line(f"  {line.text}", line.form) for line in body), Line("}")]


def symbol_parameter(symbol: sympy.Symbol) -> str:
    return f"{expression_text(symbol)}: {'int' if symbol.is_integer else 'float'}"


def write(printer: Printer, name: str, args: Sequence[Any], results: Sequence[Any]) -> None:
    writer = printer.writer
    subgraphs = [printer.subgraph(arg) for arg in args if isinstance(arg, torch.fx.GraphModule)]
    operands = [arg for arg in args if not isinstance(arg, torch.fx.GraphModule)]
    if name == "invoke_subgraph":  # It has an identifier, then its operands one by one.
        operands = [operands[1:]]
    # A graph sees no names but its own, so the symbols that it uses go after the last operands.
    symbols = sizes.by_name(set().union(*(subgraph.symbols for subgraph in subgraphs)))
    operands[-1] = [*operands[-1], *symbols]
    for subgraph in subgraphs:
        subgraph.parameters += map(symbol_parameter, symbols)
        _define(writer, subgraph)

    results = [result for result in results if result is not None]
    if results:
        expression = RULES[name](writer, subgraphs, operands)
        names = writer.let(expression, len(results))
        for result, step in zip(results, names, strict=True):
            if writer.is_used(result) or isinstance(result, private.SYMBOLIC):
                writer.bind(result, step)


def _define(writer: Writer, subgraph: Subgraph) -> None:
    inner = [line for statements in subgraph.body for line in statements.subgraphs]
    body = [line for statements in subgraph.body for line in statements.lines]
    text = graph_lines(subgraph.name, subgraph.parameters, subgraph.results, body)
    writer.statements.subgraphs += inner + text


def _cond(writer: Writer, subgraphs: list[Subgraph], operands: list[Any]) -> str:
    if len(subgraphs[0].results) != len(subgraphs[1].results):
        raise refuse("a result that only one side of a branch has")
    predicate, values = map(writer.text, operands)
    return f"cond({predicate}, {subgraphs[0].name}, {subgraphs[1].name}, {values})"


def _invoke(writer: Writer, subgraphs: list[Subgraph], operands: list[Any]) -> str:
    return f"{subgraphs[0].name}({', '.join(map(writer.text, operands[0]))})"


def _plain(name: str) -> Callable[[Writer, list[Subgraph], list[Any]], str]:
    def rule(writer: Writer, subgraphs: list[Subgraph], operands: list[Any]) -> str:
        arguments = [subgraph.name for subgraph in subgraphs] + list(map(writer.text, operands))
        return f"{name}({', '.join(arguments)})"

    return rule


def _stacking_loop(writer: Writer, subgraphs: list[Subgraph], operands: list[Any]) -> str:
    """A loop that gives what it carried after each round, or at the start if there was none.

    It runs twice: once to count the rounds, and once to fill stacks of that height.
    """
    test, body = subgraphs
    carried, extra = operands
    if not all(isinstance(value, torch.Tensor) for value in carried):
        raise refuse("the gradient of a loop that carries a number")
    fresh = writer.context.names.fresh
    count, more, goes_on = fresh("count"), fresh("more"), fresh("goes_on")
    stacks, filled, after = ([fresh(stem) for _ in carried] for stem in ("stack", "filled", "next"))
    arguments = ", ".join(parameter.partition(":")[0] for parameter in body.parameters)
    step = [f"{', '.join(after)} = {body.name}({arguments})", f"{more} = {count} + 1"]
    rows = [
        f"{new} = index_copy({stack}, 0, unsqueeze({count}, 0), unsqueeze({row}, 0))"
        for new, stack, row in zip(filled, stacks, after, strict=True)
    ]
    height = fresh("height")
    tall = [
        f"{stack}: {writer.text(value.dtype)}{list_text([height, *map(writer.text, value.shape)])}"
        for stack, value in zip(stacks, carried, strict=True)
    ]

    def loop(own: list[str], start: list[str], results: list[str], lines: list[str]) -> list[str]:
        names = fresh(test.name), fresh(body.name)
        parameters = [f"{count}: i64[]", *own, *body.parameters]
        asks = [Line(f"{goes_on} = {test.name}({arguments})")]
        writer.statements.subgraphs += graph_lines(names[0], parameters, [goes_on], asks)
        writer.statements.subgraphs += graph_lines(
            names[1], parameters, [more, *results, *after], list(map(Line, step + lines))
        )
        values = list_text(["zeros([], dtype=i64)", *start, *map(writer.text, carried)])
        call = f"while_loop({names[0]}, {names[1]}, {values}, {writer.text(extra)})"
        return writer.let(call, 1 + len(own) + len(carried))

    (rounds,) = writer.let(f"max(item({loop([], [], [], [])[0]}), 1)")
    blanks = [
        f"expand({writer.text(value)}, {list_text([rounds, *map(writer.text, value.shape)])})"
        for value in carried
    ]
    results = loop(tall, blanks, filled, rows)[1 : 1 + len(carried)]
    return results[0] if len(results) == 1 else list_text(results)


RULES = {
    "cond": _cond,
    "invoke_subgraph": _invoke,
    "map_impl": _plain("map"),
    "while_loop": _plain("while_loop"),
    "while_loop_stack_output": _stacking_loop,
}
