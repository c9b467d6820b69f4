"""Cuts a graph into compiled parts, with eager nodes between them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import sympy
import torch
from torch import fx

from gpucg._torch import private, sizes
from gpucg._torch.nodes import is_alias, is_update, operand
from gpucg._torch.placement import Place, Placement

# Views that show each element of their operand once.
_WHOLE_VIEWS = frozenset(
    ["_unsafe_view", "alias", "detach", "permute", "squeeze", "t", "transpose", "unsqueeze", "view"]
)


@dataclass(eq=False)
class Part:
    nodes: list[fx.Node] = field(default_factory=list)  # With the views that they read, in order.
    inputs: list[fx.Node] = field(default_factory=list)
    results: list[fx.Node] = field(default_factory=list)
    fetched: list[sympy.Symbol] = field(default_factory=list)  # Symbols that others need.


Step = Part | fx.Node


def cut(graph: fx.Graph, placement: Placement) -> list[Step]:
    nodes = [node for node in graph.nodes if node.op != "output"]
    steps = _group(_delay_waits(nodes, placement), placement)
    parts = [step for step in steps if isinstance(step, Part)]
    order = {node: i for i, node in enumerate(nodes)}
    owners = {node: part for part in parts for node in part.nodes}
    hosts = [*(step for step in steps if not isinstance(step, Part)), graph.output_node()]

    shared = {source for part in parts for source in _gather(part, placement)}
    stored = {node for node in shared if not is_update(node)}  # An update is read from its input.
    for node in _wanted_by_host(hosts, shared, placement):
        part = owners[placement.base_of(node)]
        part.results.append(node)
        part.nodes.append(node)
    for part in parts:
        part.inputs = sorted(_gather(part, placement), key=order.__getitem__)
        part.nodes = sorted(set(part.nodes), key=order.__getitem__)
        part.results += [node for node in part.nodes if node in stored and owners.get(node) is part]
        part.results = sorted(set(part.results), key=order.__getitem__)
        part.fetched = _fetched_for_others(part, graph, placement)
    return steps


def _is_wait(node: fx.Node) -> bool:
    return private.name_of(node.target).endswith(".wait_tensor")


def _delay_waits(nodes: list[fx.Node], placement: Placement) -> Iterator[fx.Node]:
    """Compiled work that does not need a collective's result goes before the wait for it."""
    held: dict[fx.Node, None] = {}
    for node in nodes:
        if (
            _is_wait(node)
            or any(source in held for source in node.all_input_nodes)
            or (held and (placement.places[node] is Place.EAGER or is_update(node)))
        ):
            held[node] = None
        else:
            yield node
        if placement.places[node] is Place.EAGER and not _is_wait(node):
            yield from held
            held.clear()
    yield from held


def _group(nodes: Iterable[fx.Node], placement: Placement) -> list[Step]:
    """An eager node ends the open part, unless it can run before it."""
    steps: list[Step] = []
    part = Part()
    late: set[fx.Node] = set()  # What needs the open part.
    fetched: set[sympy.Symbol] = set()
    for node in nodes:
        place = placement.places[node]
        is_late = any(source in late for source in node.all_input_nodes)
        if place is Place.NUMBER:
            is_late = bool(sizes.symbols_of(placement.values[node]) & fetched)
        if place is Place.COMPILED:
            part.nodes.append(node)
            fetched |= placement.statements[node].fetched
            late.add(node)
        elif place is Place.EAGER:
            if part.nodes and (is_late or _is_wait(node) or private.is_mutating(node.target)):
                steps.append(part)
                part, late, fetched = Part(), set(), set()
            steps.append(node)
        elif is_late:
            late.add(node)
    return [*steps, part] if part.nodes else steps


def _gather(part: Part, placement: Placement) -> set[fx.Node]:
    """Adds the free nodes that the part reads, and gives what it needs from outside."""
    inside, outside = set(part.nodes), set()
    for node in part.nodes:  # It grows.
        for source in placement.statements[node].reads:
            if source not in inside and placement.places[source] is Place.ANYWHERE:
                inside.add(source)
                part.nodes.append(source)
            elif source not in inside:
                outside.add(source)
    return outside


def _wanted_by_host(
    hosts: list[fx.Node], shared: set[fx.Node], placement: Placement
) -> Iterator[fx.Node]:
    """The tensors to store, from which the host makes all that it uses without a copy."""
    views: dict[fx.Node, set[fx.Node]] = {}
    wanted = list(dict.fromkeys(source for host in hosts for source in host.all_input_nodes))
    for node in wanted:  # It grows.
        base = placement.base_of(node)
        if placement.places[base] is Place.ANYWHERE:
            wanted += [source for source in base.all_input_nodes if source not in wanted]
        elif is_update(base) or placement.lacks_value(base):
            continue
        elif placement.places[base] is Place.COMPILED and _is_tensor(base, placement):
            views.setdefault(base, set()).add(node)
    for base, used in views.items():
        yield base if len(used) > 1 or base in shared else _last_whole_view(used.pop(), base)


def _is_tensor(node: fx.Node, placement: Placement) -> bool:
    return isinstance(placement.values[node], torch.Tensor)


def _last_whole_view(view: fx.Node, base: fx.Node) -> fx.Node:
    last = view
    while view is not base:
        assert is_alias(view)
        is_whole = private.name_of(view.target) in _WHOLE_VIEWS
        is_whole = is_whole and private.overload_of(view.target) != "dtype"
        view = operand(view)
        last = last if is_whole else view
    return last


def _fetched_for_others(part: Part, graph: fx.Graph, placement: Placement) -> list[sympy.Symbol]:
    fetched = set().union(*(placement.statements[node].fetched for node in part.nodes))
    for result in part.results:
        fetched -= sizes.lone_sizes(placement.values[result]).keys()
    if not fetched:
        return []
    own = {node for node in part.nodes if placement.places[node] is Place.COMPILED}
    used: set[sympy.Symbol] = set()
    pending = [
        node
        for node in graph.nodes
        if node not in own and placement.places.get(node) not in (Place.NUMBER, Place.ANYWHERE)
    ]
    for node in pending:  # It grows.
        if node in placement.statements:
            used |= placement.statements[node].symbols
        for source in node.all_input_nodes:
            used |= sizes.symbols_of(placement.values[source])
            if placement.places[source] is Place.ANYWHERE and source not in pending:
                pending.append(source)
    return sizes.by_name(fetched & used)
