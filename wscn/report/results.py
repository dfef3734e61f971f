"""The records that training and evaluation produce, as they are stored."""

from typing import Any, NamedTuple, NotRequired, TypedDict


class Epoch(TypedDict):
    epoch: int
    step: int
    minutes: float
    learning_rate: float
    train: dict[str, float | None]  # loss, oa, macc and miou on the augmented crops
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


class Metrics(TypedDict):
    """The content of metrics.json. Scores are fractions, or None where there is nothing to measure."""

    miou: float | None
    macc: float | None
    oa: float | None
    iou: dict[str, float | None]
    accuracy: dict[str, float | None]
    confusion: list[list[int]]  # truth in rows
    count: int
    depth_coverage: NotRequired[float]  # for frames: the share of pixels with a usable depth; all are scored
    cost: Cost
    protocol: Protocol


class ClassRow(NamedTuple):
    name: str
    iou: float | None
    accuracy: float | None
    points: int


def class_rows(metrics: Metrics) -> list[ClassRow]:
    rows = zip(metrics["iou"].items(), metrics["confusion"], strict=True)
    return [ClassRow(name, iou, metrics["accuracy"][name], sum(counts)) for (name, iou), counts in rows]


def counted(metrics: Metrics) -> str:
    return "pixels" if "depth_coverage" in metrics else "points"


def describe_depth(metrics: Metrics) -> str | None:
    source, refined = metrics["protocol"]["depth_source"], metrics["protocol"]["refinement"]
    if "depth_coverage" not in metrics:
        return None
    depth = (
        f"Depth ({source}) covers {percent(metrics['depth_coverage'])}% of the pixels"
        if source
        else "There is no depth"
    )
    return f"{depth}; every labelled pixel is scored, {'after' if refined else 'without'} edge refinement."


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
