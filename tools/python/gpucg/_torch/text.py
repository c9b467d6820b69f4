"""The `.ir` text of one compiled part."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import fx

from gpucg import Unsupported
from gpucg._torch import private, sizes
from gpucg._torch.control import graph_lines, symbol_parameter
from gpucg._torch.parts import Part
from gpucg._torch.placement import Placement
from gpucg._torch.spelling import expression_text, list_text, type_text
from gpucg._torch.writer import Line, check_tensor


@dataclass
class Text:
    """A call passes the part's inputs, then `symbols`, then the seeds if it `draws`."""

    lines: list[Line]
    symbols: list[sympy.Symbol]
    draws: bool

    def __str__(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)


def can_be_input(value: Any, placement: Placement) -> bool:
    if not isinstance(value, torch.Tensor):
        return isinstance(value, (int, torch.SymInt))
    try:
        check_tensor(value)
    except Unsupported:
        return False
    return value.device == placement.device or placement.is_host_scalar(value)


def text_of(name: str, part: Part, placement: Placement) -> Text:
    statements = [placement.statements[node] for node in part.nodes]
    inputs = [placement.values[node] for node in part.inputs]
    fetched = set().union(*(each.fetched for each in statements))
    used = set().union(*(each.symbols for each in statements), *map(sizes.symbols_of, inputs))
    for result in part.results:
        used |= sizes.symbols_in(sizes.sizes_of(placement.values[result]))
    used -= fetched
    unbound = used.difference(*map(sizes.lone_sizes, inputs))

    prologue: list[str] = []
    parameters = [_parameter(node, unbound, prologue, placement) for node in part.inputs]
    symbols = sizes.by_name(unbound)
    parameters += map(symbol_parameter, symbols)
    draws = any(each.draws for each in statements)
    if draws:
        parameters.append(f"{placement.seeds_name}: i64[{placement.printer.writer.seed_count}]")

    results = [_result(node, used | fetched, placement) for node in part.results]
    results += [f"{symbol.name}_tensor" for symbol in part.fetched]
    epilogue = [
        f"{symbol.name}_tensor = "
        f"full([], {expression_text(symbol)}, dtype={_widest(symbol.is_integer)})"
        for symbol in part.fetched
    ]
    facts = sizes.knowledge_lines(placement.printer.writer.context.fake_mode.shape_env, used)
    body = [
        *map(Line, facts + prologue),
        *(line for each in statements for line in each.lines),
        *map(Line, epilogue),
    ]
    subgraphs = [line for each in statements for line in each.subgraphs]
    return Text(subgraphs + graph_lines(name, parameters, results, body), symbols, draws)


def _widest(is_integer: bool) -> str:
    return "i64" if is_integer else "f64"


def _parameter(
    node: fx.Node, unbound: set[sympy.Symbol], prologue: list[str], placement: Placement
) -> str:
    """Takes from `unbound` the symbol that it binds."""
    name, value = placement.names[node], placement.values[node]
    if not isinstance(value, torch.Tensor):
        expression = private.expression_of(value)
        if expression in unbound:
            unbound.remove(expression)
            return symbol_parameter(expression)
        return f"{name}: int"
    if placement.is_host_scalar(value):
        number = placement.printer.writer.context.names.fresh(f"{name}_number")
        prologue.append(f"{name} = full([], {number}, dtype={type_text(value.dtype)})")
        return f"{number}: {'float' if value.is_floating_point() else 'int'}"
    shape = list_text(map(expression_text, sizes.sizes_of(value)))
    return f"{name}: {type_text(value.dtype)}{shape}{strides_text(sizes.strides_of(value))}"


def _result(node: fx.Node, known: set[sympy.Symbol], placement: Placement) -> str:
    strides = sizes.strides_of(placement.values[node])
    # The strides that a branch's result has depend on its side, so any will do.
    can_have = strides and 0 not in strides and sizes.symbols_in(strides) <= known
    return placement.names[node] + strides_text(strides if can_have else None)


def strides_text(strides: list[sympy.Expr] | None) -> str:
    return f" strides {list_text(map(expression_text, strides))}" if strides else ""
