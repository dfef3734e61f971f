import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from wscn.models.base import SharedLogits
from wscn.samples import PointCloud
from wscn.tasks.metrics import Scores, confusion_matrix
from wscn.tasks.segmentation import Loss, Segmentation


def score(truth, prediction, classes):
    return Scores(confusion_matrix(torch.tensor(truth), torch.tensor(prediction), classes).numpy())


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(-1, 5), st.integers(0, 5)), max_size=60))
def test_scores_equal_scikit_learn(pairs):
    truth, prediction = np.array([*pairs, (0, 1)]).T
    scores = score(truth, prediction, 7)
    scored = truth[truth >= 0], prediction[truth >= 0]
    assert scores.confusion.tolist() == metrics.confusion_matrix(*scored, labels=range(7)).tolist()
    assert [iou for iou in scores.iou if iou is not None] == pytest.approx(metrics.jaccard_score(*scored, average=None))
    assert scores.miou == pytest.approx(metrics.jaccard_score(*scored, average="macro"))
    assert scores.macc == pytest.approx(metrics.balanced_accuracy_score(*scored))
    assert scores.oa == pytest.approx(metrics.accuracy_score(*scored))


def test_absent_classes():
    scores = score([0, 0, 0, 0], [0, 0, 0, 1], 3)
    assert (scores.iou, scores.miou, scores.macc) == ([0.75, 0, None], 0.375, 0.75)
    assert score([-1], [0], 2).miou is None


def test_the_loss_by_group_equals_cross_entropy_by_point():
    torch.manual_seed(0)
    labels, logits = (
        torch.randint(-1, 3, (200,)).clamp(max=torch.arange(200) % 3),
        SharedLogits(torch.randn(9, 3), torch.randint(8, (200,))),
    )
    cloud = PointCloud(torch.zeros(200, 3), labels=labels.short())
    task = Segmentation(Loss("inverse_sqrt"), 3, [cloud], torch.device("cpu"))
    targets, weights = task.targets(logits, cloud), labels[labels >= 0].bincount() ** -0.5
    expected = torch.nn.functional.cross_entropy(logits.per_point(), labels, weights, ignore_index=-1)
    torch.testing.assert_close(task.loss(logits.values, targets), expected)
    tally = task.new_tally()
    tally.add(logits.values, targets, 0.0)
    assert torch.equal(tally.confusion, confusion_matrix(labels, logits.per_point().argmax(1), 3))
