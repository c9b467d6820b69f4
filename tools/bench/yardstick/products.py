"""More matrix products, for `compare.py --workloads products`.

The group `random` has seeded shapes from the ranges of real models. They show whether the cost
model's choice holds beyond the shapes that it was fitted to.
"""

import random

import torch.nn.functional as F
from torch import Tensor
from workloads import Workload, randn, weight

SEED, COUNT = 2026, 30
WIDTHS = (512, 768, 1024, 1280, 1536, 2048, 2560, 3072, 4096, 5120, 8192)


def linear(rows: int, columns: int, depth: int) -> Workload:
    return Workload(
        "random",
        f"{rows}x{columns}x{depth}",
        lambda: F.linear,
        lambda: (randn(rows, depth), weight(columns, depth)),
        flops=2 * rows * columns * depth,
    )


def random_linear(dice: random.Random) -> Workload:
    """A projection of a transformer, or either half of its MLP, on 16 to 16,384 tokens."""
    rows, width = round(2 ** dice.uniform(4, 14)), dice.choice(WIDTHS)
    columns, depth = dice.choice([(1, 1), (3, 1), (4, 1), (1, 4)])
    return linear(rows, columns * width, depth * width)


def back_to_back(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return F.relu(x @ a) @ b


_dice = random.Random(SEED)
WORKLOADS = [random_linear(_dice) for _ in range(COUNT)] + [
    Workload(
        "chain",
        "back_to_back",
        lambda: back_to_back,
        lambda: (randn(16384, 256), weight(256, 64), weight(64, 256)),
        flops=4 * 16384 * 256 * 64,
    )
]
