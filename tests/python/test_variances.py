"""Variances of data far from zero, against `f64`: a check's own bound is wide on such data."""

import pytest
import torch
from torch.testing import assert_close

import gpucg


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_large_mean_costs_no_more_than_its_rounding(arch, dim):
    function = gpucg.compile(
        f"graph g(x: f32[R, C]) -> (v) {{\nv = var(x, dim={dim})\n}}", {"arch": arch}
    )
    for length in (24, 1001, 100003):
        x = torch.randn(3, length, generator=torch.Generator().manual_seed(length)) + 1000
        x = x if dim else x.t().contiguous()
        # The mean of the squares less the squared mean would err by a tenth.
        assert_close(function(x)[0].double(), x.double().var(dim), rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    "call",
    ["layer_norm(x)", "group_norm(x, 3)", "batch_norm(x, none, none, none, none, training=true)"],
)
def test_a_norm_of_equal_elements_is_zero(call):
    for length in (7, 1001, 100003):
        text = f"graph g(x: f32[2, 3, {length}]) -> (y) {{ y = {call} }}"
        x = torch.tensor([[0.1], [1000.1], [-7.3]]).expand(2, 3, length).contiguous()
        assert gpucg.compile(text)(x)[0].count_nonzero() == 0, length


@pytest.mark.parametrize("length", [1000, 100003])
def test_a_norm_sees_one_last_bit(length):
    text = f"""graph g(x: f32[2, {length}]) -> (y, scale) {{
        y, mean, scale = native_layer_norm(x, [{length}], none, none, 1e-5) }}"""
    x = torch.full((2, length), 1e10 / 3)
    x[1, 5] += 256
    y, scale = gpucg.compile(text)(x)
    assert scale[0].item() == pytest.approx(1e-5**-0.5, rel=1e-6)
    assert y[1, 5].item() == pytest.approx((length - 1) ** 0.5, rel=1e-2)
