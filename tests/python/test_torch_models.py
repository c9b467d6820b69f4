"""Training, autocast, both wrappers, and graphs for CUDA, which fake tensors show with no GPU."""

import copy

import pytest
import torch
import torch.nn.functional as F
from compiling import Spy, check, gradients, noise
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from gpucg._torch import private, seeds, updates

aten = torch.ops.aten


class Transformer(nn.Module):
    def __init__(self, words=11, width=16):
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(nn.RMSNorm(width), nn.Linear(width, width), nn.GELU())

    def forward(self, tokens):
        x = self.embedding(tokens[:, :-1])
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        logits = F.linear(x + self.mlp(x), self.embedding.weight)
        return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


@pytest.mark.parametrize(
    ("wrapper", "dynamic", "autocast"), [("executor", True, False), ("fx", False, True)]
)
def test_a_transformer_trains_as_in_eager(wrapper, dynamic, autocast):
    torch.manual_seed(0)
    model = Transformer()
    reference, spy = copy.deepcopy(model), Spy(wrapper=wrapper)
    compiled = spy.compile(model, dynamic)
    tolerance = 3e-2 if autocast else 2e-5
    for step in range(2):
        tokens = torch.randint(11, (3, 6 + step * dynamic))
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            losses = compiled(tokens), reference(tokens)
        torch.testing.assert_close(*losses, rtol=tolerance, atol=0)
        sum(losses).backward()
        for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
            assert (ours.grad - theirs.grad).norm() <= tolerance * theirs.grad.norm()
            for parameter in (ours, theirs):
                parameter.data -= 0.02 * parameter.grad
                parameter.grad = None
    assert len(spy.texts) == 2
    assert "= attention_backward(" in spy.texts[1]


def test_a_convolutional_block_updates_its_statistics():
    torch.manual_seed(0)
    block = nn.Sequential(nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.MaxPool2d(2))
    reference, x = copy.deepcopy(block), noise(2, 2, 6, 6).to(memory_format=torch.channels_last)
    got, want = Spy().compile(block)(x), reference(x)
    (got.square().sum() + want.square().sum()).backward()
    torch.testing.assert_close(got, want, check_stride=True)
    torch.testing.assert_close(block.state_dict(), reference.state_dict())
    torch.testing.assert_close(block[0].weight.grad, reference[0].weight.grad, rtol=1e-4, atol=1e-4)


def test_autocast_regions_keep_their_types_around_attention():
    def function(q):
        with torch.autocast("cpu", torch.bfloat16):
            coarse = F.scaled_dot_product_attention(q * 0, q, q.round())
            with torch.autocast("cpu", enabled=False):
                return coarse, F.scaled_dot_product_attention(q, q, q)

    outcome = check(function, (noise(3, 2, 4, 8),), (noise(3, 2, 16, 8),), dynamic=True)
    assert [result.dtype for result in outcome.results] == [torch.bfloat16, torch.float32]


def written_out(variant, q, k, v, bias):
    keep = torch.ones(5, 7, dtype=torch.bool).tril(2 if variant == "flash" else 0)
    if variant == "efficient":
        return (q @ k.mT * 0.25 + bias).softmax(-1) @ v
    return (q @ k.mT / 8**0.5).masked_fill(~keep, -torch.inf).softmax(-1) @ v


def traced_for_cuda(function, *inputs, on_host=()):
    with FakeTensorMode():
        fakes = [torch.empty(x.shape, dtype=x.dtype, device="cuda") for x in inputs]
        fakes += [torch.empty((), dtype=x.dtype) for x in on_host]
        return make_fx(function, tracing_mode="fake")(*fakes)


def with_gradients(variant, p=0.0):
    """Autograd's engine would need a real device, so this calls the backward operators itself."""

    def function(q, k, v, bias, gradient):
        name = f"_scaled_dot_product_{variant}_attention"
        forward, backward = getattr(aten, name), getattr(aten, f"{name}_backward")
        if variant == "flash":
            out, sums, *sequences, seed, offset, _ = forward(q, k, v, p, True)
            grads = backward(gradient, q, k, v, out, sums, *sequences, p, True, seed, offset)
        elif variant == "efficient":
            out, *saved = forward(q, k, v, bias, True, p, scale=0.25)
            grads = backward(gradient, q, k, v, bias, out, *saved, p, [True] * 4, scale=0.25)
        else:
            out, sums, *sequences, seed, offset, _ = forward(q, k, v, None, True, p, True)
            grads = backward(gradient, q, k, v, out, sums, seed, offset, None, *sequences, p, True)
        return out, *grads

    return function


ATTENTION_INPUTS = (1, 2, 5, 8), (1, 2, 7, 8), (1, 2, 7, 8), (1, 2, 5, 7), (1, 2, 5, 8)


@pytest.mark.parametrize("variant", ["flash", "efficient", "cudnn"])
def test_cudas_attention(variant):
    torch.manual_seed(0)
    *inputs, gradient = [torch.randn(shape, requires_grad=True) for shape in ATTENTION_INPUTS]
    module = traced_for_cuda(with_gradients(variant), *inputs, gradient)
    got = Spy().compiler().forward(module)([x.detach() for x in (*inputs, gradient)])
    out = written_out(variant, *inputs)
    want = out, *torch.autograd.grad(out, inputs[: len(got) - 1], gradient)
    torch.testing.assert_close(tuple(got), want)


FORWARDS = {
    "flash": lambda *qkv: aten._scaled_dot_product_flash_attention(*qkv, 0.5),
    "efficient": lambda *qkv: aten._scaled_dot_product_efficient_attention(*qkv, None, True, 0.5),
    "cudnn": lambda *qkv: aten._scaled_dot_product_cudnn_attention(*qkv, None, True, 0.5),
}


@pytest.mark.parametrize("variant", FORWARDS)
def test_attention_and_its_gradient_drop_the_same_weights(variant):
    """Tracing takes these operators on any device. With V the identity, they give their weights."""
    q, k, gradient = noise(1, 2, 5, 8), noise(1, 2, 8, 8), noise(1, 2, 5, 8).cos()
    v = torch.eye(8).repeat(1, 2, 1, 1).requires_grad_()
    forward = FORWARDS[variant]
    weights = Spy().compile(lambda *qkv: forward(*qkv)[0], dynamic=variant == "efficient")(q, k, v)
    weights.backward(gradient)
    kept = weights != 0
    assert 20 < kept.sum() < 60
    torch.testing.assert_close(weights, (q @ k.mT / 8**0.5).softmax(-1) * kept * 2)
    torch.testing.assert_close(v.grad, weights.mT @ gradient)


def test_an_optimizers_step():
    def step(optimizer, compiled):
        for parameter in optimizer.param_groups[0]["params"]:
            parameter.grad = parameter.detach().cos()
        torch.compile(optimizer.step, backend=spy, disable=not compiled)()
        return optimizer.param_groups[0]["params"]

    torch.compiler.reset()
    spy, parameters = Spy(), [noise(3, 4, grad=True), noise(5, grad=True)]
    ours, theirs = (torch.optim.AdamW(copy.deepcopy(parameters), 0.1, foreach=True) for _ in "ab")
    for _ in range(2):
        torch.testing.assert_close(step(ours, True), step(theirs, False))
    assert len(spy.texts) == 1


def test_a_cpu_scalar_beside_cuda_tensors_is_a_host_number():
    def function(x, scale, count):
        return x * (scale * 2).sqrt() + count, count + 1

    x, scale, count = noise(5), torch.tensor(8.0, dtype=torch.float64), torch.tensor(3)
    spy = Spy()
    compiled = spy.compiler().forward(traced_for_cuda(function, x, on_host=(scale, count)))
    torch.testing.assert_close(tuple(compiled([x, scale, count])), function(x, scale, count))
    header = spy.texts[0].splitlines()[0]
    assert ": float" in header
    assert ": int" in header
    assert spy.programs[0].result_count == 1


def test_the_fx_wrapper_is_a_graph_module_with_the_inputs_names():
    functions = []

    def backend(module, inputs):
        compiler = Spy(wrapper="fx").compiler(["hidden", "bias"])

        def forward(*arguments):
            functions.append(compiler.forward(*arguments))
            return functions[-1]

        hooks = seeds.share_seeds, updates.save_copies
        return private.differentiate(module, inputs, forward, forward, *hooks)

    torch.compiler.reset()
    x, bias = noise(3, 4), noise(4)
    torch.compile(lambda x, b: (x + b).softmax(0), backend=backend)(x, bias)
    module = functions[0].module
    assert isinstance(module, torch.fx.GraphModule)
    assert [node.name for node in module.graph.find_nodes(op="placeholder")] == ["hidden", "bias"]
    torch.testing.assert_close(module(x, bias)[0], (x + bias).softmax(0))


def hidden_as_for_cudnn(q, k, v, mask):
    """What `scaled_dot_product_attention` traces to there."""
    bias = torch.where(mask, torch.scalar_tensor(0.0), torch.scalar_tensor(-65504.0))
    return aten._scaled_dot_product_cudnn_attention(q, k, v, bias, True)[0]


def test_a_causal_mask_for_cudnn_skips_tiles_in_both_directions():
    def function(q, k, v):
        places = torch.arange(q.shape[2])
        parts = (places * 0).cumsum(0)
        mask = (places <= places[:, None]) & (parts == parts[:, None])
        return hidden_as_for_cudnn(q, k, v, mask.expand(1, 1, -1, -1))

    q, k, v = (noise(1, 2, 40, 16 + i)[..., :16].clone().requires_grad_() for i in range(3))
    spy = Spy()
    got, want = (
        spy.compile(function)(q, k, v),
        F.scaled_dot_product_attention(q, k, v, None, 0, True),
    )
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(gradients(got, (q, k, v)), gradients(want, (q, k, v)))
    assert ["skipping masked" in program.stage("schedule") for program in spy.programs] == [
        True
    ] * 2


def test_a_row_that_such_a_mask_hides_whole_is_finite_as_with_cudnn():
    q, k, v = noise(1, 2, 5, 8), noise(1, 2, 7, 8), noise(1, 2, 7, 8).cos()
    mask = (torch.arange(7) < torch.arange(5)[:, None]).expand(1, 1, 5, 7)
    got = Spy().compile(hidden_as_for_cudnn)(q, k, v, mask)
    want = (q @ k.mT / 8**0.5 + torch.where(mask, 0, -65504.0)).softmax(-1) @ v
    torch.testing.assert_close(got, want, atol=1e-2, rtol=0)  # The bias rounds the scores.


def test_the_gradient_of_attention_keeps_doubles():
    def function(q):
        return F.scaled_dot_product_attention(q, q, q)

    check(function, (noise(1, 1, 8, 16, dtype=torch.float64, grad=True),))


def test_what_is_cheap_to_compute_again_is_not_saved():
    def function(x, w, labels):
        hidden = (x @ w).float()
        return F.cross_entropy(hidden * (1 + hidden.tanh()), labels)

    x, w = noise(64, 8, dtype=torch.bfloat16), noise(8, 100, dtype=torch.bfloat16, grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        Spy().compile(function)(x, w, torch.arange(64))
    assert [each.dtype for each in saved if each.shape == (64, 100)] == [torch.bfloat16]
