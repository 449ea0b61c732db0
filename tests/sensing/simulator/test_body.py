import numpy as np

from sensing.settings import DISC_LABELS
from sensing.simulator import body

CHEST_INDEX = 2
KNEE_INDEX = 5
FOOT_INDEX = 7
TIME_STEP = 0.01


def simulate_positions(activity, seed):
    rng = np.random.default_rng(seed)
    subject = body.Subject.from_rng(rng)
    return body.compute_scatterer_positions(subject, activity, np.arange(0, 4, TIME_STEP), rng)


def measure_chest_speed(activity):
    chest = np.array([simulate_positions(activity, seed)[:, CHEST_INDEX] for seed in range(10)])
    return np.linalg.norm(np.diff(chest, axis=1), axis=-1).mean() / TIME_STEP


def test_shin_length_is_constant():
    for activity in DISC_LABELS:
        for seed in range(10):
            positions = simulate_positions(activity, seed)
            lengths = np.linalg.norm(positions[:, FOOT_INDEX] - positions[:, KNEE_INDEX], axis=-1)
            assert lengths.std() < 1e-9


def test_chest_speed_matches_the_activity():
    assert 0 < measure_chest_speed("hands") < 0.1
    assert 0.1 < measure_chest_speed("sitting") < 0.7
    assert 0.7 < measure_chest_speed("walking") < 1.5
    assert measure_chest_speed("running") > 1.5
