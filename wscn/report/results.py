"""The records that training and evaluation produce, as they are stored."""

from typing import Any, NamedTuple, NotRequired, TypedDict, TypeGuard

DEPTH_SCORES = {  # and their titles; the errors are relative, or in metres
    "delta1": "δ1",
    "delta2": "δ2",
    "delta3": "δ3",
    "abs_rel": "AbsRel",
    "sq_rel": "SqRel",
    "rmse": "RMSE",
    "rmse_log": "RMSE log",
    "log10": "log10",
}


class Epoch(TypedDict):
    epoch: int
    step: int
    minutes: float
    learning_rate: float
    train: dict[str, float | None]  # the loss and the task's scores, on the augmented crops
    validation: dict[str, float | None] | None  # None where a time budget left no room for it


class Protocol(TypedDict):
    """What was scored, and how."""

    model: str
    dataset: str
    synthetic: bool
    data: str
    split: str
    scenes: list[str]
    seen_in_training: list[str]
    fingerprint: str  # a checksum of the scored points and their labels
    checkpoint: str
    recipe: dict[str, Any]  # the settings that seeds and folds of one experiment share
    seed: int
    hardware: str
    step: int
    finished: bool  # whether training had reached the end of its schedule
    tta: bool
    refinement: bool
    depth_source: str | None


class Cost(TypedDict):
    parameters: int
    training_minutes: float | None
    training_seconds_per_crop: float | None
    inference_seconds_per_scene: float


class Refinement(TypedDict):
    miou_before: float | None
    oa_before: float | None
    improved: float  # the share of images whose pixel accuracy rose
    worsened: float


class Metrics(TypedDict):
    """The content of metrics.json. Scores are fractions, or None where there is nothing to measure."""

    miou: float | None
    macc: float | None
    mprecision: NotRequired[float | None]
    oa: float | None
    iou: dict[str, float | None]
    accuracy: dict[str, float | None]  # recall
    precision: NotRequired[dict[str, float | None]]
    confusion: list[list[int]]  # truth in rows
    count: int
    depth_coverage: NotRequired[float]  # for frames: the share of pixels with a usable depth; all are scored
    refinement: NotRequired[Refinement]
    cost: Cost
    protocol: Protocol


class DepthMetrics(TypedDict):
    """The content of a depth model's metrics.json."""

    depth: dict[str, float | None]  # `DEPTH_SCORES`, each a mean over the frames
    frames: int
    count: int
    eigen_crop: bool
    cost: Cost
    protocol: Protocol


Results = Metrics | DepthMetrics


def is_for_depth(results: Results) -> TypeGuard[DepthMetrics]:
    return "depth" in results


class ClassRow(NamedTuple):
    name: str
    iou: float | None
    accuracy: float | None
    precision: float | None
    points: int


def class_rows(metrics: Metrics) -> list[ClassRow]:
    rows = zip(metrics["iou"].items(), metrics["confusion"], strict=True)
    return [
        ClassRow(name, iou, metrics["accuracy"][name], metrics["precision"][name], sum(counts))
        for (name, iou), counts in rows
    ]


def counted(results: Results) -> str:
    return "pixels" if "depth_coverage" in results or "depth" in results else "points"


def describe_frames(metrics: Metrics) -> list[str]:
    if "depth_coverage" not in metrics:
        return []
    source, change = metrics["protocol"]["depth_source"], metrics.get("refinement")
    depth = (
        f"Depth ({source}) covers {percent(metrics['depth_coverage'])}% of the pixels"
        if source
        else "There is no depth"
    )
    lines = [f"{depth}; every labelled pixel is scored, {'after' if change else 'without'} edge refinement."]
    if change:
        lines.append(
            f"Before it, mIoU was {percent(change['miou_before'])} and accuracy {percent(change['oa_before'])}. "
            f"It improved {percent(change['improved'])}% of the images and worsened {percent(change['worsened'])}%."
        )
    return lines


def describe_depth_scoring(metrics: DepthMetrics) -> list[str]:
    crop = ", inside the Eigen crop" if metrics["eigen_crop"] else ""
    return [
        f"Means over {metrics['frames']:,} frames; {metrics['count']:,} pixels with a true depth were scored{crop}."
    ]


def decimal(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{100 * fraction:.1f}"


def caveats(protocol: Protocol) -> list[str]:
    """What a reader must know before quoting the scores."""
    notes = []
    if protocol["synthetic"]:
        notes.append("The data is synthetic: these scores show that the pipeline works, not its accuracy on scans.")
    if not protocol["finished"]:
        notes.append(f"Training had not finished: this is the checkpoint of step {protocol['step']:,}.")
    if seen := protocol["seen_in_training"]:
        notes.append(f"The model was trained on {len(seen)} of these scenes, so the scores are too high.")
    return notes
