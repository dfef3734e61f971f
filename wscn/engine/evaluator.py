"""Scoring a checkpoint on every original point of the test scenes."""

import logging
import time
import zlib
from pathlib import Path

import torch

from wscn.engine.checkpoint import Checkpoint
from wscn.engine.device import describe_hardware
from wscn.engine.predictor import Segmenter
from wscn.engine.scenes import prepare
from wscn.errors import require
from wscn.io.ply import LabelledScan, write_ply
from wscn.report.files import write_results
from wscn.report.pictures import ScenePictures, picture_scene
from wscn.report.results import Cost, Metrics, Protocol
from wscn.report.terminal import print_metrics, track
from wscn.samples import LabelSet
from wscn.tasks.metrics import Scores, confusion_matrix

log = logging.getLogger(__name__)

PICTURED_SCENES = 6
_NOT_OF_THE_RECIPE = {"seed", "data", "device", "dataset.test_area", "dataset.cache", "train.workers"}


def evaluate(
    checkpoint: Checkpoint, source: Path, out: Path, tta: bool = False, save_predictions: bool = False
) -> Metrics:
    """Print the table, and write the metrics and the report into `out`. `source` names the checkpoint."""
    config = checkpoint.config
    dataset = config.build_dataset()
    split, classes = config.split(dataset), dataset.classes
    renumber = _renumbering(checkpoint.classes, classes)
    segmenter = Segmenter.from_checkpoint(checkpoint, config.device)
    prepare(split.test)

    confusion = torch.zeros(len(classes), len(classes), dtype=torch.int64)
    pictured = {index * len(split.test) // PICTURED_SCENES for index in range(PICTURED_SCENES)}
    pictures: list[ScenePictures] = []
    fingerprint, seconds = zlib.crc32(" ".join(classes.names).encode()), 0.0
    segmenter.label(split.test[0].load()[:20_000])  # so that compiling and loading kernels is not timed
    for index, scene in enumerate(track(split.test, "Evaluating")):
        cloud = scene.load()
        assert cloud.labels is not None
        fingerprint = zlib.crc32(cloud.labels.numpy().data, zlib.crc32(cloud.xyz.numpy().data, fingerprint))
        started = time.perf_counter()
        prediction = segmenter.label(cloud, tta)
        seconds += time.perf_counter() - started
        labels = renumber[prediction.labels]
        confusion += confusion_matrix(cloud.labels, labels, len(classes))
        scan = LabelledScan(cloud, classes, labels.numpy(), prediction.confidence)
        if save_predictions:
            write_ply(out / "predictions" / f"{scene.name.replace('/', '_')}.ply", scan)
        if index in pictured:
            pictures.append(picture_scene(scene.name, scan))

    protocol = Protocol(
        model=type(segmenter.model).__name__,
        dataset="synthetic rooms" if split.synthetic else type(dataset).__name__,
        synthetic=split.synthetic,
        data=config.data,
        split=split.description,
        scenes=[scene.name for scene in split.test],
        seen_in_training=[scene.name for scene in split.test if scene.name in checkpoint.trained_on],
        fingerprint=f"{fingerprint:08x}",
        checkpoint=str(source),
        recipe={key: value for key, value in config.settings().items() if key not in _NOT_OF_THE_RECIPE},
        seed=config.seed,
        hardware=describe_hardware(segmenter.device),
        step=checkpoint.history[-1]["step"] if checkpoint.history else 0,
        finished=checkpoint.training_state is None,
        tta=tta,
        refinement=False,
        depth_source=None,
    )
    metrics = _metrics(
        Scores(confusion.numpy()), classes, _cost(checkpoint, segmenter, seconds / len(split.test)), protocol
    )
    print_metrics(metrics)
    report = write_results(out, metrics, classes, checkpoint.history, pictures)
    log.info("Report: %s", report)
    return metrics


def _renumbering(model: LabelSet, data: LabelSet) -> torch.Tensor:
    """The data set's index of each of the model's classes: imported weights may order them otherwise."""
    unknown = [name for name in model.names if name not in data.names]
    require(not unknown, f"the checkpoint predicts classes that the data set lacks: {', '.join(unknown)}")
    return torch.tensor([data.names.index(name) for name in model.names])


def _cost(checkpoint: Checkpoint, segmenter: Segmenter, seconds_per_scene: float) -> Cost:
    last = checkpoint.history[-1] if checkpoint.history else None
    batch_size = checkpoint.config.train.batch_size
    return Cost(
        parameters=sum(weight.numel() for weight in segmenter.model.parameters()),
        training_minutes=last["minutes"] if last else None,
        training_seconds_per_crop=60 * last["minutes"] / (last["step"] * batch_size) if last else None,
        inference_seconds_per_scene=seconds_per_scene,
    )


def _metrics(scores: Scores, classes: LabelSet, cost: Cost, protocol: Protocol) -> Metrics:
    return Metrics(
        miou=scores.miou,
        macc=scores.macc,
        oa=scores.oa,
        iou=dict(zip(classes.names, scores.iou, strict=True)),
        accuracy=dict(zip(classes.names, scores.accuracy, strict=True)),
        confusion=scores.confusion.tolist(),
        count=scores.count,
        cost=cost,
        protocol=protocol,
    )
