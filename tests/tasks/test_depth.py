import numpy as np
import pytest
import torch

from wscn.models import Heads
from wscn.samples import Images
from wscn.tasks.depth import Depth, eigen_crop


def test_silog_and_the_errors_follow_their_formulas():
    random, task = np.random.default_rng(0), Depth(max_depth=10)
    truth, found = random.uniform(0.5, 12, (3, 8, 8)), random.uniform(0.5, 10, (3, 8, 8))
    truth[0, :5], truth[1, 0, :2], truth[2] = 0, (np.inf, np.nan), 0
    batch, prediction = Images(torch.zeros(3, 3, 8, 8), torch.tensor(truth)), torch.tensor(found, requires_grad=True)
    loss, totals = task.score(Heads(prediction[:, None]), batch)

    pairs = [(g[(g > 0) & (g < 10)], p[(g > 0) & (g < 10)]) for g, p in zip(truth[:2], found, strict=False)]
    silog = [np.sqrt(np.mean(np.log(g / p) ** 2) - 0.5 * np.mean(np.log(g / p)) ** 2) for g, p in pairs]
    formulas = {
        **{f"delta{k}": lambda g, p, k=k: np.mean(np.maximum(g / p, p / g) < 1.25**k) for k in (1, 2, 3)},
        "abs_rel": lambda g, p: np.mean(abs(p - g) / g),
        "sq_rel": lambda g, p: np.mean((p - g) ** 2 / g),
        "rmse": lambda g, p: np.sqrt(np.mean((p - g) ** 2)),
        "rmse_log": lambda g, p: np.sqrt(np.mean((np.log(p) - np.log(g)) ** 2)),
        "log10": lambda g, p: np.mean(abs(np.log10(p) - np.log10(g))),
    }
    expected = {name: np.mean([formula(*pair) for pair in pairs]) for name, formula in formulas.items()}
    expected["loss"] = np.average(silog, weights=[len(g) for g, _ in pairs])
    assert task.summary(totals) == pytest.approx(expected)
    assert loss.item() / task.weight(batch) == pytest.approx(expected["loss"])
    assert torch.autograd.grad(loss, prediction)[0].isfinite().all()


def test_the_eigen_crop():
    assert eigen_crop(480, 640) == (slice(45, 471), slice(41, 601))
