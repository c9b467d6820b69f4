"""Makes `backend="gpucg"` work after `import gpucg`, where no entry point is installed."""

import importlib.metadata
import importlib.util
from typing import Any


def gpucg(*arguments: Any, **keywords: Any) -> Any:
    return importlib.import_module("gpucg._torch").backend(*arguments, **keywords)


def register() -> None:
    # An installed package leaves it to PyTorch, which takes seconds to import.
    if importlib.metadata.entry_points(group="torch_dynamo_backends", name="gpucg"):
        return
    if importlib.util.find_spec("torch") is None:
        return
    import torch._dynamo

    if "gpucg" not in torch._dynamo.list_backends(exclude_tags=()):
        torch._dynamo.register_backend(gpucg)
