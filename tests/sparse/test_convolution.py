"""Every layer against torch's dense convolutions. `test_targets.py` runs this file on other targets too."""

import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from wscn.sparse import ConvNorm, Linear, StridedConv3d, SubmanifoldConv3d, TransposedConv3d, voxelize

HALF = 6  # cells run from -6 to 5, a range that both strides divide

pytestmark = pytest.mark.parametrize("backend", os.environ.get("TEST_BACKENDS", "torch numba").split())
seeds, weightings = st.integers(0, 2**31), st.sampled_from(["none", "ratio", "robust"])
widths = st.sampled_from([1, 3, 13, 16, 33, 48, 70])


def random_voxels(seed, points, channels, weighting, backend):
    torch.manual_seed(seed)
    xyz = (torch.rand(points, 3) * 2 - 1) * torch.tensor([HALF, HALF / 2, HALF - 1]) * 0.999
    x, _ = voxelize(xyz, xyz, 1.0, torch.randint(2, (points,)), weighting=weighting, backend=backend)
    return x.with_features(torch.randn(len(x.grid), channels, requires_grad=True))


def densify(x, half=HALF, weighted=True):
    """[2, C, z, y, x] in float64."""
    features = x.features.double()
    if weighted and x.grid.weights is not None:
        features = features * x.grid.weights[:, None]
    cloud, i, j, k = x.grid.coordinates.T
    volume = features.new_zeros(2, 2 * half, 2 * half, 2 * half, features.shape[1])
    return volume.index_put((cloud, k + half, j + half, i + half), features).permute(0, 4, 1, 2, 3)


def sample(volume, grid):
    half, (cloud, i, j, k) = volume.shape[2] // 2, grid.coordinates.T
    return volume[cloud, :, k + half, j + half, i + half]


def dense_kernel(layer):
    """[out, in, z, y, x]"""
    return layer.weight.double().unflatten(0, (layer.kernel_size,) * 3).permute(4, 3, 0, 1, 2)


def assert_same_function(actual, expected, inputs):
    slope = torch.randn(actual.shape)
    pairs = zip(*([y, *torch.autograd.grad(y, inputs, slope.to(y.dtype))] for y in (actual, expected)), strict=True)
    for ours, theirs in pairs:
        torch.testing.assert_close(
            ours.double(), theirs.double(), rtol=0, atol=2e-5 * max(theirs.abs().max().item(), 1)
        )


@given(seeds, st.sampled_from([1, 40, 1500]), widths, widths, st.sampled_from([1, 3, 5]), weightings)
def test_submanifold(backend, seed, points, inputs, outputs, size, weighting):
    x, layer = (
        random_voxels(seed, points, inputs, weighting, backend),
        SubmanifoldConv3d(inputs, outputs, size, bias=True),
    )
    torch.nn.init.normal_(layer.bias)
    expected = sample(F.conv3d(densify(x), dense_kernel(layer), layer.bias.double(), padding=size // 2), x.grid)
    assert_same_function(layer(x).features, expected, [x.features, layer.weight, layer.bias])


@given(seeds, st.sampled_from([1, 40, 1500]), widths, widths, st.sampled_from([2, 3]), weightings)
def test_strided(backend, seed, points, inputs, outputs, stride, weighting):
    x, layer = random_voxels(seed, points, inputs, weighting, backend), StridedConv3d(inputs, outputs, stride)
    y = layer(x)
    expected = sample(F.conv3d(densify(x), dense_kernel(layer), stride=stride), y.grid)
    assert_same_function(y.features, expected, [x.features, layer.weight])
    counts = densify(x.with_features(x.grid.counts[:, None]), weighted=False)
    pooled = F.avg_pool3d(counts, stride, divisor_override=1)
    assert sample(pooled, y.grid)[:, 0].tolist() == y.grid.counts.tolist()
    assert len(y.grid) == pooled.count_nonzero()


@given(seeds, st.sampled_from([1, 40, 1500]), widths, widths, st.sampled_from([2, 3]), weightings)
def test_transposed(backend, seed, points, inputs, outputs, stride, weighting):
    fine, layer = (random_voxels(seed, points, 1, weighting, backend), TransposedConv3d(inputs, outputs, stride))
    x = StridedConv3d(1, 1, stride)(fine)
    x = x.with_features(torch.randn(len(x.grid), inputs, requires_grad=True))
    volume = F.conv_transpose3d(densify(x, HALF // stride), dense_kernel(layer).transpose(0, 1), stride=stride)
    assert_same_function(layer(x, onto=fine.grid).features, sample(volume, fine.grid), [x.features, layer.weight])


def test_linear_ignores_voxel_weights(backend):
    x, layer = random_voxels(0, 900, 7, "ratio", backend), Linear(7, 5)
    assert_same_function(layer(x).features, x.features @ layer.weight[0] + layer.bias, [x.features, layer.weight])


@given(seeds, widths, st.booleans(), st.booleans(), st.booleans())
def test_fused_norm_residual_and_relu(backend, seed, width, training, relu, shortcut):
    x = random_voxels(seed, 3000, 5, "robust", backend)
    layer, norm = (
        ConvNorm(SubmanifoldConv3d(5, width), relu).train(training),
        torch.nn.BatchNorm1d(width).train(training),
    )
    for tensor in (*layer.norm.parameters(), layer.norm.running_mean, layer.norm.running_var):
        tensor.detach().uniform_(0.5, 1.5)
    norm.load_state_dict(layer.norm.state_dict())
    norm.weight, norm.bias = layer.norm.weight, layer.norm.bias
    added = torch.randn(len(x.grid), width, requires_grad=True)
    residual = x.with_features(added) if shortcut else None

    expected = (
        norm(sample(F.conv3d(densify(x), dense_kernel(layer.conv), padding=1), x.grid).float()) + added * shortcut
    )
    actual = layer(x, residual=residual).features
    # The ReLU is applied through our own mask, since a value within rounding of 0 may fall on either side.
    gated = expected * (actual > 0) if relu else expected
    torch.testing.assert_close(actual, expected.relu() if relu else expected, atol=1e-4, rtol=1e-4)
    assert_same_function(actual, gated, [x.features, *layer.parameters(), *[added] * shortcut])
    torch.testing.assert_close(layer.norm.state_dict(), norm.state_dict())
    with torch.no_grad():
        torch.testing.assert_close(layer(x, residual=residual).features, actual)


def test_no_points(backend):
    x, rows = voxelize(torch.zeros(0, 3), torch.zeros(0, 4), 0.1, backend=backend)
    down, up = ConvNorm(StridedConv3d(4, 8)), ConvNorm(TransposedConv3d(8, 5))
    y = up(down(SubmanifoldConv3d(4, 4)(x)), onto=x.grid).features
    y.sum().backward()
    assert y.shape == (0, 5)
    assert rows.shape == (0,)
    assert not down.conv.weight.grad.any()


def test_one_voxel_in_training(backend):
    x, _ = voxelize(torch.zeros(3, 3), torch.ones(3, 4), 0.1, backend=backend)
    layer = ConvNorm(SubmanifoldConv3d(4, 8), relu=False)
    layer(x).features.square().sum().backward()
    assert np.isfinite(layer.conv.weight.grad.numpy()).all()
    assert layer.conv.weight.grad.any()
    assert layer.norm.running_var.tolist() == [1] * 8
