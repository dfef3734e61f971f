import math
from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wscn.sparse import ExtentError, SubmanifoldConv3d, TransposedConv3d, cross, cube, voxelize

both_backends = pytest.mark.parametrize("backend", ["torch", "numba"])


@both_backends
@given(st.integers(0, 2**31), st.integers(1, 400), st.sampled_from([0.25, 1.0]))
def test_every_point_is_kept(backend, seed, points, size):
    torch.manual_seed(seed)
    xyz, features, batch = torch.randn(points, 3), torch.randn(points, 2), torch.randint(3, (points,)) * 2
    x, rows = voxelize(xyz, features, size, batch, backend=backend)
    members = defaultdict(list)
    for point, (cloud, position) in enumerate(zip(batch.tolist(), xyz.tolist(), strict=True)):
        members[cloud, *(math.floor(value / size) for value in position)].append(point)

    assert len(x.grid) == len(members)
    for row, cell in enumerate(x.grid.coordinates.tolist()):
        own = members[tuple(cell)]
        assert rows[own].tolist() == [row] * x.grid.counts[row]
        assert np.allclose(x.features[row], features[own].mean(0), atol=1e-6)
    coarse, _ = voxelize(xyz, xyz, 2 * size, batch, backend=backend)
    torch.testing.assert_close(x.grid.coarsen(2).grid.positions(), coarse.features)


def test_hash_table_grows():
    xyz = torch.randn(400_000, 3, generator=torch.Generator().manual_seed(0))
    (fast, fast_rows), (plain, plain_rows) = (voxelize(xyz, xyz, 0.03, backend=name) for name in ("numba", "torch"))
    assert len(plain.grid) > 200_000
    assert torch.equal(fast_rows, plain_rows)
    assert torch.equal(fast.grid.keys, plain.grid.keys)


@both_backends
def test_weights_by_cloud_and_level(backend):
    counts = [1, 1, 2, 2, 3, 3, 4, 4, 8, 9, 900]
    line = torch.arange(11.0).repeat_interleave(torch.tensor(counts))[:, None] * torch.tensor([1, 0, 0])
    xyz, batch = torch.cat([line, torch.zeros(2, 3)]), torch.tensor([0] * len(line) + [1, 1])

    def grid(weighting):
        return voxelize(xyz, xyz, 1.0, batch, weighting=weighting, backend=backend)[0].grid

    assert grid("none").weights is None
    assert grid("ratio").weights.tolist() == pytest.approx([n / 900 for n in counts] + [1])
    assert grid("robust").weights.tolist() == pytest.approx([min(n / 9, 1) ** 0.5 for n in counts] + [1])
    assert grid("ratio").coarsen(2).grid.weights.tolist() == pytest.approx(
        [n / 900 for n in (2, 4, 6, 8, 17, 900)] + [1]
    )


@both_backends
@pytest.mark.parametrize("offsets", [cube(3, dilation=15), cross(15), cube(5)])
def test_neighbours_never_wrap(backend, offsets):
    cells = torch.randint(-9, 9, (1500, 3), generator=torch.Generator().manual_seed(0))
    grid = voxelize(cells, cells.float(), 1, torch.arange(1500) % 2, backend=backend)[0].grid
    rows = {tuple(cell): row for row, cell in enumerate(grid.coordinates.tolist())}
    expected = [[rows.get((b, x + i, y + j, z + k), -1) for b, x, y, z in rows] for i, j, k in offsets]
    assert grid.neighbour_table(offsets).tolist() == expected


@both_backends
def test_an_outlier_kilometres_away_changes_nothing(backend):
    xyz, layer = torch.randn(500, 3) * 0.1, SubmanifoldConv3d(3, 4)
    results = []
    for points in (xyz, torch.cat([xyz, torch.tensor([[-9e3, 2e4, 7e3]])])):
        x, rows = voxelize(points, points, 0.05, weighting="none", backend=backend)
        results.append(layer(x).features[rows[:500]])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("far", [1e9, 1e30, math.inf, math.nan])
def test_coordinates_that_keys_cannot_hold_are_refused(far):
    xyz = torch.tensor([[0.0, 0, 0], [far, far, far]])
    with pytest.raises(ExtentError):
        voxelize(xyz, xyz, 0.05)


def test_misuse_is_named():
    xyz = torch.rand(9, 3)
    x, _ = voxelize(xyz, xyz, 0.1)
    with pytest.raises(ValueError, match="too coarse"):
        voxelize(xyz.bfloat16(), xyz, 0.1)
    with pytest.raises(ValueError, match="expected xyz"):
        voxelize(xyz, xyz[:3], 0.1)
    with pytest.raises(ValueError, match="takes 4 channels"):
        SubmanifoldConv3d(4, 4)(x)
    with pytest.raises(ValueError, match="odd"):
        SubmanifoldConv3d(3, 3, 2)
    with pytest.raises(ValueError, match="onto"):
        TransposedConv3d(3, 3)(x, onto=x.grid)
