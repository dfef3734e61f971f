import itertools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from wscn.models.dpa import CrissCrossDPA, SparseDPA
from wscn.sparse import voxelize


def scene(channels, backend="numba"):
    torch.manual_seed(0)
    xyz = torch.randn(900, 3) * 0.25
    x, rows = voxelize(xyz, xyz, 0.1, torch.randint(2, (900,)), backend=backend)
    return x.with_features(torch.randn(len(x.grid), channels, requires_grad=True)), x.features.double(), rows


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize(("neighbourhood", "reach"), [("cube", 1), ("cube", 2), ("cross", 1), ("cross", 4)])
def test_equals_dense_attention(backend, neighbourhood, reach):
    x, positions, _ = scene(7, backend)
    layer = SparseDPA(7, neighbourhood, reach, cell=0.1)
    layer.scales.detach().copy_(torch.tensor([0.5, 2.0, 1.3]))

    apart = (x.grid.coordinates[:, None] - x.grid.coordinates).abs()
    steps = apart[..., 1:]
    in_cube, in_cross = (((steps == 0) | (steps == reach)).all(2), ((steps > 0).sum(2) <= 1) & (steps.amax(2) <= reach))
    near = (apart[..., 0] == 0) & (in_cube if neighbourhood == "cube" else in_cross)
    queries = positions * layer.scales / (0.1 * reach)
    distance = ((queries[:, None] - queries).square().sum(2) + 1e-30).sqrt()
    values = x.features @ layer.value.weight[0] + layer.value.bias
    expected = x.features + (-distance).masked_fill(~near, -torch.inf).softmax(1).float() @ values

    actual, slope, inputs = layer(x).features, torch.randn(expected.shape), [x.features, *layer.parameters()]
    torch.testing.assert_close(actual, expected)
    with torch.no_grad():
        torch.testing.assert_close(layer(x).features, expected)
    gradients = (torch.autograd.grad(y, inputs, slope) for y in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_gradients_are_finite_when_every_distance_is_zero():
    layer = SparseDPA(4, "cube", 1, cell=0.1)
    layer.scales.detach().zero_()
    layer(scene(4)[0]).features.square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in layer.parameters())


def test_no_tensor_grows_as_neighbours_times_channels():
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
            result = operation(*arguments, **keywords or {})
            sizes.extend(
                part.numel() for part in (result if isinstance(result, tuple) else [result]) if torch.is_tensor(part)
            )
            return result

    x, layer = scene(128, "torch")[0], SparseDPA(128, "cube", 1, cell=0.1)
    with Watch():
        layer(x).features.sum().backward()
    assert max(sizes) == x.features.numel()


def attend_pixel_by_pixel(layer, x, depth, axes):
    _, _, height, width = x.shape
    values, y = layer.widen(layer.value(x)).movedim(1, 3), x.movedim(1, 3).clone()
    scales = layer.scales * torch.tensor([30 * ("depth" in axes), 7 * ("x" in axes), 7 * ("y" in axes)])

    def query(image, row, column):
        place = [min(depth[image, row, column] / 10, 1), 2 * column / (width - 1) - 1, 2 * row / (height - 1) - 1]
        return scales * torch.tensor(place, dtype=x.dtype)

    for here in itertools.product(range(len(x)), range(height), range(width)):
        image, row, column = here
        cross = {(image, row, other) for other in range(width)} | {(image, other, column) for other in range(height)}
        cross = [there for there in cross if "depth" not in axes or (depth[there] > 0) == (depth[here] > 0)]
        shares = torch.stack([-(query(*here) - query(*there)).norm() for there in cross]).softmax(0)
        y[here] += shares @ torch.stack([values[there] for there in cross])
    return y.movedim(3, 1)


@pytest.mark.parametrize(
    ("axes", "rank"), [(("depth", "x", "y"), None), (("depth", "y"), 2), (("depth",), None), (("x",), 3)]
)
def test_criss_cross_equals_brute_force(axes, rank):
    torch.manual_seed(0)
    layer = CrissCrossDPA(5, axes, max_depth=10, rank=rank).double()
    layer.scales.detach().copy_(torch.tensor([0.1, 0.3, 0.2]))
    x, depth = torch.randn(2, 5, 4, 6, dtype=torch.float64, requires_grad=True), 12 * torch.rand(2, 4, 6).double()
    depth[0, 1, :3], depth[1, 2, 2] = 0, torch.inf
    actual = layer(x, depth.repeat_interleave(3, 1).repeat_interleave(3, 2))
    expected, slope = attend_pixel_by_pixel(layer, x, depth, axes), torch.randn_like(x)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, [x, *layer.parameters()], slope) for y in (actual, expected)))


@pytest.mark.parametrize(("channels", "rank", "shape"), [(5, None, (1, 1)), (5, 3, (4, 6)), (100, None, (19, 35))])
@pytest.mark.parametrize("axes", [("depth", "x", "y"), ("x",)])
def test_the_fused_criss_cross_equals_the_plain_one(axes, channels, rank, shape):
    torch.manual_seed(0)
    layer, x = CrissCrossDPA(channels, axes, rank=rank), torch.randn(2, channels, *shape)
    layer.scales.detach().copy_(torch.tensor([3.0, -0.3, 0.2]))
    depth = (14 * torch.rand(2, *shape) - 2).clamp(min=0)
    expected = layer(x, depth)
    with torch.no_grad():
        torch.testing.assert_close(layer(x, depth), expected)


def test_weights_do_not_bring_their_axes():
    source, target = CrissCrossDPA(4), CrissCrossDPA(4, axes=["depth"])
    x, flat = torch.randn(1, 4, 3, 5), torch.ones(1, 3, 5)
    target.load_state_dict(source.state_dict())
    values = target.value(x)  # at one depth, and blind to x and y, it takes the cross's mean
    cross = (values.sum(2, keepdim=True) + values.sum(3, keepdim=True) - values) / 7
    torch.testing.assert_close(target(x, flat), x + cross)
