import h5py
import numpy as np
import pytest

from sensing import recordings
from sensing.clips import Clip
from sensing.preparation import prepare_samples
from sensing.selection import Selection
from sensing.settings import PreprocessingConfig
from spikegate.support.errors import UserError
from tests.recordings import generate_noise
from tests.sensing.a121_files import write_a121

CIR = generate_noise(160, 5)
SETTINGS = PreprocessingConfig(16, 8, rows=2, windows=7, sample_hop=5, packet_rate=1000.0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("intervals", [16_000, 18_350, [16_200] * 9 + [30_000]])
def test_short_pauses_keep_the_stated_rate(intervals, is_legacy, path):
    write_a121(path, [CIR], intervals=intervals, is_legacy=is_legacy)
    assert recordings.read_recording(path).packet_rate == 1000
    assert prepare_samples([Clip(path)], SETTINGS).start_indices.tolist() == [0, 40, 80]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep_rate": None}, "11500 Hz within a frame, but 919.5 Hz by the ticks"),
        ({"intervals": 100_000}, "gaps of 84 ms between frames"),
        ({"intervals": 8000}, "packet rate is 2000 Hz, and training's was 1000"),
        ({"sweep_count": 1, "intervals": 5000}, "packet rate is 200 Hz"),
        ({"intervals": 0}, "ticks do not advance"),
        ({"intervals": [17_000] * 9 + [517_000]}, "gap of 500 ms before packet 144"),
    ],
)
def test_incompatible_timing_is_refused(options, message, path):
    with pytest.raises(UserError, match=f"a.h5: .*{message}"):
        prepare_samples([Clip(write_a121(path, [CIR], **options))], SETTINGS)


def test_clips_that_exclude_a_gap_are_accepted(path):
    write_a121(path, [CIR], intervals=[17_000] * 5 + [900_000] + [17_000] * 4)
    prepared = prepare_samples([Clip(path, stop=80), Clip(path, start=80)], SETTINGS)
    assert prepared.start_indices.tolist() == [0, 80]


def test_every_session_is_read_in_order_and_no_sample_spans_two(path, tmp_path):
    sessions = [generate_noise(48 if seed == 1 else 96, 5, seed) for seed in range(11)]
    np.testing.assert_array_equal(
        recordings.read_recording(write_a121(path, sessions)).cir, np.vstack(sessions)
    )
    prepared = prepare_samples([Clip(path)], SETTINGS)
    assert prepared.start_indices.tolist() == [0, *range(144, 1000, 96)]
    assert prepared.short_clip_count == 1
    np.save(tmp_path / "last.npy", sessions[-1])
    np.testing.assert_array_equal(
        prepared.codes[-1:], prepare_samples([Clip(tmp_path / "last.npy")], SETTINGS).codes
    )
    assert prepare_samples([Clip(path, start=160, stop=330)], SETTINGS).start_indices.tolist() == [
        160,
        240,
    ]


def test_sessions_with_different_settings_are_refused(path):
    with pytest.raises(UserError, match=r"session_0 has 5 range bins .* session_1 has 3"):
        recordings.read_recording(write_a121(path, [CIR, CIR[:, :3]]))


def test_sensor_and_subsweep_are_selected(path):
    write_a121(path, [CIR], sensors=(3, 2), point_counts=(2, 3))
    recording = recordings.read_recording(path, Selection(2, 1))
    np.testing.assert_array_equal(recording.cir, 2 * CIR[:, 2:])
    assert recording.range_start == 0.1
    first, second = (
        prepare_samples([Clip(path, selection=Selection(3, index))], SETTINGS) for index in (0, 1)
    )
    assert (first.codes != second.codes).any()


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({}, "several sensors or subsweeps"),
        ({"sensor": 3}, "several sensors or subsweeps"),
        ({"sensor": 1, "subsweep": 0}, "has no sensor 1, subsweep 0"),
    ],
)
def test_ambiguous_or_absent_selection_lists_the_choices(selection, message, path):
    write_a121(path, [CIR], sensors=(3, 2), point_counts=(2, 3))
    with pytest.raises(UserError, match=rf"{message}.* sensor 2, subsweep 1 \(from 0.1 m\)"):
        recordings.read_recording(path, Selection(**selection))


@pytest.mark.parametrize(
    ("name", "subsweep", "shape", "rate"),
    [
        ("cargo_10_feet", 2, (23, 34), 5),
        ("input", None, (10, 160), 363.6),
        ("surface_velocity_4_dist", None, (4352, 4), 3000),
        ("touchless_button_both_ranges", 1, (2256, 3), 320),
    ],
)
def test_reference_files_are_read(name, subsweep, shape, rate, reference):
    recording = recordings.read_recording(
        reference / f"a121/{name}.h5", Selection(subsweep=subsweep)
    )
    assert (recording.cir.shape, recording.gaps) == (shape, ())
    assert recording.packet_rate == pytest.approx(rate, rel=1e-3)


@pytest.mark.parametrize("name", ["hand-motion-default", "presence-low_power"])
def test_reference_files_with_gaps_are_refused(name, reference):
    with pytest.raises(UserError, match=r"has gaps of \d+"):
        recordings.read_recording(reference / f"a121/{name}.h5")


def test_all_sensors_are_antennas_in_order_of_id(path):
    write_a121(path, [CIR, CIR[:32]], sensors=(3, 2), point_counts=(2, 3))
    with recordings.open_recording(path, Selection(subsweep=1), "all") as recording:
        assert (recording.antenna_count, recording.session_starts) == (2, (0, 160))
        cir = recording.cir[:]
    expected = np.vstack([CIR, CIR[:32]])[:, 2:]
    np.testing.assert_array_equal(cir[:, 0::2], 2 * expected)
    np.testing.assert_array_equal(cir[:, 1::2], 3 * expected)


def test_sensors_with_different_ranges_are_refused(path):
    with h5py.File(write_a121(path, [CIR], sensors=(1, 2)), "r+") as file:
        file["session/group_0/entry_1/metadata"][()] = '{"base_step_length_m": 0.005}'
    with pytest.raises(UserError, match=r"sensors differ: sensor 1 .* 0.05 m.* sensor 2 .* 0.1 m"):
        recordings.read_recording(path, Selection(antenna="all"))


def test_antenna_index_is_refused(path):
    with pytest.raises(UserError, match="--sensor selects by ID"):
        recordings.read_recording(write_a121(path, [CIR], sensors=(1, 2)), Selection(antenna=1))
