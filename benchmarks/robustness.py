"""What a trained model's mIoU does when the density of its test scenes changes."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from wscn.engine.checkpoint import Checkpoint
from wscn.engine.predictor import Segmenter
from wscn.engine.scenes import prepare
from wscn.report.results import percent
from wscn.samples import IGNORE, PointCloud
from wscn.tasks.metrics import Scores, confusion_matrix

Arrays = tuple[np.ndarray, ...]  # world xyz, rgb, labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    checkpoint = Checkpoint.load(parser.parse_args().checkpoint)
    segmenter, random = Segmenter.from_checkpoint(checkpoint), np.random.default_rng(0)
    scenes = checkpoint.config.split(checkpoint.config.build_dataset()).test
    prepare(scenes)
    clouds = [segmenter.projection.cloud_of(scene.load()) for scene in scenes]
    rooms = [(cloud.world_xyz(), np.asarray(cloud.rgb), np.asarray(cloud.labels)) for cloud in clouds]

    def crowd(room: Arrays) -> Arrays:
        """500 unscored points within a millimetre of one point, as a scanner's tripod leaves."""
        rows = np.full(500, random.integers(len(room[0])))
        extra = (room[0][rows] + random.uniform(-5e-4, 5e-4, (500, 3)), room[1][rows], np.full(500, IGNORE))
        return tuple(map(np.concatenate, zip(room, extra, strict=True)))

    def thin(room: Arrays) -> Arrays:
        rows = random.permutation(len(room[0]))[: len(room[0]) // 4]
        return tuple(field[rows] for field in room)

    changes: dict[str, Callable[[Arrays], Arrays]] = {
        "clean": tuple,
        "500 points in one cell": crowd,
        "thinned to a quarter": thin,
    }
    for name, change in changes.items():
        confusion = np.zeros((len(segmenter.classes),) * 2, np.int64)
        for xyz, rgb, truth in map(change, rooms):
            labels = torch.from_numpy(segmenter.predict(xyz, rgb).labels)
            confusion += confusion_matrix(torch.from_numpy(truth), labels, len(confusion)).numpy()
        print(f"{name}: {percent(Scores(confusion).miou)} mIoU")

    alone = [segmenter.predict(xyz, rgb).labels for xyz, rgb, _ in rooms]
    thrice = [segmenter.predict(np.tile(xyz, (3, 1)), np.tile(rgb, (3, 1))).labels for xyz, rgb, _ in rooms]
    print(
        "labels changed by repeating every point:",
        sum((np.tile(a, 3) != b).sum() for a, b in zip(alone, thrice, strict=True)),
    )
    together = segmenter.label(PointCloud.concatenate(clouds[:6])).labels
    separately = np.concatenate([segmenter.label(cloud).labels for cloud in clouds[:6]])
    print("labels changed by sharing a batch:", (together != separately).sum())


if __name__ == "__main__":
    main()
