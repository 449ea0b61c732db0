"""Group assignment, class balancing and phase augmentation."""

from pathlib import Path

import numpy as np
import pytest
import torch

from model.training import dataset
from model.training.dataset import DatasetSplit, SplitGroups
from sensing.clips import Clip
from sensing.preparation import PreparedSamples
from sensing.settings import DISC_LABELS
from spikegate.support.errors import UserError


def make_clips(groups, labels=("a", "b")):
    return [Clip(Path(), label, group) for group in groups for label in labels]


@pytest.mark.parametrize(
    ("clips", "validation_groups", "test_groups", "expected"),
    [
        (make_clips("1234567", DISC_LABELS), None, None, ("12346", "5", "7")),
        (make_clips("1234567", DISC_LABELS), None, ["5"], ("12346", "7", "5")),
        (make_clips("1234567"), None, None, ("12345", "6", "7")),
        (make_clips("123"), [], None, ("12", "", "3")),
        (make_clips("123"), ["3"], None, ("1", "3", "2")),
    ],
)
def test_group_assignment(clips, validation_groups, test_groups, expected):
    groups = dataset.assign_groups(clips, validation_groups, test_groups)
    assert groups == SplitGroups(*map(tuple, expected))


@pytest.mark.parametrize(
    ("validation_groups", "test_groups", "message"),
    [
        (None, None, "no group is left"),
        (["2"], ["2"], "is in both --validate and --test"),
        (["9"], None, "no group '9'"),
    ],
)
def test_invalid_group_assignment_is_rejected(validation_groups, test_groups, message):
    with pytest.raises(UserError, match=message):
        dataset.assign_groups(make_clips("12"), validation_groups, test_groups)


def test_class_weights_and_oversampling():
    classes = np.array([0, 0, 0, 0, 1, 2, 2, 3])
    samples = PreparedSamples(classes, classes, np.zeros_like(classes), 0, 0, "")
    disc_split = DatasetSplit(samples, classes, DISC_LABELS)
    generic_split = DatasetSplit(samples, classes, tuple("abcd"))
    rng = np.random.default_rng(0)
    assert disc_split.compute_class_weights().tolist() == pytest.approx([0.3, 0.3, 0.6, 1])
    assert generic_split.compute_class_weights().tolist() == [0.25, 1, 0.5, 1]
    assert np.bincount(classes[disc_split.draw_epoch_indices(0, rng)]).tolist() == [4, 4, 2, 1]
    assert sorted(generic_split.draw_epoch_indices(0, rng)) == list(range(8))


def test_rotate_phase_rotates_each_row_by_a_multiple_of_90_degrees():
    def convert_to_complex(codes):
        return torch.complex(*(codes - 127.5).unbind(1))

    codes = torch.randint(256, (2, 2, 30, 2, 8), dtype=torch.uint8)
    ratio = convert_to_complex(dataset.rotate_phase(codes)) / convert_to_complex(codes)
    torch.testing.assert_close(ratio, ratio[..., :1].expand_as(ratio))
    assert set(np.round(ratio.numpy()).ravel().tolist()) == {1, 1j, -1, -1j}
