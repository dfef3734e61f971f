import numpy as np
import pytest

from wscn.rgbd.hha import encode_hha


@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (12, -6)])
def test_a_rooms_planes_get_their_known_values(indoors, pitch, roll):
    frame = indoors(pitch=pitch, roll=roll, size=(320, 240), posed=True)
    disparity, height, angle = encode_hha(frame.depth, frame.camera).astype(float).transpose(2, 0, 1)
    assert np.abs(disparity - (31000 / np.maximum(100 * frame.depth, 100)).clip(max=255)).max() <= 0.501
    for label, expected in enumerate([38, 128, 218][: frame.labels.max() + 1]):
        assert np.median(angle[frame.labels == label]) == pytest.approx(expected, abs=1)
    u, v = np.meshgrid(np.arange(320), np.arange(240))
    camera = frame.camera
    rays = np.dstack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(u.shape)])
    above_floor = 100 * (1.5 + frame.depth * (rays @ camera.pose[2, :3]))
    assert np.abs(height - above_floor.clip(0, 255)).max() < 4


def test_angles_are_those_of_a_least_squares_fit_around_holes(indoors):
    frame, random = indoors(size=(320, 240)), np.random.default_rng(0)
    depth = frame.depth * random.normal(1, 0.002, frame.depth.shape).astype(np.float32)
    depth[random.random(depth.shape) < 0.3] = 0
    hha, camera = encode_hha(depth, frame.camera), frame.camera
    assert not hha[depth == 0].any()
    for row, column in np.argwhere(depth > 0)[::997]:
        near = np.argwhere(depth > 0)
        rows, columns = near[np.abs(near - [row, column]).max(1) <= 3].T
        rays = np.stack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(len(rows))], 1)
        normal = np.linalg.lstsq(rays, 1 / depth[rows, columns])[0]
        assert hha[row, column, 2] == pytest.approx(
            38 + np.degrees(np.arccos(normal[1] / np.linalg.norm(normal))), abs=1.5
        )


def test_with_no_floor_in_view_heights_start_below_the_camera(render):
    frame = render([(0, 1.0, 0)])
    assert encode_hha(frame.depth, frame.camera)[round(frame.camera.cy), :, 1] == pytest.approx(130, abs=1)
    assert not encode_hha(np.zeros((9, 9), np.float32), frame.camera).any()


def test_bands_leave_no_seams(indoors, monkeypatch):
    frame = indoors(pitch=10, size=(200, 150))
    whole = encode_hha(frame.depth, frame.camera)
    monkeypatch.setattr("wscn.rgbd.hha._BAND", 1)
    assert np.array_equal(encode_hha(frame.depth, frame.camera), whole)
