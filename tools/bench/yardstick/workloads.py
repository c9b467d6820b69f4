"""The work that gpucg's speed is judged on, as plain PyTorch.

A workload is a function or module, and a maker of fresh random arguments on the GPU.
The shapes are samples: a kernel must be as good on their neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch import bfloat16 as bf16
from torch import float16 as f16
from torch import float32 as f32

Function = Callable[..., Any]
Arguments = tuple[Tensor, ...]


@dataclass(frozen=True)
class Workload:
    group: str
    name: str
    program: Callable[[], Function]
    arguments: Callable[[], Arguments]
    flops: float = 0  # 0 where memory traffic sets the floor
    dynamic: bool = False
    tf32: bool = False


WORKLOADS: list[Workload] = []


def add(
    group: str, name: str, fn: Function, arguments: Callable[[], Arguments], **options: Any
) -> None:
    WORKLOADS.append(Workload(group, name, lambda: fn, arguments, **options))


def randn(*shape: int, dtype: torch.dtype = bf16, scale: float = 1.0) -> Tensor:
    return (torch.randn(shape, device="cuda") * scale).to(dtype)


def randint(low: int, high: int, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.randint(low, high, shape, device="cuda", dtype=dtype)


def weight(rows: int, columns: int, dtype: torch.dtype = bf16) -> Tensor:
    return randn(rows, columns, dtype=dtype, scale=columns**-0.5)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat((-high, low), -1) * sin


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return F.silu(gate) * up


def add_layer_norm(x: Tensor, residual: Tensor, w: Tensor, b: Tensor) -> Arguments:
    y = x + residual
    return y, F.layer_norm(y, w.shape, w, b)


def layer_norm_backward(dy: Tensor, x: Tensor, w: Tensor, mean: Tensor, rstd: Tensor) -> Arguments:
    dtype, dy = dy.dtype, dy.float()
    unit, g = (x - mean) * rstd, dy * w
    dx = (g - g.mean(-1, True) - unit * (g * unit).mean(-1, True)) * rstd
    return dx.to(dtype), (dy * unit).sum(0), dy.sum(0)


def adam(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Arguments:
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - 1e-3 * m / (v.sqrt() + 1e-8), m, v


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def rms_norm(x: Tensor, w: Tensor) -> Tensor:
    return F.rms_norm(x, w.shape, w, 1e-6)


def attention(causal: bool = False) -> Function:
    return lambda q, k, v: F.scaled_dot_product_attention(
        q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
    )


def nhwc(*shape: int, scale: float = 1.0) -> Tensor:
    return randn(*shape, dtype=f16, scale=scale).contiguous(memory_format=torch.channels_last)


add("ceiling", "copy", torch.clone, lambda: (randn(1 << 28, dtype=f32),))

add(
    "memory",
    "fma_f32",
    lambda a, b, c: a * b + c,
    lambda: tuple(randn(8192, 8192, dtype=f32) for _ in range(3)),
)
add("memory", "bias_gelu", lambda x, b: F.gelu(x + b), lambda: (randn(16384, 8192), randn(8192)))
add("memory", "swiglu", swiglu, lambda: (randn(8192, 22016),))
add(
    "memory",
    "broadcast_dynamic",
    lambda x, a, b: x * a + b,
    lambda: (randn(61, 1021, 1531), randn(61, 1, 1531), randn(1021, 1)),
    dynamic=True,
)
add(
    "memory",
    "transpose_add",
    lambda a, b: a + b.t(),
    lambda: (randn(8192, 8192), randn(8192, 8192)),
)
add("memory", "rope", rope, lambda: (randn(8, 32, 2048, 128), randn(2048, 128), randn(2048, 128)))
add(
    "memory",
    "adam_f32",
    adam,
    lambda: (*(randn(1 << 25, dtype=f32) for _ in range(3)), randn(1 << 25, dtype=f32).abs()),
)
add("memory", "softmax_1k", softmax, lambda: (randn(65536, 1024),))
add("memory", "softmax_16k", softmax, lambda: (randn(8192, 16384),))
add("memory", "softmax_50257", softmax, lambda: (randn(4096, 50257),))
add("memory", "softmax_128k", softmax, lambda: (randn(2048, 131072),))
add("memory", "softmax_dynamic", softmax, lambda: (randn(30011, 3001),), dynamic=True)
add("memory", "rms_norm", rms_norm, lambda: (randn(16384, 8192), randn(8192)))
add(
    "memory",
    "add_layer_norm",
    add_layer_norm,
    lambda: (randn(65536, 768), randn(65536, 768), randn(768), randn(768)),
)
add(
    "memory",
    "layer_norm_backward",
    layer_norm_backward,
    lambda: (
        randn(32768, 2048),
        randn(32768, 2048),
        randn(2048),
        randn(32768, 1, dtype=f32),
        randn(32768, 1, dtype=f32),
    ),
)
add(
    "memory",
    "cross_entropy",
    lambda x, t: F.cross_entropy(x.float(), t, reduction="none"),
    lambda: (randn(4096, 128256), randint(0, 128256, 4096)),
)
add("memory", "column_sum_f32", lambda x: x.sum(0), lambda: (randn(32768, 4096, dtype=f32),))
add("memory", "full_norm_f32", lambda x: (x * x).sum().sqrt(), lambda: (randn(1 << 27, dtype=f32),))
add("memory", "argmax_vocab", lambda x: x.argmax(-1), lambda: (randn(64, 128256, dtype=f32),))
add("memory", "cumsum_f32", lambda x: x.cumsum(-1), lambda: (randn(4096, 16384, dtype=f32),))

add(
    "matmul",
    "mm_4096",
    torch.mm,
    lambda: (randn(4096, 4096), weight(4096, 4096)),
    flops=2 * 4096**3,
)
add(
    "matmul",
    "linear_8192",
    F.linear,
    lambda: (randn(8192, 8192), weight(8192, 8192)),
    flops=2 * 8192**3,
)
add(
    "matmul",
    "linear_gelu_f16",
    lambda x, w, b: F.gelu(F.linear(x, w, b)),
    lambda: (randn(16384, 768, dtype=f16), weight(3072, 768, f16), randn(3072, dtype=f16)),
    flops=2 * 16384 * 768 * 3072,
)
add(
    "matmul",
    "linear_relu",
    lambda x, w, b: F.relu(F.linear(x, w, b)),
    lambda: (randn(8192, 1024), weight(4096, 1024), randn(4096)),
    flops=2 * 8192 * 1024 * 4096,
)
add(
    "matmul",
    "gated_mlp",
    lambda x, g, u: F.silu(F.linear(x, g)) * F.linear(x, u),
    lambda: (randn(4096, 4096), weight(11008, 4096), weight(11008, 4096)),
    flops=4 * 4096 * 4096 * 11008,
)
add("matmul", "linear_decode", F.linear, lambda: (randn(8, 4096), weight(14336, 4096)))
add(
    "matmul",
    "linear_odd",
    F.linear,
    lambda: (randn(2047, 768), weight(50257, 768)),
    flops=2 * 2047 * 768 * 50257,
)
add(
    "matmul",
    "bmm",
    torch.bmm,
    lambda: (randn(64, 1024, 512), randn(64, 512, 1024)),
    flops=2 * 64 * 1024 * 512 * 1024,
)
add(
    "matmul",
    "int8_mm",
    lambda a, b: torch._int_mm(a, b.t()),
    lambda: tuple(randint(-128, 128, 4096, 4096, dtype=torch.int8) for _ in range(2)),
    flops=2 * 4096**3,
)
add(
    "matmul",
    "linear_tf32",
    F.linear,
    lambda: (randn(4096, 4096, dtype=f32), weight(4096, 4096, f32)),
    flops=2 * 4096**3,
    tf32=True,
)
add(
    "matmul",
    "linear_f32",
    F.linear,
    lambda: (randn(4096, 4096, dtype=f32), weight(4096, 4096, f32)),
    flops=2 * 4096**3,
)

add(
    "attention",
    "causal_4k",
    attention(causal=True),
    lambda: tuple(randn(4, 32, 4096, 128) for _ in range(3)),
    flops=2 * 4 * 32 * 4096**2 * 128,
)
add(
    "attention",
    "full_512",
    attention(),
    lambda: tuple(randn(64, 12, 512, 64) for _ in range(3)),
    flops=4 * 64 * 12 * 512**2 * 64,
)
add(
    "attention",
    "decode_gqa",
    attention(),
    lambda: (randn(8, 32, 1, 128), randn(8, 8, 8192, 128), randn(8, 8, 8192, 128)),
)

add(
    "conv",
    "conv3x3_relu",
    lambda x, w, b: F.relu(F.conv2d(x, w, b, padding=1)),
    lambda: (nhwc(128, 128, 28, 28), nhwc(128, 128, 3, 3, scale=0.03), randn(128, dtype=f16)),
    flops=2 * 128 * 128 * 28 * 28 * 128 * 9,
)
add(
    "conv",
    "depthwise7x7",
    lambda x, w: F.conv2d(x, w, padding=3, groups=192),
    lambda: (nhwc(128, 192, 28, 28), nhwc(192, 1, 7, 7, scale=0.14)),
)


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(x)[0]


def language_model(model: str, config: str, **settings: int) -> nn.Module:
    import transformers

    configured = getattr(transformers, config)(use_cache=False, **settings)
    return FirstOutput(getattr(transformers, model)(configured))


def vision_model(name: str) -> Any:
    import torchvision

    model = getattr(torchvision.models, name)()
    for parameter in model.parameters():
        if parameter.dim() == 2 and not parameter.any():  # a zeroed head would hide every error
            nn.init.normal_(parameter, std=0.02)
    return model.to(memory_format=torch.channels_last)


def add_model(
    name: str,
    build: Callable[[], nn.Module],
    arguments: Callable[[], Arguments],
    dtype: torch.dtype = bf16,
) -> None:
    WORKLOADS.append(Workload("model", name, lambda: build().to("cuda", dtype).eval(), arguments))


def small_llama() -> nn.Module:
    return language_model(
        "LlamaForCausalLM",
        "LlamaConfig",
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
    )


add_model(
    "gpt2",
    lambda: language_model("GPT2LMHeadModel", "GPT2Config"),
    lambda: (randint(0, 50257, 8, 1024),),
)
add_model(
    "bert_base",
    lambda: language_model("BertModel", "BertConfig"),
    lambda: (randint(0, 30000, 32, 128),),
)
add_model("llama_1b_prefill", small_llama, lambda: (randint(0, 32000, 1, 2048),))
add_model("llama_1b_token", small_llama, lambda: (randint(0, 32000, 1, 1),))
add_model("resnet50", lambda: vision_model("resnet50"), lambda: (nhwc(64, 3, 224, 224),), dtype=f16)
add_model("vit_b_16", lambda: vision_model("vit_b_16"), lambda: (nhwc(32, 3, 224, 224),), dtype=f16)


class Loss(FirstOutput):
    """That of transformers, whose own logs a warning, which no compiler can trace."""

    def forward(self, x: Tensor) -> Any:
        logits = self.model(x)[0].float().flatten(0, 1)
        return F.cross_entropy(logits, F.pad(x[:, 1:], (0, 1), value=-100).flatten())


def gpt2_in_training() -> nn.Module:
    # With dropout, no two contenders would compute the same.
    model: Any = language_model(
        "GPT2LMHeadModel", "GPT2Config", attn_pdrop=0, embd_pdrop=0, resid_pdrop=0
    )
    return Loss(model.model).to("cuda").train()


WORKLOADS.append(
    Workload("training", "gpt2_step", gpt2_in_training, lambda: (randint(0, 50257, 8, 1024),))
)
