import numpy as np
import pytest

from sensing import clips, preprocessing, recordings
from sensing.settings import DISC, DISC_LABELS, DISC_PACKET_RATE
from sensing.simulator import body, channel


def test_recordings_are_written_in_disc_layout(tmp_path):
    specs = channel.list_recording_specs(2, 1, 100, seed=0)
    for spec in specs:
        spec.write_recording(tmp_path)
    actual = {(clip.label, clip.group) for clip in clips.find_clips(tmp_path)}
    assert actual == {(label, group) for label in DISC_LABELS for group in "12"}
    recording = recordings.read_recording(specs[3].get_path(tmp_path))
    np.testing.assert_array_equal(recording.cir, specs[3].simulate_cir())


def test_scene_is_independent_of_the_activity():
    subject = body.Subject.from_rng(np.random.default_rng(0))
    far_bins = [
        channel.simulate_recording(subject, activity, 64, [5])[:, -3:] for activity in DISC_LABELS
    ]
    assert all(np.array_equal(far_bins[0], bins) for bins in far_bins)


@pytest.mark.slow
def test_sample_mean_and_autocovariance_match_disc():
    specs = channel.list_recording_specs(40, 1, round(DISC_PACKET_RATE / 4), seed=1)
    rows = np.array(
        [preprocessing.compute_windows(spec.simulate_cir(), DISC).rows for spec in specs]
    )
    # DISC's statistics are those of training batches, so classes are mixed as in training: the
    # paper's class weights, 0.3, 0.3, 0.6 and 1, are inversely proportional to their frequencies.
    class_counts = (40, 40, 20, 12)
    rows = np.concatenate([rows[index::4][:count] for index, count in enumerate(class_counts)])
    centred = rows - rows.mean()
    autocovariance = [(centred[..., lag:] * centred[..., : 64 - lag]).mean() for lag in range(3)]
    np.testing.assert_allclose(
        [rows.mean(), *autocovariance], [0.497, 0.067, 0.037, 0.011], atol=0.005
    )
