from itertools import groupby

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from wscn.cli import main
from wscn.rgbd.refinement import DIRECTIONS, refine, refine_along


def plain(labels, strong, sensitive):
    refined, (height, width) = labels.copy(), labels.shape
    for down, across in DIRECTIONS:
        for row, column in np.argwhere(strong).tolist():
            walk, at = [], (row + down, column + across)
            while 0 <= at[0] < height and 0 <= at[1] < width and not (sensitive[at] or strong[at]):
                walk.append(at)
                at = (at[0] + down, at[1] + across)
            runs = [(label, list(run)) for label, run in groupby(walk, labels.__getitem__)]
            if len(runs) < 2:
                continue
            (first, a), (second, b) = runs[:2]
            if 3 * len(a) < len(b) and len(b) / len(walk) >= 0.8:
                refined[tuple(zip(*a, strict=True))] = second
            elif len(runs) > 2 and runs[2][0] == first and len(b) <= 5:
                refined[tuple(zip(*b, strict=True))] = first
    return refined


def random_case(seed, size):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=(size // 9 + 1,) * 2).repeat(9, 0).repeat(9, 1)[:size, : size - 3]
    labels = np.where(random.random(labels.shape) < 0.03, 1, labels).astype(np.uint8)
    return labels, *((random.random(labels.shape) < 0.04).astype(np.uint8) for _ in range(2))


@pytest.mark.parametrize(
    ("edges", "before", "after"),
    [
        ("S..........s", "011222222220", "022222222220"),  # rule 1, at exactly 80%
        ("S..........s", "011122222220", "011122222220"),  # the first run is too long
        ("S..........s", "012222222330", "012222222330"),  # the second run is under 80%
        ("S..........s", "011222221110", "011111111110"),  # rule 2, at exactly 5
        ("S..........s", "011222222110", "011222222110"),  # the island is 6 long
        ("S..........s", "011222331110", "011222331110"),  # the third run differs
        ("S....s......", "011221111111", "011221111111"),  # a sensitive edge ends the walk
        ("s..........s", "011222222220", "011222222220"),  # only strong edges start one
        ("..........S.", "222222221100", "222222222200"),  # leftwards, to the border
    ],
)
def test_worked_cases(edges, before, after):
    marks = np.array([list(edges)])
    labels = np.array([list(map(int, before))], np.uint8)
    refined = refine_along(labels, (marks == "S").astype(np.uint8), (marks != ".").astype(np.uint8))
    assert "".join(map(str, refined[0])) == after


@given(st.integers(0, 1000))
def test_equals_plain_python(seed):
    case = random_case(seed, 40)
    assert np.array_equal(refine_along(*case), plain(*case))


def test_threads_change_nothing():
    case, threads = random_case(0, 500), torch.get_num_threads()
    together = refine_along(*case)
    torch.set_num_threads(1)
    try:
        assert np.array_equal(refine_along(*case), together)
    finally:
        torch.set_num_threads(threads)
    assert (together != case[0]).any()


@pytest.mark.parametrize("kind", ["L", "P", "I;16", "RGB"])
def test_the_command_moves_a_boundary_onto_the_edge(tmp_path, kind):
    columns = np.tile(np.arange(60), (40, 1))
    rgb = np.dstack([(columns >= 30) * 255] * 3).astype(np.uint8)
    truth, labels = (columns >= 30).astype(np.uint8), (columns >= 33).astype(np.uint8)
    assert np.array_equal(refine(rgb, labels), truth)

    def encode(values):
        if kind == "RGB":
            return Image.fromarray(np.array([[9, 8, 7], [200, 0, 255]], np.uint8)[values])
        image = Image.fromarray(values * np.uint16(1000) if kind == "I;16" else values)
        if kind == "P":
            image.putpalette([9, 8, 7, 200, 0, 255])
        return image

    Image.fromarray(rgb).save(tmp_path / "image.png")
    encode(labels).save(tmp_path / "labels.png")
    main(["refine", *(str(tmp_path / name) for name in ("image.png", "labels.png")), f"--out={tmp_path / 'out.png'}"])
    written = Image.open(tmp_path / "out.png")
    assert (written.mode, written.getpalette()) == (kind, encode(truth).getpalette())
    assert np.array_equal(written, encode(truth))


def test_the_command_refuses_other_sizes_and_its_own_input(tmp_path, refusal):
    Image.new("RGB", (8, 6)).save(tmp_path / "a.png")
    Image.new("L", (4, 3)).save(tmp_path / "b.png")
    command = ("refine", tmp_path / "a.png", tmp_path / "b.png", "--overwrite", "--out")
    assert "is 4x3, but the image is 8x6" in refusal(*command, tmp_path / "c.png")
    assert "it is an input" in refusal(*command, tmp_path / "b.png")
