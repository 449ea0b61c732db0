"""Timeline plots have a bounded size and count, and show what is flagged."""

import pytest

from model.metrics import timeline_plots
from model.metrics.timeline_plots import Mark, Timeline
from sensing.clips import Clip
from tests import gestures


@pytest.fixture
def figures(monkeypatch):
    saved_figures = []
    monkeypatch.setattr(
        "model.metrics.figures.save_figure", lambda figure, _: saved_figures.append(figure)
    )
    return saved_figures


def test_flagged_rows_and_recordings_are_selected(figures, tmp_path, monkeypatch):
    monkeypatch.setattr(timeline_plots, "MAX_ROW_COUNT", 3)
    monkeypatch.setattr(timeline_plots, "MAX_FIGURE_COUNT", 1)
    path = gestures.save_recording(tmp_path / "a.npz", gestures.generate_background(180_000, 1))
    ranges = [Clip(path, stop=180_000)]
    marks = [Mark(100, 500, "a"), Mark(100_000, 101_000, "a", "missed")]
    timelines = [
        Timeline("A", ranges, {"truth": marks[:1]}),
        Timeline("B", ranges, {"truth": marks}),
    ]
    assert timeline_plots.plot_timelines(timelines, ["a"], tmp_path) == [tmp_path / "002-a.png"]
    (figure,) = figures
    assert figure.get_suptitle() == "B (3 of 6 rows)"
    assert [axes.get_xlim()[0] for axes in figure.axes] == [0, 90_000, 150_000]
    assert [[text.get_text() for text in axes.texts] for axes in figure.axes] == [
        [],
        ["missed"],
        [],
    ]


def test_spectrogram_shows_the_doppler_shift_within_the_ranges_only(figures, tmp_path):
    cir = gestures.generate_background(3000)
    gestures.add_gesture(cir, "pull", 500)
    path = gestures.save_recording(tmp_path / "a.npz", cir)
    ranges = [Clip(path, stop=1000), Clip(path, start=2000, stop=3000)]
    timeline_plots.plot_timelines([Timeline("A", ranges, {"truth": []})], [], tmp_path)
    image = figures[0].axes[0].images[0].get_array()
    assert image[:, 30].argmax() == 32 - 8  # -0.8 radians per packet is DFT bin -8 of 64
    assert image.mask[0].nonzero()[0][[0, -1]].tolist() == [61, 122]  # a column per 16 packets
