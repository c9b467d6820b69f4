"""Decoding steps of a few sequences, for `compare.py --workloads decoding`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from workloads import Arguments, Workload, randn, rope

WIDTH, HIDDEN, HEAD, KEY_HEADS, LAYERS, CACHED = 2048, 8192, 64, 8, 4, 512


class Layer(nn.Module):
    """One of Llama's, with a cache of a fixed length."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(WIDTH, 1e-6), nn.RMSNorm(WIDTH, 1e-6)
        self.q, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.k, self.v = (nn.Linear(WIDTH, KEY_HEADS * HEAD, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)
        self.keys, self.values = (
            nn.Buffer(torch.randn(rows, KEY_HEADS, CACHED, HEAD)) for _ in range(2)
        )

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, place: Tensor) -> Tensor:
        normed = self.norm1(x)
        q, k, v = (f(normed).view(len(x), -1, 1, HEAD) for f in (self.q, self.k, self.v))
        self.keys.index_copy_(2, place, rope(k, cos, sin))
        self.values.index_copy_(2, place, v)
        mixed = F.scaled_dot_product_attention(
            rope(q, cos, sin), self.keys, self.values, enable_gqa=True
        )
        x = x + self.out(mixed.flatten(1))
        normed = self.norm2(x)
        result: Tensor = x + self.down(F.silu(self.gate(normed)) * self.up(normed))
        return result


class Layers(nn.ModuleList):
    def forward(self, x: Tensor, *position: Tensor) -> Tensor:
        for layer in self:
            x = layer(x, *position)
        return x


def step(rows: int) -> Workload:
    def program() -> nn.Module:
        return Layers(Layer(rows) for _ in range(LAYERS)).to("cuda", torch.bfloat16)

    def arguments() -> Arguments:
        angles, place = randn(rows, 1, 1, HEAD), torch.tensor([CACHED - 1], device="cuda")
        return randn(rows, WIDTH), angles.cos(), angles.sin(), place

    return Workload("model", f"decoding_{rows}", program, arguments)


WORKLOADS = [step(rows) for rows in (1, 4, 16)]
