"""One call of an operator, as a rule sees it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from gpucg._torch import private, sizes

if TYPE_CHECKING:
    from gpucg._torch.writer import Writer


@dataclass
class Call:
    writer: Writer
    op: Any
    arguments: dict[str, Any]
    result: Any

    def __getitem__(self, key: str) -> str:
        """The text of an argument, of the result's `out_sizes` or `out_type`, or of a `seed`."""
        if key == "out_sizes":
            return self.writer.text(self.result.shape)
        if key == "out_type":
            return self.writer.text(self.result.dtype)
        if key == "seed":
            return self.writer.seed()
        return self.writer.text(self.arguments[key])

    def cast(self, key: str) -> str:
        """An argument in the result's type."""
        if self.arguments[key].dtype == self.result.dtype:
            return self[key]
        function = "to" if self.writer.rounds else "convert_element_type"
        return f"{function}({self[key]}, {self['out_type']})"

    def fitted(self, key: str) -> str:
        """An argument in the result's type and sizes."""
        if sizes.sizes_of(self.arguments[key]) == sizes.sizes_of(self.result):
            return self.cast(key)
        return f"expand({self.cast(key)}, {self['out_sizes']})"

    def form(self) -> Hashable:
        """All that may decide whether the compiler supports this call."""
        return self.op, tuple(
            (value.dtype, tuple(sizes.sizes_of(value)))
            if isinstance(value, torch.Tensor)
            else str(value)
            for value in private.leaves_of(self.arguments)
        )


# The expression of the result, or of each result. None leaves one without a value.
Spelled = str | list[str | None] | None
Rule = Callable[[Call], Spelled]
