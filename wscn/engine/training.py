"""A whole run: read the data, train or resume, evaluate the last checkpoint."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import torch

from wscn.datasets import ScanFolder
from wscn.engine.checkpoint import FILE_NAME, Checkpoint
from wscn.engine.config import Config
from wscn.engine.evaluator import evaluate
from wscn.engine.plausibility import require_plausible
from wscn.engine.run_folder import RunFolder
from wscn.engine.scenes import prepare
from wscn.engine.trainer import Trainer
from wscn.errors import InputError, naming, require
from wscn.report.results import Metrics
from wscn.samples import Placement

log = logging.getLogger(__name__)

# These say where and on what a run works, not what it learns.
_FREE_ON_RESUME = {"data", "device", "train.workers", "train.precision", "dataset.cache", "model.backend"}


def train(
    config: Config,
    out: Path,
    resume: Checkpoint | None = None,
    save_predictions: bool = False,
    trust_code: bool = False,
) -> Metrics:
    """Train into the folder `out`, from the start or from its checkpoint `resume`."""
    require(os.environ.get("WORLD_SIZE", "1") == "1", "training runs in one process; start it without torchrun")
    run = RunFolder(out)
    if resume is None:
        run.require_unused()
    else:
        _require_same_recipe(resume.config, config)
    dataset = config.build_dataset()
    split = config.split(dataset)
    require(split.train, f"{config.data}: there are no training scenes in {split.description}")
    require(
        resume is None or resume.trained_on == [scene.name for scene in split.train],
        f"{config.data}: its training scenes are not those that {out} was started on",
    )
    start = Checkpoint.load(Path(config.init), trust_code) if config.init and resume is None else None
    prepare(split.test)
    config = replace(config, data=str(Path(config.data).expanduser().absolute()))
    trainer = Trainer(config, dataset.classes, split)
    if isinstance(dataset, ScanFolder):
        xyz = config.projection.cloud_of(split.train[0].load()).xyz.numpy()
        with naming(split.train[0].name):
            require_plausible(
                Placement.of(xyz, None),
                len(xyz),
                trainer.model.grain,
                bool(dataset.unit),
                bool(dataset.up),
                "--dataset.",
            )
    if start is not None:
        with naming(config.init):
            start.initialise(trainer.model, dataset.classes)
    # A model that cannot run here fails before any output.
    trainer.segmenter.logits(config.projection.cloud_of(split.train[0].load())[:1])

    with run.claim(fresh=resume is None):
        if resume is not None and resume.training_state is None:
            log.info("Training had already ended.")
            checkpoint = replace(resume, config=config)
        else:
            if resume is not None:
                trainer.restore(resume)
            run.save(trainer.checkpoint())
            parameters = sum(weight.numel() for weight in trainer.model.parameters())
            model = f"{type(trainer.model).__name__} ({parameters / 1e6:.1f} M parameters)"
            log.info("Training %s on %s. Split: %s.", model, trainer.device, split.description)
            try:
                checkpoint = trainer.fit(run)
            except torch.OutOfMemoryError:
                raise InputError(
                    f"{trainer.device} ran out of memory; lower train.batch_size or augment.crop"
                ) from None
        return evaluate(checkpoint, out / FILE_NAME, out, save_predictions=save_predictions)


def _require_same_recipe(stored: Config, given: Config) -> None:
    before, now = stored.settings(), given.settings()
    changes = [
        f"{key} was {before.get(key)}, and is now {now.get(key)}"
        for key in sorted((before.keys() | now.keys()) - _FREE_ON_RESUME)
        if before.get(key) != now.get(key)
    ]
    require(not changes, f"a resumed run keeps its settings, but {'; '.join(changes)}")
