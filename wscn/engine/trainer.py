"""The training loop, for every model and data set."""

import logging
import math
import os
import time
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.data import DataLoader

from wscn.datasets import Split
from wscn.datasets.batches import Batches
from wscn.engine.checkpoint import Checkpoint
from wscn.engine.config import Config
from wscn.engine.device import autocast, choose_device, compute_dtype
from wscn.engine.optimizers import build_optimizer
from wscn.engine.predictor import Segmenter
from wscn.engine.run_folder import RunFolder
from wscn.engine.scenes import read
from wscn.engine.schedule import Schedule
from wscn.errors import DivergedError
from wscn.report.results import Epoch
from wscn.report.terminal import describe_epoch, progress_bar
from wscn.samples import Frame, LabelSet, PointCloud, Sample
from wscn.tasks.segmentation import Segmentation

log = logging.getLogger(__name__)

_MOST_VALIDATED_POINTS = 4_000_000


class Trainer:
    def __init__(self, config: Config, classes: LabelSet, split: Split) -> None:
        self.config, self.classes, self.split = config, classes, split
        self.device = choose_device(config.device)
        torch.manual_seed(config.seed)
        self.model = config.build_model(len(classes)).to(self.device)
        self.segmenter = Segmenter(self.model, classes, self.device, config.train.precision, config.projection)
        self.task = Segmentation(config.loss, len(classes), read(split.train), self.device)
        self.optimizer = build_optimizer(self.model, config.train)
        half = compute_dtype(self.device, config.train.precision) == torch.float16
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=half)
        self.schedule = Schedule(config.train, len(split.train), config.minutes)
        self.history: list[Epoch] = []
        self.tally = self.task.new_tally()
        self.seconds_validating = self.seconds_per_validation = self.seconds_saving = 0.0

    def fit(self, run: RunFolder) -> Checkpoint:
        """Train to the end of the schedule, and return the last checkpoint."""
        schedule, epoch, started = self.schedule, self.schedule.epoch, None
        with progress_bar("Training") as show, run.tensorboard(schedule.step) as record:
            for batch in self.batches():
                self.step(batch)
                # The clock starts after the first step, which may compile kernels.
                started = started or time.monotonic() - schedule.seconds
                schedule.seconds = time.monotonic() - started
                show(schedule.progress, f"step {schedule.step:,}")
                if schedule.epoch > epoch:
                    epoch = schedule.epoch
                    self._end_epoch(run)
                    record(self.history[-1])
                if epoch == self.config.train.epochs:
                    break
        return self.checkpoint()

    def batches(self) -> Iterable[PointCloud]:
        settings, on_cpu = self.config.train, self.device.type == "cpu"
        workers = settings.workers
        if workers is None:
            workers = 0 if on_cpu else min(8, (os.cpu_count() or 1) - 1)  # on the CPU the kernels use every core
        return DataLoader(
            Batches(
                self.split.train, settings.batch_size, self.config.augment, self.config.seed, self.config.projection
            ),
            batch_size=None,
            sampler=range(self.schedule.step, self.schedule.total_steps),
            num_workers=workers,
            pin_memory=self.device.type == "cuda",
            generator=torch.Generator(),  # or starting the loader would draw from the model's random stream
        )

    def step(self, batch: PointCloud) -> None:
        rate = self.schedule.learning_rate([epoch["train"]["oa"] or 0.0 for epoch in self.history])
        self.schedule.step += 1
        if not self.task.has_targets(batch):
            log.warning("Step %d has no labelled points, so was skipped.", self.schedule.step)
            return
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        batch = batch.to(self.device)
        self.model.train()
        with autocast(self.device, self.config.train.precision):
            logits = self.model.shared_logits(batch)
        targets = self.task.targets(logits, batch)
        loss = self.task.loss(logits.values, targets)
        self.optimizer.zero_grad()
        self.scaler.scale(loss + self.model.penalty).backward()
        self._require_finite("loss", loss.item())
        if not self.scaler.is_enabled():  # the scaler expects overflows, and skips those steps itself
            gradients = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
            self._require_finite("gradient", torch.nn.utils.get_total_norm(gradients).item())
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.tally.add(logits.values, targets, loss.item())

    def validate(self, optional: bool) -> dict[str, float | None] | None:
        """An optional pass is given up as soon as it promises to overrun its share of a time budget."""
        tally, scenes, seconds = self.task.new_tally(), self.split.test, 0.0
        for done, scene in enumerate(scenes, 1):
            if optional and not self.schedule.can_spare(self.seconds_validating + self.seconds_per_validation):
                return None
            started, cloud = time.monotonic(), self._validated_part(scene.load()).to(self.device)
            if self.task.has_targets(cloud):
                logits = self.segmenter.shared_logits(cloud)
                targets = self.task.targets(logits, cloud)
                tally.add(logits.values, targets, self.task.loss(logits.values, targets).item())
            seconds += time.monotonic() - started
            self.seconds_per_validation = seconds * len(scenes) / done
        return tally.summary()

    def checkpoint(self) -> Checkpoint:
        state: dict[str, Any] | None = None
        if self.schedule.epoch < self.config.train.epochs:
            state = {
                "step": self.schedule.step,
                "seconds": self.schedule.seconds,
                "optimizer": self.optimizer.state_dict(),
                "scaler": self.scaler.state_dict(),
                "random": torch.get_rng_state(),
            }
        names = [scene.name for scene in self.split.train]
        return Checkpoint(self.config, self.classes, dict(self.model.state_dict()), self.history, names, state)

    def restore(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.training_state
        assert state is not None
        self.model.load_state_dict(checkpoint.weights)
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        torch.set_rng_state(state["random"])
        self.schedule.step, self.schedule.seconds = state["step"], state["seconds"]
        self.history = checkpoint.history

    def _validated_part(self, sample: Sample) -> PointCloud:
        """The curves need logits, which tiles do not keep, so they watch one end of a very large scan."""
        if isinstance(sample, Frame) or len(sample) <= _MOST_VALIDATED_POINTS:
            return self.config.projection.cloud_of(sample)
        return sample[sample.xyz[:, 0].topk(_MOST_VALIDATED_POINTS, sorted=False).indices]

    def _end_epoch(self, run: RunFolder) -> None:
        schedule, started = self.schedule, time.monotonic()
        last = schedule.epoch == self.config.train.epochs
        self.history.append(
            Epoch(
                epoch=schedule.epoch,
                step=schedule.step,
                minutes=schedule.seconds / 60,
                learning_rate=self.optimizer.param_groups[0]["lr"],
                train=self.tally.summary(),
                validation=self.validate(optional=not last),
            )
        )
        self.tally = self.task.new_tally()
        log.info("%s", describe_epoch(self.history[-1], self.config.train.epochs))
        validated = time.monotonic()
        self.seconds_validating += validated - started
        if last or schedule.can_spare(self.seconds_saving):
            run.save(self.checkpoint())
            self.seconds_saving += time.monotonic() - validated

    def _require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise DivergedError(
                f"the {what} is {value} at step {self.schedule.step}, so training stopped before the update. "
                "The last checkpoint is intact; try a new run with a lower train.learning_rate."
            )
