"""The option `freeze`."""

import logging

import pytest
import torch
from compiling import Spy, noise
from torch import nn

from gpucg import _programs


class Block(nn.Module):
    """A convolution with its batch norm, and three projections of one tensor."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.conv, self.norm = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.query, self.key, self.value = (nn.Linear(8, 8) for _ in range(3))
        for statistic in (self.norm.running_mean, self.norm.running_var, self.norm.weight.data):
            statistic.uniform_(0.5, 2)
        self.eval()

    def forward(self, x):
        pixels = self.norm(self.conv(x)).relu().flatten(2).mT.contiguous()
        return self.query(pixels) @ (self.key(pixels).mT @ self.value(pixels))


def close(got, want):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("wrapper", ["executor", "fx"])
@torch.no_grad()
def test_norms_fold_and_projections_merge_at_any_batch_size(wrapper):
    model, spy = Block(0), Spy(freeze=True, wrapper=wrapper)
    compiled = spy.compile(model)
    for batch in (2, 3):
        x = noise(batch, 3, 4, 4)
        torch._dynamo.mark_dynamic(x, 0)
        close(compiled(x), model(x))
    once, rest = spy.programs
    assert "rsqrt" in once.stage("loop")
    assert "rsqrt" not in rest.stage("loop")
    assert rest.stage("loop").count("sum[") == 4
    assert not any(name.endswith("weight") for name in rest.input_names)


@torch.no_grad()
def test_two_instances_keep_their_own_parameters():
    first, second, x = Block(0), Block(1), noise(2, 3, 4, 4)
    spy = Spy(freeze=True)
    compiled = [spy.compile(first), torch.compile(second, backend=spy, fullgraph=True)]
    for _ in range(2):
        close(compiled[0](x), first(x))
        close(compiled[1](x), second(x))
    assert spy.graph_count == 2


@torch.no_grad()
def test_a_counted_update_and_a_new_parameter_are_seen():
    model, x = Block(0), noise(2, 3, 4, 4)
    compiled = Spy(freeze=True).compile(model)
    before = compiled(x)
    model.norm.running_mean.data += 1
    assert torch.equal(compiled(x), before)
    model.load_state_dict(Block(1).state_dict())
    close(compiled(x), model(x))
    model.conv.weight = nn.Parameter(model.conv.weight * 2)
    close(compiled(x), model(x))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(4))
        self.weight = nn.Parameter(noise(4))

    def forward(self, x):
        self.count += 1
        return x * self.count.sin() + self.weight.exp()


@torch.no_grad()
def test_arguments_and_buffers_that_the_graph_updates_stay_live():
    model, twin = Counter(), Counter()
    compiled = Spy(freeze=True).compile(model)
    for seed in range(3):
        x = noise(seed + 1, 4)[0]
        close(compiled(x), twin(x))


class BrokenCounter(Counter):
    def forward(self, x):
        y = x * self.count.exp()
        torch._dynamo.graph_break()
        self.count.add_(1)
        return y


@torch.no_grad()
def test_a_buffer_that_another_graph_updates_is_followed():
    model, twin = BrokenCounter(), BrokenCounter()
    torch.compiler.reset()
    compiled = torch.compile(model, backend=Spy(freeze=True))
    for _ in range(3):
        close(compiled(noise(4)), twin(noise(4)))


@torch.no_grad()
def test_instances_share_their_code_if_nothing_is_folded():
    spy, x = Spy(freeze=True), noise(2, 4)
    torch.compiler.reset()
    for model in (nn.Linear(4, 4), nn.Linear(4, 4)):
        close(torch.compile(nn.Sequential(model), backend=spy)(x), model(x))
    assert spy.graph_count == 1


def test_nothing_is_frozen_where_gradients_are_needed(caplog):
    model, x = Counter(), noise(4)
    _programs.warn_once.cache_clear()
    with caplog.at_level(logging.WARNING, "gpucg"):
        Spy(freeze=True).compile(model)(x).sum().backward()
    assert "freeze has no effect where gradients are needed" in caplog.text
    close(model.weight.grad, model.weight.exp().detach())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("cuda_graphs", [False, True])
@torch.no_grad()
def test_on_a_gpu(cuda_graphs):
    model, options = Block(0).cuda(), {"freeze": True, "cuda_graphs": cuda_graphs}
    torch.compiler.reset()
    compiled = torch.compile(model, backend="gpucg", options=options)
    with torch.backends.cudnn.flags(allow_tf32=False):
        for seed in range(4):
            x = noise(seed + 1, 2, 3, 4, 4)[0].cuda()
            close(compiled(x), model(x))
