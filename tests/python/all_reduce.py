"""One of two local processes that compile collectives: all_reduce.py STORE_FILE RANK."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as collectives

import gpucg  # noqa: F401


def function(x, y):
    total = collectives.all_reduce(x * 2, "sum", dist.group.WORLD) + 1
    return total, y.cos(), collectives.all_reduce(total, "max", dist.group.WORLD) * 3


def main(store, rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    x, y = torch.arange(4.0) + rank, torch.ones(3)
    compiled = torch.compile(function, backend="gpucg", fullgraph=True)
    total = torch.arange(4.0) * 4 + 3
    torch.testing.assert_close(compiled(x, y), (total, y.cos(), total * 3))

    events = []
    sys.setprofile(lambda frame, event, _: event == "call" and events.append(step_of(frame)))
    compiled(x, y)
    sys.setprofile(None)
    steps = " ".join(step for step in events if step)
    assert steps == "part all_reduce part wait_tensor part all_reduce wait_tensor part", steps
    dist.destroy_process_group()


def step_of(frame):
    if frame.f_code.co_name == "box":
        return "part"
    operator = frame.f_locals.get("self") if frame.f_code.co_name == "__call__" else None
    is_collective = getattr(operator, "namespace", "") == "_c10d_functional"
    return operator.name().partition("::")[2] if is_collective else None


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
