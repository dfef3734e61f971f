"""Scoring a checkpoint on every original point or pixel of the test scenes."""

import logging
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from wscn.engine.checkpoint import Checkpoint
from wscn.engine.device import describe_hardware
from wscn.engine.predictor import Prediction, Segmenter
from wscn.engine.scenes import prepare
from wscn.errors import require
from wscn.io.images import write_label_image
from wscn.io.scans.clouds import LabelledScan, write_labelled
from wscn.report.files import write_results
from wscn.report.frame_pictures import picture_frame
from wscn.report.pictures import ScenePictures, picture_scene
from wscn.report.results import Cost, Metrics, Protocol
from wscn.report.terminal import print_metrics, track
from wscn.samples import Frame, LabelSet, Sample
from wscn.tasks.metrics import Scores, confusion_matrix

log = logging.getLogger(__name__)

PICTURED_SCENES, _PICTURED_POINTS = 6, 2_000_000
_NOT_OF_THE_RECIPE = {"seed", "data", "device", "dataset.test_area", "dataset.cache", "train.workers"}


def evaluate(
    checkpoint: Checkpoint,
    source: Path,
    out: Path,
    tta: bool = False,
    refine: bool | None = None,
    save_predictions: bool = False,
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
    fingerprint, seconds, pixels, with_depth = zlib.crc32(" ".join(classes.names).encode()), 0.0, 0, 0.0
    first = split.test[0].load()  # so that compiling and loading kernels is not timed
    refine = isinstance(first, Frame) if refine is None else refine
    segmenter.label(first if isinstance(first, Frame) else first[:20_000], refine=refine)
    for index, scene in enumerate(track(split.test, "Evaluating")):
        sample = scene.load()
        truth, content = np.asarray(sample.labels), sample.rgb if isinstance(sample, Frame) else sample.xyz.numpy()
        fingerprint = zlib.crc32(truth.data, zlib.crc32(content.data, fingerprint))
        started = time.perf_counter()
        prediction = segmenter.label(sample, tta, refine)
        seconds += time.perf_counter() - started
        prediction = replace(prediction, labels=renumber.take(prediction.labels))
        confusion += confusion_matrix(
            torch.from_numpy(truth.ravel()), torch.from_numpy(prediction.labels.ravel()), len(classes)
        )
        if isinstance(sample, Frame):
            pixels, with_depth = pixels + len(sample), with_depth + len(sample) * config.projection.coverage(sample)
        if save_predictions:
            _save(out / "predictions", scene.name.replace("/", "_"), sample, classes, prediction)
        if index in pictured:
            pictures.append(_picture(scene.name, sample, classes, prediction))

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
        refinement=refine,
        depth_source=dataset.depth_source,
    )
    metrics = _metrics(
        Scores(confusion.numpy()), classes, _cost(checkpoint, segmenter, seconds / len(split.test)), protocol
    )
    if pixels:
        metrics["depth_coverage"] = with_depth / pixels
    print_metrics(metrics)
    report = write_results(out, metrics, classes, checkpoint.history, pictures)
    log.info("Report: %s", report)
    return metrics


def _save(folder: Path, name: str, sample: Sample, classes: LabelSet, prediction: Prediction) -> None:
    if isinstance(sample, Frame):
        write_label_image(folder / f"{name}.png", classes.to_ids(prediction.labels))
    else:
        write_labelled(folder / f"{name}.ply", LabelledScan(sample, classes, prediction.labels, prediction.confidence))


def _picture(name: str, sample: Sample, classes: LabelSet, prediction: Prediction) -> ScenePictures:
    if isinstance(sample, Frame):
        return picture_frame(name, sample, classes, prediction.labels)
    some = slice(None, None, len(sample) // _PICTURED_POINTS + 1)
    return picture_scene(name, LabelledScan(sample[some], classes, prediction.labels[some]))


def _renumbering(model: LabelSet, data: LabelSet) -> np.ndarray:
    """The data set's index of each of the model's classes: imported weights may order them otherwise."""
    unknown = [name for name in model.names if name not in data.names]
    require(not unknown, f"the checkpoint predicts classes that the data set lacks: {', '.join(unknown)}")
    return np.array([data.names.index(name) for name in model.names])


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
