#!/usr/bin/env python3
"""Prints docs/operators.md from the language's tables and the PyTorch backend's."""

import textwrap

import torch

from gpucg import _native
from gpucg._torch import control, private, rules, whole

INTRODUCTION = """\
# Operators

`tests/python/operators_page.py` writes this page from the compiler's tables. Operators have the
keywords, broadcasting and type promotion of PyTorch. One that is known only to ATen has ATen's
name without leading underscores, with `input` for `self`.
"""


def paragraph(names):
    return textwrap.fill(" ".join(f"`{name}`" for name in sorted(names)), 100) + "\n"


def language():
    signatures = {True: [], False: []}
    for name, (parameters, is_elementwise) in sorted(_native.operators().items()):
        texts = (
            key if default is None else f"{key}={default}" for key, default in parameters.items()
        )
        signature = f"{name}({', '.join(texts)})"
        signatures[is_elementwise].append(textwrap.fill(signature, 100, subsequent_indent="    "))
    for title, is_elementwise in (("Elementwise", True), ("On whole tensors", False)):
        yield f"## {title}\n"
        yield "\n".join(["```", *signatures[is_elementwise], "```\n"])


def way_of(op):
    required = [key for key, default in private.defaults_of(op).items() if default is ...]
    if rules.rule_for(op) or whole.fits(op, required):
        return "whole"
    return "decomposed" if rules.decomposition_for(op) else "missing"


def aten():
    functional = [op for op in private.aten_operators() if not private.is_mutating(op)]
    kept = {private.name_of(op) for op in functional if way_of(op) == "whole"}
    core = {"decomposed": set(), "missing": set(), "whole": set()}
    for op in functional:
        if torch.Tag.core in op.tags and not private.name_of(op).startswith("sym_"):
            core[way_of(op)].add(private.name_of(op))
    yield "## From PyTorch\n"
    yield "These ATen and higher-order operators are compiled whole:\n"
    yield paragraph(kept | set(control.RULES))
    yield "Any other is compiled if PyTorch can write it with these. In Core ATen, those are:\n"
    yield paragraph(core["decomposed"] - kept)
    yield "These Core ATen operators are unsupported:\n"
    yield paragraph(core["missing"] - kept)


def page():
    return "\n".join([INTRODUCTION, *language(), *aten()])


if __name__ == "__main__":
    print(page(), end="")
