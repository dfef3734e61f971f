import json
import shutil
import subprocess
import sys
from dataclasses import replace

import filelock
import numpy as np
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from wscn.cli import main
from wscn.cli.settings import shipped_configs
from wscn.datasets.augment import Augmentation
from wscn.engine.checkpoint import Checkpoint
from wscn.engine.config import Training
from wscn.engine.schedule import Schedule
from wscn.engine.trainer import Trainer
from wscn.tasks.segmentation import Segmentation


def same_weights(first, second):
    return all(map(torch.equal, *(Checkpoint.load(run).weights.values() for run in (first, second))))


@pytest.fixture(scope="module")
def uninterrupted(tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    main([*tiny, f"--out={out}"])
    return out


def test_what_a_run_folder_holds(run):
    files = {"last.pt", "config.yaml", "train.log", "curves.png", "metrics.json", "metrics.csv", "report.html"}
    assert files <= {path.name for path in run.iterdir()}
    assert yaml.safe_load((run / "config.yaml").read_text())["model"]["init_args"]["weighting"] == "robust"
    metrics, history = json.loads((run / "metrics.json").read_text()), Checkpoint.load(run).history
    assert [epoch["step"] for epoch in history] == [60, 120, 180]
    assert (metrics["protocol"]["step"], metrics["miou"]) == (180, history[-1]["validation"]["miou"])
    logged = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("miou/validation")
    assert [event.value for event in logged] == pytest.approx([epoch["validation"]["miou"] for epoch in history])


@pytest.mark.parametrize("name", [name for name in shipped_configs() if name.endswith("_s3dis")])
def test_every_s3dis_config_trains_and_labels_every_point(name, rooms, tmp_path):
    small = {
        "pointnet_s3dis": ["--model.points=256"],
        "pointcnn_s3dis": ["--model.points=1024", "--model.block_size=4"],
    }
    steps = ["--train.epochs=1", "--train.repeats=1", "--train.batch_size=2"]
    main(["train", f"--cfg={name}", f"--data={rooms}", f"--out={tmp_path}", *steps, *small.get(name, [])])
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    files = [file for scene in metrics["protocol"]["scenes"] for file in (rooms / scene).rglob("*.txt")]
    assert metrics["count"] == sum(len(file.read_text().splitlines()) for file in files)
    assert metrics["protocol"]["step"] == 2


def test_resume_after_ctrl_c_ends_on_the_same_weights(tiny, uninterrupted, tmp_path, monkeypatch, refusal):
    step = Trainer.step

    def interrupted(trainer, batch):
        if trainer.schedule.step == 3:
            raise KeyboardInterrupt
        step(trainer, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        refusal(*tiny, f"--out={tmp_path}", code=130)
    assert Checkpoint.load(tmp_path).training_state["step"] == 2
    main(["eval", f"--checkpoint={tmp_path}"])
    assert "had not finished" in (tmp_path / "eval/report.html").read_text()
    assert "had not finished" in refusal("compare", tmp_path / "eval")
    assert "seed was 0, and is now 4" in refusal("train", f"--out={tmp_path}", "--resume", "--seed=4")
    main([*tiny, f"--out={tmp_path}", "--resume", "--train.workers=2"])
    assert same_weights(tmp_path, uninterrupted)


def test_a_kill_while_saving_leaves_the_previous_checkpoint(tiny, uninterrupted, tmp_path):
    program = """
import os, sys
from wscn.cli import main
def die_in_the_third_save(descriptor, saves=[]):
    if os.fstat(descriptor).st_size > 50_000:
        saves.append(descriptor)
    if len(saves) == 3:
        os.ftruncate(descriptor, 1000)
        os._exit(9)
os.fsync = die_in_the_third_save
main(sys.argv[1:])
"""
    assert (
        subprocess.run([sys.executable, "-c", program, *tiny, f"--out={tmp_path}"], capture_output=True).returncode == 9
    )
    assert Checkpoint.load(tmp_path).training_state["step"] == 2
    main(["train", f"--out={tmp_path}", "--resume"])
    assert same_weights(tmp_path, uninterrupted)
    assert not list(tmp_path.glob(".*partial"))


def test_a_run_folder_is_never_overwritten(tiny, uninterrupted, tmp_path, refusal):
    assert "--resume" in refusal(*tiny, f"--out={uninterrupted}")
    with filelock.FileLock(uninterrupted / ".lock"):
        assert "another process" in refusal(*tiny, f"--out={uninterrupted}", "--resume")
    (tmp_path / "thesis.tex").touch()
    assert "not empty" in refusal(*tiny, f"--out={tmp_path}")


def test_a_run_that_learned_nothing_can_start_again(tiny, uninterrupted, tmp_path, monkeypatch, refusal):
    def exhaust(*_):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", exhaust)
        assert "lower train.batch_size" in refusal(*tiny, f"--out={tmp_path}", "--train.batch_size=99")
    main([*tiny, f"--out={tmp_path}"])
    assert same_weights(tmp_path, uninterrupted)


def test_resuming_a_finished_run_only_evaluates(uninterrupted, tmp_path):
    shutil.copy(uninterrupted / "last.pt", tmp_path)
    (tmp_path / "mine.yaml").write_text("data: elsewhere")
    main(["train", f"--cfg={tmp_path}/mine.yaml", f"--out={tmp_path}", "--resume"])
    assert same_weights(tmp_path, uninterrupted)
    assert (tmp_path / "report.html").exists()


def test_a_nan_loss_names_the_step_and_keeps_the_checkpoint(tiny, tmp_path, monkeypatch, refusal):
    loss, calls = Segmentation.loss, []

    def poisoned(task, logits, cloud):
        calls.append(logits.requires_grad)
        return loss(task, logits, cloud) * (np.nan if sum(calls) == 4 else 1)

    monkeypatch.setattr(Segmentation, "loss", poisoned)
    assert "loss is nan at step 4" in refusal(*tiny, f"--out={tmp_path}", code=1)
    checkpoint = Checkpoint.load(tmp_path)
    assert checkpoint.training_state["step"] == 2
    assert all(weight.isfinite().all() for weight in checkpoint.weights.values())


def test_batches_with_no_labels_change_nothing(tiny, tmp_path, monkeypatch, capsys):
    make = Augmentation.make_batch

    def unlabelled(*arguments):
        batch = make(*arguments)
        return replace(batch, labels=torch.full_like(batch.labels, -1))

    monkeypatch.setattr(Augmentation, "make_batch", unlabelled)
    main([*tiny, f"--out={tmp_path}"])
    assert "Step 6 has no labelled points" in capsys.readouterr().out
    checkpoint = Checkpoint.load(tmp_path)
    torch.manual_seed(0)
    torch.testing.assert_close(checkpoint.weights, dict(checkpoint.config.build_model(13).state_dict()))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_lowers_the_loss(tiny, tmp_path, precision):
    main([*tiny, f"--out={tmp_path}", f"--train.precision={precision}", "--model.backend=torch", "--train.repeats=4"])
    first, *_, last = (epoch["train"]["loss"] for epoch in Checkpoint.load(tmp_path).history)
    assert last < 0.9 * first


def test_minutes_end_a_long_schedule_with_the_rate_decayed(tiny, tmp_path):
    main([*tiny, f"--out={tmp_path}", "--train.repeats=1000000", "--minutes=0.03"])
    last = Checkpoint.load(tmp_path).history[-1]
    assert last["epoch"] == 3
    assert last["minutes"] >= 0.03
    assert last["learning_rate"] < 0.01


def test_learning_rates():
    def rate(accuracies=(), minutes=None, step=0, seconds=0.0, **settings):
        training = Training(epochs=10, repeats=10, batch_size=1, learning_rate=1.0, **{"warmup": 0} | settings)
        return Schedule(training, 10, minutes, step, seconds).learning_rate(accuracies)

    assert [rate(step=step) for step in (0, 500, 1000)] == pytest.approx([1, 0.5, 0])
    assert rate(step=3, minutes=2, seconds=60) == pytest.approx(0.5)
    assert rate(step=49, warmup=0.1, schedule="plateau") == pytest.approx(0.5)
    assert rate(minutes=1, seconds=39, schedule="step", decay=0.5, decay_steps=300) == 0.25
    assert [rate([0.1, 0.5] + [0.4] * stalled, schedule="plateau") for stalled in (9, 10, 20)] == pytest.approx(
        [1, 0.1, 0.01]
    )
